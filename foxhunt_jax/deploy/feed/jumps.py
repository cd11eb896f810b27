"""Jumps from the last close. An outsized one to the open may be a roll, and an extreme one may be a bad print."""

import math
import statistics
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.clock import DAY, HOUR, SECOND

KINDS = range(3)
IN_SESSION, ACROSS_BREAK, ACROSS_WEEKEND = KINDS
SHORTEST_BREAK = 1800 * SECOND
CLOCK_CHANGE = HOUR
KEPT_JUMPS = 20  # of each kind

# A jump is outsized when it is over all of these.
OUTSIZED_TICKS = 8
OUTSIZED_DAILY_MOVES = (0.15, 0.3, 0.7)  # for each kind, as a share of a day's volatility
OUTSIZED_MEDIANS = 6  # times the median of its kind, which is large where bars cover only part of the day

# A move is extreme when it is over all of these.
EXTREME_BAR_MOVES = 15  # usual moves of a bar
EXTREME_DAILY_MOVES = 4  # usual moves of a whole day
EXTREME_SHARE = 0.02  # of the price; news after a quiet spell makes many usual moves, but seldom this much


class RecentJumps(NamedTuple):
    """The sizes of the latest jumps of each kind from a close to the next open, in ticks."""

    in_session: tuple[int, ...] = ()
    across_break: tuple[int, ...] = ()
    across_weekend: tuple[int, ...] = ()


def kind_of(spacing: int, step: int) -> int:
    """Of the jump between two bars of size `step` that open `spacing` apart. Both are in nanoseconds."""
    pause = spacing - step
    if pause >= DAY - CLOCK_CHANGE:
        return ACROSS_WEEKEND
    if pause >= SHORTEST_BREAK or step >= DAY:
        return ACROSS_BREAK
    return IN_SESSION


def append(recent: RecentJumps, kind: int, jump: int) -> RecentJumps:
    sizes = (*recent[kind][1 - KEPT_JUMPS :], abs(jump))
    return recent._replace(**{RecentJumps._fields[kind]: sizes})


def recent_jumps(bars: Bars) -> RecentJumps:
    spacings, spacing_of_bar = np.unique(np.diff(bars.time.asi8), return_inverse=True)
    kind_of_spacing = np.array([kind_of(spacing, bars.bar_seconds * SECOND) for spacing in spacings.tolist()])
    kinds = kind_of_spacing[spacing_of_bar]
    sizes = np.abs(bars.open[1:] - bars.close[:-1])
    return RecentJumps._make(tuple(sizes[kinds == kind][-KEPT_JUMPS:].tolist()) for kind in KINDS)


def is_outsized(jump: int, kind: int, recent: RecentJumps, variances: NDArray[np.float64], step: int) -> bool:
    """`variances` are the features', of one bar's move in ticks. The largest counts, so a fast market may jump more."""
    if abs(jump) <= OUTSIZED_TICKS:
        return False
    daily_volatility = math.sqrt(variances.max() * DAY / step)
    if abs(jump) <= OUTSIZED_DAILY_MOVES[kind] * daily_volatility:
        return False
    medians = [statistics.median(sizes) for sizes in recent[: kind + 1] if sizes]
    return abs(jump) > OUTSIZED_MEDIANS * max(medians, default=0)


def is_extreme(move: int, close: int, usual_move: float, step: int) -> bool:
    """Whether a real market almost never makes this move from `close` in one bar. All but `step` are in ticks."""
    usual_moves = max(EXTREME_BAR_MOVES, EXTREME_DAILY_MOVES * math.sqrt(DAY / step))
    return abs(move) > max(usual_moves * usual_move, EXTREME_SHARE * abs(close))
