"""What the user tells the account: the broker's position, price and equity, and that it may trade again."""

import math

import numpy as np

from foxhunt_jax.deploy.books import equity_of, position_of, with_equity
from foxhunt_jax.deploy.catch_up import Report, as_lived
from foxhunt_jax.deploy.desk import Desk, State
from foxhunt_jax.env import money
from foxhunt_jax.env.config import MAX_CAPITAL, MAX_CONTRACTS
from foxhunt_jax.env.step import open_ledger
from foxhunt_jax.errors import InputError


def corrected(desk: Desk, state: State, position: int | None, fill_price: float | None, equity: float | None) -> State:
    """The state under the broker's report, which adds to any earlier one for the same close."""
    catch_up, books = state.catch_up, state.books
    report = _report(desk, state, position, fill_price, equity)
    if report == catch_up.report:
        return state
    catch_up = catch_up._replace(report=report)
    is_opening = state.steps == 0 and report.equity_usd is not None
    if is_opening:
        catch_up = catch_up._replace(start=open_ledger(money.from_dollars(report.equity_usd)))
    is_as_booked = report.position in (None, books.held) and report.fill_price is None
    if is_opening or len(catch_up.bars) > 1 or not is_as_booked:
        books = as_lived(catch_up, desk.rules)
    elif report.equity_usd is not None:
        books = with_equity(books, report.equity_usd, desk.rules)
    return state._replace(books=books, catch_up=catch_up, is_simulated=False)


def _report(desk: Desk, state: State, position: int | None, fill_price: float | None, equity: float | None) -> Report:
    report = state.catch_up.report
    if position is not None:
        if not abs(position) <= MAX_CONTRACTS or position % 1:
            raise InputError(f"The position cannot be {position}. Give whole contracts, negative when short.")
        if position != report.position:
            report = report._replace(position=int(position), fill_price=None)
    if fill_price is not None:
        if position is None:
            raise InputError("A fill's price needs the position that it left. Give --position too.")
        report = report._replace(fill_price=_nearest_tick(desk, state, fill_price))
    if equity is not None:
        _check_equity(state, equity)
        report = report._replace(equity_usd=float(equity))
    return report


def _nearest_tick(desk: Desk, state: State, price: float) -> int:
    """A price far from every new bar's is most likely a slip of the hand, or another contract's."""
    tick = desk.instrument.tick_size
    for bar, shift in zip(state.catch_up.bars, state.catch_up.shifts, strict=True):
        close = int(bar.close) + shift
        reach = max(abs(close) // 20, 10 * int(bar.high - bar.low), 100)
        if math.isfinite(price) and abs(price / tick - close) <= reach:
            return round(price / tick)
    raise InputError(f"A fill at {price} is far from the last close, {close * tick:.13g}. Give its price in points.")


def _check_equity(state: State, equity: float) -> None:
    """Too little can only make the account flat. Too much would lift its size, and set a peak that it never had."""
    if not abs(equity) <= MAX_CAPITAL or (state.steps == 0 and equity <= 0):
        raise InputError(f"The equity cannot be {equity}. Give the account's value in dollars, open trades included.")
    ledger = state.catch_up.start
    peak = float(money.to_units(ledger.portfolio.account.max_equity)) / money.UNITS_PER_DOLLAR
    booked = equity_of(state.books.ledger)
    if state.steps > 0 and not ledger.stopped and not state.books.ledger.stopped and equity > 2 * max(peak, booked):
        raise InputError(
            f"An equity of ${equity:,.2f} is far above the ${booked:,.2f} in the books. Check it. After a deposit, "
            "start a new state with --fresh --equity."
        )


def resumed(state: State) -> State:
    ledger, catch_up = state.books.ledger, state.catch_up
    if ledger.is_trapped:
        raise InputError("The account's liquidation is not done yet. Close its position first, and then resume.")
    if not ledger.stopped:
        raise nothing_to_resume()
    restarted = open_ledger(ledger.portfolio.account.value)._replace(breaches=ledger.breaches)
    if position_of(ledger):
        portfolio = ledger.portfolio.with_account(max_equity=ledger.portfolio.account.value)
        restarted = restarted._replace(portfolio=portfolio)
    # A later report books the last bars again, and must not bring back a stop from before them.
    books = state.books._replace(ledger=restarted, before=state.books.before._replace(stopped=np.False_))
    start = catch_up.start._replace(stopped=np.False_)
    return state._replace(books=books, catch_up=catch_up._replace(start=start, unliquidated=None, confirmed=None))


def nothing_to_resume() -> InputError:
    return InputError(
        "--resume is for an account that a liquidation has stopped, and this one is trading. Leave it out, so that "
        "the next liquidation stops the account too."
    )
