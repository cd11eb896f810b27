"""Every test of look-ahead, on one series of values."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.evaluation.checks.leaks.calls import in_calls
from foxhunt_jax.evaluation.checks.leaks.longer_bars import in_longer_bars
from foxhunt_jax.evaluation.checks.leaks.price_path import LEAST_ROWS, Leak, PricePath, sample
from foxhunt_jax.evaluation.checks.leaks.variance import Signal, in_longer_moves, in_single_bars
from foxhunt_jax.market.clock import DAY

MOST_CALLS = 300


def find_leak(prices: PricePath, values: NDArray, tried: int = 1) -> Leak | None:
    """The clearest sign that `values`, one for each bar, were not known at its close. NaN is a bar with no value.

    `tried` is how many columns are being tested together. More of them need stronger evidence.
    """
    return clearest(every_leak(prices, np.asarray(values, np.float64)[prices.bars], tried))


def clearest(leaks: Iterable[Leak]) -> Leak | None:
    # The other tests match the very window that leaked, and so know better how far ahead it reaches.
    return max(leaks, key=lambda leak: (leak.measure != "variance", leak.excess), default=None)


def every_leak(prices: PricePath, level: NDArray[np.float64], tried: int) -> Iterator[Leak]:
    """Looks at all bars, and at those in which the values change: that is where a longer bar's signal knows most."""
    change = np.diff(level, prepend=np.nan)
    valued = np.flatnonzero(np.isfinite(change))
    changed = valued[change[valued] != 0]
    if len(changed) < LEAST_ROWS or follows_the_clock(prices.time, change, sample(changed)):
        return
    rest_of_bar = int(np.quantile(np.diff(changed), 0.1, method="lower")) - 1
    horizons = prices.horizons(including=rest_of_bar)
    for rows in rows_to_test(changed, valued):
        rows = sample(rows)
        signal = Signal(rows, standardised(level[rows]), standardised(change[rows]))
        yield from in_single_bars(prices, signal, tried)
        yield from in_longer_moves(prices, signal, horizons, tried)
    rows = sample(changed)
    yield from in_longer_bars(prices, rows, np.sign(change[rows]), tried)
    rows = sample(changed, MOST_CALLS)
    yield from in_calls(prices, rows, np.sign(change[rows]), rest_of_bar, tried)


def rows_to_test(changed: NDArray[np.intp], valued: NDArray[np.intp]) -> tuple[NDArray[np.intp], ...]:
    """The rows in which the values change, and then all that have a value, unless the two are nearly the same."""
    return (changed, valued) if len(changed) < 0.9 * len(valued) else (changed,)


def follows_the_clock(time: NDArray[np.int64], change: NDArray[np.float64], rows: NDArray[np.intp]) -> bool:
    """Whether nearly every change was the same a day or a week before, and so was known long ahead."""
    for period in (DAY, 7 * DAY):
        earlier = np.searchsorted(time, time[rows] - period)
        has_earlier = time[earlier] == time[rows] - period
        repeats = (change[earlier] == change[rows])[has_earlier]
        if len(repeats) >= LEAST_ROWS and repeats.mean() > 0.9:
            return True
    return False


def standardised(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """With outliers pulled in, unless they are all that varies."""
    low, high = np.quantile(values, [0.005, 0.995])
    values = values.clip(low, high) if low < high else values
    values = values / (np.abs(values).max() or 1)
    return (values - values.mean()) / (values.std() or 1)
