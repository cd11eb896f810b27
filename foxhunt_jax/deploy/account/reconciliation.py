"""Books the bars of one call as the real account went through them, so that it agrees with the broker's report.

An order was given out for the first of those bars only. The position that it left stands through the rest, and
nothing is liquidated before the last close, since nobody was told to.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from chex import Array

from foxhunt_jax.deploy.account.booking import (
    FLAT,
    NO_FILL,
    BookedBar,
    book,
    equity_of,
    fill_as_given,
    position_of,
    with_equity,
    without_floor,
    without_liquidation,
)
from foxhunt_jax.env.limits import Reason
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.orders import Execution, Order
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.step import Ledger

MAX_UNCONFIRMED_BARS = 2000


class BrokerReport(NamedTuple):
    """What the broker says of the last close."""

    position: int | None = None
    fill_price: int | None = None  # ticks, in the contract's own prices
    equity_usd: float | None = None


class Reconciliation(NamedTuple):
    """All that is needed to book the latest call's bars again, once the broker has reported."""

    start: Ledger  # before the first bar
    order: Order  # as it was given out, for the first bar
    bars: tuple[Bar, ...] = ()
    shifts: tuple[int, ...] = ()  # for each bar, the ticks from its shifted prices to its contract's own
    report: BrokerReport = BrokerReport()
    unliquidated: Ledger | None = None  # `start`, if the liquidation that was last asked for has not been done
    confirmed: Ledger | None = None  # at the broker's last report of a position
    unconfirmed: tuple[Bar, ...] = ()  # the bars from then to `start`

    def with_bar(self, bar: Bar, shift: int) -> "Reconciliation":
        return self._replace(bars=(*self.bars, bar), shifts=(*self.shifts, shift))


def begin_call(previous: Reconciliation, booked: BookedBar, order: Order, rules: Rules) -> Reconciliation:
    """That of a new call, before its first bar. `booked` is the last bar of the `previous` call."""
    call = Reconciliation(start=booked.ledger, order=order)
    if booked.breached and booked.ledger.stopped and booked.held:
        call = call._replace(unliquidated=_before_liquidation(booked, previous.report, rules))
    if previous.report.position is not None:
        return call._replace(confirmed=booked.ledger)
    if previous.confirmed is not None and len(previous.unconfirmed) + len(previous.bars) <= MAX_UNCONFIRMED_BARS:
        return call._replace(confirmed=previous.confirmed, unconfirmed=previous.unconfirmed + previous.bars)
    return call


def _before_liquidation(booked: BookedBar, report: BrokerReport, rules: Rules) -> Ledger:
    still_open = book(booked.before, FLAT, without_liquidation(booked.bar), rules, booked.fill)
    if report.equity_usd is not None:
        still_open = with_equity(still_open, report.equity_usd, rules)
    return still_open.ledger._replace(is_trapped=np.True_)


def reconcile(call: Reconciliation, rules: Rules) -> BookedBar:
    """The last bar of the call, booked under the broker's report.

    Where the report leaves open when the position changed, the broker's equity decides, or else the worse result.
    """
    equity = call.report.equity_usd
    if equity is None:
        booked = min(_scenarios(call, rules), key=lambda scenario: equity_of(scenario.ledger))
    else:
        # The broker's equity decides on a new breach. One from an earlier call needs the floor to stay in force.
        was_breached = call.start.is_trapped or call.start.stopped
        scenarios = _scenarios(call, rules if was_breached else without_floor(rules))
        nearest = min(scenarios, key=lambda scenario: abs(equity_of(scenario.ledger) - equity))
        booked = with_equity(nearest, equity, rules)
    was_liquidated_as_asked = call.unliquidated is not None and booked.held == 0
    return booked._replace(breached=np.False_) if was_liquidated_as_asked else booked


def _scenarios(call: Reconciliation, rules: Rules) -> list[BookedBar]:
    """The last bar under each way in which the account may have come to the reported position."""
    position = call.report.position
    price = call.report.fill_price
    if position is None:
        fill = fill_as_given(call.order, call.start, call.bars[0], rules)
        return [_book_bars(call.start, call.bars, {0: fill}, rules)]

    start = call.start
    order = call.order
    if call.unliquidated is not None:
        is_still_open = position * position_of(call.unliquidated) > 0
        if is_still_open or price is not None:
            start = call.unliquidated
            order = FLAT
    if price is None:
        return _scenarios_without_a_price(call, start, order, position, rules)
    at = _nearest_bar(call, price)
    fill = _execution(position - position_of(start), price - call.shifts[at])
    return [_book_bars(start, call.bars, {at: fill}, rules)]


def _scenarios_without_a_price(
    call: Reconciliation, start: Ledger, order: Order, position: int, rules: Rules
) -> list[BookedBar]:
    bars = call.bars
    before = position_of(start)
    lowest, highest = sorted([before, int(order.request)])
    after_order = min(max(position, lowest), highest)  # as near to the reported position as the order can have gone
    order_fill = fill_as_given(order, start, bars[0], rules)
    if order_fill.contracts != after_order - before:
        order_fill = _execution(after_order - before, bars[0].close)
    if position == after_order:
        return [_book_bars(start, bars, {0: order_fill}, rules)]

    # No order of this call explains the position. It changed early, or late, or no order has filled for a while.
    early = {0: _execution(position - before, bars[0].close)}
    scenarios = [_book_bars(start, bars, early, rules)]
    if len(bars) > 1:
        late = {0: order_fill, len(bars) - 1: _execution(position - after_order, bars[-1].close)}
        scenarios.append(_book_bars(start, bars, late, rules))
    if call.confirmed is not None and call.unconfirmed and position == position_of(call.confirmed):
        confirmed = call.confirmed._replace(stopped=call.start.stopped)
        scenarios.append(_book_bars(confirmed, call.unconfirmed + bars, {}, rules))
    return scenarios


def _execution(contracts: int, price: int | Array) -> Execution:
    return Execution(contracts=np.int32(contracts), price=np.int32(price))


def _nearest_bar(call: Reconciliation, price: int) -> int:
    """The first whose range holds the price, or else comes nearest to it."""
    shifted = price - np.array(call.shifts)
    lows = np.array([bar.low for bar in call.bars])
    highs = np.array([bar.high for bar in call.bars])
    distances = np.abs(shifted - np.clip(shifted, lows, highs))
    return int(distances.argmin())


def _book_bars(ledger: Ledger, bars: Sequence[Bar], fills: dict[int, Execution], rules: Rules) -> BookedBar:
    """Books `fills`, each in the bar of its number, and no others. Returns the last bar."""
    missed_exit: Array = np.int32(Reason.SIGNAL)
    for number, bar in enumerate(bars):
        if number < len(bars) - 1:
            bar = without_liquidation(bar)
        booked = book(ledger, FLAT, bar, rules, fills.get(number, NO_FILL))
        if number > 0 and int(booked.reason) in (Reason.TRAILING_STOP, Reason.DAILY_LIMIT):
            missed_exit = booked.reason
        ledger = booked.ledger
    return booked._replace(missed_exit=missed_exit)
