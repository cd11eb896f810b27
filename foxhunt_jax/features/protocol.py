"""What every group of features offers. The same two calls serve a whole file and a live bar."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.market.bars import Bars


class FeatureGroup(Protocol):
    """Some columns of features. Bars give the same bits whether they come all at once or one at a time."""

    @property
    def names(self) -> tuple[str, ...]: ...

    def init(self) -> Any:
        """The state before any bar."""

    def update(self, state: Any, bars: Bars, out: NDArray[np.float64]) -> Any:
        """Fills `out`, `[bars, names]`, and gives the state after `bars`. `state` itself is left as it was.

        The groups write side by side into one table, since joining their columns would copy gigabytes.
        """
