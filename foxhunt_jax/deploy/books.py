"""The live account: the rule's own step, with the broker's word above the simulated fill."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array

from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.orders import Fill, Order
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.step import Ledger, step_ledger
from foxhunt_jax.training.greedy import BLANK_BAR, BLANK_CHOICE, BLANK_LEDGER
from foxhunt_jax.training.packing import pack, unpack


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


BLANK_BOOKS = Books(BLANK_LEDGER, BLANK_CHOICE.asked, BLANK_BAR, BLANK_LEDGER, Fill(*np.zeros(2, np.int32)), np.False_)


@jax.jit
def _step(given: Array, rules: Rules, fill: Fill | None) -> Array:
    ledger, outcome = step_ledger(*unpack(given, BLANK_BOOKS[:3]), rules, fill)
    return pack((ledger, outcome.fill, outcome.breached), jnp)


def book(ledger: Ledger, order: Order, bar: Bar, rules: Rules, fill: Fill | None = None) -> Books:
    return Books(
        ledger, order, bar, *unpack(np.asarray(_step(pack((ledger, order, bar)), rules, fill)), BLANK_BOOKS[3:])
    )


def with_real_fill(books: Books, position: int, price: int | None, rules: Rules) -> Books:
    """The books if the last bar left `position` contracts. With no `price`, a surprise is booked at the close."""
    if position == books.held and price in (None, int(books.fill.price)):
        return books
    contracts = position - int(books.before.portfolio.account.position)
    fill = Fill(np.int32(contracts), np.int32(books.bar.close if price is None else price))
    return book(books.before, books.order, books.bar, rules, fill)
