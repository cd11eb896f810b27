"""The bars of one call, booked as the real account lived through them.

An order was given out for the first of them only. What it left stands through the rest, and nothing is liquidated
before the last close, since nobody was told to.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foxhunt_jax.deploy.books import (
    FLAT,
    NO_FILL,
    Books,
    book,
    equity_of,
    fill_as_given,
    position_of,
    with_equity,
    without_liquidation,
)
from foxhunt_jax.env.limits import Reason
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.orders import Execution, Order
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.step import Ledger

MOST_UNCONFIRMED_BARS = 2000


class Report(NamedTuple):
    """What the broker says of the last close."""

    position: int | None = None
    fill_price: int | None = None  # ticks, in the contract's own prices
    equity_usd: float | None = None


class CatchUp(NamedTuple):
    """All that is needed to book the latest call's bars again, once the broker has reported."""

    start: Ledger
    order: Order  # as it was given out, for the first bar
    bars: tuple[Bar, ...] = ()
    shifts: tuple[int, ...] = ()
    report: Report = Report()
    unliquidated: Ledger | None = None  # `start`, if the liquidation that was last asked for has not been done
    confirmed: Ledger | None = None  # at the broker's last report of a position
    unconfirmed: tuple[Bar, ...] = ()  # the bars from then to `start`

    def with_bar(self, bar: Bar, shift: int) -> "CatchUp":
        return self._replace(bars=(*self.bars, bar), shifts=(*self.shifts, shift))


def following(last: CatchUp, books: Books, order: Order, rules: Rules) -> CatchUp:
    """The next call's, before its first bar."""
    catch_up = CatchUp(books.ledger, order)
    if books.breached and books.ledger.stopped and books.held:
        trapped = book(books.before, FLAT, without_liquidation(books.bar), rules, books.fill)
        if last.report.equity_usd is not None:
            trapped = with_equity(trapped, last.report.equity_usd, rules)
        catch_up = catch_up._replace(unliquidated=trapped.ledger._replace(is_trapped=np.True_))
    if last.report.position is not None:
        return catch_up._replace(confirmed=books.ledger)
    if last.confirmed is not None and len(last.unconfirmed) + len(last.bars) <= MOST_UNCONFIRMED_BARS:
        return catch_up._replace(confirmed=last.confirmed, unconfirmed=last.unconfirmed + last.bars)
    return catch_up


def as_lived(catch_up: CatchUp, rules: Rules) -> Books:
    """Where the report leaves open when a position changed, the broker's equity decides, or else the worse result."""
    equity = catch_up.report.equity_usd
    histories = _histories(catch_up, rules)
    if equity is None:
        books = min(histories, key=lambda each: equity_of(each.ledger))
    else:
        books = with_equity(min(histories, key=lambda each: abs(equity_of(each.ledger) - equity)), equity, rules)
    was_liquidated_as_asked = catch_up.unliquidated is not None and books.held == 0
    return books._replace(breached=np.False_) if was_liquidated_as_asked else books


def _histories(catch_up: CatchUp, rules: Rules) -> list[Books]:
    """The books under each way in which the account may have come to the reported position."""
    start, order, bars = catch_up.start, catch_up.order, catch_up.bars
    position, price = catch_up.report.position, catch_up.report.fill_price
    if position is None:
        return [_walk(start, bars, {0: fill_as_given(order, start, bars[0], rules)}, rules)]
    if (open_still := catch_up.unliquidated) and (position * position_of(open_still) > 0 or price is not None):
        start, order = open_still, FLAT
    before = position_of(start)
    if price is not None:
        at = _nearest_bar(catch_up, price)
        return [_walk(start, bars, {at: _fill(position - before, price - catch_up.shifts[at])}, rules)]

    lowest, highest = sorted([before, int(order.request)])
    ordered = min(max(position, lowest), highest)
    fill = fill_as_given(order, start, bars[0], rules)
    if fill.contracts != ordered - before:
        fill = _fill(ordered - before, bars[0].close)
    if position == ordered:
        return [_walk(start, bars, {0: fill}, rules)]

    # No order of this call explains the position. It changed early, or late, or no order has filled for a while.
    histories = [_walk(start, bars, {0: _fill(position - before, bars[0].close)}, rules)]
    if len(bars) > 1:
        histories.append(_walk(start, bars, {0: fill, len(bars) - 1: _fill(position - ordered, bars[-1].close)}, rules))
    if catch_up.confirmed and catch_up.unconfirmed and position == position_of(catch_up.confirmed):
        confirmed = catch_up.confirmed._replace(stopped=catch_up.start.stopped)
        histories.append(_walk(confirmed, catch_up.unconfirmed + bars, {}, rules))
    return histories


def _fill(contracts: int, price: int | np.ndarray) -> Execution:
    return Execution(np.int32(contracts), np.int32(price))


def _nearest_bar(catch_up: CatchUp, price: int) -> int:
    """The first whose range holds the price, or else comes nearest to it."""
    shifted = price - np.array(catch_up.shifts)
    lows = np.array([bar.low for bar in catch_up.bars])
    highs = np.array([bar.high for bar in catch_up.bars])
    return int(np.abs(shifted - np.clip(shifted, lows, highs)).argmin())


def _walk(ledger: Ledger, bars: Sequence[Bar], fills: dict[int, Execution], rules: Rules) -> Books:
    """Books `fills`, each in the bar of its number, and no others."""
    missed_exit = np.int32(Reason.SIGNAL)
    for number, bar in enumerate(bars):
        is_last = number == len(bars) - 1
        books = book(ledger, FLAT, bar if is_last else without_liquidation(bar), rules, fills.get(number, NO_FILL))
        if number > 0 and int(books.reason) in (Reason.TRAILING_STOP, Reason.DAILY_LIMIT):
            missed_exit = books.reason
        ledger = books.ledger
    return books._replace(missed_exit=missed_exit)
