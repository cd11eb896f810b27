import dataclasses
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import foxhunt_jax as fx
from foxhunt_jax.agents.networks import Dense
from foxhunt_jax.agents.ppo import EXPOSURE_TERMS
from tests.conftest import IS_SLOW
from tests.deploy.markets import PRICES, assert_same_as_backtest, by_time, chicago, fed, until, untrained_run

OPENING = "2024-03-05 12:00"


def started(run, rows, time=OPENING, config=None, **options):
    """A policy that has seen the bars up to `time`, and the feed of the rest."""
    history = until(rows, time)
    return fx.Policy.start(run, history, config, **options), by_time(rows.drop(history.index))


def changed(run, **experience):
    return run.config_for_new_bars.override({f"experience.{key}": value for key, value in experience.items()})


def test_orders_are_the_backtests_across_a_weekend_a_roll_and_restarts(run, rows, tmp_path):
    (policy, feed) = started(run, rows)
    orders = []
    for start in range(0, len(feed), 97):
        orders[-1:] = fed(policy, feed[start : start + 97])
        policy.save(tmp_path / "state.json")
        policy = fx.Policy.load(run, tmp_path / "state.json")
    backtest = assert_same_as_backtest(orders, run, rows)
    assert [order.contract for order in orders[:-1]] == list(backtest.bars.contract[1 - len(orders) :])
    assert [order.for_bar for order in orders[:-1]] == [order.as_of for order in orders[1:]]


def test_ties_that_only_rounding_breaks_go_the_same_way_bar_by_bar_as_in_a_backtest(run, rows):
    state = run.final_state
    rng = np.random.default_rng(0)
    actor = state.learner.weights.actor
    kernel, bias = actor.output
    twins = np.float32(kernel[:, :1] * (1 + 1e-7 * rng.normal(size=kernel.shape)))
    twins[:, -EXPOSURE_TERMS:] = 0
    weights = state.learner.weights._replace(actor=actor._replace(output=Dense(twins, 0 * bias)))
    tied = fx.Run(run.path)
    vars(tied)["final_state"] = state._replace(learner=state.learner._replace(weights=weights))

    assert_same_as_backtest(fed(*started(tied, rows)), tied, rows)


@pytest.mark.parametrize("hours", ["08:30-15:00", "17:00-16:00", "17:00-15:45"])
def test_trading_hours_are_those_of_the_bar_that_will_come(run, rows, hours):
    config = changed(run, trading_hours=hours)
    assert_same_as_backtest(fed(*started(run, rows, config=config)), run, rows, config)


def test_a_breach_asks_for_liquidation_and_a_stopped_account_stays_flat(run, rows):
    config = changed(run, max_drawdown_usd=2500, on_breach="stop")
    orders = fed(*started(run, rows, config=config))
    (breach,) = [i for i, order in enumerate(orders) if order.liquidate]
    assert {(order.position, order.held) for order in orders[breach:]} == {(0, 0)}
    assert "first close all that is open" in str(orders[breach])
    assert_same_as_backtest(orders, run, rows, config)


def test_replaying_a_history_gives_the_order_that_feeding_it_does(run, rows):
    orders = {order.as_of: order for order in fed(*started(run, rows, "2024-03-05 09:00"))}
    for time in ["2024-03-05 09:15", "2024-03-05 09:30", "2024-03-08 15:45", "2024-03-10 17:00", "2024-03-12 03:00"]:
        assert fx.predict(until(rows, time), run) == orders[chicago(time)]


def test_the_last_order_before_a_roll_is_for_the_new_contract_at_its_own_price(run, rows):
    policy, _ = started(run, rows, "2024-03-08 15:45")
    order = policy.correct(2)
    assert (order.contract, order.roll_from, order.for_bar) == ("ESM24", "ESH24", chicago("2024-03-10 17:00"))


def test_a_roll_that_was_slept_through_is_still_asked_for_once(run, rows):
    policy, feed = started(run, rows, "2024-03-08 15:30")
    policy.update([*feed[0], *feed[1]])
    assert policy.correct(2).roll_from == "ESH24"
    policy.update(feed[2])
    assert policy.correct(2).roll_from is None


