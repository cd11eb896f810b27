"""A sweep of portfolios on a CPU, beside vectorbt with shared cash: python portfolio_sweep.py BARS INSTRUMENTS FX"""

import dataclasses
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import vectorbt as vbt
from inputs import DWELL
from timing import Row, print_table

import foxhunt_jax as fx
from foxhunt_jax.env.account.bars import has_later_bar
from foxhunt_jax.evaluation.portfolio.sweep import sweep_panel, sweep_panel_daily_pnl
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.readers.panel.load import load_panel

PORTFOLIOS = 100
CAPITAL = 1_000_000_000  # enough that vectorbt, which pays for a contract in full, never lacks cash
CONFIG = fx.Config.load("plain", {"experience.initial_capital": CAPITAL})
VECTORBT_PORTFOLIOS = 10  # at a time, since it keeps a record of every order
LOWEST_PRICE = 10_000  # vectorbt rejects a sale that brings in less than its fees
TOLERANCE_USD = 0.25  # vectorbt does not round each position's bar to $0.0001


def portfolios(panel: Panel) -> np.ndarray:
    """Up to five contracts either way. Rare changes are vectorbt's fastest case."""
    rng = np.random.default_rng(0)
    shape = panel.has_bar.shape
    requests = np.empty((PORTFOLIOS, *shape), np.int32)
    for each in requests:
        changes_so_far = np.cumsum(rng.random(shape) < 1 / DWELL, axis=0)
        each[:] = np.take_along_axis(rng.integers(-5, 6, (shape[0] + 1, shape[1])), changes_so_far, axis=0)
    return requests * np.roll(has_later_bar(panel), -1, axis=0) * has_later_bar(panel)  # flat before the last bar


def vectorbt_orders(panel: Panel, requests: np.ndarray) -> list[dict]:
    """The same fills as orders: at the instrument's next close, with its costs. Building these is not timed.

    vectorbt has no currencies, so its prices are sums of moves that are already converted, lifted above zero.
    """
    gain = np.nan_to_num(panel.in_dollars(panel.move)).cumsum(axis=0)
    close = np.asfortranarray(np.tile(gain - gain.min(axis=0) + LOWEST_PRICE, VECTORBT_PORTFOLIOS))
    cost = np.tile(np.nan_to_num(panel.in_dollars(panel.cost_units)), VECTORBT_PORTFOLIOS)
    last_bar = np.maximum.accumulate(np.where(panel.has_bar, np.arange(len(panel))[:, None], 0), axis=0)
    groups = np.repeat(np.arange(VECTORBT_PORTFOLIOS), len(panel.symbols))
    account = {"close": close, "group_by": groups, "cash_sharing": True, "init_cash": CAPITAL}
    batches = []
    for batch in np.split(requests, PORTFOLIOS // VECTORBT_PORTFOLIOS):
        held = [np.take_along_axis(np.insert(each[:-1], 0, 0, axis=0), last_bar, axis=0) for each in batch]
        size = np.asfortranarray(np.diff(np.hstack(held), axis=0, prepend=0), float)
        orders = {"size": np.where(size == 0, np.nan, size), "fixed_fees": np.asfortranarray(cost * np.abs(size))}
        batches.append(account | orders | {"max_orders": np.count_nonzero(size)})
    return batches


def vectorbt_totals(batches: list[dict]) -> np.ndarray:
    """Total P&L alone, where ours also gives the Sharpe ratio, the drawdown and the count of trades."""
    return np.hstack([vbt.Portfolio.from_orders(**batch).total_profit() for batch in batches])


def vectorbt_daily_pnl(batches: list[dict]) -> np.ndarray:
    equity = np.hstack([vbt.Portfolio.from_orders(**batch).value() for batch in batches])
    return np.diff(equity, axis=0, prepend=CAPITAL)


def wall_and_cpu_seconds(job: Callable[[], object], repeats: int) -> np.ndarray:
    """The medians. CPU time, summed over the threads, depends less on what else the machine is doing."""
    times = []
    for _ in range(repeats):
        start = np.array([time.perf_counter(), time.process_time()])
        job()
        times.append([time.perf_counter(), time.process_time()] - start)
    return np.median(times, axis=0)


def compared(work: str, steps: int, ours: Callable, theirs: Callable) -> Iterator[Row]:
    """The runs that compare the results also compile."""
    np.testing.assert_allclose(ours(), theirs(), atol=TOLERANCE_USD, rtol=0)
    clocks = zip(("wall", "CPU"), wall_and_cpu_seconds(ours, 5), wall_and_cpu_seconds(theirs, 3), strict=True)
    for clock, our_seconds, their_seconds in clocks:
        yield Row(f"{work}, {clock} time", "vectorbt", steps, our_seconds, their_seconds)


def rows(bars: str, instruments: str, rates: str) -> Iterator[Row]:
    """vectorbt has no rolls, so the bars here have none either."""
    panel = load_panel(bars, instruments, rates)
    panel = dataclasses.replace(panel, is_roll=np.zeros_like(panel.is_roll))
    requests = portfolios(panel)
    batches = vectorbt_orders(panel, requests)
    size = f"{PORTFOLIOS} portfolios × {len(panel.symbols)} instruments × {len(panel):,} days"

    def our_totals() -> np.ndarray:
        return sweep_panel(panel, requests, CONFIG, backend="numba")["total_pnl_usd"].to_numpy()

    our_daily_pnl = partial(sweep_panel_daily_pnl, panel, requests, CONFIG, backend="numba")
    yield from compared(f"`sweep_panel`, {size}", requests.size, our_totals, partial(vectorbt_totals, batches))
    yield from compared("the same, by day", requests.size, our_daily_pnl, partial(vectorbt_daily_pnl, batches))


if __name__ == "__main__":
    print_table(rows(*sys.argv[1:]))
