"""The user's own features, tower and reward term. A run records that it had them, and never where they came from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import numpy as np
from chex import Array
from flax import nnx

from foxhunt_jax.agents.config import NetworkConfig
from foxhunt_jax.agents.towers import OwnNetwork, Tower, make_tower, run_tower
from foxhunt_jax.agents.update import RewardTerm
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.policy import Transition
from foxhunt_jax.errors import InputError
from foxhunt_jax.features.causality import OfBars

PROBE_BARS = 7  # that a tower is tested on


@dataclass(frozen=True, kw_only=True)
class Extensions:
    """Give the same to `train`, and to `Run` when the run is opened again."""

    features: Mapping[str, OfBars] = field(default_factory=dict)
    """By name, functions from a frame of bars to a number for each bar."""
    tower: Callable[[int, NetworkConfig, nnx.Rngs], Tower] | None = None
    """Builds a Flax module from the number of inputs, the `[network]` table and random keys."""
    window: int = 1
    """How many bars that tower reads for each of its outputs."""
    reward: Callable[[Transition, Bar], Array] | None = None
    """Dollars to add to the learner's reward for a step. They never reach a reported P&L."""

    def __post_init__(self) -> None:
        if not isinstance(self.features, Mapping) or not all(map(callable, self.features.values())):
            raise InputError('features must map names to functions. Write features={"momentum": momentum}.')
        if self.window < 1 or (self.window > 1 and self.tower is None):
            raise InputError(f"window cannot be {self.window}: it is how many bars your own tower reads, at least 1.")

    @property
    def record(self) -> dict[str, Any]:
        """What run.json says of them."""
        tower = None if self.tower is None else {"window": self.window}
        return {"features": list(self.features), "tower": tower, "reward": self.reward is not None}

    @property
    def reward_term(self) -> RewardTerm | None:
        return None if self.reward is None else RewardTerm(self.reward)

    def network(self, config: NetworkConfig) -> NetworkConfig:
        """The `[network]` table, with the user's tower if there is one."""
        if self.tower is None:
            return config
        return OwnNetwork(**dict(config), build=self.tower, bars=self.window)


NO_EXTENSIONS = Extensions()


def check_tower(network: NetworkConfig, inputs: int) -> None:
    """Refuses a tower of the user's whose output for a bar is not a function of that bar's window alone."""
    if not isinstance(network, OwnNetwork):
        return
    rng = np.random.default_rng(0)
    tower = make_tower(inputs, network, jax.random.key(0))
    # The weights are jittered, since a layer that starts at zero would hide what it reads.
    tower = jax.tree.map(lambda weight: weight + 0.1 * rng.normal(size=weight.shape), tower)
    x = rng.normal(size=(2, network.window - 1 + PROBE_BARS, inputs))
    with jax.default_matmul_precision("highest"):
        run = partial(jax.jit(run_tower), tower)
        outputs = np.asarray(run(x))
        _check_shape(x, outputs, network.width)
        _check_is_causal(run, x[0], outputs[0], network.window)


def _check_shape(x: np.ndarray, outputs: np.ndarray, width: int) -> None:
    wanted = (len(x), PROBE_BARS, width)
    if outputs.shape != wanted:
        raise InputError(
            f"The tower turns the shape {x.shape} into {outputs.shape}, not {wanted}. "
            "Drop the first window − 1 bars, and end in network.width units."
        )


def _check_is_causal(run: Callable[[Array], Array], x: np.ndarray, outputs: np.ndarray, window: int) -> None:
    """`outputs` came from all of `x` at once, in a batch. Each must also come from its own window alone."""
    alone = np.concatenate([run(x[t : t + window]) for t in range(PROBE_BARS)])
    if not np.allclose(outputs, alone, rtol=0, atol=1e-4 * np.abs(alone).max()):
        raise InputError(
            f"The tower's output for a bar depends on more than that bar and the {window - 1} before it, so it could "
            "look ahead. Mask later bars, normalise over no bars or lanes, or give the right window."
        )
