"""A forecast is swapped in one place, and every job follows."""

from typing import Any, NamedTuple

import numpy as np
import pytest

import foxhunt_jax as fx
from foxhunt_jax.forecast.protocol import Effect, Prediction
from foxhunt_jax.training import problem
from tests.training.runs import train

SETTINGS = {"train.folds": 1, "train.total_steps": 2048, "train.checkpoints": 1, "ppo.stickiness": 0}


class Drift(NamedTuple):
    """It expects the mean move of its training bars, and has two signals where the usual forecast has four."""

    mean: Any  # f32[]

    @property
    def effects(self):
        return [Effect(term=(), weight=float(self.mean), span=1)]

    def init(self):
        return np.zeros(0, np.float32)

    def update(self, memory, x):
        return memory, Prediction(0 * x[:, 0] + self.mean, x[:, 21:23] + self.mean)

    def part_from(self, features):
        return self


def fit_drift(training, validation=None):
    return Drift(training.moves.mean().astype(np.float32))


def test_a_forecast_with_two_signals_trains_backtests_predicts_and_exports(
    smoke_frame, smoke_config, tmp_path, monkeypatch
):
    onnxruntime = pytest.importorskip("onnxruntime")
    monkeypatch.setattr(problem, "make_forecaster", lambda config, features: fit_drift)
    rows = smoke_frame[:2000]
    bars = fx.load_bars(rows, "ES")

    train(bars, smoke_config.override(SETTINGS), tmp_path / "run")
    run = fx.Run(tmp_path / "run")
    backtest = run.backtest(bars).equity
    order = fx.predict(rows[:1500], run)
    live = fx.Policy.start(run, rows[:1500])
    model = onnxruntime.InferenceSession(fx.export(run, tmp_path / "policy.onnx"))
    _, request, _ = model.run(None, live.observation)

    assert isinstance(run.final_state.forecast, Drift) and run.final_state.forecast.mean.any()
    assert backtest["request"].nunique() > 1
    at_that_bar = backtest.set_index("timestamp").loc[order.as_of]
    assert (order.held, order.equity_usd) == (at_that_bar["position"], at_that_bar["equity"])
    assert request.item() == at_that_bar["request"]
