"""The exchange's time of day, as a point on a circle so that midnight is no jump."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.market.bars import Bars
from foxhunt_kernels.numba_cache import compiled


class ClockFeatures(NamedTuple):
    names: tuple[str, ...] = ("time_sine", "time_cosine")

    def init(self) -> None:
        return None

    def update(self, state: None, bars: Bars, out: NDArray[np.float64]) -> None:
        _fill(bars.second_of_day, out)


@compiled
def _fill(second_of_day: NDArray[np.int32], out: NDArray[np.float64]) -> None:
    """One at a time, since a vector's sine can round differently from a single number's."""
    for t in range(len(out)):
        angle = 2 * math.pi * second_of_day[t] / 86_400
        out[t, 0] = math.sin(angle)
        out[t, 1] = math.cos(angle)
