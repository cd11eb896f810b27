"""The change and the recent average of each of the user's features."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foxhunt_kernels.numba_cache import compiled

SPAN = 32  # bars


class ColumnMemory(NamedTuple):
    """It reads features, not bars. A level, such as another market's price, tells most by its change."""

    columns: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{kind}({column})" for kind in ("change", "average") for column in self.columns)

    def init(self) -> NDArray[np.float64]:
        """`[3, columns]`: how many values each has had, its last, and its average."""
        return np.zeros((3, len(self.columns)))

    def update(self, state: NDArray, values: NDArray[np.float64], out: NDArray[np.float64]) -> NDArray[np.float64]:
        state = state.copy()
        _fill(state, values, out)
        return state


@compiled
def _fill(state: NDArray, values: NDArray, out: NDArray) -> None:
    """A column that is still warming up is NaN, and gives 0."""
    counts, last, averages = state[0], state[1], state[2]
    columns = len(counts)
    for t in range(len(out)):
        for i in range(columns):
            value = values[t, i]
            out[t, i] = 0.0
            if math.isfinite(value):
                if counts[i]:
                    out[t, i] = value - last[i]
                counts[i] += 1
                last[i] = value
                averages[i] += max(2 / (SPAN + 1), 1 / counts[i]) * (value - averages[i])
            out[t, columns + i] = averages[i]
