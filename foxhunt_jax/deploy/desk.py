"""Live prediction as pure functions: a `Desk` that never changes, and a `State` that each bar replaces."""

from typing import NamedTuple

import numpy as np

from foxhunt_jax.carry.boundary import warm_up
from foxhunt_jax.config import Config
from foxhunt_jax.data.bars import Bars
from foxhunt_jax.data.instruments import Instrument
from foxhunt_jax.data.positions import ORDER_TYPES, URGENCIES
from foxhunt_jax.data.rows import PRICES
from foxhunt_jax.data.spellings import SECOND
from foxhunt_jax.deploy import chain as chains
from foxhunt_jax.deploy.books import Books, book
from foxhunt_jax.deploy.chain import Chain
from foxhunt_jax.deploy.hours import Hours
from foxhunt_jax.deploy.order import NextOrder, worst_price
from foxhunt_jax.deploy.quotes import Quote, stamp
from foxhunt_jax.deploy.view import View, moved_on
from foxhunt_jax.env import money
from foxhunt_jax.env.config import ExperienceConfig
from foxhunt_jax.env.exactness import check_exact
from foxhunt_jax.env.limits import Reason
from foxhunt_jax.env.market import Bar, make_steps
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.errors import InputError
from foxhunt_jax.training.extensions import Extensions
from foxhunt_jax.training.fit import TrainState
from foxhunt_jax.training.greedy import Choice, Greedy, rows_of


class Desk(NamedTuple):
    config: Config
    instrument: Instrument
    experience: ExperienceConfig
    rules: Rules
    trained: TrainState
    greedy: Greedy
    hours: Hours
    extensions: Extensions


class Mark(NamedTuple):
    """A bar of the contract that is traded, in shifted ticks."""

    time: int
    contract: str
    open: int
    high: int
    low: int
    close: int
    shift: int
    volume: float
    is_roll: bool


class Plan(NamedTuple):
    """The order that stands for the next bar."""

    time: int  # when that bar is expected
    size_cap: int  # that went with the expectation
    choice: Choice


class State(NamedTuple):
    chain: Chain
    view: View
    books: Books
    last: Mark
    steps: int  # since the account opened, for the warm-up
    named: str  # the contract in the last order that was given out
    held_in: str  # the one that was named when the last bar came, and so the one that the broker holds
    plan: Plan | None  # None between a bar and the decision on it


def _as_bars(desk: Desk, *marks: Mark) -> Bars:
    """With plain times and no contracts, since pandas' types cost more to build than a step does to run."""
    times, _, *prices, volume, is_roll = zip(*marks, strict=True)
    days, seconds = zip(*map(desk.hours.day_and_second, times), strict=True)
    ticks = dict(zip((*PRICES, "shift", "second_of_day"), np.array([*prices, seconds], np.int32), strict=True))
    return Bars(
        desk.instrument,
        desk.hours.step // SECOND,
        np.array(times),
        volume=np.array(volume, np.float32),
        is_roll=np.array(is_roll),
        contract=None,
        trading_day=np.array(days, "M8[D]"),
        read_with=desk.config.data,
        **ticks,
    )


def _step_to(desk: Desk, state: State, mark: Mark) -> Bar:
    steps = make_steps(_as_bars(desk, state.last, mark), desk.experience)._replace(is_last=np.zeros(1, bool))
    return warm_up(steps, desk.experience.contract_limit, desk.config.eval.warmup_bars, state.steps)


def decide(desk: Desk, state: State, time: int) -> Plan:
    """The order for a bar that opens at `time`. It reads none of that bar's prices, so the last bar's stand in."""
    if time <= state.last.time:
        raise InputError(f"The next bar cannot open at {stamp(time)}: the last opened at {stamp(state.last.time)}.")
    step = _step_to(desk, state, state.last._replace(time=time))
    choice = desk.greedy.choose(state.books.ledger, state.view.window, step, state.steps)
    return Plan(time, int(step.size_cap[0]), choice)


def trade(desk: Desk, state: State, mark: Mark) -> State:
    """Books the order that stood, under the size cap that it was given with."""
    plan, step = state.plan or decide(desk, state, mark.time), _step_to(desk, state, mark)
    check_exact(step, desk.instrument, desk.experience.contract_limit, 0)
    bar = rows_of(step, 0)._replace(size_cap=np.int32(plan.size_cap))
    books = book(state.books.ledger, plan.choice.asked, bar, desk.rules)
    return state._replace(books=books, last=mark, steps=state.steps + 1, plan=None)


def take(desk: Desk, state: State, quote: Quote, allow_gap: bool) -> State:
    """The state after a new bar of any contract. Only the traded contract's moves the account."""
    chain = chains.follow(state.chain, quote, desk.hours.locate(quote.time)[0])
    _check_follows(desk, state, quote.time, chain.front, allow_gap)
    if quote.contract != chain.front:
        return state._replace(chain=chain)
    opening, high, low, close = (price - chain.shift for price in (quote.open, quote.high, quote.low, quote.close))
    is_roll = quote.is_roll or quote.contract != state.last.contract
    mark = Mark(quote.time, quote.contract, opening, high, low, close, chain.shift, quote.volume, is_roll)
    columns = desk.config.data.feature_columns
    view = moved_on(state.view, _as_bars(desk, mark), quote.columns, columns, desk.extensions)
    return trade(desk, state, mark)._replace(chain=chain, view=view, held_in=state.named)


def _check_follows(desk: Desk, state: State, time: int, contract: str, allow_gap: bool) -> None:
    last, hours = state.last.time, desk.hours
    if last < time < last + hours.step and hours.locate(time)[0] == hours.locate(last)[0]:
        raise InputError(
            f"The bar at {stamp(time)} opens before the one at {stamp(last)} has closed. "
            f"Give bars of {hours.step // SECOND} s, as in training."
        )
    due = state.plan.time if state.plan else hours.after(last)
    if not allow_gap and (missing := hours.first_missing(due, time)) is not None:
        raise InputError(
            f"The {contract or desk.instrument.symbol} bar at {stamp(missing)} is missing: the last was at "
            f"{stamp(last)}, and the next given is at {stamp(time)}. Give the bars between, or, if nothing traded "
            "then, pass --allow-gap."
        )


def upcoming(desk: Desk, state: State, time: int) -> Chain:
    return chains.on_day(state.chain, max(desk.hours.locate(time)[0], state.chain.day))


def next_order(desk: Desk, state: State) -> NextOrder:
    assert state.plan is not None
    plan, account = state.plan, state.books.ledger.portfolio.account
    order, chain, held = plan.choice.permitted, upcoming(desk, state, plan.time), int(account.position)
    quantity = int(order.request) - held
    return NextOrder(
        as_of=stamp(state.last.time),
        for_bar=stamp(plan.time),
        contract=chain.front or None,
        position=int(order.request),
        held=held,
        quantity=quantity,
        order_type=ORDER_TYPES[order.order_type],
        urgency=URGENCIES[order.urgency],
        limit_price=worst_price(order, quantity, state.last.close + chain.shift, desk.instrument),
        reason=Reason(int(plan.choice.reason)).name.lower(),
        roll_from=state.held_in if held and state.held_in != chain.front else None,
        liquidate=bool(state.books.breached),
        equity_usd=float(money.to_units(account.value)) / money.UNITS_PER_DOLLAR,
    )
