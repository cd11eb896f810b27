"""One account's orders through the rule, with all that happened in each bar."""

import jax
import numpy as np
from numpy.typing import NDArray

import foxhunt_kernels as kernels
from foxhunt_jax.env import money
from foxhunt_jax.env.exactness import check_exact
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.orders import Order
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.state import in_lanes
from foxhunt_jax.env.step import Ledger, Outcome, open_ledger, step_ledger
from foxhunt_jax.evaluation.rerun import breaches_of
from foxhunt_jax.evaluation.terms import Terms


def _step(ledger: Ledger, inputs: tuple[Order, Bar], rules: Rules) -> tuple[Ledger, Outcome]:
    ledger, outcome = step_ledger(ledger, *inputs, rules)
    return ledger, outcome._replace(reward=None)  # type: ignore[arg-type]


def replay_outcomes(orders: Order, steps: Bar, terms: Terms) -> tuple[Outcome, NDArray[np.float64]]:
    """Each step's outcome, and the equity at each bar's close. The last bar's order has no bar to work in."""
    rules = terms.rules
    working = jax.tree.map(lambda leaf: leaf[:-1], orders)
    ledger = in_lanes(open_ledger(rules.initial_capital), 1)
    _, outcomes = kernels.replay(_step, ledger, (working, steps), rules, backend=terms.backend, keep=breaches_of)
    outcomes = jax.tree.map(lambda leaf: np.asarray(leaf)[:, 0], outcomes)
    equity = np.append(terms.experience.initial_capital, money.to_units(outcomes.value) / money.UNITS_PER_DOLLAR)
    check_exact(steps, terms.instrument, int(np.abs(outcomes.position).max()), np.abs(equity).max())
    return outcomes, equity
