"""A learner's three-branch action, its mask, and the order that it stands for."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from chex import Array

from foxhunt_jax.env.arithmetic import quotient, rounded_ratio, sign
from foxhunt_jax.env.limits import is_holding
from foxhunt_jax.env.orders import IOC, LIMIT, MARKET, Order
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.state import Account
from foxhunt_jax.market.order_types import ORDER_TYPES, URGENCIES


class Action(NamedTuple):
    exposure: Array  # i32[], a level from fully short to fully long
    order_type: Array  # i32[], an index into ORDER_TYPES
    urgency: Array  # i32[], an index into URGENCIES


class Mask(NamedTuple):
    """The exposures that may be chosen, which are always a range. Order type and urgency are never masked."""

    lowest: Array  # i32[]
    highest: Array  # i32[]

    def allows(self, exposure: Array | int) -> Array:
        return (self.lowest <= exposure) & (exposure <= self.highest)


def branch_sizes(exposure_levels: int) -> tuple[int, int, int]:
    return exposure_levels, len(ORDER_TYPES), len(URGENCIES)


def branch_slices(scores: int) -> tuple[slice, slice, slice]:
    """Where the exposures, the order types and the urgencies lie among `scores` scores, one for every choice."""
    first_urgency = scores - len(URGENCIES)
    first_order_type = first_urgency - len(ORDER_TYPES)
    return slice(0, first_order_type), slice(first_order_type, first_urgency), slice(first_urgency, scores)


def current_exposure(position: Array, rules: Rules) -> Array:
    """The level nearest to the position, but never the flat one while a position is open."""
    levels_from_flat = rounded_ratio(jnp.abs(position) * rules.flat_exposure, rules.max_position)
    return rules.flat_exposure + sign(position) * jnp.maximum(levels_from_flat, 1)


def allowed_order_type(order_type: Array, rules: Rules) -> Array:
    """A type that `experience.order_types` leaves out stands for the first that it has."""
    if rules.allows_order_type is None:
        return order_type
    is_allowed = rules.allows_order_type
    first = jnp.where(is_allowed[MARKET], MARKET, jnp.where(is_allowed[LIMIT], LIMIT, IOC))
    is_kept = (is_allowed[LIMIT] & (order_type == LIMIT)) | (is_allowed[IOC] & (order_type == IOC))
    return jnp.where(is_kept, order_type, first)


def to_order(action: Action, position: Array, rules: Rules) -> Order:
    """Choosing the current exposure requests the present position, even one that lies between two levels."""
    levels_from_flat = action.exposure - rules.flat_exposure
    contracts = rounded_ratio(levels_from_flat * rules.max_position, rules.flat_exposure)
    keeps_position = action.exposure == current_exposure(position, rules)
    request = jnp.where(keeps_position, position, contracts)
    return Order(request, allowed_order_type(action.order_type, rules), action.urgency)


def hold_mask(account: Account, rules: Rules) -> Mask:
    """During the minimum hold, only the present exposure or those on its side may be chosen. Otherwise all may."""
    flat = rules.flat_exposure
    holding = is_holding(account, rules)
    # With more levels than contracts, those next to flat round to no position, and so are on neither side.
    first_with_contracts = 1 + quotient(jnp.float32(flat - 1), jnp.float32(2 * rules.max_position))
    lowest = jnp.where(holding & (account.position > 0), flat + first_with_contracts, 0)
    highest = jnp.where(holding & (account.position < 0), flat - first_with_contracts, 2 * flat)

    is_frozen = holding & rules.hold_freezes
    current = current_exposure(account.position, rules)
    return Mask(lowest=jnp.where(is_frozen, current, lowest), highest=jnp.where(is_frozen, current, highest))


def _argmax(scores: Sequence[Array], default: Array | int = 0) -> Array:
    """`default` where no score beats the first, as when all are NaN."""
    best = jnp.int32(default)
    best_score = scores[0]
    for index, score in enumerate(scores[1:], start=1):
        best = jnp.where(score > best_score, index, best)
        best_score = jnp.maximum(score, best_score)
    return best


def best_action(scores: Sequence[Array], mask: Mask) -> Action:
    """The best allowed choice of each branch, and the first of equals. Scores are scalars, as a kernel holds them."""
    exposures, order_types, urgencies = (scores[branch] for branch in branch_slices(len(scores)))
    allowed = [jnp.where(mask.allows(level), score, -jnp.inf) for level, score in enumerate(exposures)]
    return Action(exposure=_argmax(allowed, mask.lowest), order_type=_argmax(order_types), urgency=_argmax(urgencies))
