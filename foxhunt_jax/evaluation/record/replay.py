"""One account's orders through the rule, with all that happened in each bar."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array
from numpy.typing import NDArray

import foxhunt_kernels as kernels
from foxhunt_jax.env import fills, money
from foxhunt_jax.env.exactness import check_exact
from foxhunt_jax.env.fills import ClosedTrade, Fill
from foxhunt_jax.env.limits import Reason
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.money import Money
from foxhunt_jax.env.orders import LIMIT, MARKET, Execution, Order
from foxhunt_jax.env.resting.bracket import fresh_bracket
from foxhunt_jax.env.resting.exits import Intrabar
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.state import in_lanes
from foxhunt_jax.env.step import Ledger, Outcome, open_ledger, step_ledger
from foxhunt_jax.evaluation.record.lanes import breaches_of
from foxhunt_jax.evaluation.terms import Terms


class _CompactOutcome(NamedTuple):
    """An `Outcome` without the reward, and without what its fills only copy from the rules or the bar.

    Each number is kept for every bar, so those that are left out save memory, and room in the cache.
    """

    value: Money
    position: Array
    rolled_contracts: Array
    execution: Execution
    slippage: Array
    liquidation: Execution
    exited: ClosedTrade
    liquidated: ClosedTrade
    codes: Array  # a byte each: the order's type, its reason, the liquidation's reason, and two flags
    liquidation_slippage: Array | None  # only where it is not the rules' own
    intrabar: Intrabar | None


def replay_outcomes(orders: Order, steps: Bar, terms: Terms) -> tuple[Outcome, NDArray[np.float64]]:
    """Each step's outcome, and the equity at each bar's close. The last bar's order has no bar to work in."""
    rules = terms.rules
    working = jax.tree.map(lambda leaf: leaf[:-1], orders)
    ledger = in_lanes(open_ledger(rules.initial_capital, fresh_bracket(rules, orders)), 1)
    _, records = kernels.replay(_step, ledger, (working, steps), rules, backend=terms.backend, keep=breaches_of)
    outcomes = _expanded(jax.tree.map(lambda leaf: np.asarray(leaf)[:, 0], records), steps, rules)

    equity = np.empty(len(steps.close) + 1)
    equity[0] = terms.experience.initial_capital
    np.divide(money.to_units(outcomes.value), money.UNITS_PER_DOLLAR, out=equity[1:])
    check_exact(steps, terms.instrument, int(_largest_size(outcomes.position)), _largest_size(equity))
    return outcomes, equity


def ledger_after(orders: Order, steps: Bar, terms: Terms) -> Ledger:
    """A new account after an order for each of `steps`, of which there may be none."""
    ledger = in_lanes(open_ledger(terms.rules.initial_capital, fresh_bracket(terms.rules, orders)), 1)
    if len(steps.close):
        ledger, _ = kernels.replay(_step, ledger, (orders, steps), terms.rules, backend=terms.backend)
    return jax.tree.map(lambda leaf: np.asarray(leaf)[0], ledger)


def _step(ledger: Ledger, inputs: tuple[Order, Bar], rules: Rules) -> tuple[Ledger, _CompactOutcome]:
    order, bar = inputs
    ledger, outcome = step_ledger(ledger, order, bar, rules)
    is_plain = outcome.intrabar is None and bar.crossing is None
    # A liquidation's reason tells of a breach, unless a stop's fill has taken its place.
    flags = outcome.is_trapped if outcome.intrabar is None else outcome.is_trapped + 2 * outcome.breached
    return ledger, _CompactOutcome(
        value=outcome.value,
        position=outcome.position,
        rolled_contracts=outcome.roll.contracts,
        execution=Execution(outcome.fill.contracts, outcome.fill.price),
        slippage=outcome.fill.slippage,
        liquidation=Execution(outcome.liquidation.contracts, outcome.liquidation.price),
        exited=outcome.exited,
        liquidated=outcome.liquidated,
        codes=_pack_bytes(outcome.fill.order_type, outcome.fill.reason, outcome.liquidation.reason, flags),
        liquidation_slippage=None if is_plain else outcome.liquidation.slippage,
        intrabar=outcome.intrabar,
    )


def _expanded(records: _CompactOutcome, steps: Bar, rules: Rules) -> Outcome:
    """The outcomes in full, but for the reward. What is the same in every step is broadcast, and takes no memory."""
    order_type, reason, liquidation_reason, flags = _unpack_bytes(records.codes)
    liquidation = fills.market_fill(*records.liquidation, liquidation_reason, rules)
    breached = liquidation_reason == np.int8(Reason.FLOOR)
    is_trapped = flags.view(bool)
    if records.liquidation_slippage is not None:
        liquidation = liquidation._replace(slippage=records.liquidation_slippage)
    if records.intrabar is not None:
        liquidation = liquidation._replace(order_type=np.where(liquidation_reason == Reason.TAKE_PROFIT, LIMIT, MARKET))
        breached, is_trapped = flags == 2, flags == 1
    outcomes = Outcome(
        reward=None,  # type: ignore[arg-type]
        value=records.value,
        position=records.position,
        roll=fills.roll_fill(records.rolled_contracts, steps, rules),
        fill=Fill(*records.execution, records.slippage, rules.commission, order_type=order_type, reason=reason),
        liquidation=liquidation,
        exited=records.exited,
        liquidated=records.liquidated,
        breached=breached,
        is_trapped=is_trapped,
        intrabar=records.intrabar,
    )
    return jax.tree.map(lambda leaf: np.broadcast_to(leaf, len(steps.close)), outcomes)


def _pack_bytes(first: Array, second: Array, third: Array, fourth: Array) -> Array:
    return jnp.int32(first) | jnp.int32(second) << 8 | jnp.int32(third) << 16 | jnp.int32(fourth) << 24


def _unpack_bytes(words: Array) -> NDArray[np.int8]:
    """`[4, steps]`, with no copy."""
    return np.ascontiguousarray(words, "<i4").view(np.int8).reshape(-1, 4).T


def _largest_size(values: Array) -> float:
    return max(float(values.max()), -float(values.min()))
