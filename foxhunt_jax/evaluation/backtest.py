"""One strategy through the rule, bar by bar."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pandas as pd

from foxhunt_jax.backend import backtest_backend
from foxhunt_jax.config import Config, as_config
from foxhunt_jax.env.market import Bar, make_steps, with_parts
from foxhunt_jax.env.orders import Order
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation import wording
from foxhunt_jax.evaluation.analysis import Segment
from foxhunt_jax.evaluation.portfolio.backtest import PortfolioBacktest, backtest_panel
from foxhunt_jax.evaluation.record.replay import replay_outcomes
from foxhunt_jax.evaluation.record.result import AccountHistory
from foxhunt_jax.evaluation.record.trades import trade_log
from foxhunt_jax.evaluation.study import Candidates, Study
from foxhunt_jax.evaluation.terms import Terms, given_positions, in_int32, make_terms, orders_of
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.order_types import ORDER_TYPES, URGENCIES
from foxhunt_jax.market.panel import Panel

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

# Built once, since checking the categories takes pandas longer than a year of codes does.
_ORDER_TYPES = pd.CategoricalDtype(ORDER_TYPES)
_URGENCIES = pd.CategoricalDtype(URGENCIES)


class BacktestResult(AccountHistory):
    """What `backtest` returns: the account, and on request its verdict and report."""

    @cached_property
    def study(self) -> Study:
        """The full statistics, the verdict and the report, which cost thousands of backtests more."""
        config = self.config.override({"instrument": self.terms.instrument.model_dump()})
        config = config.model_copy(update={"experience": self.terms.experience})
        return Study([Segment(fold=0, seed=0, backtest=self)], config)

    def save(self, out: str | Path, candidates: Candidates | None = None) -> None:
        """Writes `report.html`, `eval_summary.json`, `trades.csv`, `equity.parquet` and `config.toml` to `out`.

        The folder must be new, empty, or that of an earlier backtest, whose results are replaced. Each different
        strategy that is saved there counts as one more trial, and more trials need stronger evidence for an edge. So
        `study` is updated to match the files, and its verdict can change. Give unrelated strategies a folder each.

        Leave out `candidates`. `fx.best_of` uses it to count the strategies that this one was picked from.
        """
        self.study = self.study.save(out, candidates)

    def plot(self) -> "Figure":
        """The P&L against the baselines."""
        return self.study.plot()

    def __repr__(self) -> str:
        return wording.as_table(self.summary).to_string(header=False)

    def _repr_html_(self) -> str:
        return wording.as_table(self.summary).to_html(header=False)


@overload
def backtest(
    bars: Bars, positions: Any, config: Config | str | Path = ..., *, backend: str = ..., out: str | Path | None = ...
) -> BacktestResult: ...


@overload
def backtest(
    bars: Panel, positions: Any, config: Config | str | Path = ..., *, backend: str = ..., out: str | Path | None = ...
) -> PortfolioBacktest: ...


def backtest(
    bars: Bars | Panel,
    positions: Any,
    config: Config | str | Path = "plain",
    *,
    backend: str = "auto",
    out: str | Path | None = None,
) -> BacktestResult | PortfolioBacktest:
    """Trades `positions`, the contracts requested at each bar's close.

    They are a file, a frame, a series or an array; or a function from a frame of bars to a number for each bar.
    A file, a frame or a function's frame may give `stop_loss`, `take_profit` and `entry_stop` prices beside `position`.
    With `out`, the report and its files are written to that folder.

    For a `Panel` they are rows of date, symbol and position, a table with a column for each symbol, or an array of
    `[rows, instruments]`. Of several strategies, the result is that of the best, judged as the best of that many.
    """
    if isinstance(bars, Panel):
        return backtest_panel(bars, positions, config, backend=backend, out=out)
    config = as_config(config, "plain")
    terms = make_terms(bars, config, backtest_backend(backend))
    given = given_positions(positions, bars, config)
    if len(given.names) != 1:
        raise InputError(f"The positions hold {len(given.names)} strategies. Give one, or use fx.sweep or fx.best_of.")
    orders = orders_of(given, in_int32(given.request[:, 0]))
    result = replay_orders(bars, orders, make_steps(bars, terms.experience), terms)
    result = replace(result, config=config, column=given.names[0], first=given.first)
    if out is not None:
        result.save(out)
    return result


def replay_orders(bars: Bars, orders: Order, steps: Bar, terms: Terms) -> BacktestResult:
    """The backtest of one order for each bar. The last has no bar to work in."""
    if orders.prices is not None:
        steps = with_parts(steps, bars)
    outcomes, equity = replay_outcomes(orders, steps, terms)
    position_at_close = np.append(np.int32(0), outcomes.position)
    position_at_close[1:][outcomes.liquidated.bars_held != 0] = 0
    by_bar = {
        "timestamp": bars.time,
        "request": orders.request,
        "order_type": pd.Categorical.from_codes(orders.order_type, dtype=_ORDER_TYPES, validate=False),
        "urgency": pd.Categorical.from_codes(orders.urgency, dtype=_URGENCIES, validate=False),
        "position": position_at_close,
        "equity": equity,
    }
    trades = trade_log(bars, outcomes, terms.instrument)
    return BacktestResult(bars, terms, orders, steps, outcomes, trades, pd.DataFrame(by_bar, copy=False))
