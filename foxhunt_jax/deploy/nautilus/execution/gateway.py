"""Sends orders to the venue, and books their fills. It decides nothing about what to trade."""

import itertools
from collections import Counter
from typing import Any

from nautilus_trader.model import AccountId, ClientOrderId, OrderStatus, QuoteTick
from nautilus_trader.trading import Strategy

from foxhunt_jax.deploy.nautilus.books import Books, OrderPlan
from foxhunt_jax.deploy.nautilus.contracts import VenueContracts
from foxhunt_jax.deploy.nautilus.execution.orders import (
    OrderName,
    OrderRole,
    OrderTicket,
    fills_after,
    is_stop,
    make_order,
    on_grid,
    parse_name,
    price_of,
)
from foxhunt_jax.deploy.nautilus.safeguards import Cause, HaltError, Safeguards
from foxhunt_jax.market.clock import MINUTE

LIMIT_GRACE = MINUTE  # after its bar, the venue cancels a limit order even if this process is gone
ANSWERED = (OrderStatus.ACCEPTED, OrderStatus.PARTIALLY_FILLED)


class OrderGateway:
    """`step` is the length of a bar, in nanoseconds."""

    def __init__(
        self, strategy: Strategy, contracts: VenueContracts, books: Books, safeguards: Safeguards, step: int
    ) -> None:
        self.needs_quotes = True
        self.quotes: dict[str, QuoteTick] = {}  # the latest since the last close
        self.sent: Counter[str] = Counter()  # by contract, since the last close
        self.stop_reasons: dict[OrderName, str] = {}  # a stop may be moved for another reason than its id gives
        self._strategy = strategy
        self._contracts = contracts
        self._books = books
        self._safeguards = safeguards
        self._step = step
        self._working: dict[str, dict[OrderName, ClientOrderId]] = {contract: {} for contract in contracts.ids}

    def position(self, contract: str) -> int:
        """At the venue, whoever opened it."""
        account = AccountId(self._books.account)
        held = self._strategy.cache.positions_open(instrument_id=self._contracts.ids[contract], account_id=account)
        return round(sum(position.signed_qty for position in held))

    @property
    def has_unanswered(self) -> bool:
        """Whether the venue has yet to answer a request."""
        orders = (
            order for contract, own in self._working.items() if own for order in self.open_orders(contract).values()
        )
        return any(order.status not in ANSWERED for order in orders)

    def open_orders(self, contract: str) -> dict[OrderName, Any]:
        """The strategy's own. Any new fills of theirs are booked first."""
        cache = self._strategy.cache
        orders: dict[OrderName, Any] = {name: cache.order(each) for name, each in self._working[contract].items()}
        for name, order in orders.items():
            self.track(order)
            if order.is_closed:
                del self._working[contract][name]
                self.stop_reasons.pop(name, None)
        return {name: order for name, order in orders.items() if not order.is_closed}

    def track(self, order: Any) -> None:
        """Books what is new of an order's fills, and watches it from now on if it is ours."""
        books = self._books
        order_id = str(order.client_order_id)
        name = parse_name(order_id)
        if name is None or name.contract not in self._working:
            return
        if not order.is_closed:
            self._working[name.contract][name] = order.client_order_id
        if name.time < books.forgotten_before and order_id not in books.booked:
            return
        already_booked = books.booked.get(order_id, 0)
        if int(order.filled_qty) > already_booked:
            reason = self.stop_reasons.get(name, name.reason)
            books.fills += [fill._replace(reason=reason) for fill in fills_after(order, name, already_booked)]
        books.booked[order_id] = max(int(order.filled_qty), already_booked)

    def track_all(self) -> None:
        """An event can still be on its way when NautilusTrader has already applied it."""
        for contract, own in self._working.items():
            if own:
                self.open_orders(contract)

    def start_bar(self, plan: OrderPlan) -> None:
        """Orders for the plan that ends are remembered for one bar more, in case one fills late."""
        books = self._books
        books.forgotten_before = books.plan.time
        books.plan = plan
        working = {name for own in self._working.values() for name in own}
        for order_id in list(books.booked):
            name = parse_name(order_id)
            if name is None or (name.time < books.forgotten_before and name not in working):
                del books.booked[order_id]
        self.sent.clear()

    def check_none_stuck(self) -> None:
        for own in self._working.values():
            for name in own:
                if name.role == OrderRole.TRADE and name.time < self._books.forgotten_before:
                    raise HaltError(Cause.ORDERS, f"{name} is still working, a whole bar after it was to be cancelled.")

    def allow_one_more(self) -> None:
        """A halted strategy has no bars to count by, and must still be able to replace a stop."""
        for contract, count in self.sent.items():
            self.sent[contract] = min(count, self._safeguards.max_orders - 1)

    def can_trade(self, contract: str, quantity: int) -> bool:
        """A quote shows that the market is open. Without waiting for one, a day's last order would meet it closed."""
        quote = self.quotes.get(contract)
        if quote is None:
            return not self.needs_quotes
        return float(quote.ask_size if quantity > 0 else quote.bid_size) > 0

    def is_used(self, name: OrderName) -> bool:
        """A venue may forget an order that is over. A trade that it does not know, and that has no fill, goes again."""
        filled = self._books.booked.get(str(name))
        is_remembered = bool(filled) if name.role == OrderRole.TRADE else filled is not None
        return is_remembered or self._strategy.cache.order_exists(ClientOrderId(str(name)))

    def unused_name(self, contract: str, role: OrderRole, reason: str) -> OrderName:
        names = (OrderName(self._books.plan.time, contract, role, reason, number) for number in itertools.count(1))
        return next(name for name in names if not self.is_used(name))

    def submit(self, name: OrderName, ticket: OrderTicket) -> None:
        self.sent[name.contract] += 1
        self._check_order_limit(name.contract)
        expiry = self._strategy.clock.timestamp_ns() + self._step + LIMIT_GRACE
        order = make_order(self._strategy.order_factory, self.instrument(name.contract), name, ticket, expiry)
        self._strategy.submit_order(order)
        self.track(order)

    def submit_if_tradable(self, contract: str, role: OrderRole, ticket: OrderTicket) -> None:
        if ticket.quantity and self.can_trade(contract, ticket.quantity):
            self.submit(self.unused_name(contract, role, ticket.reason), ticket)

    def amend(self, contract: str, order: Any, ticket: OrderTicket) -> None:
        present = price_of(order)
        if order.status not in ANSWERED or present is None:
            return
        price = on_grid(self.instrument(contract), ticket.price)
        if int(order.leaves_qty) == abs(ticket.quantity) and abs(present - float(price)) <= ticket.tolerance:
            return
        self._check_order_limit(contract)
        quantity = self.instrument(contract).make_qty(int(order.filled_qty) + abs(ticket.quantity))
        if is_stop(order):
            self._strategy.modify_order(order.client_order_id, quantity, trigger_price=price)
        else:
            self._strategy.modify_order(order.client_order_id, quantity, price=price)

    def cancel(self, order: Any) -> None:
        if order.status in ANSWERED:
            self._check_order_limit(str(order.instrument_id))
            self._strategy.cancel_order(order.client_order_id)

    def instrument(self, contract: str) -> Any:
        return self._strategy.cache.instrument(self._contracts.ids[contract])

    def _check_order_limit(self, contract: str) -> None:
        if self.sent[contract] > self._safeguards.max_orders:
            raise HaltError(Cause.ORDERS, f"{contract} needed more than {self._safeguards.max_orders} in one bar.")
