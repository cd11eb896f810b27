"""A quick, rough test of thousands of terms against what a forecast has not yet explained.

Bars are laid out as `[steps, LANES]`, each lane a stretch of consecutive bars, so that moving averages vectorise.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.features.scaling import CLIP
from foxhunt_jax.forecast.terms import BEYOND_ANY, TINY, Factor, Term, factor_values
from foxhunt_kernels.numba_cache import compiled

LANES = 64
LEAD_IN = 192  # bars before each lane's own, which only start its averages
STEPS_PER_UNIT = 512  # features are rounded to this, which tells each minute of the day from the next
BINS = int(2 * CLIP * STEPS_PER_UNIT) + 1
LEAST_BARS = 30  # in a step's range
ONE_SIDED_GUESSES = 40  # about how many independent tries the choice of a threshold is worth
WINDOW_GUESSES = 100  # likewise of a window, for each time that it fits into the bars


class Steps(NamedTuple):
    """The best step of each of some features."""

    factors: Factor  # [features]
    share: NDArray[np.float64]  # of the bars that are in its range
    guesses: NDArray[np.float64]  # how many independent tries its choice was worth


def in_lanes(series: NDArray) -> NDArray:
    """From `[bars, ...]` to `[LEAD_IN + steps, LANES, ...]`, with zeros beyond either end."""
    steps = -(-len(series) // LANES)
    rows = np.arange(-LEAD_IN, steps)[:, None] + steps * np.arange(LANES)
    lanes = series[rows.clip(0, len(series) - 1)]
    lanes[(rows < 0) | (rows >= len(series))] = 0
    return lanes


def as_target(residual: NDArray) -> NDArray[np.float32]:
    target = in_lanes(residual.astype(np.float32))
    target[:LEAD_IN] = 0
    return target


def encode(x: NDArray[np.float32]) -> NDArray[np.int16]:
    """Standardised `[bars, features]` as `[features, steps, LANES]`, in steps of 1 / STEPS_PER_UNIT."""
    codes = np.empty((x.shape[1], *in_lanes(x[:, 0]).shape), np.int16)
    for start in range(0, x.shape[1], 32):  # a few at a time, which stay in the cache
        rounded = np.rint(x[:, start : start + 32] * STEPS_PER_UNIT).astype(np.int16)
        codes[start : start + 32] = np.moveaxis(in_lanes(rounded), -1, 0)
    return codes


def parent_values(codes: NDArray[np.int16], term: Term) -> NDArray[np.float32]:
    values = np.ones(codes.shape[1:], np.float32)
    for factor in term:
        values *= factor_values(factor, codes[factor.feature] * np.float32(1 / STEPS_PER_UNIT))
    return values


@partial(compiled, fastmath={"contract", "nnan", "nsz"})
def t_squared(codes: NDArray, parent: NDArray, factors: Factor, target: NDArray, decays: NDArray) -> NDArray:
    """`[factors, decays]`: t² for the moving average of `parent` times each factor, as a predictor of `target`.

    The standard error is White's, so it stays valid when volatility clusters.
    """
    out = np.empty((len(factors.feature), len(decays)))
    values = np.empty(LANES, np.float32)
    for i, feature in enumerate(factors.feature):
        low, high, centre, is_step = factors.low[i], factors.high[i], factors.centre[i], factors.is_step[i]
        averages = np.zeros((len(decays), LANES), np.float32)
        sums = np.zeros((len(decays), LANES), np.float32)
        squares = np.zeros((len(decays), LANES), np.float32)
        for t in range(len(target)):
            for lane in range(LANES):
                x = np.float32(codes[feature, t, lane]) * np.float32(1 / STEPS_PER_UNIT)
                clipped = min(max(x, low), high)
                shaped = np.float32(clipped == x) if is_step else clipped
                values[lane] = parent[t, lane] * (shaped - centre) + TINY
            for k in range(len(decays)):
                decay = decays[k]
                for lane in range(LANES):
                    average = decay * averages[k, lane] + values[lane]
                    averages[k, lane] = average
                    product = average * target[t, lane]
                    sums[k, lane] += product
                    squares[k, lane] += product * product
        for k in range(len(decays)):
            out[i, k] = sums[k].sum() ** 2 / (squares[k].sum() + 1e-6)
    return out


def best_steps(codes: NDArray[np.int16], features: NDArray[np.int32], scores: NDArray[np.float32]) -> Steps:
    """For each feature, the range of its values in which `scores`, `[steps, LANES]`, is most clearly not 0."""
    low, high, share, guesses = _best_ranges(codes, features, scores).T
    ends = np.clip((np.stack([low, high]) - 0.5) / STEPS_PER_UNIT - CLIP, -BEYOND_ANY, BEYOND_ANY).astype(np.float32)
    factors = Factor(features, ends[0], ends[1], np.zeros(len(features), np.float32), np.ones(len(features), bool))
    return Steps(factors, share, guesses)


@compiled
def _best_ranges(codes: NDArray, features: NDArray, scores: NDArray) -> NDArray:
    """`[features, 4]`: the first bin, the bin after the last, the share and the guesses."""
    out = np.empty((len(features), 4))
    for i, feature in enumerate(features):
        histogram = np.zeros((BINS, 3))
        for t in range(LEAD_IN, len(scores)):
            for lane in range(LANES):
                index = codes[feature, t, lane] + BINS // 2
                histogram[index, 0] += 1
                histogram[index, 1] += scores[t, lane]
                histogram[index, 2] += scores[t, lane] ** 2

        occupied = np.flatnonzero(histogram[:, 0] > 0)
        totals = np.zeros((len(occupied) + 1, 3))
        for j, index in enumerate(occupied):
            for column in range(3):
                totals[j + 1, column] = totals[j, column] + histogram[index, column]
        start, stop = _best_range(totals)
        # An end lies midway between the values that were seen on either side of it.
        out[i, 0] = (occupied[start - 1] + occupied[start] + 1) // 2 if start else -math.inf
        out[i, 1] = (occupied[stop - 1] + occupied[stop] + 1) // 2 if stop < len(occupied) else math.inf
        out[i, 2] = (totals[stop, 0] - totals[start, 0]) / totals[-1, 0]
        out[i, 3] = _guesses(out[i, 2], start, stop, len(occupied))
    return out


@compiled
def _guesses(share: float, start: int, stop: int, bins: int) -> float:
    if start == 0 or stop == bins:
        return min(2 * bins, ONE_SIDED_GUESSES)
    return min(bins**2 / 2, WINDOW_GUESSES / share)


@compiled
def _best_range(totals: NDArray) -> tuple[int, int]:
    """From running totals by bin. It tries ranges of every scale on a coarse grid, and then moves each end freely."""
    bins = len(totals) - 1
    best = (-math.inf, 0, bins)

    def better(best: tuple[float, int, int], start: int, stop: int) -> tuple[float, int, int]:
        count = totals[stop, 0] - totals[start, 0]
        evidence = (totals[stop, 1] - totals[start, 1]) ** 2 / (totals[stop, 2] - totals[start, 2] + 1e-6)
        if count < LEAST_BARS or evidence <= best[0]:
            return best
        surplus = evidence - 2 * math.log(_guesses(count / totals[-1, 0], start, stop, bins))
        return (surplus, start, stop) if surplus > best[0] else best

    stride = 1
    while stride < bins:
        for start in range(0, bins, stride):
            for width in range(1 if stride == 1 else 4, 8):
                best = better(best, start, min(start + width * stride, bins))
        stride *= 2
    for stop in range(best[1] + 1, bins + 1):
        best = better(best, best[1], stop)
    for start in range(best[2]):
        best = better(best, start, best[2])
    return best[1], best[2]
