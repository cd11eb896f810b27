"""One bar of the live account: the rule's own step, with the broker's word above the simulated fill and equity."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array

from foxhunt_jax.env import money
from foxhunt_jax.env.books import record_bar, record_day
from foxhunt_jax.env.limits import Reason, is_breached
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.money import Money
from foxhunt_jax.env.orders import MARKET, NORMAL, Fill, Order, fill_order
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.step import Ledger, step_ledger
from foxhunt_jax.training.greedy import BLANK_BAR, BLANK_LEDGER
from foxhunt_jax.training.packing import pack, unpack

FLAT = Order(np.int32(0), np.int32(MARKET), np.int32(NORMAL))
NO_FILL = Fill(np.int32(0), np.int32(0))


class Books(NamedTuple):
    """The last bar's step is kept whole, so that it can be booked again when the broker says otherwise."""

    before: Ledger
    bar: Bar
    ledger: Ledger
    fill: Fill
    breached: Array  # bool[]
    reason: Array  # i32[], the `Reason` that the rule had for an order in this bar
    missed_exit: Array = np.int32(Reason.SIGNAL)  # the `Reason` of an exit that fell due in bars that had no order

    @property
    def held(self) -> int:
        """Contracts at the last close, before any liquidation."""
        return position_of(self.before) + int(self.fill.contracts)


BLANK_BOOKS = Books(BLANK_LEDGER, BLANK_BAR, BLANK_LEDGER, NO_FILL, np.False_, np.int32(0))
_STEP_INPUTS = (BLANK_LEDGER, FLAT, BLANK_BAR)
_STEP_RESULTS = (BLANK_LEDGER, NO_FILL, np.False_, np.int32(0))
_fill_order = jax.jit(fill_order)


def position_of(ledger: Ledger) -> int:
    return int(ledger.portfolio.account.position)


def equity_of(ledger: Ledger) -> float:
    return float(money.to_units(ledger.portfolio.account.value)) / money.UNITS_PER_DOLLAR


@jax.jit
def _step(given: Array, rules: Rules, fill: Fill | None) -> Array:
    ledger, outcome = step_ledger(*unpack(given, _STEP_INPUTS), rules, fill)
    return pack((ledger, outcome.fill, outcome.breached, outcome.reason), jnp)


def book(ledger: Ledger, order: Order, bar: Bar, rules: Rules, fill: Fill | None = None) -> Books:
    """With a `fill`, the order is not read."""
    results = np.asarray(_step(pack((ledger, order, bar)), rules, fill))
    return Books(ledger, bar, *unpack(results, _STEP_RESULTS))


def fill_as_given(order: Order, ledger: Ledger, bar: Bar, rules: Rules) -> Fill:
    """What the bar fills of this very order, with no limit applied to it."""
    return jax.device_get(_fill_order(order, ledger.portfolio.account.position, bar, rules))


def without_liquidation(bar: Bar) -> Bar:
    """A bar in which a breach leaves the position open, and the account to be liquidated later."""
    return bar._replace(max_buy=np.int32(0), max_sell=np.int32(0))


@jax.jit
def _revalued(before: Ledger, bar: Bar, fill: Fill, equity: Money, rules: Rules) -> Ledger:
    """The ledger at the close, with the day's P&L, the peak and the limits all taken from `equity`."""
    without_floor = rules._replace(drawdown_share=None, max_drawdown=None)
    ledger, _ = step_ledger(before, FLAT, bar, without_floor, fill)
    earlier = before.portfolio.account
    peak = money.where(money.is_less(earlier.max_equity, equity), equity, earlier.max_equity)
    revalued = before.portfolio.with_account(value=equity)
    day = record_day(revalued, money.subtract(equity, earlier.value), bar.starts_day, rules)
    account = ledger.portfolio.account
    portfolio = ledger.portfolio._replace(session_pnl=day.session_pnl, worst_pnl=day.worst_pnl, halted=day.halted)
    portfolio = portfolio.with_account(
        value=equity,
        cash=money.where(account.position == 0, equity, account.cash),
        max_equity=peak,
        cum_return=record_bar(revalued, before.capital, rules).account.cum_return,
    )
    return ledger._replace(portfolio=portfolio, is_trapped=jnp.asarray(is_breached(equity, peak, rules)))


def with_equity(books: Books, equity_usd: float, rules: Rules) -> Books:
    """The books if the last bar closed with this equity. Any difference counts as that bar's profit or loss."""
    ledger = jax.device_get(_revalued(books.before, books.bar, books.fill, money.from_dollars(equity_usd), rules))
    if not ledger.is_trapped and books.reason != Reason.FLOOR:
        return books._replace(ledger=ledger, breached=np.False_)
    close = books.bar.close
    at_close = books.bar._replace(previous_close=close, open=close, is_roll=np.False_, starts_day=np.False_)
    liquidated = book(ledger._replace(is_trapped=np.True_), FLAT, at_close, rules, NO_FILL)
    return books._replace(ledger=liquidated.ledger, breached=liquidated.breached)
