import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import foxhunt_jax as fx
from foxhunt_jax.evaluation import statistics
from tests.evaluation.accounts import FREE, bars_of, plain

RETURNS = np.array([0.01, -0.02, 0.03, 0.0, -0.01, 0.02])


def test_sharpe_and_sortino_are_those_of_empyrical():
    assert statistics.sharpe(RETURNS) == approx(4.242641)
    assert statistics.sortino(RETURNS) == approx(8.694826)


def test_ratios_with_nothing_to_divide_by_are_nan():
    assert np.isnan(statistics.sharpe(np.zeros(5)))
    assert np.isnan(statistics.sharpe(np.array([0.01])))
    assert np.isnan(statistics.sortino(np.array([0.01, 0.02])))
    assert np.isnan(statistics.profit_factor(np.array([5.0, 1.0])))


@pytest.mark.parametrize(("days", "is_given"), [(2, False), (9, False), (10, True)])
def test_yearly_ratios_are_given_only_on_enough_days(days, is_given):
    bars, long = bars_of([100, 103, 102, 105, 104, 107, 106, 109, 108, 111][:days], freq="D"), np.ones((days, 2), int)
    result, table = fx.backtest(bars, long[:, 0]), fx.best_of(bars, long).table

    ratios = [result.study.figures[name] for name in ("sharpe", "sortino", "deflated_sharpe")]
    ratios += [result.summary["sharpe"], *result.study.evidence.sharpe_interval]
    ratios += [fx.sweep(bars, long)["sharpe"].iloc[0], *table[["sharpe", "deflated_sharpe"]].iloc[0]]
    assert np.isfinite(ratios).tolist() == [is_given] * 9


def test_drawdown_is_measured_from_the_peak_before_it():
    assert statistics.max_drawdown(np.array([100, 120, 90, 130, 110.0])) == 0.25


@pytest.mark.parametrize(
    ("equity", "days"), [([1, 2, 3], 0), ([1, 1, 1], 0), ([2, 1, 1, 2, 1, 3], 3), ([1, 3, 2, 3, 2, 2, 2, 2], 4)]
)
def test_a_drawdown_lasts_until_the_peak_is_regained_or_the_bars_end(equity, days):
    assert statistics.longest_drawdown(np.array(equity), np.arange(len(equity))) == days


def test_figures_of_three_trades_match_the_sums_on_paper():
    # Long 1 for +4 points, short 2 for -1, long 1 for +2. Each contract pays $2.25 and a tick of $12.50 a side.
    bars = bars_of([100, 102, 104, 105, 105, 107, 107])
    figures = fx.backtest(bars, np.array([1, 1, -2, 0, 1, 0, 0]), plain()).study.figures
    expected = {
        "gross_pnl_usd": 200,
        "commission_usd": 18,
        "slippage_usd": 100,
        "total_pnl_usd": 82,
        "n_trades": 3,
        "profit_factor": (170.5 + 70.5) / 159,
        "win_rate": 2 / 3,
        "exposure": 4 / 6,
        "turnover": 8,
        "bars_per_trade": 4 / 3,
        "max_drawdown_usd": 173.75,
    }
    assert {name: figures[name] for name in expected} == approx(expected)


def test_an_account_that_never_trades_has_no_ratios():
    summary = fx.backtest(bars_of(range(100, 160)), np.zeros(60, int), plain()).study.summary
    undefined = ("sharpe", "sortino", "profit_factor", "win_rate", "bars_per_trade", "deflated_sharpe")
    assert [summary[name] for name in undefined] == [None] * 6
    assert (summary["total_pnl_usd"], summary["verdict"]) == (0, "no_edge")


@pytest.mark.skipif("FOXHUNT_TEST_DATA" not in os.environ, reason="needs real bars")
def test_buy_and_hold_has_the_sharpe_of_its_daily_equity_at_any_bar_size():
    bars = fx.load_bars(
        Path(os.environ["FOXHUNT_TEST_DATA"]) / "long/es_databento_1m_2024_2025.parquet", instrument="ES"
    )
    by_minute = fx.backtest(bars, np.ones(len(bars), int), plain(FREE))
    equity = by_minute.equity.set_index("timestamp")["equity"].tz_convert("America/Chicago").tz_localize(None)
    closes = equity.groupby((equity.index + pd.Timedelta(hours=7)).date).last()
    returns = closes / closes.shift(fill_value=250_000) - 1
    assert by_minute.summary["sharpe"] == approx(returns.mean() / returns.std() * 252**0.5)

    prices = pd.DataFrame({name: getattr(bars, name) / 4 for name in ("open", "high", "low", "close")}, bars.time)
    hours = prices.resample("h").agg({"open": "first", "high": "max", "low": "min", "close": "last"}).dropna()
    hourly = fx.load_bars(hours.rename_axis("timestamp").reset_index(), instrument="ES")
    by_hour = fx.backtest(hourly, np.ones(len(hourly), int), plain(FREE))
    assert by_hour.summary["sharpe"] == approx(by_minute.summary["sharpe"], abs=0.02)
