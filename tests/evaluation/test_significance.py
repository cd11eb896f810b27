from itertools import combinations

import numpy as np
import pytest
from pytest import approx
from scipy import signal, stats

import foxhunt_jax as fx
from foxhunt_jax.evaluation.significance import (
    block_bootstrap,
    bootstrap_interval,
    deflated_sharpe,
    expected_best,
    overfitting_probability,
)
from foxhunt_jax.evaluation.sweep import sweep_daily_pnl
from tests.evaluation.accounts import market


def luck(days, trials, seed=0):
    return np.random.default_rng(seed).normal(size=(days, trials))


@pytest.mark.parametrize("trials", [1, 10, 100, 1000])
def test_expected_best_is_near_the_mean_of_the_largest_normal(trials):
    exact = stats.norm.expect(lambda x: x * trials * stats.norm.cdf(x) ** (trials - 1))
    assert expected_best(trials) == approx(exact, abs=0.04)


def test_deflated_sharpe_of_a_two_valued_series_matches_the_sum_on_paper():
    # Mean 1 and deviation √(40/9) give a ratio of 0.47434. With no skew and a kurtosis of 1, z is that times √9.
    days = np.tile([3.0, -1.0], 5)
    assert deflated_sharpe(days) == approx(stats.norm.cdf(1.42302), abs=1e-5)
    assert deflated_sharpe(days, trials=10) == approx(stats.norm.cdf(1.42302 - 1.57460), abs=1e-5)


def test_deflated_sharpe_allows_for_the_skew_and_kurtosis_that_scipy_finds():
    days = 1.2 - np.random.default_rng(0).exponential(size=100)
    ratio = days.mean() / days.std(ddof=1)
    variance = 1 - stats.skew(days) * ratio + (stats.kurtosis(days) + 2) / 4 * ratio**2
    assert deflated_sharpe(days) == approx(stats.norm.cdf(ratio * (99 / variance) ** 0.5))


def test_the_luckiest_of_a_thousand_convinces_only_if_the_rest_are_forgotten():
    days = luck(250, 1000)
    assert deflated_sharpe(days, trials=1).max() > 0.99
    assert deflated_sharpe(days).max() < 0.95


def test_overfitting_is_a_coin_toss_for_luck_and_absent_for_skill():
    assert np.mean([overfitting_probability(luck(120, 20, seed), 8) for seed in range(60)]) == approx(0.5, abs=0.08)
    assert overfitting_probability(luck(120, 20) + np.eye(20)[0]) == 0


def test_overfitting_matches_ranking_each_split_by_sharpe():
    days = luck(60, 9, seed=3)
    blocks, ranks = days.reshape(6, 10, 9), []
    for half in combinations(range(6), 3):
        first, rest = np.vstack(blocks[list(half)]), np.vstack(np.delete(blocks, half, axis=0))
        ranks.append(stats.rankdata(rest.mean(0) / rest.std(0))[np.argmax(first.mean(0) / first.std(0))])
    assert overfitting_probability(days, 6) == np.mean(np.array(ranks) <= 5)


@pytest.mark.parametrize("days", [luck(7, 5), luck(100, 1), np.full((100, 5), np.nan)])
def test_overfitting_is_nan_without_enough_days_or_trials(days):
    assert np.isnan(overfitting_probability(days))


def test_bootstrap_finds_the_standard_error_of_independent_days():
    days = luck(1000, 1)[:, 0]
    assert block_bootstrap(days).mean(axis=0).std() == approx(stats.sem(days), rel=0.12)


def test_bootstrap_widens_when_days_come_in_runs():
    # For an autocorrelation of 0.5 the true standard error is √3 times that of independent days.
    days = signal.lfilter([1], [1, -0.5], luck(2000, 1)[:, 0])
    assert block_bootstrap(days).mean(axis=0).std() == approx(3**0.5 * stats.sem(days), rel=0.15)


@pytest.mark.parametrize("days", [10, 17, 60])
def test_a_90_percent_interval_holds_the_truth_that_often_even_on_few_days(days):
    totals = (block_bootstrap(each, 500).sum(axis=0) for each in luck(days, 1000).T)
    low, high = np.transpose([bootstrap_interval(draws, days, 0.05) for draws in totals])
    assert np.mean((low < 0) & (high > 0)) == approx(0.9, abs=0.03)


def test_a_sweeps_days_add_up_to_its_totals_and_single_out_the_real_edge():
    bars, reference = market("signal")
    positions = np.column_stack([np.roll(reference, 1000 * turn) for turn in range(8)])
    days = sweep_daily_pnl(bars, positions)
    assert days.sum().to_numpy() == approx(fx.sweep(bars, positions)["total_pnl_usd"].to_numpy())
    assert list(deflated_sharpe(days) > 0.95) == [True] + [False] * 7
    assert overfitting_probability(days) == 0
