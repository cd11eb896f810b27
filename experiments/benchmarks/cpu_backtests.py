"""`fx.sweep` and `fx.backtest` on a CPU, beside vectorbt's `Portfolio.from_orders`: python cpu_backtests.py ES_BARS"""

import dataclasses
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
import vectorbt as vbt
from inputs import strategies
from timing import Row, print_table, seconds

import foxhunt_jax as fx

CAPITAL = 100_000_000  # enough that no random strategy goes broke, which the two treat differently
CONFIG = fx.Config.load("plain", {"experience.initial_capital": CAPITAL})
VECTORBT_COLUMNS = 100  # at a time, since it keeps a record of every order


def vectorbt_orders(bars: fx.Bars, positions: np.ndarray) -> list[dict]:
    """The same fills as orders: at the next open, a tick worse, with commission. Building these is not timed.

    A sparse array of changes is vectorbt's fastest input. It has no rolls, so the bars here have none either.
    """
    tick, cost = bars.instrument.tick_value, bars.instrument.commission + bars.instrument.tick_value
    prices = {"close": tick * bars.close[:, None], "price": tick * bars.open[:, None]}
    batches = []
    for start in range(0, positions.shape[1], VECTORBT_COLUMNS):
        size = np.diff(positions[:-1, start : start + VECTORBT_COLUMNS], axis=0, prepend=0, append=0)
        size = np.asfortranarray(np.roll(size, 1, axis=0), float)
        orders = {"size": np.where(size == 0, np.nan, size), "fixed_fees": cost * np.abs(size)}
        batches.append(prices | orders | {"init_cash": CAPITAL, "max_orders": np.count_nonzero(size)})
    return batches


def vectorbt_sweep(batches: list[dict]) -> np.ndarray:
    """Total P&L alone, where ours also gives the Sharpe ratio, the drawdown and the count of trades."""
    return np.hstack([vbt.Portfolio.from_orders(**batch).total_profit() for batch in batches])


def vectorbt_backtest(batch: dict) -> tuple[float, object]:
    portfolio = vbt.Portfolio.from_orders(**batch)
    return float(portfolio.value().iloc[-1, 0] - CAPITAL), portfolio.positions.records


def our_backtest(bars: fx.Bars, positions: np.ndarray) -> tuple[float, object]:
    result = fx.backtest(bars, positions, CONFIG, backend="numba")
    return result.equity["equity"].iloc[-1] - CAPITAL, result.trades


def sweep_row(name: str, bars: fx.Bars, count: int) -> Row:
    positions = strategies(len(bars), count)
    ours, theirs = (
        partial(fx.sweep, bars, positions, CONFIG, backend="numba"),
        partial(vectorbt_sweep, vectorbt_orders(bars, positions)),
    )
    np.testing.assert_allclose(ours()["total_pnl_usd"], theirs(), atol=0.005, rtol=0)
    return Row(
        f"`fx.sweep`, {count:,} strategies × {name}", "vectorbt", positions.size, seconds(ours), seconds(theirs, 3)
    )


def rows(path: str) -> Iterator[Row]:
    year = fx.load_bars(path, "ES")
    year = dataclasses.replace(year, is_roll=np.zeros(len(year), bool))
    yield sweep_row("80,000 bars", year[:80_000], 300)
    yield sweep_row(f"{len(year):,} bars", year, 1000)
    positions = strategies(len(year), 1)
    ours, theirs = partial(our_backtest, year, positions), partial(vectorbt_backtest, *vectorbt_orders(year, positions))
    np.testing.assert_allclose(ours()[0], theirs()[0], atol=0.005, rtol=0)
    yield Row(
        f"`fx.backtest`, {len(year):,} bars, with equity and trades",
        "vectorbt",
        len(year),
        seconds(ours, 21),
        seconds(theirs, 21),
    )


if __name__ == "__main__":
    print_table(rows(sys.argv[1]))
