"""To NautilusTrader's orders, and back from their fills.

An order's id says what the order is for. The same decision gives the same id, before a restart and after it.
"""

import enum
import re
from typing import Any, NamedTuple

from nautilus_trader.common import OrderFactory
from nautilus_trader.model import ClientOrderId, OrderFilled, OrderSide, OrderType, Price, TimeInForce

from foxhunt_jax.deploy.nautilus.books import VenueFill
from foxhunt_jax.market.clock import SECOND

PROTECTIVE_STOP = "protective_stop"
STOP_LOSS = "stop_loss"
TAKE_PROFIT = "take_profit"

# Interactive Brokers triggers a stop on futures only in the day session, unless it has this. Other venues ignore it.
ANY_HOUR = 'IBOrderTags:{"outsideRth": true}'

_ID = re.compile(r"FH-(\d+)-(.+)-([TSPC])(\d+)-(\w+)")


class OrderRole(enum.StrEnum):
    TRADE = "T"  # the policy's order, or a leg of a roll
    STOP = "S"
    TARGET = "P"
    CLOSE = "C"  # after a halt


class OrderName(NamedTuple):
    time: int  # of the plan, in nanoseconds
    contract: str
    role: OrderRole
    reason: str
    number: int = 0  # a trade is sent once, but the others until they have done their job

    def __str__(self) -> str:
        return f"FH-{self.time // SECOND}-{self.contract}-{self.role}{self.number}-{self.reason}"


def parse_name(order_id: str) -> OrderName | None:
    """None for an order that somebody else placed."""
    match = _ID.fullmatch(order_id)
    if match is None:
        return None
    seconds, contract, role, number, reason = match.groups()
    return OrderName(int(seconds) * SECOND, contract, OrderRole(role), reason, int(number))


class OrderTicket(NamedTuple):
    """An order that should be at the venue."""

    quantity: int  # negative to sell
    reason: str
    order_type: str = "market"  # one of the rule's, "stop" or "target"
    price: float | None = None
    tolerance: float = 0.0  # points, by which one that is there already may differ


def make_order(factory: OrderFactory, instrument: Any, name: OrderName, ticket: OrderTicket, expiry: int) -> Any:
    """`expiry` is for a limit order. None is reduce-only, which the adapter for Interactive Brokers refuses."""
    side = OrderSide.BUY if ticket.quantity > 0 else OrderSide.SELL
    terms = (instrument.id, side, instrument.make_qty(abs(ticket.quantity)))
    labels: dict[str, Any] = {"client_order_id": ClientOrderId(str(name)), "tags": [ANY_HOUR]}
    if ticket.order_type == "market":
        return factory.market(*terms, TimeInForce.DAY, **labels)
    price = on_grid(instrument, ticket.price)
    if ticket.order_type == "stop":
        return factory.stop_market(*terms, price, time_in_force=TimeInForce.GTC, **labels)
    if ticket.order_type == "limit":
        return factory.limit(*terms, price, TimeInForce.GTD, expiry, **labels)
    time_in_force = TimeInForce.IOC if ticket.order_type == "ioc" else TimeInForce.GTC
    return factory.limit(*terms, price, time_in_force, **labels)


def on_grid(instrument: Any, price: float | None) -> Price:
    assert price is not None
    tick = float(instrument.price_increment)
    return instrument.make_price(round(price / tick) * tick)


def is_stop(order: Any) -> bool:
    return order.order_type == OrderType.STOP_MARKET


def price_of(order: Any) -> float | None:
    """Its trigger or its limit. None for a market order."""
    if order.order_type == OrderType.MARKET:
        return None
    return float(order.trigger_price if is_stop(order) else order.price)


def fills_after(order: Any, name: OrderName, already_booked: int) -> list[VenueFill]:
    """Fills are told apart by the contracts before them, since their ids can change when a restart reads them again."""
    fills = []
    filled = 0
    for event in order.events():
        if isinstance(event, OrderFilled):
            filled += int(event.last_qty)
            if filled > already_booked:
                fills.append(_part_of_fill(order, name, event, min(filled - already_booked, int(event.last_qty))))
    return fills


def _part_of_fill(order: Any, name: OrderName, event: OrderFilled, contracts: int) -> VenueFill:
    resting_price = None
    if name.role in (OrderRole.STOP, OrderRole.TARGET):  # a stop that the market had passed was sent as a market order
        resting_price = float(event.last_px) if price_of(order) is None else price_of(order)
    return VenueFill(
        order_id=str(name),
        contract=name.contract,
        quantity=contracts if event.is_buy else -contracts,
        price=float(event.last_px),
        commission=float(event.commission or 0) * contracts / int(event.last_qty),
        order_type=_order_type(order),
        reason=name.reason,
        time=event.ts_event,
        resting_price=resting_price,
    )


def _order_type(order: Any) -> str:
    if order.order_type == OrderType.LIMIT:
        return "ioc" if order.time_in_force == TimeInForce.IOC else "limit"
    return "stop" if is_stop(order) else "market"
