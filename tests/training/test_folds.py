import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foxhunt_jax import InputError
from foxhunt_jax.training.config import TrainConfig
from foxhunt_jax.training.folds import Fold, final_fit, make_folds

SHARES = st.floats(0.1, 0.6)
CONFIGS = st.builds(
    TrainConfig,
    folds=st.integers(1, 12),
    window=st.sampled_from(["expanding", "rolling"]),
    eval_share=SHARES,
    validation_share=SHARES,
)


def test_two_expanding_folds_have_these_bars():
    assert make_folds(1000, 100, 10, TrainConfig(folds=2, eval_share=0.4, validation_share=0.2)) == [
        Fold(range(100, 480), range(490, 590), range(600, 800)),
        Fold(range(100, 680), range(690, 790), range(800, 1000)),
    ]


@given(st.integers(10_000, 10**7), st.integers(0, 500), st.integers(1, 128), CONFIGS)
def test_folds_are_in_time_order_with_a_rollout_between_their_windows(length, first, gap, config):
    folds = make_folds(length, first, gap, config)

    assert len(folds) == config.folds
    for train, validation, evaluation in folds:
        assert first <= train.start < train.stop == validation.start - gap
        assert validation.start < validation.stop == evaluation.start - gap
    assert all(earlier.eval.stop == later.eval.start for earlier, later in pairwise(folds))
    assert folds[-1].eval.stop == final_fit(folds, config).train.stop == length


def test_rolling_folds_and_their_final_fit_train_on_as_many_bars_each():
    config = TrainConfig(window="rolling")
    folds = make_folds(10_000, 64, 32, config)

    assert len({len(fold.train) for fold in [*folds, final_fit(folds, config)]}) == 1


@given(CONFIGS)
def test_the_number_of_bars_that_a_refusal_asks_for_is_enough(config):
    with pytest.raises(InputError, match="too few") as refusal:
        make_folds(100, 64, 32, config)

    asked = int(re.search(r"about ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    assert len(make_folds(asked, 64, 32, config)) == config.folds
