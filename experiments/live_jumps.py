"""How many real rolls the live check of jumps catches, and how many real moves it refuses, once the contracts' names
are taken away; and how many real bars are refused as bad prints.

python live_jumps.py BARS...
"""

import sys

import numpy as np

import foxhunt_jax as fx
from foxhunt_jax.deploy.feed import jumps
from foxhunt_jax.features.feature_set import make_features
from foxhunt_jax.features.prices import PriceFeatures
from foxhunt_jax.market.clock import SECOND

HISTORY_DAYS = 10
COLUMNS = (
    "bars",
    "refused in a session",
    "across a break",
    "across a weekend",
    "rolls caught",
    "largest missed, points",
    "taken for bad prints",
)


def refusals(bars: fx.Bars) -> tuple[np.ndarray, np.ndarray]:
    """For each bar, the kind of its jump and whether it is refused. Each refusal is taken to be answered rightly."""
    step = bars.bar_seconds * SECOND
    kinds = [jumps.IN_SESSION, *(jumps.kind_of(spacing, step) for spacing in np.diff(bars.time.asi8).tolist())]
    shifted_jumps = (bars.open - np.roll(bars.close, 1)).tolist()
    raw_jumps = (shifted_jumps + np.diff(bars.shift, prepend=0)).tolist()

    features = PriceFeatures(cost_ticks=0.0)
    memory = features.init()
    bars_in_memory = 0
    recent = jumps.RecentJumps()
    is_refused = np.zeros(len(bars), bool)
    for t in range(1, len(bars)):
        if abs(raw_jumps[t]) > jumps.OUTSIZED_TICKS:  # the features are brought up to date only where they matter
            unused_values = np.empty((t - bars_in_memory, len(features.names)))
            memory = features.update(memory, bars[bars_in_memory:t], unused_values)
            bars_in_memory = t
            is_refused[t] = jumps.is_outsized(raw_jumps[t], kinds[t], recent, memory.variances, step)
        recent = jumps.append(recent, kinds[t], shifted_jumps[t])
    return np.array(kinds), is_refused


def count_extreme_moves(bars: fx.Bars, is_live: np.ndarray) -> int:
    usual_moves = make_features(bars, bars.instrument).volatility[:-1]
    closes = bars.close[:-1]
    moves = np.maximum(bars.high[1:] - closes, closes - bars.low[1:])
    large = np.flatnonzero(is_live[1:] & (moves > jumps.EXTREME_BAR_MOVES * usual_moves))
    step = bars.bar_seconds * SECOND
    return sum(jumps.is_extreme(moves[t], closes[t] + bars.shift[t], usual_moves[t], step) for t in large)


def results(bars: fx.Bars) -> list[str]:
    """A cell for each of `COLUMNS` but the first."""
    kinds, is_refused = refusals(bars)
    is_live = bars.trading_day >= np.unique(bars.trading_day)[HISTORY_DAYS]
    real_moves = [is_live & ~bars.is_roll & (kinds == kind) for kind in jumps.KINDS]
    rolls = is_live & bars.is_roll
    counts = [f"{is_refused[group].sum()} of {group.sum():,}" for group in (*real_moves, rolls)]
    roll_gaps = np.abs(np.diff(bars.shift, prepend=0)) * bars.instrument.tick_size
    largest_missed = roll_gaps[rolls & ~is_refused].max(initial=0)
    return [*counts, f"{largest_missed:g}", str(count_extreme_moves(bars, is_live))]


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main(*paths: str) -> None:
    print_row(*COLUMNS)
    print_row(*("---" for _ in COLUMNS))
    for path in paths:
        for size in (None, "1d"):
            bars = fx.load_bars(path, resample=size)
            print_row(f"{bars.instrument.symbol}, {size or 'as given'}", *results(bars))


if __name__ == "__main__":
    main(*sys.argv[1:])
