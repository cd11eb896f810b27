"""Jumps from a close to the next open. In a feed that names no contracts, an outsized one may be a roll."""

import math
import statistics
from typing import NamedTuple

import numpy as np

from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.clock import DAY, SECOND

KEPT_JUMPS = 20  # of each kind
USUAL_JUMPS = 6  # times the median of its kind, which is large where bars cover only part of the day
LEAST_TICKS = 8
SHORTEST_BREAK = 1800 * SECOND
IN_SESSION, ACROSS_BREAK, ACROSS_WEEKEND = range(3)
DAILY_MOVES = (0.15, 0.3, 0.7)  # for each kind, the share of a day's volatility past which a jump is outsized


class Jumps(NamedTuple):
    """The sizes of the latest of each kind, in ticks."""

    in_session: tuple[int, ...] = ()
    across_break: tuple[int, ...] = ()
    across_weekend: tuple[int, ...] = ()


def kind_of(spacing: int, step: int) -> int:
    """Of the jump between two bars that open `spacing` nanoseconds apart."""
    pause = spacing - step
    if pause > DAY - 2 * SHORTEST_BREAK - SECOND:  # a change of clocks takes an hour off
        return ACROSS_WEEKEND
    return ACROSS_BREAK if pause >= SHORTEST_BREAK or step >= DAY else IN_SESSION


def with_jump(jumps: Jumps, kind: int, jump: int) -> Jumps:
    return jumps._replace(**{Jumps._fields[kind]: (*jumps[kind][1 - KEPT_JUMPS :], abs(jump))})


def latest_jumps(bars: Bars) -> Jumps:
    spacings, numbers = np.unique(np.diff(bars.time.asi8), return_inverse=True)
    kinds = np.array([kind_of(spacing, bars.bar_seconds * SECOND) for spacing in spacings.tolist()])[numbers]
    sizes = np.abs(bars.open[1:] - bars.close[:-1])
    return Jumps(*(tuple(sizes[kinds == kind][-KEPT_JUMPS:].tolist()) for kind in range(len(Jumps._fields))))


def is_outsized(jump: int, kind: int, jumps: Jumps, variances: np.ndarray, step: int) -> bool:
    """`variances` are the features', of one bar's move in ticks. The largest counts, so a fast market may jump more."""
    if abs(jump) <= LEAST_TICKS or abs(jump) <= DAILY_MOVES[kind] * math.sqrt(variances.max() * DAY / step):
        return False
    usual = max((statistics.median(sizes) for sizes in jumps[: kind + 1] if sizes), default=0)
    return abs(jump) > USUAL_JUMPS * usual
