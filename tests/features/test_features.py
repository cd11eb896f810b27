import itertools
import runpy

import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import given, settings

import foxhunt_jax as fx
from foxhunt_jax.features import prices
from foxhunt_jax.features.clock import CalendarFeatures
from foxhunt_jax.features.feature_set import NAMES, make_feature_set, make_features

FRAME = fx.named_market("signal", length=600).bars
PRICES = ["open", "high", "low", "close"]


def features(frame, columns=("signal",)):
    bars = fx.load_bars(frame, "ES")
    return make_features(bars, bars.instrument, columns)


def test_the_features_of_a_steady_rise():
    frame = FRAME[:3].assign(
        open=[100, 100, 100.5], high=[100, 100.5, 101], low=[100, 100, 100.5], close=[100, 100.5, 101]
    )

    found = features(frame.assign(volume=[9, 9, 39]), ())

    row = dict(zip(NAMES, found.values[2], strict=True))
    expected = {"return_1": 1, "return_4": 1, "stretch_4": 0.45, "range": 1, "close_in_range": 1, "cost": 0.59}
    assert {name: row[name] for name in expected} == pytest.approx(expected)
    assert (found.volatility[2], row["volume_surprise"]) == pytest.approx((2, np.log(2)))


@settings(max_examples=10)
@given(st.integers(2, 598), st.integers(-4000, 4000))
def test_changing_later_bars_changes_no_earlier_feature(bar, jump):
    later = FRAME.copy()
    later.loc[bar:, [*PRICES, "signal"]] += jump
    later.loc[bar:, "volume"] *= 3

    np.testing.assert_array_equal(features(later).values[:bar], features(FRAME).values[:bar])


def test_the_features_do_not_depend_on_the_level_of_the_price():
    lower = FRAME.assign(**{name: FRAME[name] - 6000 for name in PRICES})

    np.testing.assert_allclose(features(lower).values, features(FRAME).values, atol=1e-9)


def test_a_column_may_be_empty_while_it_warms_up_and_not_later():
    assert features(FRAME.assign(slow=FRAME["close"].rolling(100).mean()), ["SLOW"]).first_ready == 99
    with pytest.raises(fx.InputError, match="'signal' has no number at 2024-01-01 05:00"):
        features(FRAME.assign(signal=FRAME["signal"].mask(FRAME.index == 300)))


def test_a_missing_column_is_refused_with_the_nearest_named():
    with pytest.raises(fx.InputError, match="The nearest is 'signal'"):
        features(FRAME, ["singal"])


def test_the_features_load_where_numba_has_no_folder_to_write_to(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])

    assert runpy.run_path(prices.__file__)["_fill"].stats.cache_path is None


def share_of_rises(bars):
    return (bars["close"] > bars["open"]).rolling(20).mean() * bars["decoy"]


@settings(max_examples=5)
@given(st.lists(st.integers(100, 599), min_size=1, max_size=4, unique=True))
def test_bars_give_the_same_bits_all_at_once_or_a_few_at_a_time(cuts):
    bars = fx.load_bars(FRAME, "ES")
    feature_set = make_feature_set(bars.instrument, ["signal"], {"rises": share_of_rises})
    edges = [*sorted(cuts), len(bars)]
    first = feature_set.over(bars[: edges[0]])

    state, rows = first.state, [first.values]
    for start, end in itertools.pairwise(edges):
        state, values = feature_set.update(state, bars[start:end])
        rows.append(values)

    np.testing.assert_array_equal(np.vstack(rows), feature_set.over(bars).values)
    assert feature_set.names == (*NAMES, "signal", "rises")


def test_an_update_leaves_the_state_that_it_was_given_as_it_was():
    bars = fx.load_bars(FRAME, "ES")
    feature_set = make_feature_set(bars.instrument)
    state = feature_set.over(bars[:300]).state

    once, twice = (feature_set.update(state, bars[300:301])[1] for _ in range(2))

    np.testing.assert_array_equal(once, twice)


def test_an_evening_session_has_its_own_weekday_and_not_its_trading_days():
    bars = fx.load_bars(fx.named_market("noise", length=1500).bars, "ES")  # from Sunday 18:00 in Chicago
    calendar = np.empty((len(bars), 4))

    CalendarFeatures().update(None, bars, calendar)

    assert calendar[[0, 360, 1440], 1].tolist() == [6.75, 0, 0.75]
