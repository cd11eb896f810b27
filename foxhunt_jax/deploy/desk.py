"""Live prediction as pure functions: a `Desk` that never changes, and a `State` that each bar replaces."""

from typing import NamedTuple

import numpy as np

from foxhunt_jax.carry.boundary import warm_up_cap
from foxhunt_jax.config import Config
from foxhunt_jax.data.bars import Bars
from foxhunt_jax.data.instruments import Instrument
from foxhunt_jax.data.liquidity import Sides, Tape, tradable_sides
from foxhunt_jax.data.positions import ORDER_TYPES, URGENCIES
from foxhunt_jax.data.rows import PRICES
from foxhunt_jax.data.spellings import SECOND
from foxhunt_jax.deploy import chain as chains
from foxhunt_jax.deploy.books import Books, book, equity_of, fill_as_given, position_of
from foxhunt_jax.deploy.catch_up import CatchUp, following
from foxhunt_jax.deploy.chain import Chain
from foxhunt_jax.deploy.hours import Hours
from foxhunt_jax.deploy.jumps import Jumps, kind_of, with_jump
from foxhunt_jax.deploy.order import LIQUIDATED, POSITION_CAP, NextOrder, worst_price
from foxhunt_jax.deploy.quotes import Quote, stamp
from foxhunt_jax.deploy.seen import Seen, with_newest
from foxhunt_jax.deploy.view import View, moved_on
from foxhunt_jax.env.config import ExperienceConfig
from foxhunt_jax.env.exactness import check_exact
from foxhunt_jax.env.limits import Reason
from foxhunt_jax.env.market import Bar, in_trading_hours, make_steps
from foxhunt_jax.env.orders import MARKET
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.errors import InputError
from foxhunt_jax.training.extensions import Extensions
from foxhunt_jax.training.fit import TrainState
from foxhunt_jax.training.greedy import BLANK_BAR, Choice, Greedy

_BLANK_STEP = Bar._make(np.array([field]) for field in BLANK_BAR)


class Desk(NamedTuple):
    config: Config
    instrument: Instrument
    experience: ExperienceConfig
    rules: Rules
    trained: TrainState
    greedy: Greedy
    hours: Hours
    extensions: Extensions
    roll_times: tuple[int, ...]  # from `data.rolls`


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
    override: str  # why the order is not the rule's, which knows no broker and no missed bars; empty if it is


class State(NamedTuple):
    chain: Chain
    view: View
    books: Books
    last: Mark
    steps: int  # since the account opened, for the warm-up
    named: str  # the contract in the last order that was given out
    held_in: str  # the one that was named when the last bar came, and so the one that the broker holds
    plan: Plan | None  # None between a bar and the decision on it
    catch_up: CatchUp
    is_simulated: bool  # opened by a replay, and never corrected by a broker; it trades every bar as a backtest does
    tape: Tape
    seen: Seen
    jumps: Jumps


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


def _step_to(desk: Desk, last: Mark, mark: Mark, sides: Sides) -> Bar:
    """`sides` are those of `mark` alone. The size cap is without the warm-up, which belongs to an order."""
    sides = Sides(sides.can_buy.repeat(2), sides.can_sell.repeat(2))
    return make_steps(_as_bars(desk, last, mark), desk.experience, sides)


def decide(desk: Desk, state: State, time: int) -> Plan:
    """The order for a bar that opens at `time`. Of that bar it reads only the size cap."""
    if time <= state.last.time:
        raise InputError(f"The next bar cannot open at {stamp(time)}: the last opened at {stamp(state.last.time)}.")
    last, experience = state.last, desk.experience
    is_in_hours = in_trading_hours(np.array(desk.hours.day_and_second(time)[1]), experience.trading_hours)
    size_cap = (
        int(warm_up_cap(state.steps, experience.contract_limit, desk.config.eval.warmup_bars)) if is_in_hours else 0
    )
    known = np.array([[last.close], [abs(last.close + last.shift)], [size_cap]], np.int32)
    step = _BLANK_STEP._replace(previous_close=known[0], level=known[1], size_cap=known[2])
    choice = desk.greedy.choose(state.books.ledger, state.view.window, step, state.steps)
    override, target = _override(desk, state.books, choice)
    if override:
        order = choice.permitted._replace(request=np.int32(target), order_type=np.int32(MARKET))
        choice = choice._replace(permitted=order)
    return Plan(time, size_cap, choice, override)


