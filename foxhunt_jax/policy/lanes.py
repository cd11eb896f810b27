"""A network of PPO's or DQN's as a portfolio's `SignalModel`: it trades each instrument as it did a lane."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from chex import Array
from numpy.typing import NDArray

from foxhunt_jax.agents.agent import Network
from foxhunt_jax.agents.towers import run_tower
from foxhunt_jax.env.actions import branch_slices
from foxhunt_jax.env.observation import PortfolioFeatures
from foxhunt_jax.features.scaling import CLIP

SPEED = 0.3  # the share of the way to the exposure that a signal moves in each row


class PooledForecast(NamedTuple):
    """One linear model for all instruments, and with it what a network reads. `features` is `[..., features]`."""

    move: Any  # f32[features], to the expected move from the next fill to the one after, in volatilities
    usual_move: Any  # f32[], the root mean square of that over the training bars
    horizons: Any  # f32[features, horizons], to the expected move over each, scaled to a root mean square of 1
    passed_on: Any  # i32[some], the features that the network reads itself

    def network_inputs(self, features: Any) -> Any:
        """For NumPy or JAX arrays."""
        signals = (features @ self.horizons).clip(-CLIP, CLIP)
        return features.__array_namespace__().concat([features[..., self.passed_on], signals], axis=-1)


class GreedySignal(NamedTuple):
    """Its memory is `[instruments, 2]`: the exposure that it holds, from -1 to 1, and its signal.

    The signal is a moving average of the exposure, because sizing would pass each jump on to correlated instruments.
    """

    weights: Network
    forecast: PooledForecast

    def init(self, instruments: int) -> NDArray[np.float32]:
        return np.zeros((instruments, 2), np.float32)

    def step(self, memory: Array, features: Array, is_live: Array) -> tuple[Array, Array]:
        exposure, signal = jnp.unstack(memory, axis=1)
        tower_output = run_tower(self.weights.tower, self.forecast.network_inputs(features))
        scores = self.weights.scores(tower_output, jnp.stack(unlimited_account(exposure), axis=-1))
        exposure = best_exposure(scores) * is_live
        signal += SPEED * (exposure - signal)
        return jnp.stack([exposure, signal], axis=1), signal


def unlimited_account(exposure: Array) -> PortfolioFeatures:
    """What `observe` gives for an account that has no limits."""
    nothing = PortfolioFeatures(*[jnp.zeros_like(exposure)] * len(PortfolioFeatures._fields))
    return nothing._replace(exposure=exposure, size=jnp.abs(exposure), side=jnp.sign(exposure))


def best_exposure(scores: Array) -> Array:
    """From `[..., choices]`: the first of equals, as `best_action` takes it, or NaN where a score is not finite."""
    scores = scores[..., branch_slices(scores.shape[-1])[0]]
    flat = scores.shape[-1] // 2
    exposures = np.arange(-flat, flat + 1, dtype=np.float32) / flat
    is_best = scores == scores.max(axis=-1, keepdims=True)
    best = jnp.where(is_best, exposures, 1).min(axis=-1)  # the ONNX export has no argmax
    return jnp.where(jnp.abs(scores).sum(axis=-1) < np.inf, best, np.nan)
