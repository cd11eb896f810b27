"""The stop, and any target, that rest at the venue beside each position."""

from collections.abc import Callable
from typing import Any

from nautilus_trader.model import OrderStatus

from foxhunt_jax.deploy.nautilus.books import Books
from foxhunt_jax.deploy.nautilus.execution.gateway import OrderGateway
from foxhunt_jax.deploy.nautilus.execution.orders import (
    PROTECTIVE_STOP,
    STOP_LOSS,
    TAKE_PROFIT,
    OrderName,
    OrderRole,
    OrderTicket,
    on_grid,
    parse_name,
    price_of,
)
from foxhunt_jax.deploy.order import Exits

STOP_DRIFT = 0.25  # of its distance, by which the protective stop may be off before it is moved

PolicyExits = Callable[[Books, str, int], Exits]  # for a contract and the position in it


class RestingOrders:
    def __init__(self, gateway: OrderGateway, books: Books, exits: PolicyExits) -> None:
        self._gateway = gateway
        self._books = books
        self._exits = exits

    def protect(self, symbol: str, contract: str, working: dict[OrderName, Any], may_trade: bool) -> bool:
        """Keeps the stop and any target. Returns whether the market has reached either, which closes the position."""
        position = self._gateway.position(contract)
        stop, target = self._tickets(symbol, contract, position, may_trade) if position else (None, None)
        stops = [order for name, order in working.items() if name.role == OrderRole.STOP]
        targets = [order for name, order in working.items() if name.role == OrderRole.TARGET]
        closing = [price_of(order) for order in stops if order.is_buy == (position < 0)]
        is_filling = any(price is None or self._has_reached(contract, position, price) for price in closing)
        is_passed = stop is not None and self._has_reached(contract, position, stop.price)

        if stop is not None and is_passed and not is_filling and self._gateway.can_trade(contract, stop.quantity):
            # A venue rejects a stop that the market has passed, so a market order takes the place of those that rest.
            for order in stops + targets:
                self._gateway.cancel(order)
            if not stops + targets:
                self._gateway.submit_if_tradable(contract, OrderRole.STOP, stop._replace(order_type="market"))
            return True

        # Without a quote since the close, it is not known which side of the new price the market is on.
        knows_market = contract in self._gateway.quotes or not self._gateway.needs_quotes
        may_move = knows_market and not (is_passed or is_filling)
        if stops or not is_passed:
            self._keep_one_resting(contract, OrderRole.STOP, stop, stops, may_move)
        self._keep_one_resting(contract, OrderRole.TARGET, target, targets, may_move)
        return is_passed or is_filling or any(self._is_beyond(contract, order) for order in targets)

    def _tickets(
        self, symbol: str, contract: str, position: int, may_trade: bool
    ) -> tuple[OrderTicket | None, OrderTicket | None]:
        """The stop and the target. The policy's stop is the protective one too, if it is the nearer."""
        aim = self._books.plan.aims.get(symbol)
        if aim is None:
            return None, None
        side = 1 if position > 0 else -1
        far_price = self._books.last_price(contract) - side * aim.stop_distance
        stop = OrderTicket(-position, PROTECTIVE_STOP, "stop", far_price, STOP_DRIFT * aim.stop_distance)
        exits = self._exits(self._books, contract, position)
        if exits.stop is not None and side * exits.stop > side * far_price:
            stop = OrderTicket(-position, exits.stop_reason or STOP_LOSS, "stop", exits.stop)
        if exits.target is None or not may_trade:
            return stop, None
        return stop, OrderTicket(-position, TAKE_PROFIT, "target", exits.target)

    def _has_reached(self, contract: str, position: int, stop: float | None) -> bool:
        quote = self._gateway.quotes.get(contract)
        if quote is None or not position:
            return False
        trigger = float(on_grid(self._gateway.instrument(contract), stop))
        return float(quote.bid_price) <= trigger if position > 0 else float(quote.ask_price) >= trigger

    def _is_beyond(self, contract: str, target: Any) -> bool:
        quote = self._gateway.quotes.get(contract)
        if quote is None:
            return False
        return quote.ask_price < target.price if target.is_buy else quote.bid_price > target.price

    def _keep_one_resting(
        self, contract: str, role: OrderRole, ticket: OrderTicket | None, working: list[Any], may_move: bool
    ) -> None:
        """Leaves just the one resting order. It is changed in place where it can be, so that there is never none."""
        is_kept = False
        for order in working:
            name = parse_name(str(order.client_order_id))
            assert name is not None
            if is_kept or ticket is None or order.is_buy != (ticket.quantity > 0):
                self._gateway.cancel(order)
            elif order.status != OrderStatus.PENDING_CANCEL:
                self._gateway.amend(contract, order, ticket if may_move else ticket._replace(price=price_of(order)))
                is_kept = True
                if may_move:
                    self._gateway.stop_reasons[name] = ticket.reason
        # Two that close the same position could both fill, so the new one waits until the old one is gone.
        if ticket is not None and not any(order.is_buy == (ticket.quantity > 0) for order in working):
            self._gateway.submit(self._gateway.unused_name(contract, role, ticket.reason), ticket)
