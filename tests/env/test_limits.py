import pytest
from hypothesis import given
from hypothesis import strategies as st

from foxhunt_jax.env.limits import Reason
from foxhunt_jax.env.orders import LIMIT, PATIENT
from tests.env.single_step import bar, dollars, order, portfolio, position_after, take

LONG = {"position": 2, "hold_time": 9, "best_price": 20_000}
YOUNG = LONG | {"hold_time": 4}  # under a hold of 5
# With a fraction of a half, one contract for each $4,800 of cash.
EDGE = {"trade_count": 20, "win_rate": 0.5, "mean_gain": 300, "mean_loss": 200}
KELLY = {"kelly_fraction": 0.5, "max_position": 100}


@pytest.mark.parametrize(("request_", "size_cap", "position"), [(9, 7, 4), (-9, 7, -4), (4, 3, 3), (-4, 1, -1)])
def test_a_request_is_clipped_to_max_position_and_the_size_cap(request_, size_cap, position):
    assert position_after(portfolio(), request_, bar(size_cap=size_cap)) == position


@pytest.mark.parametrize(("request_", "position"), [(2, 2), (3, 1)])
def test_only_a_request_equal_to_the_position_stands_above_the_cap(request_, position):
    assert position_after(portfolio(**LONG), request_, bar(size_cap=1)) == position


@pytest.mark.parametrize(("equity", "cap"), [(45_000, 3), (44_999.9, 2), (15_000, 1), (14_999.99, 0)])
def test_equity_that_exactly_covers_the_margin_is_enough(equity, cap):
    assert position_after(portfolio(equity), 4, margin_pct=0.06) == cap


@given(contracts=st.integers(1, 1000), level=st.integers(1, 80_000), percent=st.integers(1, 99))
def test_any_exact_margin_is_enough(contracts, level, percent):
    state, settings = portfolio(contracts * level * percent / 8), {"margin_pct": percent / 100, "max_position": 2000}
    assert position_after(state, 2000, bar(level), **settings) == contracts


@pytest.mark.parametrize(("level", "cap"), [(40_000, 1), (0, 4)])
def test_margin_is_on_the_unshifted_level(level, cap):
    assert position_after(portfolio(45_000), 4, bar(20_000, level=level), margin_pct=0.06) == cap


@pytest.mark.parametrize(("equity", "position"), [(0.0001, 3), (0, 0), (-500, 0)])
def test_an_account_with_no_equity_opens_nothing(equity, position):
    assert position_after(portfolio(equity), 3) == position


@pytest.mark.parametrize(("request_", "position"), [(2, 2), (1, 0)])
def test_an_account_with_no_equity_keeps_its_position_or_loses_all_of_it(request_, position):
    assert position_after(portfolio(0, **LONG), request_) == position


@pytest.mark.parametrize(
    ("record", "cap"),
    [
        ({}, 20),
        ({"trade_count": 19}, 100),
        ({"mean_gain": 200}, 1),
        ({"mean_gain": 201}, 1),
        ({"mean_gain": 0, "mean_loss": 0}, 1),
        ({"mean_loss": 0, "win_rate": 1}, 100),
    ],
)
def test_kelly_cap_follows_the_record(record, cap):
    assert position_after(portfolio(100_000, **EDGE | record), 100, **KELLY) == cap


def test_kelly_needs_one_trade_even_when_no_minimum_is_set():
    assert position_after(portfolio(), 100, **KELLY, kelly_min_trades=0) == 100


@pytest.mark.parametrize(("cash", "cap"), [(50_000, 10), (48_000, 10), (47_999, 9), (-48_000, 1)])
def test_kelly_sizes_on_cash_and_not_on_open_profit(cash, cap):
    assert position_after(portfolio(100_000, cash=cash, **EDGE, **LONG), 100, **KELLY) == cap


@pytest.mark.parametrize(("request_", "position"), [(0, 2), (-3, 2), (1, 1), (4, 4)])
def test_the_hold_allows_only_resizing(request_, position):
    assert position_after(portfolio(**YOUNG), request_, min_hold_bars=5) == position


def test_the_hold_ends_when_its_bars_are_served():
    assert position_after(portfolio(**YOUNG), -3, min_hold_bars=4) == -3


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(("retreat", "stays"), [(100, True), (101, False)])
def test_a_stop_exactly_at_its_distance_is_not_hit(side, retreat, stays):
    state = portfolio(position=side, hold_time=9, best_price=20_000 + side * retreat)
    assert position_after(state, side, bar(20_000), trailing_stop_base_dist=0.005) == side * stays


