"""The price jumps in which a roll could be hiding."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.data.bars import Bars

LONGEST_FRONT = np.timedelta64(130, "D")  # gold's December contract leads for four months
OUTSIZED = 8  # times the mean move of an intraday bar
DAY_SECONDS = 86_400


def doubtful_gaps(bars: Bars) -> NDArray[np.int32]:
    """`[2, steps]`, in ticks: the jump into each bar and the largest inside it, where either could be a roll."""
    into = bars.open[1:] - bars.close[:-1]
    return np.stack([into, _inside(bars)[1:]]) * _may_hide_rolls(bars)[1:]


def opens_at_last_close(bars: Bars) -> bool:
    """Such a file shows no gaps, so a roll is a part of some bar's own move."""
    return bars.inner_gap is None and np.array_equal(bars.open[1:], bars.close[:-1])


def _inside(bars: Bars) -> NDArray[np.int32]:
    if bars.inner_gap is not None:
        return bars.inner_gap
    if not opens_at_last_close(bars):
        return np.zeros_like(bars.open)
    move = bars.close - bars.open
    if bars.bar_seconds >= DAY_SECONDS:
        return move
    return move * (np.abs(move) > OUTSIZED * np.abs(move).mean())


def _may_hide_rolls(bars: Bars) -> NDArray[np.bool_]:
    """By bar. A contract's name, or a list of rolls, is believed only for as long as one contract can lead."""
    if bars.is_adjusted:
        return np.zeros(len(bars), bool)
    days = pd.Series(bars.trading_day).groupby(np.cumsum(bars.is_roll))
    is_too_long = (days.transform("last") - days.transform("first") > LONGEST_FRONT).to_numpy()
    if isinstance(bars.read_with.rolls, tuple):
        return is_too_long
    return is_too_long | bars.contract.isna()
