"""How many real rolls the live check of jumps catches, and how many real moves it refuses, once the contracts' names
are taken away; and how many real bars are refused as bad prints.

python live_jumps.py BARS...
"""

import sys

import numpy as np

import foxhunt_jax as fx
from foxhunt_jax.data.features import NAMES, empty_memory, make_features, market_features
from foxhunt_jax.data.spellings import SECOND
from foxhunt_jax.deploy import jumps

HISTORY_DAYS = 10


def refusals(bars: fx.Bars) -> tuple[np.ndarray, np.ndarray]:
    """For each bar, the kind of its jump and whether it is refused. Each refusal is taken to be answered rightly."""
    step = bars.bar_seconds * SECOND
    kinds = np.array([0, *(jumps.kind_of(spacing, step) for spacing in np.diff(bars.time.asi8).tolist())])
    shifted_jumps = (bars.open - np.roll(bars.close, 1)).tolist()
    raw_jumps = (shifted_jumps + np.diff(bars.shift, prepend=0)).tolist()
    is_refused = np.zeros(len(bars), bool)
    memory, latest, known = empty_memory(), jumps.Jumps(), 0
    for t, kind in enumerate(kinds.tolist()[1:], 1):
        if abs(raw_jumps[t]) > jumps.LEAST_TICKS:
            rows = slice(known, t)
            prices = (bars.high[rows], bars.low[rows], bars.close[rows])
            values, volatility = np.empty((t - known, len(NAMES))), np.empty(t - known)
            market_features(memory, prices, bars.volume[rows], bars.second_of_day[rows], 0.0, values, volatility)
            is_refused[t] = jumps.is_outsized(raw_jumps[t], kind, latest, memory.variances, step)
            known = t
        latest = jumps.with_jump(latest, kind, shifted_jumps[t])
    return kinds, is_refused


def count_wild_moves(bars: fx.Bars, is_live: np.ndarray) -> int:
    usual_moves = make_features(bars, bars.instrument).volatility[:-1]
    closes = bars.close[:-1]
    moves = np.maximum(bars.high[1:] - closes, closes - bars.low[1:])
    judged = np.flatnonzero(is_live[1:] & (moves > jumps.WILD_MOVES * usual_moves))
    step = bars.bar_seconds * SECOND
    return sum(jumps.is_wild(moves[t], closes[t] + bars.shift[t], usual_moves[t], step) for t in judged)


def main(*paths: str) -> None:
    print("| bars | refused in a session | across a break | across a weekend | rolls caught ", end="")
    print("| largest missed, points | taken for bad prints |")
    print("|---" * 7 + "|")
    for path in paths:
        for size in (None, "1d"):
            bars = fx.load_bars(path, resample=size)
            kinds, is_refused = refusals(bars)
            is_live = bars.trading_day >= np.unique(bars.trading_day)[HISTORY_DAYS]
            moves = [is_live & ~bars.is_roll & (kinds == kind) for kind in range(len(jumps.Jumps._fields))]
            rolls = is_live & bars.is_roll
            counts = [f"{is_refused[group].sum()} of {group.sum():,}" for group in (*moves, rolls)]
            missed = np.abs(np.diff(bars.shift, prepend=0))[rolls & ~is_refused] * bars.instrument.tick_size
            name = f"{bars.instrument.symbol}, {size or 'as given'}"
            wild = count_wild_moves(bars, is_live)
            print(f"| {name} | {' | '.join(counts)} | {missed.max(initial=0):g} | {wild} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
