"""One strategy through the rule, bar by bar."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

import foxhunt_kernels as kernels
from foxhunt_jax.config import Config, as_config
from foxhunt_jax.data.bars import Bars
from foxhunt_jax.data.positions import ORDER_TYPES, URGENCIES
from foxhunt_jax.env import money
from foxhunt_jax.env.exactness import check_exact
from foxhunt_jax.env.market import Bar, make_steps
from foxhunt_jax.env.orders import Order
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.state import in_lanes
from foxhunt_jax.env.step import Ledger, Outcome, open_ledger, step_ledger
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.rerun import breaches_of
from foxhunt_jax.evaluation.result import Backtest
from foxhunt_jax.evaluation.terms import Terms, given_positions, in_int32, make_terms
from foxhunt_jax.evaluation.trades import trade_log


def backtest(
    bars: Bars,
    positions: Any,
    config: Config | str | Path = "plain",
    *,
    backend: str = "auto",
    out: str | Path | None = None,
) -> Backtest:
    """Trades `positions`, the contracts requested at each bar's close: a file, a frame, a series or an array."""
    config = as_config(config)
    terms, given = make_terms(bars, config, backend), given_positions(positions, bars, config)
    if len(given.names) != 1:
        raise InputError(f"The positions hold {len(given.names)} strategies. Give one, or use fx.sweep or fx.best_of.")
    orders = Order(in_int32(given.request[:, 0]), given.order_type, given.urgency)
    result = dataclasses.replace(replay_orders(bars, orders, make_steps(bars, terms.experience), terms), config=config)
    if out is not None:
        result.save(out)
    return result


def _step(ledger: Ledger, inputs: tuple[Order, Bar], rules: Rules) -> tuple[Ledger, Outcome]:
    ledger, outcome = step_ledger(ledger, *inputs, rules)
    return ledger, outcome._replace(reward=None)  # type: ignore[arg-type]


def replay_orders(bars: Bars, orders: Order, steps: Bar, terms: Terms) -> Backtest:
    """The backtest of one order for each bar. The last has no bar to work in."""
    rules, working = terms.rules, jax.tree.map(lambda leaf: leaf[:-1], orders)
    ledger = in_lanes(open_ledger(rules.initial_capital), 1)
    _, outcomes = kernels.replay(_step, ledger, (working, steps), rules, backend=terms.backend, keep=breaches_of)
    outcomes = jax.tree.map(lambda leaf: np.asarray(leaf)[:, 0], outcomes)
    equity = np.append(terms.experience.initial_capital, money.to_units(outcomes.value) / money.UNITS_PER_DOLLAR)
    check_exact(steps, terms.instrument, int(np.abs(outcomes.position).max()), np.abs(equity).max())
    by_bar = {
        "timestamp": bars.time,
        "request": orders.request,
        "order_type": pd.Categorical.from_codes(orders.order_type, ORDER_TYPES, validate=False),
        "urgency": pd.Categorical.from_codes(orders.urgency, URGENCIES, validate=False),
        "position": np.append(np.int32(0), np.where(outcomes.liquidated.bars_held, 0, outcomes.position)),
        "equity": equity,
    }
    trades = trade_log(bars, outcomes, terms.instrument)
    return Backtest(bars, terms, orders, steps, outcomes, trades, pd.DataFrame(by_bar, copy=False))
