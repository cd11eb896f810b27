"""The moves of the trading day so far and of the day before, each in units of the usual day's move."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.market.bars import Bars
from foxhunt_kernels.numba_cache import compiled

USUAL_DAYS = 20  # the span of the usual day's move

DAY, DAYS_ENDED, DAY_OPEN, LAST_CLOSE, OPENING_GAP, PREVIOUS_MOVE, VARIANCE = range(7)


class DayFeatures(NamedTuple):
    """All are 0 through the first day. The state is one number for each of the constants above."""

    names: tuple[str, ...] = ("day_return", "opening_gap", "previous_day_return")

    def init(self) -> NDArray[np.float64]:
        state = np.zeros(VARIANCE + 1)
        state[DAYS_ENDED] = -1
        return state

    def update(self, state: NDArray[np.float64], bars: Bars, out: NDArray[np.float64]) -> NDArray[np.float64]:
        state = state.copy()
        _fill(state, bars.trading_day.astype(np.int64), bars.open, bars.close, out)
        return state


@compiled
def _fill(state: NDArray, days: NDArray, opens: NDArray, closes: NDArray, out: NDArray) -> None:
    for t in range(len(out)):
        if state[DAYS_ENDED] < 0 or days[t] != state[DAY]:
            state[DAYS_ENDED] += 1
            if state[DAYS_ENDED] > 0:
                state[OPENING_GAP] = opens[t] - state[LAST_CLOSE]
                state[PREVIOUS_MOVE] = state[LAST_CLOSE] - state[DAY_OPEN]
                square = state[PREVIOUS_MOVE] ** 2 + state[OPENING_GAP] ** 2
                weight = max(2 / (USUAL_DAYS + 1), 1 / state[DAYS_ENDED])
                state[VARIANCE] += weight * (max(square, 1.0) - state[VARIANCE])
            state[DAY] = days[t]
            state[DAY_OPEN] = opens[t]
        state[LAST_CLOSE] = closes[t]

        unit = math.sqrt(state[VARIANCE]) if state[DAYS_ENDED] > 0 else math.inf
        out[t, 0] = (closes[t] - state[DAY_OPEN]) / unit
        out[t, 1] = state[OPENING_GAP] / unit
        out[t, 2] = state[PREVIOUS_MOVE] / unit
