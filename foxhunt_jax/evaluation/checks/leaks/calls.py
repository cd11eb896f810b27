"""Leaks that call the direction of a move too well for their own strength.

A true predictor shifts a coming move, and the market's noise still makes it wrong at times. Values worked out from
the move itself are never wrong. That shows in a few dozen trades, where a test of variances needs hundreds.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from foxhunt_jax.evaluation.checks.leaks.price_path import LEAST_ROWS, Leak, PricePath

FURTHEST = 128  # bars
CHANCE_OF_ONE = 5e-3  # that a true predictor is so seldom wrong about a move that is picked beforehand
CHANCE_OF_MANY = 1e-4  # the same, where every length of move is tried


class Moves(NamedTuple):
    """Moves that run through the closes of some bars, as `[rows, lengths]`, in ticks."""

    known: NDArray[np.float64]  # the part up to the close
    ahead: NDArray[np.float64]  # the rest
    deviation: NDArray[np.float64]  # the rest's standard deviation, from its own bars and the market's reversion
    bars: NDArray[np.intp]  # that the rest takes


def in_calls(prices: PricePath, rows: NDArray[np.intp], side: NDArray, rest_of_bar: int, tried: int) -> Iterator[Leak]:
    """`side` is the way that the values turn at each of `rows`, and `rest_of_bar` the longer bar that they suggest."""
    at, side = rows[:, None], side[:, None]
    lengths = np.arange(2, min(FURTHEST, len(prices.close) // 12) + 1)
    first, last = _calendar_periods(prices, rows)
    longer_bars = [_between(prices, at, first - 1, last), _between(prices, at, at - 1, at + rest_of_bar)]
    for moves in longer_bars:
        yield from _too_seldom_wrong(moves, side, CHANCE_OF_ONE / tried)
    windows = [_between(prices, at, start, at + lengths) for start in (at, at - 1, at - lengths - 1, at - lengths - 2)]
    evenly = np.ones(len(prices.close))
    means = [
        _to_the_mean(prices, at, at - lengths, at + lengths, evenly),
        _to_the_mean(prices, at, first, last, evenly),
        _to_the_mean(prices, at, first, last, prices.volume),
    ]
    for moves in (*windows, *means, _between(prices, at, at, last)):
        yield from _too_seldom_wrong(moves, side, CHANCE_OF_MANY / tried)


def _between(prices: PricePath, at: NDArray[np.intp], start: NDArray[np.intp], end: NDArray[np.intp]) -> Moves:
    start, end = np.broadcast_arrays(start.clip(min=0), end.clip(max=len(prices.close) - 1))
    deviation = np.sqrt((prices.squared_ticks[end] - prices.squared_ticks[at]) * prices.unforeseen(end - at))
    return Moves(prices.close[at] - prices.close[start], prices.close[end] - prices.close[at], deviation, end - at)


def _to_the_mean(
    prices: PricePath,
    at: NDArray[np.intp],
    first: NDArray[np.intp],
    last: NDArray[np.intp],
    weights: NDArray[np.float64],
) -> Moves:
    """From each close to the weighted mean of the closes from `first` to `last`."""
    first, last = first.clip(min=0), last.clip(max=len(prices.close) - 1)
    summed_weights = np.append(0, np.cumsum(weights))
    summed_closes = np.append(0, np.cumsum(weights * prices.close))
    whole = summed_weights[last + 1] - summed_weights[first]

    def part(start: NDArray[np.intp], stop: NDArray[np.intp]) -> tuple[NDArray, NDArray]:
        """What those closes add to the move, and their share of the weight."""
        weight = summed_weights[stop] - summed_weights[start]
        return (summed_closes[stop] - summed_closes[start] - weight * prices.close[at]) / whole, weight / whole

    known, _ = part(first, at)
    ahead, share = part(at + 1, last + 1)
    rest = _between(prices, at, at, last)
    # The mean of a random walk's next n closes varies by this much of its last one.
    narrowing = np.sqrt((rest.bars + 1) * (2 * rest.bars + 1) / 6) / np.maximum(rest.bars, 1)
    return Moves(known.round(9), ahead.round(9), share * narrowing * rest.deviation, rest.bars)


def _calendar_periods(prices: PricePath, rows: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The first and last bar of each row's trading day, hour, date, week, month and quarter: `[rows, 6]` twice."""
    day = prices.trading_day[rows]
    firsts = [np.searchsorted(prices.trading_day, day)]
    ends = [np.searchsorted(prices.trading_day, day, "right")]
    for length in ("h", "D", "W", "M", "Q"):
        period = pd.DatetimeIndex(prices.time[rows]).to_period(length)
        firsts.append(np.searchsorted(prices.time, period.start_time.as_unit("ns").asi8))
        ends.append(np.searchsorted(prices.time, (period + 1).start_time.as_unit("ns").asi8))
    return np.column_stack(firsts), np.column_stack(ends) - 1


def _too_seldom_wrong(moves: Moves, side: NDArray, chance: float) -> Iterator[Leak]:
    is_call = (moves.deviation > 0) & (moves.known + moves.ahead != 0)
    calls = np.maximum(is_call.sum(axis=0), 1)
    per_deviation = side * is_call / np.where(is_call, moves.deviation, 1)
    # A predictor of the same strength would shift each move by this many deviations. Its sign may be either.
    strength = (per_deviation * moves.ahead).sum(axis=0) / calls
    per_deviation = per_deviation * np.where(strength < 0, -1, 1)
    noise = np.sqrt((1 - strength**2 / np.maximum(moves.bars, 1)).clip(min=1e-9))
    expected = (is_call * scipy.special.ndtr(-(per_deviation * moves.known + np.abs(strength)) / noise)).sum(axis=0)
    wrong = (per_deviation * (moves.known + moves.ahead) < 0).sum(axis=0)

    bars = np.median(moves.bars, axis=0)
    is_clear = (calls >= LEAST_ROWS) & (bars > 1) & (wrong <= expected / 3)
    p_value = np.where(is_clear, scipy.special.bdtr(wrong, calls, expected / calls), 1)
    if p_value.min(initial=1) < chance:
        best = int(np.lexsort((p_value, wrong, p_value >= chance))[0])
        rate = expected[best] / calls[best]
        yield Leak(
            round(bars[best]), "calls", rate - wrong[best] / calls[best], np.sqrt(rate * (1 - rate) / calls[best])
        )