def test_a_limit_price_is_in_the_named_contracts_own_prices(run, rows):
    closes = rows.set_index(["timestamp", "symbol"])["close"]
    priced = [order for order in fed(*started(run, rows)) if order.limit_price is not None]
    for order in priced:
        urgency = ["patient", "normal", "aggressive"].index(order.urgency)
        ticks = np.sign(order.quantity) * (urgency - 2 if order.order_type == "limit" else urgency + 1)
        assert order.limit_price == closes[order.as_of, order.contract.replace("24", "4")] + 0.25 * ticks
    assert {(order.contract, order.order_type) for order in priced} >= {("ESH24", "limit"), ("ESM24", "limit")}


def test_contracts_may_arrive_one_by_one(run, rows):
    policy, feed = started(run, rows)
    for bar in (bar for bars in feed for bar in bars):
        policy.update(bar)
    assert policy.order == fx.predict(rows, run)


def test_a_stitched_feed_is_followed_to_its_next_contract(run, rows):
    stitched = rows[(rows["symbol"] == "ESM4") == (rows["timestamp"] >= chicago("2024-03-07 10:00"))]
    assert_same_as_backtest(fed(*started(run, stitched)), run, stitched)


def test_short_bars_are_resampled_and_an_unfinished_long_one_is_refused(rows, tmp_path):
    run = untrained_run(tmp_path, rows, {"data.resample": "30min"})
    policy = fx.Policy.start(run, until(rows, "2024-03-07 09:15"))
    later = until(rows, "2024-03-12 09:15")
    caught_up = policy.update(later)
    assert dataclasses.replace(caught_up, roll_from=None) == fx.predict(later, run)
    with pytest.raises(fx.InputError, match="last bar of 30min is unfinished"):
        policy.update(until(rows, "2024-03-12 09:30"))
    with pytest.raises(fx.InputError, match=r"start of the bar at .* is missing"):
        policy.update(rows[rows["timestamp"].between(chicago("2024-03-12 09:45"), chicago("2024-03-12 10:45"))])


def test_a_run_keeps_its_costs_and_columns_whatever_its_config_file_a_profile_or_the_bars_say(rows, tmp_path):
    untrained_run(tmp_path, rows, {"instrument.commission": 7, "data.feature_columns": []})
    file = tmp_path / "config.toml"
    file.write_text(file.read_text().replace("commission = 7", "commission = 1"))
    bars = fx.load_bars(rows, "ES", feature_columns=["signal"])
    for config in (None, fx.Config.load("smoketest")):
        trades = fx.Run(tmp_path).backtest(bars, config).trades
        assert trades["commission_usd"].sum() == 7 * trades["contracts_traded"].sum() > 0


def test_bars_read_without_the_stamp_that_training_was_given_bring_a_warning(rows, tmp_path, caplog):
    run = untrained_run(tmp_path, rows, {"data.stamp": "close"})
    run.check_fits(fx.load_bars(rows, "ES", stamp="open"))
    assert not caplog.text
    run.check_fits(fx.load_bars(rows, "ES"))
    assert "one bar off" in caplog.text


def test_a_fresh_account_opens_flat_at_the_last_bar_and_starts_small(run, rows):
    orders = fed(*started(run, rows, "2024-03-07 09:00", fresh=True))
    assert (orders[0].held, orders[0].equity_usd) == (0, 250_000)
    assert max(abs(order.position) for order in orders[:33]) == 1


def test_a_brokers_fill_replaces_the_simulated_one(run, rows):
    policy, _ = started(run, rows, fresh=True)
    close = until(rows, OPENING)["close"].iloc[-1]
    order = policy.correct(3, close - 1)
    assert (order.held, order.equity_usd) == (3, 250_000 + 3 * (50 - 2.25))
    assert order.position == 3  # the hold has begun
    assert policy.correct(3, close - 1) == policy.correct(3) == order
    assert policy.correct(-1).equity_usd == 250_000 - 2.25
    assert policy.correct(0).equity_usd == 250_000


def test_a_broker_that_agrees_changes_nothing(run, rows):
    policy, feed = started(run, rows)
    for bars in feed[:100]:
        order = policy.update(bars)
        assert policy.correct(order.held) == order


def test_a_repeated_bar_changes_nothing(run, rows, tmp_path):
    policy, feed = started(run, rows)
    order = policy.update(feed[0])
    policy.save(tmp_path / "once")
    assert policy.update(feed[0]) == policy.update(until(rows, "2024-03-05 12:15")) == order
    policy.save(tmp_path / "again")
    assert (tmp_path / "once").read_text() == (tmp_path / "again").read_text()


