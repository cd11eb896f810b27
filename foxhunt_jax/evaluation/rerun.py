"""An account's bars traded again, with other orders or costs, under the same rule and size caps."""

from typing import Any

import numpy as np
import pandas as pd
from chex import Array

import foxhunt_kernels as kernels
from foxhunt_jax.env import money
from foxhunt_jax.env.exactness import check_exact
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.money import Money
from foxhunt_jax.env.orders import MARKET, NORMAL, Order
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.state import in_lanes
from foxhunt_jax.env.step import Ledger, open_ledger, step_ledger
from foxhunt_jax.evaluation.statistics import ends_run
from foxhunt_jax.evaluation.terms import Terms


def pack(request: Any, order_type: Any = MARKET, urgency: Any = NORMAL) -> np.ndarray:
    """An order as one integer. The CPU kernel reads a single `[bars, lanes]` input in place, but copies several."""
    return np.asarray(request, np.int32) << 4 | np.asarray(order_type, np.int32) << 2 | np.asarray(urgency, np.int32)


def _step(ledger: Ledger, inputs: tuple[Array, Bar], rules: Rules) -> tuple[Ledger, Money]:
    code, bar = inputs
    ledger, outcome = step_ledger(ledger, Order(code >> 4, (code >> 2) & 3, code & 3), bar, rules)
    return ledger, outcome.value


def breaches_of(ledger: Ledger) -> Array:
    return ledger.breaches


def rerun(
    codes: np.ndarray, steps: Bar, day: np.ndarray, terms: Terms, *, commission: Any = None, slippage_ticks: Any = None
) -> pd.DataFrame:
    """Each trading day's P&L, `[days, lanes]`, from packed orders `[steps, lanes]`. `day` names each step's.

    Costs are the instrument's, or one for each lane. They always go in by lane, so one kernel serves every caller.
    """
    lanes, instrument, ends_day = codes.shape[1], terms.instrument, ends_run(day)
    rules = terms.rules._replace(
        commission=money.from_dollars(np.full(lanes, instrument.commission if commission is None else commission)),
        slippage_ticks=np.full(
            lanes, instrument.slippage_ticks if slippage_ticks is None else slippage_ticks, np.int32
        ),
    )
    start = in_lanes(open_ledger(rules.initial_capital), lanes)
    _, closing = kernels.replay(
        _step, start, (codes, steps), rules, backend=terms.backend, record_at=ends_day, keep=breaches_of
    )
    equity = money.to_units(closing)
    check_exact(steps, instrument, 0, np.abs(equity).max() / money.UNITS_PER_DOLLAR)
    units = np.diff(equity, axis=0, prepend=money.to_units(rules.initial_capital))
    return pd.DataFrame(units / money.UNITS_PER_DOLLAR, index=day[ends_day], copy=False)
