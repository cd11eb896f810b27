"""Many strategies through the rule at once, one in each lane, with no trade logs."""

from collections.abc import Iterable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from chex import Array

import foxhunt_kernels as kernels
from foxhunt_jax.config import Config, as_config
from foxhunt_jax.env import money
from foxhunt_jax.env.exactness import check_exact
from foxhunt_jax.env.market import Bar, make_steps
from foxhunt_jax.env.money import Money
from foxhunt_jax.env.orders import Order
from foxhunt_jax.env.rules import Rules, stack_rules
from foxhunt_jax.env.state import in_lanes
from foxhunt_jax.env.step import Ledger, open_ledger, step_ledger
from foxhunt_jax.evaluation import statistics
from foxhunt_jax.evaluation.terms import Terms, given_positions, in_int32, make_terms
from foxhunt_jax.evaluation.variants import NO_GRID, Grid, Variants, vary
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.readers.positions.load import Positions

# A sweep takes its lanes in batches, so that its memory does not grow with bars × strategies.
MAX_DAILY_RECORDS = 2**22
MAX_COPIED_REQUESTS = 2**26
MAX_DEVICE_REQUESTS = 2**28


class Tally(NamedTuple):
    trades: Array  # i32[]
    peak: Array  # f32[], equity in units of money, across restarts
    trough: Array  # f32[], the least share of its peak that equity has been
    deepest_debt: Array  # f32[], the lowest equity
    largest_position: Array  # i32[]


class Sweep(NamedTuple):
    """The results of a sweep, as arrays whose last axis is the lanes."""

    closing_equity: np.ndarray  # [days, lanes], dollars
    trades: np.ndarray
    breaches: np.ndarray
    max_drawdown: np.ndarray


def sweep(
    bars: Bars, positions: Any, config: Config | str | Path = "plain", *, over: Grid = NO_GRID, backend: str = "auto"
) -> pd.DataFrame:
    """Trades each column of `positions`, `[bars, strategies]`, and gives a row of results for each.

    `over` maps keys of the rule to lists of values. Each column is then traded under every combination of them.
    """
    terms, names, batches = run_sweep(bars, positions, config := as_config(config, "plain"), over, backend)
    return results_table(batches, names, terms, config.eval.min_days)


def sweep_daily_pnl(
    bars: Bars, positions: Any, config: Config | str | Path = "plain", *, over: Grid = NO_GRID, backend: str = "auto"
) -> pd.DataFrame:
    """The same sweep as `[days, strategies]` of dollars: what `deflated_sharpe` and `overfitting_probability` take."""
    terms, names, batches = run_sweep(bars, positions, as_config(config, "plain"), over, backend)
    return daily_pnl_table(batches, names, terms, bars)


def results_table(batches: Iterable[Sweep], names: pd.Index, terms: Terms, min_days: int) -> pd.DataFrame:
    table = pd.concat([_table(batch, terms.experience.initial_capital, min_days) for batch in batches]).set_axis(names)
    table.attrs["backend"] = terms.backend
    return table


def daily_pnl_table(batches: Iterable[Sweep], names: pd.Index, terms: Terms, bars: Bars) -> pd.DataFrame:
    equity = np.hstack([batch.closing_equity for batch in batches])
    pnl = np.diff(equity, axis=0, prepend=terms.experience.initial_capital).round(4)
    days = bars.trading_day[statistics.ends_day(bars)][-len(pnl) :]
    return pd.DataFrame(pnl, pd.Index(days, name="trading_day"), names)


