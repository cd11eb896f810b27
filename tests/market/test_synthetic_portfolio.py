import numpy as np
import pandas as pd
import pytest

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.synthetic_portfolio import synthetic_portfolio
from foxhunt_jax.readers.panel.load import load_panel


def sharpe_of_trend_with_carry(portfolio):
    wide = portfolio.bars.pivot(index="date", columns="symbol").ffill()
    close = wide["close"]
    volatility = close.diff().ewm(span=35, min_periods=20).std()
    trend = (close.ewm(span=32).mean() - close.ewm(span=128).mean()) / volatility / 4
    carry = wide["carry"] / volatility / 5
    position = (0.6 * trend.clip(-2, 2) + 0.4 * carry.clip(-2, 2)) / volatility
    pnl = (position.shift(2) * close.diff()).sum(axis=1)
    return 16 * pnl.mean() / pnl.std()


@pytest.mark.parametrize(("edge", "expected"), [(1, 2), (0, 0)])
def test_the_edge_is_the_one_asked_for(edge, expected):
    ratios = [sharpe_of_trend_with_carry(synthetic_portfolio(seed, edge=edge)) for seed in range(4)]

    assert np.mean(ratios) == pytest.approx(expected, abs=0.4)


def test_a_seed_gives_one_portfolio():
    first, again, other = (synthetic_portfolio(seed, years=1).bars for seed in (1, 1, 2))

    pd.testing.assert_frame_equal(first, again)
    assert not first.equals(other)


def test_instruments_have_their_own_calendars_currencies_and_rolls():
    panel = load_panel(*synthetic_portfolio(years=2))

    assert not panel.has_bar[0].all()
    assert not panel.has_bar[-20:].any(axis=0).all()
    assert {each.currency for each in panel.specifications} == {"USD", "EUR", "GBP", "JPY"}
    assert panel.is_roll.any(axis=0).all()
    assert panel.warnings == ()


@pytest.mark.parametrize("count", [1, 1000])
def test_it_has_from_one_instrument_to_a_thousand(count):
    assert synthetic_portfolio(instruments=count, years=0.5).bars["symbol"].nunique() == count


@pytest.mark.parametrize("size", [{"instruments": 0}, {"instruments": 1001}, {"years": 1e9}, {"edge": -1}])
def test_an_absurd_size_is_refused(size):
    with pytest.raises(InputError, match=next(iter(size))):
        synthetic_portfolio(**size)
