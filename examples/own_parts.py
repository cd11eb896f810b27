"""Trains with a feature, a tower and a reward term of your own, and then opens the run again.

python examples/own_parts.py runs/own
"""

import sys

import jax
import jax.numpy as jnp
import pandas as pd
from chex import Array
from flax import nnx

import foxhunt_jax as fx
from foxhunt_jax.agents.config import NetworkConfig
from foxhunt_jax.agents.towers import Dropout
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.policy import Transition

WINDOW = 4


def share_of_rises(bars: pd.DataFrame) -> pd.Series:
    """The share of the last 100 bars that closed above their open."""
    has_risen = bars["close"] > bars["open"]
    return has_risen.rolling(100).mean()


class Convolution(nnx.Module):
    """With no padding, each output reads its own bar and the `WINDOW − 1` before it."""

    def __init__(self, inputs: int, config: NetworkConfig, rngs: nnx.Rngs) -> None:
        self.over_bars = nnx.Conv(inputs, config.width, WINDOW, padding="VALID", rngs=rngs)
        self.norm = nnx.LayerNorm(config.width, rngs=rngs)

    def __call__(self, x: Array, dropout: Dropout | None = None) -> Array:
        return jax.nn.gelu(self.norm(self.over_bars(x)))


def overnight_charge(transition: Transition, bar: Bar) -> Array:
    """$20 for each contract that is carried into a new trading day."""
    return -20.0 * jnp.abs(transition.position_before) * bar.starts_day


EXTENSIONS = fx.Extensions(
    features={"share_of_rises": share_of_rises},
    tower=Convolution,
    window=WINDOW,
    reward=overnight_charge,
)


def main(out: str) -> None:
    rows = fx.named_market("signal", length=20_000).bars
    config = fx.Config.load("smoketest", {"data.feature_columns": ["signal", "decoy"], "train.folds": 1})
    fx.train(fx.load_bars(rows, "ES"), config, out=out, extensions=EXTENSIONS)

    run = fx.Run(out, extensions=EXTENSIONS)  # a run's folder holds no code, so opening it needs the same parts
    print(fx.predict(rows, run))


if __name__ == "__main__":
    main(*sys.argv[1:])
