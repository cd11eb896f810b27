"""The live account: the rule's own step, with the broker's word above the simulated fill."""

from typing import NamedTuple

import jax
import numpy as np
from chex import Array

from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.orders import Fill, Order
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.step import Ledger, step_ledger
from foxhunt_jax.training.greedy import on_cpu, pack_bars, unpack_bar


class Books(NamedTuple):
    """The last bar's step is kept whole, so that it can be booked again when the broker says otherwise."""

    before: Ledger
    order: Order
    bar: Bar
    ledger: Ledger
    fill: Fill
    breached: Array  # bool[]

    @property
    def held(self) -> int:
        """Contracts at the last close, before any liquidation."""
        return int(self.before.portfolio.account.position) + int(self.fill.contracts)


@jax.jit
def _step(ledger: Ledger, order: Array, bar: Array, rules: Rules, fill: Fill | None) -> tuple[Ledger, Fill, Array]:
    ledger, outcome = step_ledger(ledger, Order(*order), unpack_bar(bar), rules, fill)
    return ledger, outcome.fill, outcome.breached


def book(ledger: Ledger, order: Order, bar: Bar, rules: Rules, fill: Fill | None = None) -> Books:
    return Books(ledger, order, bar, *_step(ledger, np.array(order, np.int32), pack_bars(bar), rules, fill))


def with_real_fill(books: Books, position: int, price: int | None, rules: Rules) -> Books:
    """The books if the last bar left `position` contracts. With no `price`, a surprise is booked at the close."""
    if position == books.held and price in (None, int(books.fill.price)):
        return books
    contracts = position - int(books.before.portfolio.account.position)
    fill = Fill(np.int32(contracts), np.int32(books.bar.close if price is None else price))
    return book(books.before, books.order, books.bar, rules, on_cpu(fill))
