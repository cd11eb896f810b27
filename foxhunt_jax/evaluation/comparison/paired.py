"""Whether the best of several results is ahead of the others, and of zero, by more than the luck of being picked."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from foxhunt_jax.evaluation.significance import deflated_sharpe, total_interval


class Lead(NamedTuple):
    """What the best made beyond something else, on the same days."""

    pnl_usd: float
    interval_usd: tuple[float, float]
    """Widened for the number of ways in which a lead could have been picked."""
    confidence: float
    """The deflated Sharpe ratio of the daily differences."""
    is_clear: bool
    """Whether luck is ruled out."""


class PairedTest(NamedTuple):
    """The test on the shared days."""

    best: str
    """The result with the highest P&L on them."""
    over_zero: Lead
    """Its profit."""
    over_others: dict[str, Lead]
    """Its lead over each of the others."""
    needed_confidence: float


def paired_test(daily_pnl: pd.DataFrame, trials: int, significance: float) -> PairedTest:
    """Of `[days, results]`, which were picked from `trials` in all.

    Two things can be claimed, a profit and a lead, and each gets half of `significance`. Any trial could have come
    out best, and could then have led any one of the other results.
    """
    best = daily_pnl.sum().idxmax()
    others = daily_pnl.columns.drop(best)
    level = significance / 2
    pairs = trials * len(others)
    return PairedTest(
        best=best,
        over_zero=_lead(daily_pnl[best].to_numpy(), trials, level),
        over_others={name: _lead((daily_pnl[best] - daily_pnl[name]).to_numpy(), pairs, level) for name in others},
        needed_confidence=1 - level,
    )


def _lead(daily: np.ndarray, tries: int, level: float) -> Lead:
    """The interval allows for runs of good days, and the deflated Sharpe ratio for skewed ones. Both must agree."""
    daily = daily.round(4)
    interval = _interval(daily, level / tries)
    confidence = float(deflated_sharpe(daily, tries))
    is_clear = interval[0] > 0 and confidence >= 1 - level
    return Lead(round(float(daily.sum()), 4), interval, confidence, is_clear)


def _interval(daily: np.ndarray, tail: float) -> tuple[float, float]:
    """The wider of the bootstrap's and Student's. Resamples of a few days cannot reach as far out as a small tail."""
    low, high = total_interval(daily, tail)
    total = daily.sum()
    margin = -scipy.special.stdtrit(len(daily) - 1, tail) * daily.std(ddof=1) * np.sqrt(len(daily))
    return float(min(low, total - margin)), float(max(high, total + margin))
