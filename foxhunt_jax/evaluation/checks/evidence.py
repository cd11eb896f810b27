"""The tests that a verdict rests on. They are of the seeds' mean, so no seed is picked and none counts as a trial."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foxhunt_jax.evaluation.checks.null import NullDistribution
from foxhunt_jax.evaluation.checks.stress import Stress
from foxhunt_jax.evaluation.config import EvalConfig
from foxhunt_jax.evaluation.record.track import Track, mean_daily_pnl
from foxhunt_jax.evaluation.significance import (
    block_bootstrap,
    bootstrap_interval,
    deflated_sharpe,
    smallest_detectable_sharpe,
    total_interval,
)
from foxhunt_jax.evaluation.statistics import sharpe


class Evidence(NamedTuple):
    significance: float
    trials: int
    null_shifts: int
    null_shifts_as_good: int
    null_p_value: float
    null_mean_pnl_usd: float
    pnl_interval_usd: tuple[float, float]  # each end is passed with a chance of `significance`
    market_orders_interval_usd: tuple[float, float]  # the same, had every order been a market order
    sharpe_interval: tuple[float, float]
    profit_confidence: float  # the deflated Sharpe ratio of the days' P&L
    timing_confidence: float  # and of what they made beyond the null
    smallest_detectable_sharpe: float  # that so many days, after so many trials, can tell from luck


def gather_evidence(tracks: Sequence[Track], null: NullDistribution, stress: Stress, config: EvalConfig) -> Evidence:
    """Tests dollars, not returns: the mean return of an account that shrinks and recovers is above 0 at a loss."""
    trials = config.trials
    significance = config.significance
    days_a_year = tracks[0].days_a_year
    daily_pnl = mean_daily_pnl(tracks)
    # The draws are seeded, so every seed's resamples are of the same days.
    sharpes_by_seed = [sharpe(block_bootstrap(track.daily_returns), config.min_days, days_a_year) for track in tracks]
    gain_over_null = (daily_pnl - null.daily_pnl).round(4)
    return Evidence(
        significance=significance,
        trials=trials,
        null_shifts=len(null.totals),
        null_shifts_as_good=null.as_good_as(daily_pnl.sum()),
        null_p_value=null.p_value(daily_pnl.sum()),
        null_mean_pnl_usd=float(null.daily_pnl.sum()),
        pnl_interval_usd=total_interval(daily_pnl, significance),
        market_orders_interval_usd=total_interval(stress.market_daily_pnl, significance),
        sharpe_interval=bootstrap_interval(np.mean(sharpes_by_seed, axis=0), len(daily_pnl), significance),
        profit_confidence=float(deflated_sharpe(daily_pnl, trials)),
        timing_confidence=float(deflated_sharpe(gain_over_null, trials)),
        smallest_detectable_sharpe=smallest_detectable_sharpe(len(daily_pnl), trials, significance, days_a_year),
    )
