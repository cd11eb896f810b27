"""The live account beside a broker: missed bars, equity, liquidation and the cap. A point of ES is $50 a contract."""

import json

import pytest

import foxhunt_jax as fx
from tests.deploy.markets import after, by_time, march_until

OPENED = 250_000 - 4 * 2.25  # with 4 contracts booked at the close
LIQUIDATION = 4 * (2.25 + 12.5)
FALL = [-1.0] * 20


@pytest.fixture(scope="module")
def history(rows):
    return march_until(rows)


def limits(daily=100_000, drawdown=100_000, **others):
    """Both limits are always on, so that all these tests share their compiled code."""
    keys = {"daily_loss_usd": daily, "max_drawdown_usd": drawdown, **others}
    return fx.Config.checked({"experience": keys})


def holding(run, history, position, config=None):
    """The hold has just begun, so the order that stands is to keep the position."""
    policy = fx.Policy.start(run, history, config or limits(), fresh=True)
    policy.correct(position)
    return policy


def outline(order):
    return order.held, order.position, order.reason, order.equity_usd


def test_a_loss_in_missed_bars_is_booked_and_halts_the_day(predict, history):
    options = "--state es.json --set experience.daily_loss_usd=2000 --set experience.max_drawdown_usd=9000 --position 4"
    predict(history, f"{options} --fresh")
    assert predict(after(history, FALL), options) == (
        0,
        "Sell 4 ESH24, market in the bar that opens at 2024-03-07 20:15:00 UTC.\n"
        "Position: 0 (daily_limit), from 4. Equity: $245,991.00.\n",
    )


@pytest.mark.parametrize("way", ["with its position", "without it", "in a later call", "a bar at a time"])
def test_the_position_stands_through_missed_bars_however_they_are_given(run, history, tmp_path, way):
    policy = holding(run, history, 4, limits(daily=2000))
    missed = after(history, FALL)
    for bars in by_time(missed) if way == "a bar at a time" else [missed]:
        policy.update(bars)
    if way in ("in a later call", "a bar at a time"):
        policy.save(tmp_path / "es.json")
        policy = fx.Policy.load(run, tmp_path / "es.json", limits(daily=2000))
    order = policy.order if way == "without it" else policy.correct(4)
    assert outline(order) == (4, 0, "daily_limit", OPENED - 4000)


def test_a_replayed_account_is_booked_as_lived_once_the_broker_reports(run, history):
    policy = fx.Policy.start(run, history, limits())
    before = policy.order
    policy.update(after(history, FALL))
    assert policy.correct(before.held).equity_usd == before.equity_usd - 1000 * before.held


def test_a_drawdown_in_missed_bars_liquidates_though_the_price_came_back(run, history):
    policy = holding(run, history, 4, limits(drawdown=2000))
    policy.update(after(history, [10.0, -15.0, 5.0]))
    order = policy.correct(4)
    assert order.liquidate and outline(order) == (0, 0, "liquidated", OPENED - LIQUIDATION)


def test_a_halt_that_was_slept_through_still_closes_the_position_the_next_day(run, history):
    policy = holding(run, history, 4, limits(daily=2000))
    missed = after(history, [-12.0, 12.0, *[0.0] * 33])
    policy.update(missed[missed["timestamp"].dt.hour != 22])  # the daily break
    order = policy.correct(4)
    assert (order.order_type, order.quantity, order.reason, order.equity_usd) == ("market", -4, "daily_limit", OPENED)


@pytest.mark.parametrize(
    ("before", "report", "equity"),
    [
        (4, {"position": 0}, OPENED - 4000 - 9),
        (4, {"position": 0, "points": -5}, OPENED - 1000 - 9),
        (4, {"position": 0, "equity": 249_500}, 249_500),
        (1, {"position": 4}, OPENED - 50 - 4 * 950),
    ],
)
def test_a_change_that_was_never_ordered_is_booked_at_its_worse_time_unless_told(run, history, before, report, equity):
    policy = holding(run, history, before)
    policy.update(after(history, FALL))
    price = history["close"].iloc[-1] + report["points"] if "points" in report else None
    assert policy.correct(report["position"], price, equity=report.get("equity")).equity_usd == equity


