import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import foxhunt_jax as fx
from foxhunt_jax.features.panel.risk import Correlation, estimate_correlation, make_risk_model
from foxhunt_jax.policy.sizing.sizer import Sizer
from foxhunt_jax.policy.sizing.tracking import Contracts, track


def matrix_of(correlation):
    vectors, variances, rest = correlation
    return rest * np.eye(len(vectors)) + vectors * (variances - rest) @ vectors.T


def alike(count, correlation):
    """One row of instruments that all have this correlation."""
    vectors = np.full((1, count, 1), count**-0.5)
    return Correlation(vectors, np.full((1, 1, 1), 1 + (count - 1) * correlation), np.full((1, 1, 1), 1 - correlation))


def tracked(ideal, correlation=0.0, held=0, penalty=0.0, leverage=0.0, most=100.0):
    row = np.ones((1, len(ideal)))
    contracts = Contracts(row * ideal, row, row * penalty, row * leverage, row * most)
    return track(contracts, alike(len(ideal), correlation), row[0] * held)[0].tolist()


@pytest.mark.parametrize("count", [2, 8, 40])
def test_a_few_components_give_the_correlations_back(count):
    random = np.random.default_rng(0)
    groups = np.arange(count) % 3
    moves = (random.normal(size=(1500, 3))[:, groups] + random.normal(size=(1500, count))).astype(np.float32)

    estimate = matrix_of(estimate_correlation(moves, np.ones(count, bool)))

    assert np.abs(estimate - (np.equal.outer(groups, groups) + np.eye(count)) / 2).max() < 0.15


def test_the_variance_and_the_inverse_are_the_matrixs():
    correlation = alike(3, 0.5).take(0)
    risks = np.array([[1.0, 2.0, -1.0]])

    assert correlation.variance(risks).item() == pytest.approx(5)
    np.testing.assert_allclose(correlation.solve(risks) @ matrix_of(correlation), risks)


def test_unrelated_instruments_are_rounded():
    assert tracked([2.4, -0.6, 0.3]) == [2, -1, 0]


def test_one_contract_stands_in_for_fractions_of_several_that_move_alike():
    assert sorted(tracked([0.3] * 4, correlation=0.9)) == [0, 0, 0, 1]


def test_a_trade_stops_where_it_would_cost_more_than_it_tracks():
    assert tracked([10.0, 6.0], held=5, penalty=4) == [8, 5]


@settings(max_examples=50)
@given(st.lists(st.floats(-30, 30), min_size=3, max_size=3), st.integers(-30, 30), st.floats(0, 0.9))
def test_whole_contracts_never_pass_a_cap(ideal, held, correlation):
    chosen = np.abs(tracked(ideal, correlation, held, leverage=1 / 16, most=9.0))

    assert chosen.max() <= 9 and chosen.sum() <= 16


@pytest.fixture(scope="module")
def sized():
    panel = fx.load_panel(*fx.synthetic_portfolio(instruments=12, years=6, edge=0))
    risk = make_risk_model(panel, 256)
    span = range(len(panel) // 2, len(panel))

    def positions(**keys):
        given = {f"portfolio.{key}": value for key, value in keys.items()}
        config = fx.Config.load("portfolio", given | {"experience.initial_capital": 10**8})
        return Sizer(panel, risk, config).requests(np.ones(panel.close.shape), span)

    return panel[span.start :], np.nan_to_num(risk.volatility_usd[span.start :]), positions


@pytest.mark.parametrize("target", [0.05, 0.2])
def test_the_account_has_the_volatility_that_was_asked_for(sized, target):
    panel, _, positions = sized

    pnl = np.nansum(positions(target_volatility=target)[:-2] * panel.in_dollars(panel.move)[2:], axis=1)

    assert 16 * pnl.std() / 10**8 == pytest.approx(target, rel=0.2)


def test_the_caps_by_instrument_class_and_leverage_hold(sized):
    panel, volatility_usd, positions = sized
    daily_target_usd = 0.1 * 10**8 / 16

    by_instrument = np.abs(positions(max_instrument_risk=0.05)) * volatility_usd / daily_target_usd
    leverage = (
        np.nansum(np.abs(positions(max_leverage=0.2, cost_aversion=0)) * panel.notional * panel.rate, axis=1) / 10**8
    )
    pnl = np.nan_to_num(positions(max_class_risk=0.1)[:-2] * panel.in_dollars(panel.move)[2:]) / daily_target_usd

    assert 0.045 < by_instrument.max() <= 0.05
    assert 0.19 < leverage.max() <= 0.2
    for name, _ in itertools.groupby(sorted(panel.asset_classes)):
        assert pnl[:, np.equal(panel.asset_classes, name)].sum(axis=1).std() < 0.12
