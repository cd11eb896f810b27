"""The state after a history of bars, which is worked out for all of them at once."""

import numpy as np

from foxhunt_jax.data.bars import Bars
from foxhunt_jax.data.config import DataConfig
from foxhunt_jax.data.series import Series
from foxhunt_jax.deploy import quotes
from foxhunt_jax.deploy.books import book
from foxhunt_jax.deploy.chain import Chain, on_day, tally
from foxhunt_jax.deploy.desk import Desk, Mark, State
from foxhunt_jax.deploy.view import View
from foxhunt_jax.env.market import make_steps
from foxhunt_jax.env.orders import MARKET, NORMAL, Order
from foxhunt_jax.env.step import open_ledger
from foxhunt_jax.training.evaluate import steps_after_boundary
from foxhunt_jax.training.extensions import as_frame
from foxhunt_jax.training.greedy import rows_of, trade_span
from foxhunt_jax.training.problem import Problem


def _last_mark(bars: Bars) -> Mark:
    contract = name if isinstance(name := bars.contract[-1], str) else ""
    fields = (bars.open, bars.high, bars.low, bars.close, bars.shift, bars.volume, bars.is_roll)
    return Mark(bars.time[-1].value, contract, *(field[-1].item() for field in fields))


def _chain(desk: Desk, series: Series, config: DataConfig, bars: Bars) -> Chain:
    """The last trading day is gone through again, for the volumes that choose the next day's contract."""
    last, day = _last_mark(bars), bars.trading_day[-1:].astype(np.int64)
    left = [name for name in bars.contract.dropna().unique() if name != last.contract]
    chain = Chain(last.contract, last.shift, left, quotes.overlaps(series), int(day[0]), {}, {}, {})
    for quote in quotes.from_series(series, config, since=int(desk.hours.exchange.day_open(day)[0])):
        chain = tally(on_day(chain, desk.hours.locate(quote.time)[0]), quote)
    return chain


def opening_state(desk: Desk, problem: Problem, series: Series, is_fresh: bool) -> State:
    """The account has traded as a backtest would from the first usable bar; or, if fresh, opens at the last."""
    bars, features, window = problem.bars, problem.features, problem.params.agent.network.window
    span = range(len(bars) - 1 if is_fresh else problem.first_bar, len(bars))
    ledger, order = open_ledger(problem.params.rules.initial_capital), Order(*np.array([0, MARKET, NORMAL], np.int32))
    step = make_steps(bars[-2:], desk.experience)
    if len(span) > 2:
        ledger, _ = trade_span(problem, desk.trained, span[:-1])
    if len(span) > 1:
        step = step._replace(size_cap=steps_after_boundary(problem, span).size_cap[-1:])
        order = desk.greedy.choose(ledger, features.values[-1 - window : -1], step, len(span) - 2).asked
    books = book(ledger, order, rows_of(step, 0)._replace(is_last=np.False_), desk.rules)
    own = list(desk.extensions.features)
    view = View(features.memory, features.values[-window:], as_frame(bars).drop(columns=own) if own else None)
    last = _last_mark(bars)
    chain = _chain(desk, series, bars.read_with, bars)
    return State(chain, view, books, last, len(span) - 1, named=last.contract, held_in=last.contract, plan=None)
