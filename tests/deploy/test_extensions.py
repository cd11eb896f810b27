import dataclasses

import jax.numpy as jnp
import pytest
from flax import nnx

import foxhunt_jax as fx
from examples.own_parts import EXTENSIONS
from foxhunt_jax.training.problem import make_problem
from tests.deploy.markets import by_time, untrained_run


def prepared(rows, **extensions):
    return make_problem(fx.load_bars(rows), fx.Config.load("smoketest"), "xla", fx.Extensions(**extensions))


@pytest.mark.parametrize(
    "feature",
    [
        lambda bars: bars["close"].shift(-1).ffill(),
        lambda bars: bars["close"].rolling(5, center=True, min_periods=1).mean(),
        lambda bars: bars["close"] / bars["close"].mean(),
        lambda bars: bars["high"].groupby(bars.index.date).transform("max"),
        lambda bars: bars["close"].rolling(5).mean().bfill(),
    ],
    ids=["next close", "centred mean", "whole mean", "day's high", "backward fill"],
)
def test_a_feature_that_looks_ahead_is_refused(rows, feature):
    with pytest.raises(fx.InputError, match="'mine' looks ahead"):
        prepared(rows, features={"mine": feature})


def test_a_features_warm_up_and_a_towers_window_delay_the_first_trade(rows):
    assert prepared(rows, **vars(EXTENSIONS)).first_bar == 99 + 3


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"mine": lambda bars: bars["close"].diff().dropna()}, "one number for each bar"),
        ({"signal": lambda bars: bars["close"]}, "have a column 'signal' already"),
        (lambda bars: bars["close"], "must map names to functions"),
    ],
)
def test_a_misshapen_feature_is_refused(rows, features, message):
    with pytest.raises(fx.InputError, match=message):
        prepared(rows, features=features)


class Peeking(nnx.Module):
    """Its view of the next bar is hidden at first, behind a weight of 0."""

    def __init__(self, inputs, config, rngs):
        self.embed = nnx.Linear(inputs, config.width, rngs=rngs)
        self.gate = nnx.Param(jnp.zeros(()))

    def __call__(self, x, dropout=None):
        return self.embed(x + self.gate * jnp.roll(x, -1, axis=-2))


@pytest.mark.parametrize(("window", "message"), [(1, "could look ahead"), (3, "Drop the first window − 1 bars")])
def test_a_tower_that_reads_beyond_its_window_is_refused(rows, window, message):
    with pytest.raises(fx.InputError, match=message):
        prepared(rows, tower=Peeking, window=window)


def test_a_run_names_no_code_and_needs_its_features_and_tower_again(rows, tmp_path):
    run = untrained_run(tmp_path / "run", rows, extensions=EXTENSIONS)
    assert not any(word in (run.path / "run.json").read_text() for word in ("own_parts", "Convolution", "overnight"))
    with pytest.raises(fx.InputError, match=r"features = \['share_of_rises'\].*fx.Run\(path, extensions"):
        fx.predict(rows, run.path)
    with pytest.raises(fx.InputError, match=r"tower = \{'window': 4\}"):
        fx.export(fx.Run(run.path, extensions=fx.Extensions(features=EXTENSIONS.features)), tmp_path / "x.onnx")
    reopened = fx.Run(run.path, extensions=dataclasses.replace(EXTENSIONS, reward=None))
    fx.predict(rows[:-6], reopened, state=tmp_path / "state.json")
    for bars in by_time(rows[-6:]):
        order = fx.predict(bars, reopened, state=tmp_path / "state.json")
    assert order == fx.predict(rows, run)


def test_training_does_not_resume_with_other_extensions(rows, tmp_path):
    run = untrained_run(tmp_path, rows, extensions=EXTENSIONS)
    with pytest.raises(fx.InputError, match="other extensions: reward was True and is now False"):
        fx.train(fx.load_bars(rows), run.config, out=tmp_path, extensions=dataclasses.replace(EXTENSIONS, reward=None))
