import numpy as np
import pytest

from foxhunt_jax.agents.config import LearnerConfig
from foxhunt_jax.agents.update import holding_charge, unexpected_move
from foxhunt_jax.env.config import ExperienceConfig
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.rules import make_rules
from foxhunt_jax.market.instrument import InstrumentConfig, resolve_instrument


@pytest.mark.parametrize(("is_limit", "ticks"), [(False, 2 * 1 - 3 * 4), (True, 2 * 1 + 2 * 4)])
def test_the_unexpected_move_counts_only_the_position_that_was_fixed_before_it(is_limit, ticks):
    bar = Bar(
        previous_close=100,
        level=100,
        open=101,
        high=110,
        low=99,
        close=106,
        size_cap=4,
        max_buy=8,
        max_sell=8,
        is_roll=False,
        starts_day=False,
        is_last=False,
    )

    assert unexpected_move(2, -3, is_limit, bar, 1.0) == ticks


@pytest.mark.parametrize(("rate", "dollars"), [(0.01, [0, 0.5 + 0.3, 2 + 0.6]), (0, [0, 0, 0])])
def test_holding_costs_risk_by_the_square_of_the_size_and_interest_on_the_exit(rate, dollars):
    instrument = resolve_instrument(InstrumentConfig(symbol="ES", commission=2.5, slippage_ticks=1))
    rules = make_rules(instrument, ExperienceConfig(max_position=4))
    config = LearnerConfig(risk_charge=rate, discount=0.99)

    np.testing.assert_allclose(holding_charge(np.float32([0, -2, 4]), 4.0, rules, config), dollars, rtol=1e-5)
