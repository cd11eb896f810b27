"""Warnings about a portfolio's data, where it would flatter a result. Each is given once, for all instruments."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from foxhunt_jax.errors import listed
from foxhunt_jax.market.clock import DAY, run_starts
from foxhunt_jax.market.hours.spans import DAY_SECONDS
from foxhunt_jax.market.portfolio.history import InstrumentHistory

LONG_GAP_DAYS = 14
FROZEN_DAYS = 10
SPIKE_MOVES = 20  # of the usual size, both there and back
NEARBY_BARS = 61
MOST_LEFT = 0.25  # of a spike, after the move back


def portfolio_warnings(histories: Sequence[InstrumentHistory]) -> list[str]:
    kinds: dict[str, Callable[[InstrumentHistory], str | None]] = {
        "Trading costs less than it would": _free_trading,
        "The close stands still, which hides risk": _frozen_close,
        "A close leaps and comes straight back, which a policy can learn to trade if it is a bad print": _lone_spike,
        "Bars are missing, and a position is held through the gap": _long_gap,
    }
    found = []
    for heading, find in kinds.items():
        cases = [f"{history.symbol} ({case})" for history in histories if (case := find(history))]
        if cases:
            found.append(f"{heading}: {listed(cases)}")
    return found


def _date(history: InstrumentHistory, bar: int | np.integer) -> np.datetime64:
    return np.datetime64(int(history.day[bar]), "D")


def _free_trading(history: InstrumentHistory) -> str | None:
    costs = {"commission": history.specification.commission, "spread": history.specification.half_spread}
    return ", ".join(f"no {name}" for name, cost in costs.items() if not cost) or None


def _frozen_close(history: InstrumentHistory) -> str | None:
    starts = np.flatnonzero(run_starts(history.close))
    ends = np.append(starts[1:], len(history.close)) - 1
    day_number = np.cumsum(run_starts(history.day))
    days = day_number[ends] - day_number[starts]
    longest = days.argmax()
    return f"{days[longest]:,} days from {_date(history, starts[longest])}" if days[longest] >= FROZEN_DAYS else None


def _lone_spike(history: InstrumentHistory) -> str | None:
    """Bars that have a range were searched for spikes when they were read."""
    moves = np.diff(history.close).astype(np.float64)
    if history.has_opens or len(moves) < 10 or not moves.any():
        return None
    leap = np.minimum(np.abs(moves[:-1]), np.abs(moves[1:]))
    comes_back = np.abs(moves[:-1] + moves[1:]) < MOST_LEFT * leap
    sizes = pd.Series(np.abs(moves)).replace(0, np.nan)
    usual = sizes.rolling(NEARBY_BARS, center=True, min_periods=5).median().fillna(sizes.median()).to_numpy()
    spikes = np.flatnonzero(comes_back & (leap > SPIKE_MOVES * usual[:-1]))
    if not len(spikes):
        return None
    others = f" and {len(spikes) - 1:,} more" if len(spikes) > 1 else ""
    return f"{_date(history, spikes[0] + 1)}{others}"


def _long_gap(history: InstrumentHistory) -> str | None:
    days = np.diff(history.time, append=history.time[-1]) // DAY
    longest = days.argmax()
    is_long = days[longest] > max(LONG_GAP_DAYS, 2 * history.bar_seconds // DAY_SECONDS)
    return f"{days[longest]:,} days from {_date(history, longest)}" if is_long else None
