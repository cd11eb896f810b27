"""Jumps from the last close: an outsized one to the open may be a roll, and a wild one may be a bad print."""

import functools
import math
import statistics
from typing import NamedTuple

import numpy as np

from foxhunt_jax.data.bars import Bars
from foxhunt_jax.data.contracts import parse_symbol
from foxhunt_jax.data.seams import SEASONS
from foxhunt_jax.data.spellings import DAY, SECOND

KEPT_JUMPS = 20  # of each kind
USUAL_JUMPS = 6  # times the median of its kind, which is large where bars cover only part of the day
LEAST_TICKS = 8
SHORTEST_BREAK = 1800 * SECOND
IN_SESSION, ACROSS_BREAK, ACROSS_WEEKEND = range(3)
DAILY_MOVES = (0.15, 0.3, 0.7)  # for each kind, the share of a day's volatility past which a jump is outsized
WILD_MOVES = 15  # usual moves of a bar
WILD_DAYS = 4  # usual moves of a whole day
WILD_SHARE = 0.02  # of the price; news after a quiet spell makes many usual moves, but seldom this much
FURTHEST_EXPIRY = 96  # months; once ESH4 has expired, the name reads as the contract of ten years later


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


def is_wild(move: int, close: int, usual_move: float, step: int) -> bool:
    """Whether a real market almost never makes this move from `close` in one bar. All but `step` are in ticks."""
    usual_moves = max(WILD_MOVES, WILD_DAYS * math.sqrt(DAY / step))
    return abs(move) > max(usual_moves * usual_move, WILD_SHARE * abs(close))


@functools.lru_cache
def names_a_live_contract(name: str, symbol: str, day: int) -> bool:
    """Whether a roll would change this name. A continuous symbol, or one that outlives its contract, stays the same."""
    date = np.datetime64(day, "D")
    month = int(date.astype("M8[M]").astype(int)) + 1970 * 12
    expiry = parse_symbol(name, month).expiry
    if not expiry:
        return name.rpartition(" ")[2].isdigit()  # a vendor's number for the contract
    if expiry == month and SEASONS.get(symbol) == SEASONS["ES"]:
        third_friday = np.busday_offset(date.astype("M8[M]"), 2, roll="forward", weekmask="Fri")
        return bool(date <= third_friday)
    return month <= expiry <= month + FURTHEST_EXPIRY
