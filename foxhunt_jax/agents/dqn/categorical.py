"""C51's head. Every value in it is in half-supports, about the mean value: its atoms run from −1 to 1."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array, PRNGKey

from foxhunt_jax.agents.dqn.config import DQNConfig
from foxhunt_jax.agents.dqn.noisy import Noise, NoisyLinear, draw_noise, init_noisy
from foxhunt_jax.agents.networks import as_columns
from foxhunt_jax.env.actions import Action, branch_slices
from foxhunt_jax.env.observation import PortfolioFeatures

TRENDS = 2
TREND_GAIN = 2  # so that the trends are learned before the single levels

HeadNoise = list[Noise] | None  # for the hidden layer, then for each stream's output


def support(atoms: int) -> np.ndarray:
    return np.linspace(-1, 1, atoms, dtype=np.float32)


def _shifted(logits: Array) -> Array:
    return logits - jax.lax.stop_gradient(logits.max(axis=-2, keepdims=True))


def expectation(logits: Array) -> Array:
    """From `[..., atoms, rows]` to `[..., rows]`."""
    masses = jnp.exp(_shifted(logits))
    return jnp.sum(masses * support(logits.shape[-2])[:, None], axis=-2) / masses.sum(axis=-2)


def cross_entropy(logits: Array, probabilities: Array) -> Array:
    """Likewise. It shares its exponentials with `expectation`, which `log_softmax` would not."""
    shifted = _shifted(logits)
    return jnp.log(jnp.exp(shifted).sum(axis=-2)) - jnp.sum(probabilities * shifted, axis=-2)


def trends(features: Array, levels: int) -> Array:
    """The trade that each exposure level would make under the account's cap, and its size: `[TRENDS, levels, rows]`.

    P&L is linear in the first and costs in the second, so along these a lesson on one level reaches all the others.
    """
    account = PortfolioFeatures(*as_columns(features))
    asked, cap = np.linspace(-1, 1, levels, dtype=np.float32)[:, None], 1 - account.cap_lost
    is_current = jnp.abs(asked - account.exposure) < 1 / (levels - 1)
    trade = jnp.where(is_current, 0, jnp.clip(asked, -cap, cap) - account.exposure)
    return TREND_GAIN * jnp.stack([trade, jnp.abs(trade)])


class Categorical(NamedTuple):
    """Each branch is a stream of two layers, and with dueling a last stream gives the value that they share."""

    hidden: NoisyLinear  # a group for each stream
    output: NoisyLinear  # a group for each trend, then for each choice, then for the value

    @property
    def is_dueling(self) -> bool:
        return len(self.hidden.mean.bias) > len(Action._fields)

    @property
    def choices(self) -> int:
        return len(self.output.mean.bias) - self.is_dueling - TRENDS

    @property
    def layers(self) -> list[NoisyLinear]:
        exposures, *others = (branch.stop - branch.start for branch in branch_slices(self.choices))
        return [self.hidden, *self.output.split([TRENDS + exposures, *others] + [1] * self.is_dueling)]

    def branches(self, tower: Array, features: Array, noise: HeadNoise = None) -> list[Array]:
        """Each branch's logits, `[its choices, atoms, rows]`."""
        draws = iter(noise or ())
        first, *last = (partial(layer.__call__, noise=next(draws, None)) for layer in self.layers)
        hidden = jax.nn.relu(first(jnp.concatenate([as_columns(tower), as_columns(features)])))
        streams = [layer(x) for layer, x in zip(last, jnp.unstack(hidden), strict=True)]
        slopes, streams[0] = jnp.split(streams[0], [TRENDS])
        if self.is_dueling:
            streams = [advantage - advantage.mean(axis=0) + streams[-1] for advantage in streams[:-1]]
        along = trends(features, len(streams[0]))
        return [streams[0] + sum(along[i, :, None] * slopes[i] for i in range(TRENDS)), *streams[1:]]

    def __call__(self, tower: Array, features: Array, noise: HeadNoise = None) -> Array:
        """Logits, `[choices, atoms, rows]`."""
        return jnp.concatenate(self.branches(tower, features, noise))

    def draw_noise(self, key: PRNGKey, draws: int) -> HeadNoise:
        return None if self.hidden.spread is None else draw_noise(key, self.layers, draws)


def init_categorical(key: PRNGKey, inputs: int, hidden: int, choices: int, config: DQNConfig) -> Categorical:
    (first, second), noise_scale = jax.random.split(key), config.noise_scale if config.noisy else None
    return Categorical(
        init_noisy(first, (len(Action._fields) + config.dueling, hidden, inputs), 1.0, noise_scale),
        init_noisy(second, (TRENDS + choices + config.dueling, config.atoms, hidden), 0.01, noise_scale),
    )
