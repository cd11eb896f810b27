import numpy as np
import pytest

import foxhunt_jax as fx
from foxhunt_jax.evaluation.baselines import moving_average_cross, random_sides
from tests.evaluation.accounts import FREE, bars_of, market, plain, walk_forward


def summary_of(bars, positions, overrides=None):
    return fx.backtest(bars, positions, plain(overrides)).study.summary


@pytest.mark.parametrize("name", ["signal", "reversion"])
def test_the_reference_has_an_edge(name):
    assert summary_of(*market(name))["verdict"] == "edge"


def test_trend_following_on_noise_has_none():
    bars, _ = market("noise")
    assert summary_of(bars, moving_average_cross(bars.close), FREE)["verdict"] == "no_edge"


def test_a_profit_from_being_long_in_a_rising_market_is_no_edge():
    rng = np.random.default_rng(0)
    bars = bars_of(5000 + np.cumsum(rng.integers(-2, 6, 1000)))
    summary = summary_of(bars, random_sides(1000, 5, rng).clip(min=0), FREE)
    assert summary["verdict"] == "no_edge"
    assert "which beats zero" in summary["reasons"][0]
    assert "does not beat chance" in summary["reasons"][1]
    assert summary["caveats"][-1].startswith("The buy and hold baseline made more")


def test_good_timing_that_costs_more_than_it_makes_is_no_edge():
    summary = summary_of(*market("signal"), {"instrument.commission": 150, "experience.initial_capital": 1e7})
    assert summary["verdict"] == "no_edge"
    assert summary["reasons"][0].startswith("It lost $")
    assert "timing beats chance" in summary["reasons"][1]


def test_the_best_of_many_loses_its_edge_once_the_trials_are_declared():
    (bars, _), rng = market("noise"), np.random.default_rng(0)
    pool = np.array([random_sides(len(bars), 50, rng) for _ in range(300)], np.int8)
    best = pool[fx.sweep(bars, pool.T, plain(FREE))["sharpe"].argmax()]
    assert summary_of(bars, best, FREE)["verdict"] == "edge"
    assert summary_of(bars, best, FREE | {"eval.trials": 300})["verdict"] == "no_edge"


def test_a_few_days_are_too_few_to_tell_however_good():
    summary = summary_of(*market("signal", 6000))
    assert (summary["verdict"], summary["total_pnl_usd"] > 0) == ("no_edge", True)
    assert summary["reasons"][0].startswith("There are too few days to tell: 5 trading days")


def test_buy_and_hold_is_too_few_trades_to_tell():
    bars, _ = market("signal")
    assert "too few trades to tell" in summary_of(bars, np.ones(len(bars), int))["reasons"][0]


def test_one_good_seed_does_not_carry_the_rest():
    bars, reference = market("signal")
    summary = walk_forward(bars, [reference, -reference // 2, -reference // 2], plain()).summary
    assert summary["seeds"][0]["deflated_sharpe"] > 0.99
    assert summary["verdict"] == "no_edge"


def test_bars_in_sample_get_no_verdict_and_no_evidence():
    bars, reference = market("signal")
    summary = walk_forward(bars, [reference], plain(), in_sample="The run trained on these bars.").summary
    assert [summary[name] for name in ("verdict", "evidence", "deflated_sharpe")] == [None] * 3
    assert summary["reasons"] == ["The run trained on these bars."]


def test_a_profit_that_needs_prompt_fills_gets_a_caveat():
    bars = bars_of([100, 110] * 4)
    assert "With fills a bar late the profit is gone" in summary_of(bars, np.array([1, -1] * 4))["caveats"][0]


def test_a_positive_sharpe_at_a_loss_gets_a_caveat():
    bars = bars_of([100, 100, 85, 95], freq="D")
    summary = summary_of(bars, np.ones(4, int), FREE | {"experience.initial_capital": 1000})
    assert summary["sharpe"] > 0 > summary["total_pnl_usd"]
    assert "despite the loss" in summary["caveats"][0]


def test_positions_worked_out_on_longer_bars_get_no_edge_however_much_they_make():
    bars = fx.load_bars(fx.named_market("noise", length=30_000).bars, "ES")
    hourly = np.sign(bars.close[59::60] - bars.open[::60]).repeat(60)

    summary = fx.backtest(bars, hourly).study.summary

    assert (summary["verdict"], summary["total_pnl_usd"] > 100_000) == ("no_edge", True)
    assert "only in the first bar of every 3,600 s" in summary["reasons"][0]
    assert "first bar" not in fx.backtest(bars, np.roll(hourly, 59)).study.summary["reasons"][0]