def test_the_brokers_equity_sets_the_days_loss_and_the_drawdown(run, history):
    policy = holding(run, history, 4, limits(daily=1000, drawdown=2000))
    policy.update(after(history, [0.0]))
    assert outline(policy.correct(4, equity=248_900)) == (4, 0, "daily_limit", 248_900)
    order = policy.correct(equity=247_900)
    assert order.liquidate and outline(order) == (0, 0, "liquidated", 247_900 - LIQUIDATION)
    assert outline(policy.correct(equity=249_900)) == (4, 4, "signal", 249_900)


def after_a_bad_close(run, history, bars):
    """Long 4, after a close that was 30 points too high. Its correction opens the next bar $6,000 lower."""
    policy = holding(run, history, 4, limits(drawdown=2000))
    policy.update(after(history, [30.0]), accept="move")
    policy.correct(4, equity=OPENED)
    assert policy.update(after(history, [0.0] * (1 + bars)), accept="correction").liquidate
    return policy


@pytest.mark.parametrize("bars", [1, 2])
@pytest.mark.parametrize("position", [4, None, 0])
def test_the_brokers_equity_decides_on_a_breach_from_a_bad_close(run, history, bars, position):
    policy = after_a_bad_close(run, history, bars)
    order = policy.correct(position, equity=249_900)
    held = 4 if position is None else position
    assert (order.liquidate, order.held, order.equity_usd) == (False, held, 249_900)
    assert order.reason != "liquidated"
    assert policy.correct(equity=247_000).reason == "liquidated"


@pytest.mark.parametrize("volume", [0, 1000], ids=["trapped", "not done"])
def test_a_breach_from_an_earlier_call_stays_whatever_the_equity(run, history, volume):
    policy = holding(run, history, 4, limits(drawdown=2000))
    bars = after(history, [-12.0, 12.0])
    policy.update(bars[:1].assign(volume=volume).to_dict("records"))
    policy.correct(4, equity=OPENED - 2400)
    policy.update(bars[1:].to_dict("records"))
    order = policy.correct(4, equity=OPENED)
    assert order.liquidate and outline(order) == (0, 0, "liquidated", OPENED - LIQUIDATION)


def test_a_fill_must_be_near_the_new_bars(run, history):
    policy = holding(run, history, 4)
    before = policy.update(after(history, [2.0]))
    close = history["close"].iloc[-1]
    for points in [270, 7.5, -5.5, float("nan"), float("inf")]:
        with pytest.raises(fx.InputError, match=f"far from the prices .* {close - 0.25:g} to {close + 2.25:g}"):
            policy.correct(0, close + points)
        assert policy.order == before
    for points in [7.25, -5.25]:
        assert policy.correct(0, close + points).equity_usd == OPENED + 200 * points - 9


def test_a_negative_equity_has_its_sign_before_the_dollar(run, history):
    policy = holding(run, history, 0)
    policy.update(after(history, [0.0]))
    assert "Equity: -$50,034.00." in str(policy.correct(0, equity=-50_034))


def test_the_brokers_equity_sets_the_peak(run, history):
    policy = holding(run, history, 4, limits(drawdown=2000))
    (first, second) = by_time(after(history, [0.0, 0.0]))
    policy.update(first)
    policy.correct(4, equity=253_000)
    policy.update(second)
    assert policy.correct(4, equity=250_900).liquidate


def test_a_fresh_account_opens_with_the_brokers_equity(predict, history):
    order = json.loads(predict(history, "--state es.json --fresh --position 1 --equity 50000 --json")[1])
    assert (order["equity_usd"], order["reason"]) == (50_000, "signal")
    for equity, message in [("500000", "far above the $50,050.00"), ("nan", "The equity cannot be nan")]:
        status, printed = predict(after(history, [1.0]), f"--state es.json --position 1 --equity {equity}")
        assert status == 2 and message in printed