def _override(desk: Desk, books: Books, choice: Choice) -> tuple[str, int]:
    """Why the account must go to another position at the market, whatever the hold says; and that position."""
    held, limit = position_of(books.ledger), desk.experience.contract_limit
    if books.ledger.stopped or books.ledger.is_trapped:
        return LIQUIDATED, 0
    if held and books.missed_exit:
        return Reason(int(books.missed_exit)).name.lower(), 0
    if abs(held) > limit and choice.reason == Reason.SIGNAL:
        return POSITION_CAP, int(np.clip(choice.permitted.request, -limit, limit))
    return "", 0


def take(desk: Desk, state: State, quote: Quote, chain: Chain, is_first: bool) -> State:
    """The state after a new bar of the traded contract. Only the first of a call had an order given out for it.

    The later ones are left unbooked in `catch_up`, unless the account is simulated.
    """
    mark = _mark(state.last, quote, chain.shift)
    bars = _as_bars(desk, mark)
    view = moved_on(state.view, bars, quote.columns, desk.config.data.feature_columns, desk.extensions)
    sides, tape = tradable_sides(bars, state.tape)
    step = _step_to(desk, state.last, mark, sides)
    check_exact(step, desk.instrument, desk.experience.contract_limit, 0)
    bar = Bar._make(field[0] for field in step)._replace(is_last=np.False_)
    books, catch_up = state.books, state.catch_up
    if is_first or state.is_simulated:
        plan = state.plan or decide(desk, state, mark.time)
        bar = bar._replace(size_cap=np.int32(plan.size_cap))  # the one that the order was given under
        if is_first:
            catch_up = following(catch_up, books, plan.choice.permitted, desk.rules)
        fill = fill_as_given(plan.choice.permitted, books.ledger, bar, desk.rules) if plan.override else None
        books = book(books.ledger, plan.choice.asked, bar, desk.rules, fill)
    kind = kind_of(mark.time - state.last.time, desk.hours.step)
    return state._replace(
        chain=chain,
        view=view,
        books=books,
        last=mark,
        steps=state.steps + 1,
        held_in=state.named,
        plan=None,
        catch_up=catch_up.with_bar(bar, mark.shift),
        tape=tape,
        seen=with_newest(state.seen, quote, desk.config.data.feature_columns),
        jumps=with_jump(state.jumps, kind, mark.open - state.last.close),
    )


def _mark(last: Mark, quote: Quote, shift: int) -> Mark:
    opening, high, low, close = (price - shift for price in (quote.open, quote.high, quote.low, quote.close))
    # Rounding an unadjusted close makes a tick's difference.
    is_readjusted = not quote.contract and abs(shift - last.shift) > 1
    is_roll = quote.is_roll or quote.contract != last.contract or is_readjusted
    return Mark(quote.time, quote.contract, opening, high, low, close, shift, quote.volume, is_roll)


def upcoming(desk: Desk, state: State, time: int) -> Chain:
    return chains.on_day(state.chain, max(desk.hours.locate(time)[0], state.chain.day))


def next_order(desk: Desk, state: State) -> NextOrder:
    assert state.plan is not None
    plan = state.plan
    order = plan.choice.permitted
    chain = upcoming(desk, state, plan.time)
    held = position_of(state.books.ledger)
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
        reason=plan.override or Reason(int(plan.choice.reason)).name.lower(),
        roll_from=state.held_in if held and state.held_in != chain.front else None,
        liquidate=bool(state.books.breached),
        equity_usd=equity_of(state.books.ledger),
    )
