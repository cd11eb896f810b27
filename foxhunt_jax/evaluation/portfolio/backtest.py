"""Given positions in many instruments, through one account."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.backend import backtest_backend
from foxhunt_jax.config import Config, as_config
from foxhunt_jax.env.account.ledger import book
from foxhunt_jax.env.account.limits import warn_of_late_limits
from foxhunt_jax.env.account.terms import with_costs_and_margin
from foxhunt_jax.evaluation import wording
from foxhunt_jax.evaluation.portfolio.analysis import PortfolioSegment
from foxhunt_jax.evaluation.portfolio.study import PortfolioStudy
from foxhunt_jax.evaluation.portfolio.sweep import panel_results_table, run_panel_sweep
from foxhunt_jax.evaluation.significance import overfitting_probability
from foxhunt_jax.evaluation.study import Candidates
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.readers.panel.positions import load_panel_positions

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(eq=False, repr=False)
class PortfolioBacktest:
    """What `backtest_panel` returns. Of several strategies, it is that of the one with the highest P&L."""

    study: PortfolioStudy
    """The verdict, the baselines and the report, each worked out when it is first read."""
    candidates: Candidates | None = None

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The account's own figures, which need no further backtest."""
        figures = {name: value for name, value in self.study.figures.items() if name != "deflated_sharpe"}
        return figures | {"currency": self.study.currency, "backend": self.study.accounts[0].backend}

    @property
    def trades(self) -> pd.DataFrame:
        """A row for each trade, as in `trades.csv`."""
        return self.study.trades

    @property
    def equity(self) -> pd.DataFrame:
        """A row for each row of the panel, with the equity, the leverage, the margin and the costs."""
        return self.study.equity

    @property
    def positions(self) -> pd.DataFrame:
        """A row for each bar of each instrument, with the position at its close, the P&L and the costs."""
        return self.study.positions

    @property
    def winner(self) -> str:
        """The name of the strategy."""
        return str(self.study.column)

    @property
    def table(self) -> pd.DataFrame | None:
        """A row for each strategy, with its deflated Sharpe ratio. None if there was only one."""
        return None if self.candidates is None else self.candidates.table(self.study.config.eval)

    @property
    def overfitting_probability(self) -> float:
        """How often the best on half of the days is no better than the median on the rest. NaN for one strategy."""
        return np.nan if self.candidates is None else overfitting_probability(self.candidates.daily_pnl)

    def save(self, out: str | Path) -> None:
        """Writes the report and its files to a folder that is new, empty, or that of an earlier backtest.

        Each different strategy that is saved there counts as one more trial. So `study` is updated to match the files,
        and its verdict can change.
        """
        self.study = self.study.save(out, self.candidates)

    def plot(self) -> "Figure":
        """The P&L against the baselines."""
        return self.study.plot()

    def __repr__(self) -> str:
        return wording.as_table(self.summary).to_string(header=False)

    def _repr_html_(self) -> str:
        return wording.as_table(self.summary).to_html(header=False)


def backtest_panel(
    panel: Panel,
    positions: Any,
    config: Config | str | Path = "plain",
    *,
    backend: str = "auto",
    out: str | Path | None = None,
) -> PortfolioBacktest:
    """Trades `positions`, the contracts requested in each instrument at each close.

    Of several strategies, the one with the highest P&L is judged as the best of that many. With `out`, the report and
    its files are written to that folder.
    """
    config = as_config(config, "plain")
    config.check_has_no_challenge()
    warn_of_late_limits(config.experience)
    panel = with_costs_and_margin(panel, config.instrument)
    names, requests = load_panel_positions(positions, panel)
    config = config.override({"eval.trials": max(config.eval.trials, len(names))})
    candidates = _candidates(panel, names, requests, config, backend) if len(names) > 1 else None
    best = 0 if candidates is None else int(candidates.results["total_pnl_usd"].argmax())

    booked = book(panel, requests[best], config.experience, config.portfolio, backtest_backend(backend))
    segment = PortfolioSegment(fold=0, seed=0, span=range(len(panel)), book=booked)
    result = PortfolioBacktest(PortfolioStudy(panel, [segment], config, column=names[best]), candidates)
    if out is not None:
        result.save(out)
    return result


def _candidates(panel: Panel, names: list[str], requests: NDArray, config: Config, backend: str) -> Candidates:
    strategies = pd.Index(names, name="strategy")
    swept = run_panel_sweep(panel, requests, config, {}, backend)
    results = panel_results_table(swept, config)
    return Candidates(results.set_axis(strategies), swept.daily_pnl.set_axis(strategies, axis=1))