def test_a_liquidated_account_stays_flat_through_restarts_until_it_is_resumed(predict, history):
    options = "--state es.json --set experience.daily_loss_usd=9000 --set experience.max_drawdown_usd=2000"
    options += " --set experience.on_breach=restart"
    bars = after(history, [-12.0, *[0.25] * 10])
    predict(history, f"{options} --fresh --position 4")
    status, printed = predict(bars[:1], f"{options} --position 4 --resume")
    assert status == 2 and "this one is trading" in printed
    assert "first close all that is open" in predict(bars[:1], f"{options} --position 4")[1]
    printed = predict(bars[:9], f"{options} --position 0")[1]
    assert "Position: 0 (liquidated), from 0. Equity: $247,532.00." in printed and "pass --resume once" in printed
    assert "(signal), from 0. Equity: $247,532.00." in predict(bars[:10], f"{options} --position 0 --resume")[1]
    assert "(signal)" in predict(bars, f"{options} --position 0")[1]


def test_a_liquidation_that_was_not_done_is_asked_for_again_and_its_loss_grows(run, history):
    policy = holding(run, history, 4, limits(drawdown=2000))
    for bars in by_time(after(history, [-12.0, -4.0, -4.0])):
        policy.update(bars)
        order = policy.correct(4)
        assert order.liquidate
    assert order.equity_usd == OPENED - 4000 - LIQUIDATION


def test_a_liquidation_is_booked_at_the_brokers_price(run, history):
    policy = holding(run, history, 4, limits(drawdown=2000))
    (first, second) = by_time(after(history, [-12.0, -4.0]))
    policy.update(first)
    policy.update(second)
    order = policy.correct(0, history["close"].iloc[-1] - 15)
    assert not order.liquidate and outline(order) == (0, 0, "liquidated", OPENED - 3000 - 9)


def test_a_replayed_history_stops_at_its_first_liquidation(run, rows):
    policy = fx.Policy.start(run, rows, limits(drawdown=500, on_breach="restart"))
    assert outline(policy.order)[:3] == (0, 0, "liquidated")
    assert policy.order.equity_usd == fx.predict(rows, run, limits(drawdown=500, on_breach="stop")).equity_usd
    assert policy.resume().reason == "signal"


def test_a_position_after_a_liquidation_is_closed_whatever_the_hold_says(run, rows):
    order = fx.Policy.start(run, rows, limits(drawdown=500)).correct(-3)
    assert (order.quantity, order.order_type, order.reason) == (3, "market", "liquidated")


@pytest.mark.parametrize("position", [400, 5, -5])
def test_a_position_over_the_cap_is_cut_to_it_at_the_market(run, history, position):
    policy = holding(run, history, position)
    cap = 4 if position > 0 else -4
    order = policy.order
    assert (order.position, order.quantity, order.order_type) == (cap, cap - position, "market")
    assert (order.reason, order.limit_price) == ("position_cap", None)
    assert policy.update(after(history, [0.0])).held == cap
    assert policy.correct(position).position == cap


def test_a_position_outside_trading_hours_is_closed_whatever_its_size(run, history):
    order = holding(run, history, 400, limits(trading_hours="10:00-15:00")).order
    assert (order.quantity, order.order_type, order.reason) == (-400, "market", "trading_hours")


def test_a_bar_with_no_volume_fills_no_order_as_in_a_backtest(run, rows):
    march = march_until(rows, "2024-03-08 09:00")
    march = march.assign(volume=march["volume"].where(march.index % 3 > 0, 0))
    policy = fx.Policy.start(run, march[:100])
    for bars in by_time(march[100:]):
        policy.update(bars)
    assert policy.order == fx.predict(march, run)
