"""A panel as the step reads it, and the way back from what the step counts to dollars.

Prices need lie on no grid, and a yen position's P&L does not fit the step's two int32. So each bar has a tick of its
own, the largest that divides its gap and its body. The step counts those ticks and the contracts that it trades.
"""

from typing import Any, NamedTuple

import numpy as np
from chex import Array
from numpy.typing import NDArray

from foxhunt_jax.market.panel import Panel
from foxhunt_kernels.numba_cache import compiled

MAX_BAR_UNITS = 2**53  # up to here a float64 holds every whole number, so a conversion starts from the exact amount
MOST_TRADED = 5  # the worst bar rolls, reverses and is liquidated, which trades its position five times


class PanelBars(NamedTuple):
    """Arrays are `[rows, instruments]`. The step sees one scalar of each."""

    has_bar: Array
    can_buy: Array
    can_sell: Array
    is_roll: Array
    is_last: Array  # any position is liquidated at this close
    gap: Array  # in the bar's own ticks
    body: Array


class Valuation(NamedTuple):
    """What the step's counts are worth."""

    tick: NDArray[np.int64]  # [rows, instruments], in the units of a price
    cost: NDArray[np.int64]  # [instruments], of trading one contract, likewise
    rate: NDArray[np.float64]  # [rows, instruments]

    def in_rows(self, rows: slice) -> "Valuation":
        return Valuation(self.tick[rows], self.cost, self.rate[rows])

    def dollar_units(self, ticks: NDArray[Any] | int, traded: NDArray[Any]) -> NDArray[np.int64]:
        """The P&L of gaining `ticks` and trading `traded` contracts."""
        return converted(ticks, self.tick, traded, self.cost, self.rate).astype(np.int64)


def converted(ticks: Any, tick: Any, traded: Any, cost: Any, rate: Any) -> Any:
    """Exact in the instrument's currency, and then rounded once to $0.0001."""
    return np.rint((ticks * tick - traded * cost) * rate)


_converted_scalars = compiled(converted)


@compiled
def add_converted(
    pnl: NDArray, rows: NDArray, ticks: NDArray, tick: NDArray, traded: NDArray, cost: int, rate: NDArray
) -> None:
    """Adds the P&L of one instrument's bars to their `rows` of `pnl`. It, `ticks` and `traded` have lanes."""
    for bar, row in enumerate(rows):
        for lane in range(pnl.shape[1]):
            amount = _converted_scalars(ticks[bar, lane], float(tick[bar]), traded[bar, lane], float(cost), rate[bar])
            pnl[row, lane] += np.int64(amount)


def read_bars(panel: Panel) -> tuple[PanelBars, Valuation]:
    body = panel.close - panel.open
    gap = panel.move - body
    tick = np.maximum(np.gcd(gap, body), 1)
    bars = PanelBars(
        has_bar=panel.has_bar,
        can_buy=panel.can_buy,
        can_sell=panel.can_sell,
        is_roll=panel.is_roll & panel.has_bar,
        is_last=panel.has_bar & ~has_later_bar(panel),
        gap=gap // tick,
        body=body // tick,
    )
    return bars, Valuation(tick, panel.cost_units, np.where(panel.has_bar, panel.rate, 0))


def has_later_bar(panel: Panel) -> NDArray[np.bool_]:
    """Whether an order that is placed at this close has a bar to work in."""
    last_row = len(panel) - 1 - panel.has_bar[::-1].argmax(axis=0)
    return (np.arange(len(panel))[:, None] < last_row) & panel.has_bar.any(axis=0)


def most_exact_contracts(bars: PanelBars, valuation: Valuation) -> NDArray[np.int64]:
    """`[instruments]`, the largest position whose money is exact in every bar."""
    largest_move = ((np.abs(bars.gap) + np.abs(bars.body)) * valuation.tick).max(axis=0)
    return MAX_BAR_UNITS // np.maximum(largest_move + MOST_TRADED * valuation.cost, 1)
