"""C51's head: a distribution of returns for each choice. Rows come last, as `as_columns` lays them out."""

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

BRANCHES = len(Action._fields)
TRADE_TERMS = 2  # the signed trade that an exposure level would make, and its size
TRADE_TERM_SCALE = 2  # so that these shared terms are learned before the single levels

HeadNoise = list[Noise] | None  # for the hidden layer, then for each stream's output


def support(atoms: int) -> np.ndarray:
    return np.linspace(-1, 1, atoms, dtype=np.float32)


def expectation(logits: Array) -> Array:
    """The mean return, from `[..., atoms, rows]` to `[..., rows]`."""
    masses = jnp.exp(_subtract_max(logits))
    atoms = support(logits.shape[-2])[:, None]
    return jnp.sum(masses * atoms, axis=-2) / masses.sum(axis=-2)


def cross_entropy(logits: Array, probabilities: Array) -> Array:
    """From `[..., atoms, rows]` to `[..., rows]`.

    It shares its exponentials with `expectation`, which `log_softmax` would not.
    """
    shifted = _subtract_max(logits)
    log_total = jnp.log(jnp.exp(shifted).sum(axis=-2))
    return log_total - jnp.sum(probabilities * shifted, axis=-2)


def _subtract_max(logits: Array) -> Array:
    return logits - jax.lax.stop_gradient(logits.max(axis=-2, keepdims=True))


def trade_terms(features: Array, levels: int) -> Array:
    """The trade that each exposure level would make under the account's cap, and its size: `[2, levels, rows]`.

    P&L is linear in the first and costs in the second, so what is learned along them carries over to every level.
    """
    account = PortfolioFeatures(*as_columns(features))
    requested = np.linspace(-1, 1, levels, dtype=np.float32)[:, None]
    cap = 1 - account.cap_lost
    is_current_level = jnp.abs(requested - account.exposure) < 1 / (levels - 1)
    trade = jnp.where(is_current_level, 0, jnp.clip(requested, -cap, cap) - account.exposure)
    return TRADE_TERM_SCALE * jnp.stack([trade, jnp.abs(trade)])


class CategoricalHead(NamedTuple):
    """Each branch is a stream of two layers, and with dueling a last stream gives the value that they share."""

    hidden: NoisyLinear  # a group for each stream
    output: NoisyLinear  # a group for each trade term, then for each choice, then for the value

    @property
    def value_streams(self) -> int:
        """1 with dueling, and 0 without."""
        return self.hidden.groups - BRANCHES

    @property
    def choices(self) -> int:
        return self.output.groups - self.value_streams - TRADE_TERMS

    @property
    def layers(self) -> list[NoisyLinear]:
        """The hidden layer, then each stream's output layer."""
        exposures, order_types, urgencies = (branch.stop - branch.start for branch in branch_slices(self.choices))
        groups = [TRADE_TERMS + exposures, order_types, urgencies]
        if self.value_streams:
            groups.append(1)
        return [self.hidden, *self.output.split(groups)]

    def __call__(self, tower_output: Array, features: Array, noise: HeadNoise = None) -> Array:
        """Logits, `[choices, atoms, rows]`."""
        return jnp.concatenate(self.branches(tower_output, features, noise))

    def branches(self, tower_output: Array, features: Array, noise: HeadNoise = None) -> list[Array]:
        """Each branch's logits, `[its choices, atoms, rows]`."""
        streams = self._streams(tower_output, features, noise)
        exposure_stream, order_types, urgencies = streams[:BRANCHES]
        slopes, exposures = jnp.split(exposure_stream, [TRADE_TERMS])
        if self.value_streams:
            value = streams[-1]
            exposures = _dueling(value, exposures)
            order_types = _dueling(value, order_types)
            urgencies = _dueling(value, urgencies)
        terms = trade_terms(features, levels=len(exposures))
        exposures += sum(terms[term, :, None] * slopes[term] for term in range(TRADE_TERMS))
        return [exposures, order_types, urgencies]

    def _streams(self, tower_output: Array, features: Array, noise: HeadNoise) -> list[Array]:
        """Each stream's outputs, `[its groups, atoms, rows]`."""
        layers = self.layers
        noises = [None for _ in layers] if noise is None else noise
        hidden_layer, *output_layers = layers
        hidden_noise, *output_noises = noises
        inputs = jnp.concatenate([as_columns(tower_output), as_columns(features)])
        hidden = jax.nn.relu(hidden_layer(inputs, hidden_noise))  # [streams, hidden, rows]
        streams = zip(output_layers, jnp.unstack(hidden), output_noises, strict=True)
        return [layer(x, layer_noise) for layer, x, layer_noise in streams]

    def draw_noise(self, key: PRNGKey, draws: int) -> HeadNoise:
        """None if the layers are not noisy."""
        if self.hidden.spread is None:
            return None
        return draw_noise(key, self.layers, draws)


def _dueling(value: Array, advantages: Array) -> Array:
    return advantages - advantages.mean(axis=0) + value


def init_categorical(key: PRNGKey, inputs: int, hidden: int, choices: int, config: DQNConfig) -> CategoricalHead:
    hidden_key, output_key = jax.random.split(key)
    noise_scale = config.noise_scale if config.noisy else None
    value_streams = 1 if config.dueling else 0
    hidden_shape = (BRANCHES + value_streams, hidden, inputs)
    output_shape = (TRADE_TERMS + choices + value_streams, config.atoms, hidden)
    return CategoricalHead(
        hidden=init_noisy(hidden_key, hidden_shape, scale=1.0, noise_scale=noise_scale),
        output=init_noisy(output_key, output_shape, scale=0.01, noise_scale=noise_scale),
    )