def test_a_missing_bar_is_an_error_unless_nothing_traded(run, rows):
    policy, feed = started(run, rows)
    with pytest.raises(fx.InputError, match=r"ESH24 bar at 2024-03-05 18:15:00\+00:00 is missing"):
        policy.update(feed[1])
    quiet = rows[rows["timestamp"] != chicago("2024-03-05 12:15")]
    assert policy.update(feed[1], allow_gap=True) == fx.predict(until(quiet, "2024-03-05 12:30"), run)


def test_an_order_is_booked_as_it_was_given_when_the_next_bar_comes_late(run, rows):
    policy, feed = started(run, rows, "2024-03-05 14:00", changed(run, trading_hours="08:30-15:00"), fresh=True)
    assert policy.correct(1).position == 1
    order = policy.update(feed[3], allow_gap=True)
    assert (order.held, order.position, order.order_type, order.reason) == (1, 0, "market", "trading_hours")


def test_an_early_close_can_be_announced(run, rows):
    policy, feed = started(run, rows, "2024-03-05 14:00", changed(run, trading_hours="08:30-15:00"), fresh=True)
    policy.correct(1)
    assert policy.expect(chicago("2024-03-05 17:00")).position == 0
    assert policy.update(feed[7]).held == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"timestamp": chicago("2024-03-05 11:45")}, "is stale"),
        ({"timestamp": chicago(OPENING)}, "differs from the one already given"),
        ({"timestamp": chicago("2024-03-05 12:05")}, "Give bars of 900 s"),
        ({"timestamp": "2024-03-05 12:15"}, "has no zone"),
        ({"timestamp": None}, "has no zone|is not a time"),
        ({"symbol": "NQH4"}, "trades ES, and this bar is NQ"),
        ({"symbol": ""}, "Name the contract in all bars"),
        ({"signal": float("nan")}, "feature 'signal' has no number"),
        ({"close": float("nan")}, "not on ES's grid"),
        ({"close": 5000.1}, "not on ES's grid"),
        ({"close": "soon"}, "numbers for open, high, low and close"),
        ({"high": 1}, "is impossible"),
    ],
)
def test_a_bad_bar_is_refused_and_leaves_no_trace(run, rows, change, message):
    policy, feed = started(run, rows)
    with pytest.raises(fx.InputError, match=message):
        policy.update(feed[0][1] | change)
    assert policy.update(feed[0]) == fx.predict(until(rows, "2024-03-05 12:15"), run)


@pytest.mark.parametrize(("noise", "message"), [(np.nan, "weights are not finite"), (1e30, "score that is not finite")])
def test_a_broken_network_gives_no_order(rows, tmp_path, noise, message):
    with pytest.raises(fx.InputError, match=message):
        fx.predict(rows, untrained_run(tmp_path, rows, noise=noise))


@pytest.mark.skipif("FOXHUNT_TEST_DATA" not in os.environ, reason="needs real bars")
@pytest.mark.skipif(not IS_SLOW, reason="it feeds tens of thousands of bars, one at a time")
def test_a_month_of_real_es_gives_the_backtests_orders(tmp_path):
    rows = pd.read_parquet(Path(os.environ["FOXHUNT_TEST_DATA"]) / "long/es_databento_1m_2024_2025.parquet")
    rows = rows[rows["timestamp"].between("2024-11-26", "2024-12-27")][["timestamp", *PRICES, "volume", "symbol"]]
    run = untrained_run(tmp_path / "run", rows, {"data.feature_columns": []})
    policy, feed = started(run, rows, "2024-11-26 17:30")
    orders = fed(policy, feed[:15_000], resume=True, allow_gap=True)
    policy.save(tmp_path / "state.json")
    orders[-1:] = fed(fx.Policy.load(run, tmp_path / "state.json"), feed[15_000:], resume=True, allow_gap=True)
    backtest = assert_same_as_backtest(orders, run, rows)
    assert [order.contract for order in orders[:-1]] == list(backtest.bars.contract[1 - len(orders) :])
    assert {order.contract for order in orders} == {"ESZ24", "ESH25"}
