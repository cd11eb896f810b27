import numpy as np
import pytest

import foxhunt_jax as fx


def test_the_folds_are_those_that_a_run_reports(smoke_bars, smoke_config, smoke_run):
    folds = fx.folds(smoke_bars, smoke_config)

    assert len(folds) == 2
    for fold, reported in zip(folds, smoke_run.summary["folds"], strict=True):
        for name, window in fold._asdict().items():
            assert window.start.isoformat() == reported[f"{name}_start"]
            assert window.end.isoformat() == reported[f"{name}_end"]
            assert smoke_bars[window.rows].time[[0, -1]].tolist() == [window.start, window.end]


def test_more_seeds_make_no_more_folds(smoke_bars, smoke_config):
    assert fx.folds(smoke_bars, smoke_config.override({"train.seeds": 3})) == fx.folds(smoke_bars, smoke_config)


def test_training_begins_where_every_feature_has_a_value(smoke_frame):
    late = smoke_frame.assign(signal=np.where(smoke_frame.index < 3000, np.nan, smoke_frame["signal"]))
    bars = fx.load_bars(late, "ES", feature_columns=["signal"])
    assert fx.folds(bars, "smoketest")[0].train.rows.start == 3000


def test_what_train_refuses_has_no_folds(smoke_bars):
    with pytest.raises(fx.InputError, match="too few for 3 folds"):
        fx.folds(smoke_bars[:200])
    with pytest.raises(fx.InputError, match="not loaded that way"):
        fx.folds(smoke_bars, fx.Config.load("default", {"data.end": "2024-01-05"}))
