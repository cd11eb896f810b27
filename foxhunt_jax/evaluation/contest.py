"""The best of several strategies, judged as the best of that many."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from foxhunt_jax.config import Config, as_config
from foxhunt_jax.evaluation.backtest import backtest
from foxhunt_jax.evaluation.result import Backtest
from foxhunt_jax.evaluation.significance import overfitting_probability
from foxhunt_jax.evaluation.study import Entrants
from foxhunt_jax.evaluation.sweep import daily_pnl_table, results_table, run_sweep
from foxhunt_jax.evaluation.terms import given_positions
from foxhunt_jax.evaluation.variants import NO_GRID
from foxhunt_jax.market.bars import Bars


class Contest(NamedTuple):
    table: pd.DataFrame  # that of `sweep`, with each strategy's deflated Sharpe ratio
    winner: str  # by P&L
    backtest: Backtest  # the winner's; its verdict counts every strategy as a trial
    overfitting_probability: float


def best_of(
    bars: Bars,
    positions: Any,
    config: Config | str | Path = "plain",
    *,
    backend: str = "auto",
    out: str | Path | None = None,
) -> Contest:
    """Sweeps the columns of `positions` and backtests the best. `out` gets its report, and the table as sweep.csv."""
    config = as_config(config, "plain")
    given = given_positions(positions, bars, config)
    config = config.override({"eval.trials": max(config.eval.trials, len(given.names))})
    terms, names, batches = run_sweep(bars, given, config, NO_GRID, backend)
    results = list(batches)
    days = daily_pnl_table(results, names, terms, bars)
    entrants = Entrants(results_table(results, names, terms, config.eval.min_days), days)
    best = int(entrants.results["total_pnl_usd"].argmax())
    winner = given._replace(names=given.names[best : best + 1], request=given.request[:, best : best + 1])
    result = backtest(bars, winner, config, backend=backend)
    if out is not None:
        result.save(out, entrants)
    return Contest(entrants.table(result.study.config.eval), given.names[best], result, overfitting_probability(days))
