"""Orders, and whether and where a bar fills them."""

from typing import NamedTuple

import jax.numpy as jnp
from chex import Array

from foxhunt_jax.env.arithmetic import sign
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.readers.positions.load import ORDER_TYPES, URGENCIES

MARKET, LIMIT, IOC = range(len(ORDER_TYPES))
PATIENT, NORMAL, AGGRESSIVE = range(len(URGENCIES))


class Order(NamedTuple):
    """Placed at the close of bar t. It works during bar t+1, and never longer."""

    request: Array  # i32[], the position wanted, in contracts
    order_type: Array  # i32[], an index into ORDER_TYPES
    urgency: Array  # i32[], an index into URGENCIES


class Execution(NamedTuple):
    contracts: Array  # i32[], bought; negative when sold, and 0 when the order did not fill
    price: Array  # i32[], ticks


def limit_price(close: Array, direction: Array, urgency: Array) -> Array:
    return close - direction * (AGGRESSIVE - urgency)


def can_close(position: Array, bar: Bar) -> Array:
    return (position <= bar.max_sell) & (-position <= bar.max_buy)


def fill_order(order: Order, position: Array, bar: Bar, rules: Rules) -> Execution:
    """A limit order needs the bar to trade through its price, since a touch may not reach it."""
    contracts = jnp.clip(order.request - position, -bar.max_sell, bar.max_buy)
    direction = sign(contracts)
    limit = limit_price(bar.previous_close, direction, order.urgency)
    trades_through = jnp.where(contracts > 0, bar.low < limit, bar.high > limit)
    opens_near = direction * (bar.open - bar.previous_close) <= order.urgency
    is_limit = order.order_type == LIMIT
    fills = (order.order_type == MARKET) | jnp.where(is_limit, trades_through, opens_near)
    limit_slippage = jnp.minimum(direction * (limit - bar.open), rules.slippage_ticks)
    slippage = jnp.where(is_limit, limit_slippage, rules.slippage_ticks)
    return Execution(jnp.where(fills, contracts, 0), bar.open + direction * slippage)