def lanes_per_batch(trading_day: np.ndarray, backend: str, is_copied: bool = False) -> int:
    lanes = MAX_DAILY_RECORDS // (1 + int(np.count_nonzero(trading_day[1:] != trading_day[:-1])))
    if backend != "numba" or is_copied:
        lanes = min(lanes, (MAX_COPIED_REQUESTS if backend == "numba" else MAX_DEVICE_REQUESTS) // len(trading_day))
    return max(lanes, 1)


def run_sweep(
    bars: Bars, positions: Any, config: Config, over: Grid, backend: str
) -> tuple[Terms, pd.Index, Iterator[Sweep]]:
    """The days before the positions begin are left out."""
    terms, given = make_terms(bars, config, backend), given_positions(positions, bars, config)
    first_day = np.count_nonzero(statistics.ends_day(bars)[: min(given.first, len(bars) - 2)])

    def judged(results: Sweep) -> Sweep:
        return results._replace(closing_equity=results.closing_equity[first_day:])

    if over:
        variants = vary(terms, config, over)
        names = pd.MultiIndex.from_product([given.names, *variants.values], names=["strategy", *over])
        return terms, names, map(judged, _sweep_variants(bars, given, variants))
    steps = make_steps(bars, terms.experience)
    lanes = lanes_per_batch(bars.trading_day, terms.backend, is_copied=not isinstance(given.request, np.ndarray))

    def batch(start: int) -> Sweep:
        orders = Order(given.request[:, start : start + lanes], given.order_type, given.urgency)
        return judged(sweep_orders(bars, orders, steps, terms))

    return terms, pd.Index(given.names, name="strategy"), map(batch, range(0, len(given.names), lanes))


def _sweep_variants(bars: Bars, given: Positions, variants: Variants) -> Iterator[Sweep]:
    """A lane for each strategy under each variant. Lanes of one strategy share its column, and others copy theirs."""
    terms, count = variants.widest, len(variants.terms)
    steps, lanes = make_steps(bars, terms.experience), np.arange(len(given.names) * count)
    check_exact(steps, terms.instrument, 1, terms.experience.initial_capital)
    rules = stack_rules([each.rules for each in variants.terms])
    size = lanes_per_batch(bars.trading_day, terms.backend, is_copied=len(given.names) > 1)
    for strategy, variant in (np.divmod(lanes[start : start + size], count) for start in lanes[::size]):
        request = given.request[:, strategy[0] : strategy[-1] + 1]
        request = request[:, 0] if request.shape[1] == 1 else request.take(strategy - strategy[0], 1)
        orders = Order(request, given.order_type, given.urgency)
        yield sweep_orders(bars, orders, steps, terms, jax.tree.map(itemgetter(variant), rules))


def _table(results: Sweep, capital: float, min_days: int) -> pd.DataFrame:
    columns = {
        "total_pnl_usd": (results.closing_equity[-1] - capital).round(4),
        "sharpe": statistics.sharpe(statistics.daily_returns(results.closing_equity, capital), min_days),
        "max_drawdown": results.max_drawdown,
        "n_trades": results.trades,
        "floor_breaches": results.breaches,
    }
    return pd.DataFrame(columns)


def _step(state: tuple[Ledger, Tally], inputs: tuple[Order, Bar], rules: Rules) -> tuple[tuple[Ledger, Tally], Money]:
    (ledger, tally), (order, bar) = state, inputs
    ledger, outcome = step_ledger(ledger, order, bar, rules)
    equity = money.approximate(outcome.value)
    peak = jnp.maximum(tally.peak, equity)
    tally = Tally(
        trades=tally.trades + jnp.minimum(outcome.exited.bars_held, 1) + jnp.minimum(outcome.liquidated.bars_held, 1),
        peak=peak,
        trough=jnp.minimum(tally.trough, equity / peak),
        deepest_debt=jnp.minimum(tally.deepest_debt, equity),
        largest_position=jnp.maximum(tally.largest_position, jnp.abs(outcome.position)),
    )
    return (ledger, tally), outcome.value


def _totals(state: tuple[Ledger, Tally]) -> tuple[Array, Tally]:
    return state[0].breaches, state[1]


def sweep_orders(bars: Bars, orders: Order, steps: Bar, terms: Terms, by_lane: Rules | None = None) -> Sweep:
    """The leaves of `orders` are `[bars, lanes]`, or `[bars]` where all lanes share them.

    `by_lane` replaces the rules of `terms`, which must have the same capital and costs at least as high.
    """
    rules, ends_day = terms.rules, statistics.ends_day(bars)
    lanes = max(leaf.shape[1] for leaf in orders if leaf.ndim == 2) if by_lane is None else len(by_lane.max_position)
    if terms.backend != "numba" and orders.request.dtype.itemsize > 2:  # JAX would wrap an int64 as it narrows it
        orders = orders._replace(request=in_int32(orders.request))
    capital = np.float32(money.to_units(rules.initial_capital))
    start = open_ledger(rules.initial_capital), Tally(np.int32(0), capital, np.float32(1), capital, np.int32(0))
    inputs = jax.tree.map(lambda leaf: leaf[:-1], orders), steps
    totals, closing = kernels.replay(
        _step,
        in_lanes(start, lanes),
        inputs,
        by_lane or rules,
        backend=terms.backend,
        record_at=ends_day[1:],
        keep=_totals,
    )
    breaches, tally = jax.device_get(totals)
    extreme = max(tally.peak.max(), -tally.deepest_debt.min()) / money.UNITS_PER_DOLLAR
    check_exact(steps, terms.instrument, int(tally.largest_position.max()), extreme)
    equity = money.to_units(closing) / money.UNITS_PER_DOLLAR
    if ends_day[0]:  # a first day of one bar has no step
        equity = np.insert(equity, 0, terms.experience.initial_capital, axis=0)
    return Sweep(equity, tally.trades, breaches, 1 - tally.trough.astype(np.float64))
