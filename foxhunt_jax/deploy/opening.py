"""The state after a history of bars, which is worked out for all of them at once."""

import jax
import numpy as np

from foxhunt_jax.data.bars import Bars
from foxhunt_jax.data.config import DataConfig
from foxhunt_jax.data.liquidity import tradable_sides
from foxhunt_jax.data.rows import UNADJUSTED
from foxhunt_jax.data.series import Series
from foxhunt_jax.deploy import quotes
from foxhunt_jax.deploy.books import FLAT, book
from foxhunt_jax.deploy.catch_up import CatchUp
from foxhunt_jax.deploy.chain import Chain, on_day, tally
from foxhunt_jax.deploy.desk import Desk, Mark, State
from foxhunt_jax.deploy.jumps import latest_jumps
from foxhunt_jax.deploy.quotes import Quote
from foxhunt_jax.deploy.seen import KEPT_BARS, seen_of
from foxhunt_jax.deploy.view import View
from foxhunt_jax.env.step import open_ledger
from foxhunt_jax.training.evaluate import steps_after_boundary
from foxhunt_jax.training.extensions import as_frame
from foxhunt_jax.training.greedy import rows_of, trade_span
from foxhunt_jax.training.problem import Problem


def _marks(bars: Bars) -> list[Mark]:
    contracts = [name if isinstance(name, str) else "" for name in bars.contract]
    fields = (bars.open, bars.high, bars.low, bars.close, bars.shift, bars.volume, bars.is_roll)
    return list(map(Mark, bars.time.asi8.tolist(), contracts, *(field.tolist() for field in fields)))


def _as_quoted(mark: Mark, columns: dict[str, float]) -> Quote:
    opening, high, low, close = (price + mark.shift for price in (mark.open, mark.high, mark.low, mark.close))
    return Quote(mark.time, mark.contract, opening, high, low, close, mark.volume, columns)


def _latest_quotes(bars: Bars) -> list[Quote]:
    latest = bars[-KEPT_BARS:]
    columns = {name.strip().lower(): values for name, values in latest.columns.items()}
    return [
        _as_quoted(mark, {name: values[row] for name, values in columns.items()})
        for row, mark in enumerate(_marks(latest))
    ]


def _chain(desk: Desk, series: Series, config: DataConfig, bars: Bars) -> Chain:
    """The last trading day is gone through again, for the volumes that choose the next day's contract."""
    last, day = _marks(bars[-1:])[0], bars.trading_day[-1:].astype(np.int64)
    left = [name for name in bars.contract.dropna().unique() if name != last.contract]
    chain = Chain(last.contract, last.shift, left, quotes.overlaps(series), int(day[0]), {}, {}, {})
    for quote in quotes.from_series(series, config, since=int(desk.hours.exchange.day_open(day)[0])):
        chain = tally(on_day(chain, desk.hours.locate(quote.time)[0]), quote)
    has_level = series.is_adjusted and UNADJUSTED in series.rows and not chain.overlaps
    return chain._replace(adjustment=last.shift if has_level else 0)


def opening_state(desk: Desk, problem: Problem, series: Series, is_fresh: bool) -> State:
    """The account has traded as a backtest would from the first usable bar; or, if fresh, opens at the last."""
    bars, features, window = problem.bars, problem.features, problem.params.agent.network.window
    span = range(len(bars) - 1 if is_fresh else problem.first_bar, len(bars))
    problem = problem._replace(params=problem.params._replace(rules=desk.rules))  # it stays flat after a breach
    ledger = open_ledger(jax.device_get(desk.rules.initial_capital))
    asked = permitted = FLAT
    step = rows_of(problem.steps, slice(-1, None))
    if len(span) > 2:
        ledger, _ = trade_span(problem, desk.trained, span[:-1])
    if len(span) > 1:
        step = step._replace(size_cap=steps_after_boundary(problem, span).size_cap[-1:])
        asked, permitted, *_ = desk.greedy.choose(ledger, features.values[-1 - window : -1], step, len(span) - 2)
    bar = rows_of(step, 0)._replace(is_last=np.False_)
    own = list(desk.extensions.features)
    last = _marks(bars[-1:])[0]
    return State(
        chain=_chain(desk, series, bars.read_with, bars),
        view=View(features.memory, features.values[-window:], as_frame(bars).drop(columns=own) if own else None),
        books=book(ledger, asked, bar, desk.rules),
        last=last,
        steps=len(span) - 1,
        named=last.contract,
        held_in=last.contract,
        plan=None,
        catch_up=CatchUp(ledger, permitted).with_bar(bar, last.shift),
        is_simulated=not is_fresh,
        tape=tradable_sides(bars)[1],
        seen=seen_of(_latest_quotes(bars), desk.config.data.feature_columns),
        jumps=latest_jumps(bars),
    )
