"""Orders, and whether and at what price a bar fills them."""

from typing import NamedTuple

import jax.numpy as jnp
from chex import Array

from foxhunt_jax.env.arithmetic import sign
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.market.order_types import ORDER_TYPES, URGENCIES

MARKET, LIMIT, IOC = range(len(ORDER_TYPES))
PATIENT, NORMAL, AGGRESSIVE = range(len(URGENCIES))


class Order(NamedTuple):
    """Placed at the close of bar t. It works during bar t+1, and never longer."""

    request: Array  # i32[], the position wanted, in contracts
    order_type: Array  # i32[], an index into ORDER_TYPES
    urgency: Array  # i32[], an index into URGENCIES


class Execution(NamedTuple):
    """What the market did with an order, whether simulated or reported by a broker. The step makes a `Fill` of it."""

    contracts: Array  # i32[], bought; negative when sold, and 0 when the order did not fill
    price: Array  # i32[], ticks


def flatten_if(condition: Array, order: Order) -> Order:
    """A market order to flat where `condition` holds, and `order` elsewhere."""
    return order._replace(
        request=jnp.where(condition, 0, order.request),
        order_type=jnp.where(condition, MARKET, order.order_type),
    )


def price_allowance(order_type: int, urgency: Array | int, slippage_ticks: Array | int) -> Array | int:
    """How many ticks worse than the last close a `LIMIT` or an `IOC` order may fill.

    A limit order rests at the close or up to two ticks better. An IOC order accepts an open up to two ticks worse,
    plus slippage.
    """
    if order_type == LIMIT:
        return urgency - AGGRESSIVE
    return urgency + slippage_ticks


def worst_price(
    order_type: int, urgency: Array | int, direction: Array | int, close: Array | int, slippage_ticks: Array | int
) -> Array | int:
    """The price to send to a broker, in ticks. `direction` is 1 to buy and -1 to sell."""
    return close + direction * price_allowance(order_type, urgency, slippage_ticks)


def can_close(position: Array, bar: Bar) -> Array:
    """Whether the bar has enough on the other side to take the whole position."""
    return (position <= bar.max_sell) & (-position <= bar.max_buy)


def fill_order(order: Order, position: Array, bar: Bar, rules: Rules) -> Execution:
    """Simulates the order in `bar`. It fills at the open plus slippage, or at its limit price if that is better."""
    contracts = jnp.clip(order.request - position, -bar.max_sell, bar.max_buy)
    direction = sign(contracts)
    is_limit = order.order_type == LIMIT
    limit_price = worst_price(LIMIT, order.urgency, direction, bar.previous_close, rules.slippage_ticks)

    # The bar must trade through a limit price, since a touch may not reach the order's place in the queue.
    limit_fills = jnp.where(contracts > 0, bar.low < limit_price, bar.high > limit_price)
    worst_gap = price_allowance(IOC, order.urgency, rules.slippage_ticks) - rules.slippage_ticks
    ioc_fills = direction * bar.gap <= worst_gap
    is_filled = (order.order_type == MARKET) | jnp.where(is_limit, limit_fills, ioc_fills)

    limit_slippage = jnp.minimum(direction * (limit_price - bar.open), rules.slippage_ticks)
    slippage = jnp.where(is_limit, limit_slippage, rules.slippage_ticks)
    return Execution(contracts=jnp.where(is_filled, contracts, 0), price=bar.open + direction * slippage)