@given(basis_points=st.integers(1, 9999), scale=st.integers(1, 50), beyond=st.integers(0, 1))
def test_any_stop_is_hit_one_tick_past_its_distance(basis_points, scale, beyond):
    state = portfolio(position=1, hold_time=9, best_price=(10_000 + basis_points) * scale + beyond)
    assert position_after(state, 1, bar(10_000 * scale), trailing_stop_base_dist=basis_points / 10_000) == 1 - beyond


@pytest.mark.parametrize(("level", "position"), [(10_000, 2), (9_999, 0)])
def test_the_stop_distance_is_a_share_of_the_unshifted_level(level, position):
    assert position_after(portfolio(**LONG), 2, bar(19_950, level=level), trailing_stop_base_dist=0.005) == position


@pytest.mark.parametrize(
    ("fields", "next_bar", "reason", "waits"),
    [
        ({"best_price": 20_101}, bar(), Reason.TRAILING_STOP, True),
        ({"cooldown": 1}, bar(), Reason.COOLDOWN, True),
        ({}, bar(size_cap=0), Reason.TRADING_HOURS, False),
        ({"halted": True}, bar(), Reason.DAILY_LIMIT, False),
        ({"max_equity": 200_000}, bar(), Reason.FLOOR, False),
    ],
)
def test_a_forced_exit_is_a_market_order_and_only_some_wait_for_the_hold(fields, next_bar, reason, waits):
    settings = {"min_hold_bars": 5, "trailing_stop_base_dist": 0.005, "capital_floor": 0.75}
    unfillable = order(4, LIMIT, PATIENT)

    _, outcome = take(portfolio(**LONG | fields), unfillable, next_bar, **settings)

    assert (outcome.position, outcome.reason) == (0, reason)
    assert position_after(portfolio(**YOUNG | fields), unfillable, next_bar, **settings) == (2 if waits else 0)


@pytest.mark.parametrize(
    ("limit", "equity", "breached"),
    [
        ({"capital_floor": 0.9}, 90_000, False),
        ({"capital_floor": 0.9}, 89_999.99, True),
        ({"max_drawdown_usd": 2500}, 97_500, False),
        ({"max_drawdown_usd": 2500}, 97_499.9999, True),
        ({}, -1, False),
    ],
)
def test_equity_exactly_at_the_floor_is_no_breach(limit, equity, breached):
    assert take(portfolio(equity, max_equity=100_000), 0, **limit)[1].breached == breached


@given(peak=st.integers(1, 10**9), percent=st.integers(1, 99))
def test_no_equity_exactly_at_its_floor_is_a_breach(peak, percent):
    state = portfolio(peak * percent / 100, max_equity=peak)
    assert not take(state, 0, capital_floor=percent / 100)[1].breached


def test_a_peak_that_is_not_positive_has_no_floor():
    assert not take(portfolio(-100, max_equity=0), 0, capital_floor=0.75)[1].breached


def test_a_gap_through_the_floor_is_a_breach_although_the_bar_recovers():
    _, outcome = take(portfolio(**LONG), 2, bar(20_000, 19_899, 20_500), max_drawdown_usd=2500)
    assert (outcome.breached, dollars(outcome.value)) == (True, 97_475)


@pytest.mark.parametrize(
    ("limit", "halted"),
    [
        ({"session_loss_limit": 0.05}, True),
        ({"session_loss_limit": 0.0500001}, False),
        ({"daily_loss_usd": 5000}, True),
        ({"daily_loss_usd": 5000.0001}, False),
    ],
)
def test_a_loss_exactly_at_the_daily_limit_halts(limit, halted):
    assert take(portfolio(100_000, **LONG), 2, bar(close=19_800), **limit)[0].halted == halted


@given(opening=st.integers(1, 10**9), percent=st.integers(1, 99))
def test_any_loss_exactly_at_the_daily_limit_halts(opening, percent):
    state = portfolio(opening * (100 - percent) / 100, session_pnl=-opening * percent / 100)
    assert take(state, 0, session_loss_limit=percent / 100)[0].halted


def test_a_halt_lasts_through_the_first_bar_of_the_next_day():
    state, outcome = take(portfolio(halted=True, session_pnl=-6000), 1, bar(starts_day=True), daily_loss_usd=5000)

    assert (outcome.position, state.halted, dollars(state.session_pnl)) == (0, False, 0)
    assert position_after(state, 1, daily_loss_usd=5000) == 1


def test_a_streak_of_losses_keeps_the_account_flat_for_the_cooldown():
    state, positions = portfolio(**LONG, loss_streak=2), []
    for request in [0, 1, 1, 1]:
        state, outcome = take(state, request, loss_streak_limit=3, cooldown_bars=2)
        positions.append(outcome.position)

    assert (positions, state.loss_streak) == ([0, 0, 0, 1], 0)
