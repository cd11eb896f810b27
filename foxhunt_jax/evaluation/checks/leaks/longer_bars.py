"""Leaks from a slow rule on longer bars, such as a moving-average cross, that is stamped by those bars' opens.

The newest longer bar is only a small part of such a rule, so it explains little of any move. But the rule turns only
where a longer bar starts, it turns with the moves before it, and what it knows stops dead where that bar ends.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import scipy
from numpy.typing import NDArray

from foxhunt_jax.evaluation.checks.leaks.price_path import LEAST_ROWS, Leak, PricePath, past_moves
from foxhunt_jax.market.clock import DAY, MINUTE, SECOND

MINUTES = (240, 180, 120, 90, 60, 45, 30, 20, 15, 10, 5, 3, 2, 1)
LENGTHS = (7 * DAY, DAY, *(MINUTE * n for n in MINUTES), *(SECOND * n for n in (30, 15, 10, 5)))
LEAST_ON_THE_GRID = 0.9  # of the turns
CHANCE = 3e-3  # that a rule which knows nothing of the rest of the bar seems to know so much
CHANCE_OF_STOPPING = 1e-2  # that one with a lasting edge seems to know so much less of the next bar


def in_longer_bars(prices: PricePath, rows: NDArray[np.intp], side: NDArray, tried: int) -> Iterator[Leak]:
    """`side` is the way that the values turn at each of `rows`."""
    starts = _starts_of_longer_bars(prices, rows)
    if starts is None:
        return
    number = np.searchsorted(starts, rows, "right") - 1
    is_used = (starts[number] == rows) & (number >= 1) & (number < len(starts) - 2)
    rows, side, number = rows[is_used], side[is_used], number[is_used]
    if len(rows) < LEAST_ROWS:
        return
    end, next_end = starts[number + 1] - 1, starts[number + 2] - 1
    bars = round(np.median(end - rows))
    if not 1 <= bars <= len(prices.moves) / 12:
        return

    horizon = next(each for each in prices.horizons(including=bars) if each.bars >= bars)
    foreseen = past_moves(prices.path, rows, horizon.bars) @ horizon.weights[:, 0] * bars / horizon.bars
    before = side * (prices.path[rows - 1] - prices.path[np.maximum(starts[number - 1] - 1, 0)])
    rest = side * (prices.path[end] - prices.path[rows] - foreseen)
    following = side * (prices.path[next_end] - prices.path[end]) * bars / (bars + 1)
    before, rest, following = np.sign(rest.mean()) * np.stack([before, rest, following])

    knows_the_rest = _p_value(rest) < CHANCE / tried
    stops_dead = following.mean() < rest.mean() / 2 and _p_value(rest - following) < CHANCE_OF_STOPPING
    if knows_the_rest and stops_dead and before.mean() > rest.mean() / 4:
        correlation = rest.mean() / np.sqrt(np.mean(rest**2))
        yield Leak(bars, "longer bar", correlation**2, 2 * correlation / np.sqrt(len(rest)))


def _p_value(gains: NDArray[np.float64]) -> float:
    """Of so high a mean."""
    error = gains.std(ddof=1) / np.sqrt(len(gains)) + 1e-12
    return scipy.special.stdtr(len(gains) - 1, -gains.mean() / error)


def _starts_of_longer_bars(prices: PricePath, rows: NDArray[np.intp]) -> NDArray[np.intp] | None:
    """Of the longest bars that nearly all of `rows` start, if there are any."""
    for name_bars in _longer_bars(prices, rows):
        is_first = name_bars(rows) != name_bars(rows - 1)
        if is_first.mean() >= LEAST_ON_THE_GRID:
            names = name_bars(np.arange(len(prices.time)))
            return np.append(0, np.flatnonzero(names[1:] != names[:-1]) + 1)
    return None


def _longer_bars(prices: PricePath, rows: NDArray[np.intp]) -> Iterator[Callable[[NDArray[np.intp]], NDArray]]:
    """For each size, longest first, a function from bars to the longer bar that each is in."""
    yield lambda bars: prices.trading_day[bars].astype("M8[M]")
    for length in LENGTHS:
        phases, counts = np.unique(prices.time[rows] % length, return_counts=True)
        yield partial(_numbered, prices.time, length, phases[counts.argmax()])
        if length == DAY:
            yield lambda bars: prices.trading_day[bars]  # which follows the exchange's changes of clock


def _numbered(time: NDArray[np.int64], length: int, phase: int, bars: NDArray[np.intp]) -> NDArray[np.int64]:
    return (time[bars] - phase) // length
