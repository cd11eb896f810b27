"""Brings the venue's orders into line with the plan.

Nothing here remembers what it meant to do. After every event it compares the orders and positions that NautilusTrader
holds with the plan, and takes the next step. So a late fill, a rejection and a restart all need the same code.
"""

import itertools
from collections import Counter
from collections.abc import Callable
from typing import Any

from nautilus_trader.model import AccountId, ClientOrderId, OrderStatus, QuoteTick
from nautilus_trader.trading import Strategy

from foxhunt_jax.deploy.nautilus.books import ROLL, Aim, Books, OrderPlan, VenueFill
from foxhunt_jax.deploy.nautilus.contracts import VenueContracts
from foxhunt_jax.deploy.nautilus.orders import (
    PROTECTIVE_STOP,
    STOP_LOSS,
    TAKE_PROFIT,
    OrderName,
    OrderRole,
    Wanted,
    fills_after,
    is_stop,
    make_order,
    on_grid,
    parse_name,
    price_of,
)
from foxhunt_jax.deploy.nautilus.safeguards import Cause, HaltError, Safeguards
from foxhunt_jax.deploy.order import Exits
from foxhunt_jax.market.clock import MINUTE

STOP_DRIFT = 0.25  # of its distance, by which the protective stop may be off before it is moved
LIMIT_GRACE = MINUTE  # after its bar, the venue cancels a limit order even if this process is gone
ANSWERED = (OrderStatus.ACCEPTED, OrderStatus.PARTIALLY_FILLED)


