"""What the walk-forward needs of a learner that trains across instruments, and the direct learner in that form."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import jax
import numpy as np
from chex import PRNGKey
from numpy.typing import NDArray

from foxhunt_jax.agents.direct import learner as direct
from foxhunt_jax.agents.direct.accounting import quotes_of
from foxhunt_jax.config import Config
from foxhunt_jax.features.panel.risk import BLOCK
from foxhunt_jax.policy.portfolio import Ensemble, Observations, SignalModel
from foxhunt_jax.policy.sizing.sizer import is_delayed


class PanelLearner(Protocol):
    """It is made from a config. Its state is a pytree of arrays, which is the checkpoint."""

    @property
    def updates(self) -> int:
        """In each fold."""

    @property
    def least_rows(self) -> int:
        """That it can train on."""

    def init(self, key: PRNGKey, features: int) -> Any: ...

    def model(self, state: Any) -> SignalModel: ...

    def trainer(self, seen: Observations, backend: str) -> "PanelTrainer": ...


class PanelTrainer(Protocol):
    """A learner with its data on the device, for all of a run's folds."""

    def train(self, state: Any, rows: range, key: PRNGKey, until: int) -> tuple[Any, dict[str, float]]:
        """Goes on to update `until`, reading nothing past `rows`. Also gives figures for the training log.

        Where it stops on the way changes no bit of the result.
        """


@dataclass(frozen=True)
class DirectLearner:
    config: Config

    @property
    def updates(self) -> int:
        return self.config.direct.updates

    @property
    def least_rows(self) -> int:
        return (direct.WINDOW_BLOCKS + 2) * BLOCK  # a part of a block is lost at each end

    def init(self, key: PRNGKey, features: int) -> direct.DirectState:
        return direct.init_state(key, features, self.config.direct)

    def model(self, state: direct.DirectState) -> SignalModel:
        return Ensemble(state.networks)

    def trainer(self, seen: Observations, backend: str) -> PanelTrainer:
        return DirectTrainer(seen, self.config)


@dataclass(frozen=True, eq=False)
class DirectTrainer:
    seen: Observations
    config: Config

    def train(self, state: Any, rows: range, key: PRNGKey, until: int) -> tuple[Any, dict[str, float]]:
        first = np.int32(math.ceil(rows.start / BLOCK))  # only the blocks that lie wholly inside
        stop = np.int32(rows.stop // BLOCK)
        state, sharpe = direct.train_until(state, self.markets, first, stop, key, np.int32(until), self.config.direct)
        return state, {"training_sharpe": float(sharpe), "speed": float(state.networks.speed.mean())}

    @cached_property
    def markets(self) -> direct.PanelData:
        panel, risk, features = self.seen
        blocks = len(panel) // BLOCK

        def in_blocks(rows: NDArray) -> NDArray:
            return rows[: blocks * BLOCK].reshape(blocks, BLOCK, *rows.shape[1:])

        markets = direct.PanelData(
            features=in_blocks(features.values),
            is_live=in_blocks(risk.is_live),
            contracts_per_risk=in_blocks(np.nan_to_num(1 / risk.volatility_usd).astype(np.float32)),
            is_delayed=in_blocks(np.broadcast_to(is_delayed(panel), risk.is_live.shape)),
            quotes=jax.tree.map(in_blocks, quotes_of(panel)),
            spreading=risk.correlation.shrunk(self.config.portfolio.correlation_shrinkage),
        )
        return jax.device_put(markets)
