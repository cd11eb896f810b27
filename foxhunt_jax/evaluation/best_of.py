"""The best of several strategies, judged as the best of that many."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from foxhunt_jax.config import Config, as_config
from foxhunt_jax.evaluation.backtest import BacktestResult, backtest
from foxhunt_jax.evaluation.portfolio.backtest import PortfolioBacktest, backtest_panel
from foxhunt_jax.evaluation.significance import overfitting_probability
from foxhunt_jax.evaluation.study import Candidates
from foxhunt_jax.evaluation.sweep import daily_pnl_table, results_table, run_sweep, sweep
from foxhunt_jax.evaluation.terms import given_positions
from foxhunt_jax.evaluation.variants import NO_GRID
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.panel import Panel


class BestOfResult(NamedTuple):
    """What `best_of` returns."""

    table: pd.DataFrame
    """That of `sweep`, with each strategy's deflated Sharpe ratio."""
    winner: str
    """The name of the strategy with the highest P&L."""
    backtest: BacktestResult | PortfolioBacktest
    """The winner's. Its verdict counts every strategy as a trial."""
    overfitting_probability: float
    """How often the best on half of the days is no better than the median on the rest."""


def best_of(
    bars: Bars | Panel,
    positions: Any,
    config: Config | str | Path = "plain",
    *,
    backend: str = "auto",
    out: str | Path | None = None,
) -> BestOfResult:
    """Sweeps the columns of `positions` and backtests the best. `out` gets its report, and the table as sweep.csv."""
    if isinstance(bars, Panel):
        return _best_portfolio(bars, positions, config, backend, out)
    config = as_config(config, "plain")
    given = given_positions(positions, bars, config)
    config = config.override({"eval.trials": max(config.eval.trials, len(given.names))})
    swept = run_sweep(bars, given, config, NO_GRID, backend)
    swept = swept._replace(batches=list(swept.batches))  # both tables read them
    candidates = Candidates(results_table(swept, config.eval.min_days), daily_pnl_table(swept, bars))

    best = int(candidates.results["total_pnl_usd"].argmax())
    winner = given._replace(names=given.names[best : best + 1], request=given.request[:, best : best + 1])
    result = backtest(bars, winner, config, backend=backend)
    if out is not None:
        result.save(out, candidates)
    return BestOfResult(
        table=candidates.table(result.study.config.eval),
        winner=given.names[best],
        backtest=result,
        overfitting_probability=overfitting_probability(candidates.daily_pnl),
    )


def _best_portfolio(
    panel: Panel, positions: Any, config: Config | str | Path, backend: str, out: str | Path | None
) -> BestOfResult:
    """A backtest of a panel picks the best itself, but keeps no table of a lone strategy."""
    result = backtest_panel(panel, positions, config, backend=backend, out=out)
    table = result.table
    if table is None:
        table = sweep(panel, positions, config, backend=backend)
        table["deflated_sharpe"] = result.study.figures["deflated_sharpe"]
    return BestOfResult(table, result.winner, result, result.overfitting_probability)