class OrderManager:
    def __init__(
        self,
        strategy: Strategy,
        contracts: VenueContracts,
        books: Books,
        safeguards: Safeguards,
        step: int,
        exits: Callable[[Books, str, int], Exits],
    ) -> None:
        self.closing_reason: str | None = None  # set while every position is to be closed
        self.may_trade = True
        self.is_plan_current = False
        self.needs_quotes = True
        self.quotes: dict[str, QuoteTick] = {}  # the latest since the last close
        self.sent: Counter[str] = Counter()  # by contract, since the last close
        self._strategy = strategy
        self._contracts = contracts
        self._books = books
        self._safeguards = safeguards
        self._step = step
        self._exits = exits
        self._stop_reasons: dict[OrderName, str] = {}  # a stop may be moved for another reason than its id gives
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
            order for contract, own in self._working.items() if own for order in self._open_orders(contract).values()
        )
        return any(order.status not in ANSWERED for order in orders)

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
            reason = self._stop_reasons.get(name, name.reason)
            books.fills += [fill._replace(reason=reason) for fill in fills_after(order, name, already_booked)]
        books.booked[order_id] = max(int(order.filled_qty), already_booked)

    def track_all(self) -> None:
        """An event can still be on its way when NautilusTrader has already applied it."""
        for contract, own in self._working.items():
            if own:
                self._open_orders(contract)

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
        """A halted strategy has no bars to count by, and must still be able to mend a stop."""
        for contract, count in self.sent.items():
            self.sent[contract] = min(count, self._safeguards.max_orders - 1)

    def sync(self, symbol: str) -> None:
        """Protects what is held in one instrument, and then sends the next order toward its aim."""
        contracts = self._contracts.by_symbol[symbol]
        is_busy = False
        for contract in contracts:
            working = self._open_orders(contract)
            is_busy |= self._cancel_old_trades(working)
            is_busy |= self._protect(symbol, contract, working)
        if is_busy:
            return
        if self.closing_reason is not None:
            for contract in contracts:
                self._submit_if_tradable(
                    contract, OrderRole.CLOSE, Wanted(-self.position(contract), self.closing_reason)
                )
        elif self.may_trade and self.is_plan_current and symbol in self._books.plan.aims:
            self._trade(contracts, self._books.plan.aims[symbol])

    def cancel_all_but_stops(self) -> None:
        """A target that filled with nobody watching would leave its stop to open a position."""
        for contract in self._working:
            for name, order in self._open_orders(contract).items():
                if name.role != OrderRole.STOP:
                    self._cancel(order)

    def _count_order(self, contract: str) -> None:
        self.sent[contract] += 1
        if self.sent[contract] > self._safeguards.max_orders:
            raise HaltError(Cause.ORDERS, f"{contract} needed more than {self._safeguards.max_orders} in one bar.")

    def _open_orders(self, contract: str) -> dict[OrderName, Any]:
        cache = self._strategy.cache
        orders: dict[OrderName, Any] = {name: cache.order(each) for name, each in self._working[contract].items()}
        for name, order in orders.items():
            self.track(order)
            if order.is_closed:
                del self._working[contract][name]
                self._stop_reasons.pop(name, None)
        return {name: order for name, order in orders.items() if not order.is_closed}

    def _cancel_old_trades(self, working: dict[OrderName, Any]) -> bool:
        """Returns whether an order is still working that could change the position."""
        for name, order in working.items():
            is_overtaken = price_of(order) is not None and bool(self._exits_filled([name.contract]))
            is_over = name.time != self._books.plan.time or not self.may_trade or is_overtaken
            if name.role == OrderRole.TRADE and is_over:
                self._cancel(order)
        return any(name.role in (OrderRole.TRADE, OrderRole.CLOSE) for name in working)

    def _exits_filled(self, contracts: list[str]) -> list[VenueFill]:
        """Of stops and targets, in this bar."""
        return [fill for fill in self._books.fills if fill.contract in contracts and fill.resting_price is not None]

    def _is_aim_still_wanted(self, aim: Aim, contracts: list[str]) -> bool:
        """An exit ends the bar's trading, unless it only did the first half of a reversal at the market."""
        exits = self._exits_filled(contracts)
        reverses = (fill.reason in (STOP_LOSS, TAKE_PROFIT) and fill.quantity * aim.position > 0 for fill in exits)
        return not exits or (aim.order_type == "market" and all(reverses))

    def _trade(self, contracts: list[str], aim: Aim) -> None:
        """A roll comes first. The new contract is bought only as far as the old one has been sold."""
        books = self._books
        left_behind = [contract for contract in contracts if contract != aim.contract and self.position(contract)]
        if any([self._trade_once(each, Wanted(-self.position(each), ROLL)) for each in left_behind]):  # noqa: C419
            return
        roll_ids = {str(OrderName(books.plan.time, contract, OrderRole.TRADE, ROLL)) for contract in contracts}
        rolled_out = -sum(fill.quantity for fill in books.fills if fill.order_id in roll_ids)
        if self._trade_once(aim.contract, Wanted(rolled_out, ROLL)):
            return
        if not left_behind and self._is_aim_still_wanted(aim, contracts):
            quantity = aim.position - self.position(aim.contract)
            self._trade_once(aim.contract, Wanted(quantity, aim.reason, aim.order_type, aim.limit_price))

    def _trade_once(self, contract: str, wanted: Wanted) -> bool:
        """Returns whether the order has yet to be done. It has one id, so whatever befalls it, there is no second."""
        name = OrderName(self._books.plan.time, contract, OrderRole.TRADE, wanted.reason)
        if not wanted.quantity or self._is_used(name):
            return False
        if self._can_trade(contract, wanted.quantity):
            self._submit(name, wanted)
        return True

    def _is_used(self, name: OrderName) -> bool:
        """A venue may forget an order that is over. A trade that it does not know, and that has no fill, goes again."""
        filled = self._books.booked.get(str(name))
        is_remembered = bool(filled) if name.role == OrderRole.TRADE else filled is not None
        return is_remembered or self._strategy.cache.order_exists(ClientOrderId(str(name)))

    def _can_trade(self, contract: str, quantity: int) -> bool:
        """A quote shows that the market is open. Without waiting for one, a day's last order would meet it closed."""
        quote = self.quotes.get(contract)
        if quote is None:
            return not self.needs_quotes
        return float(quote.ask_size if quantity > 0 else quote.bid_size) > 0

    def _protect(self, symbol: str, contract: str, working: dict[OrderName, Any]) -> bool:
        """Keeps the stop and any target. Returns whether the market has reached either, which closes the position."""
        position = self.position(contract)
        stop, target = self._resting_orders(symbol, contract, position) if position else (None, None)
        stops = [order for name, order in working.items() if name.role == OrderRole.STOP]
        targets = [order for name, order in working.items() if name.role == OrderRole.TARGET]
        closing = [price_of(order) for order in stops if order.is_buy == (position < 0)]
        is_filling = any(price is None or self._has_reached(contract, position, price) for price in closing)
        is_passed = stop is not None and self._has_reached(contract, position, stop.price)

        if stop is not None and is_passed and not is_filling and self._can_trade(contract, stop.quantity):
            # A venue rejects a stop that the market has passed, so a market order takes the place of those that rest.
            for order in stops + targets:
                self._cancel(order)
            if not stops + targets:
                self._submit_if_tradable(contract, OrderRole.STOP, stop._replace(order_type="market"))
            return True

        # Without a quote since the close, it is not known which side of the new price the market is on.
        may_move = not (is_passed or is_filling) and (contract in self.quotes or not self.needs_quotes)
        if stops or not is_passed:
            self._keep_one_resting(contract, OrderRole.STOP, stop, stops, may_move)
        self._keep_one_resting(contract, OrderRole.TARGET, target, targets, may_move)
        return is_passed or is_filling or any(self._is_beyond(contract, order) for order in targets)

    def _resting_orders(self, symbol: str, contract: str, position: int) -> tuple[Wanted | None, Wanted | None]:
        """The policy's stop is the protective one too, if it is the nearer."""
        aim = self._books.plan.aims.get(symbol)
        if aim is None:
            return None, None
        side = 1 if position > 0 else -1
        far_price = self._books.last_price(contract) - side * aim.stop_distance
        stop = Wanted(-position, PROTECTIVE_STOP, "stop", far_price, STOP_DRIFT * aim.stop_distance)
        exits = self._exits(self._books, contract, position)
        if exits.stop is not None and side * exits.stop > side * far_price:
            stop = Wanted(-position, exits.stop_reason or STOP_LOSS, "stop", exits.stop)
        if exits.target is None or not self.may_trade:
            return stop, None
        return stop, Wanted(-position, TAKE_PROFIT, "target", exits.target)

    def _has_reached(self, contract: str, position: int, stop: float | None) -> bool:
        quote = self.quotes.get(contract)
        if quote is None or not position:
            return False
        trigger = float(on_grid(self._instrument(contract), stop))
        return float(quote.bid_price) <= trigger if position > 0 else float(quote.ask_price) >= trigger

    def _is_beyond(self, contract: str, target: Any) -> bool:
        quote = self.quotes.get(contract)
        if quote is None:
            return False
        return quote.ask_price < target.price if target.is_buy else quote.bid_price > target.price

    def _keep_one_resting(
        self, contract: str, role: OrderRole, wanted: Wanted | None, working: list[Any], may_move: bool
    ) -> None:
        """Leaves just the one resting order. It is changed in place where it can be, so that there is never none."""
        is_kept = False
        for order in working:
            name = parse_name(str(order.client_order_id))
            assert name is not None
            if is_kept or wanted is None or order.is_buy != (wanted.quantity > 0):
                self._cancel(order)
            elif order.status != OrderStatus.PENDING_CANCEL:
                self._amend(contract, order, wanted if may_move else wanted._replace(price=price_of(order)))
                is_kept = True
                if may_move:
                    self._stop_reasons[name] = wanted.reason
        # Two that close the same position could both fill, so the new one waits until the old one is gone.
        if wanted is not None and not any(order.is_buy == (wanted.quantity > 0) for order in working):
            self._submit(self._unused_name(contract, role, wanted.reason), wanted)

    def _amend(self, contract: str, order: Any, wanted: Wanted) -> None:
        present = price_of(order)
        if order.status not in ANSWERED or present is None:
            return
        price = on_grid(self._instrument(contract), wanted.price)
        if int(order.leaves_qty) == abs(wanted.quantity) and abs(present - float(price)) <= wanted.tolerance:
            return
        self._check_may_send(contract)
        quantity = self._instrument(contract).make_qty(int(order.filled_qty) + abs(wanted.quantity))
        if is_stop(order):
            self._strategy.modify_order(order.client_order_id, quantity, trigger_price=price)
        else:
            self._strategy.modify_order(order.client_order_id, quantity, price=price)

    def _cancel(self, order: Any) -> None:
        if order.status in ANSWERED:
            self._check_may_send(str(order.instrument_id))
            self._strategy.cancel_order(order.client_order_id)

    def _check_may_send(self, contract: str) -> None:
        if self.sent[contract] > self._safeguards.max_orders:
            self._count_order(contract)

    def _submit_if_tradable(self, contract: str, role: OrderRole, wanted: Wanted) -> None:
        if wanted.quantity and self._can_trade(contract, wanted.quantity):
            self._submit(self._unused_name(contract, role, wanted.reason), wanted)

    def _unused_name(self, contract: str, role: OrderRole, reason: str) -> OrderName:
        names = (OrderName(self._books.plan.time, contract, role, reason, number) for number in itertools.count(1))
        return next(name for name in names if not self._is_used(name))

    def _submit(self, name: OrderName, wanted: Wanted) -> None:
        self._count_order(name.contract)
        expiry = self._strategy.clock.timestamp_ns() + self._step + LIMIT_GRACE
        order = make_order(self._strategy.order_factory, self._instrument(name.contract), name, wanted, expiry)
        self._strategy.submit_order(order)
        self.track(order)

    def _instrument(self, contract: str) -> Any:
        return self._strategy.cache.instrument(self._contracts.ids[contract])
