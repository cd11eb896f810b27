"""A learner's three-branch action, its mask, and the order that it stands for."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from chex import Array

from foxhunt_jax.env.arithmetic import quotient, rounded_ratio, sign
from foxhunt_jax.env.limits import is_holding
from foxhunt_jax.env.orders import Order
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.state import Account
from foxhunt_jax.readers.positions.load import ORDER_TYPES, URGENCIES


class Action(NamedTuple):
    exposure: Array  # i32[], a level from fully short to fully long
    order_type: Array  # i32[]
    urgency: Array  # i32[]


class Mask(NamedTuple):
    """The exposures that may be chosen, which are always a range. Order type and urgency are never masked."""

    lowest: Array  # i32[]
    highest: Array  # i32[]

    def allows(self, exposure: Array | int) -> Array:
        return (self.lowest <= exposure) & (exposure <= self.highest)


def branch_sizes(exposure_levels: int) -> tuple[int, int, int]:
    return exposure_levels, len(ORDER_TYPES), len(URGENCIES)


def branch_slices(scores: int) -> tuple[slice, slice, slice]:
    """Where each branch lies among `scores` scores, one for every choice."""
    levels = scores - len(ORDER_TYPES) - len(URGENCIES)
    return slice(0, levels), slice(levels, scores - len(URGENCIES)), slice(scores - len(URGENCIES), scores)


def current_exposure(position: Array, rules: Rules) -> Array:
    """The level nearest to the position, but never the flat one while a position is open."""
    distance = rounded_ratio(jnp.abs(position) * rules.flat_exposure, rules.max_position)
    return rules.flat_exposure + sign(position) * jnp.maximum(distance, 1)


def to_order(action: Action, position: Array, rules: Rules) -> Order:
    """Choosing the current exposure requests the present position, even one that lies between two levels."""
    contracts = rounded_ratio((action.exposure - rules.flat_exposure) * rules.max_position, rules.flat_exposure)
    request = jnp.where(action.exposure == current_exposure(position, rules), position, contracts)
    return Order(request, action.order_type, action.urgency)


def hold_mask(account: Account, rules: Rules) -> Mask:
    flat, holding = rules.flat_exposure, is_holding(account, rules)
    # With more levels than contracts, those next to flat round to no position, and so are on neither side.
    first_with_contracts = 1 + quotient(jnp.float32(flat - 1), jnp.float32(2 * rules.max_position))
    lowest = jnp.where(holding & (account.position > 0), flat + first_with_contracts, 0)
    highest = jnp.where(holding & (account.position < 0), flat - first_with_contracts, 2 * flat)
    is_frozen, current = holding & rules.hold_freezes, current_exposure(account.position, rules)
    return Mask(jnp.where(is_frozen, current, lowest), jnp.where(is_frozen, current, highest))


def _argmax(scores: Sequence[Array], default: Array | int = 0) -> Array:
    """`default` where no score beats the first, as when all are NaN."""
    best, highest = jnp.int32(default), scores[0]
    for i, score in enumerate(scores[1:], 1):
        best, highest = jnp.where(score > highest, i, best), jnp.maximum(score, highest)
    return best


def best_action(scores: Sequence[Array], mask: Mask) -> Action:
    """The first best allowed choice of each branch. It takes a score at a time, which is how a kernel holds them."""
    exposures, order_types, urgencies = (scores[branch] for branch in branch_slices(len(scores)))
    allowed = [jnp.where(mask.allows(level), score, -jnp.inf) for level, score in enumerate(exposures)]
    return Action(_argmax(allowed, mask.lowest), _argmax(order_types), _argmax(urgencies))
