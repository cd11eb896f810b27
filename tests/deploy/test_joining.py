import json

import numpy as np
import pandas as pd
import pytest

import foxhunt_jax as fx
from tests.deploy.markets import PRICES, assert_same_as_backtest, by_time, chicago, until, untrained_run

OPENING = "2024-03-08 14:00"
VIX = pd.DataFrame({"date": pd.bdate_range("2024-02-26", "2024-03-13"), "level": 13.0 + np.arange(13) % 4})


@pytest.fixture(scope="module")
def nq(rows):
    """It rolls when ES does."""
    walk = np.random.default_rng(2).integers(-40, 41, len(rows) // 2).cumsum().repeat(2) * 0.25
    nq = rows.drop(columns=["signal", "decoy"]).assign(symbol=rows["symbol"].str.replace("ES", "NQ"))
    return nq.assign(**{name: nq[name] + walk + 12_000 for name in PRICES})


@pytest.fixture(scope="module")
def joined_rows(rows, nq):
    """The rows with the joined columns in them, as a backtest gets them."""
    bars = fx.join(fx.join(fx.load_bars(rows, "ES"), nq), VIX, name="vix")
    columns = bars.to_frame()[list(bars.read_with.joined_columns)]
    return rows.join(columns, on="timestamp")


@pytest.fixture(scope="module")
def run(joined_rows, tmp_path_factory):
    settings = {"data.feature_columns": [], "data.joined_columns": ["nq.return", "nq.volume", "vix.level"]}
    return untrained_run(tmp_path_factory.mktemp("joined") / "run", joined_rows, settings, noise=1.0)


def latest(nq, time):
    """What a feed has at the close of the bar that opens at `time`: a week of NQ, and the dates before today."""
    today = time.tz_convert("America/Chicago") + pd.Timedelta(minutes=15)
    is_recent = nq["timestamp"].between(time - pd.Timedelta(days=6), time)
    return {"nq": nq[is_recent], "vix": VIX[VIX["date"] < str(today.date())]}


def started(run, rows, nq):
    return fx.Policy.start(run, until(rows, OPENING), others=latest(nq, chicago(OPENING)))


def test_orders_are_the_backtests_across_a_weekend_and_a_roll_of_both_markets(run, rows, nq, joined_rows):
    rows = until(rows, "2024-03-11 08:00")
    policy = started(run, rows, nq)
    orders = [policy.order]
    for bars in by_time(rows[rows["timestamp"] > chicago(OPENING)]):
        orders.append(policy.update(bars, others=latest(nq, bars[0]["timestamp"])))

    assert_same_as_backtest(orders, run, joined_rows.loc[rows.index])
    whole = fx.Policy.start(run, joined_rows.loc[rows.index])
    np.testing.assert_array_equal(policy.observation["features"], whole.observation["features"])


def test_a_return_spans_a_bar_that_only_the_back_contract_has(run, rows, nq):
    end = "2024-03-08 14:30"
    is_untraded = (rows["timestamp"] == chicago("2024-03-08 14:15")) & (rows["symbol"] == "ESH4")
    given = until(rows[~is_untraded], end)
    policy = started(run, rows, nq)

    policy.update(given, others=latest(nq, chicago(end)), allow_gap=True)

    whole = fx.Policy.start(run, given, others=latest(nq, chicago(end)))
    np.testing.assert_array_equal(policy.observation["features"], whole.observation["features"])


def test_a_feed_that_lags_is_refused_unless_nothing_traded(run, rows, nq):
    policy = started(run, rows, nq)
    bars = until(rows, "2024-03-08 14:15")
    lagging = latest(nq, chicago(OPENING))

    with pytest.raises(fx.InputError, match="behind the bars: its row that is known at 2024-03-08 20:30"):
        policy.update(bars, others=lagging)
    with pytest.raises(fx.InputError, match="behind the bars"):
        fx.Policy.start(run, bars, others=lagging)
    assert policy.update(bars, others=lagging, allow_gap=True).as_of == chicago("2024-03-08 14:15")


def test_yesterdays_row_of_a_daily_series_must_be_there(run, rows, nq):
    others = latest(nq, chicago(OPENING)) | {"vix": VIX[VIX["date"] < "2024-03-07"]}
    with pytest.raises(fx.InputError, match="known at 2024-03-08 06:00"):
        fx.Policy.start(run, until(rows, OPENING), others=others)


def test_the_other_market_must_reach_back_to_the_last_bar_that_was_seen(run, rows, nq):
    policy = started(run, rows, nq)
    march = nq[(nq["symbol"] == "NQH4") & (nq["timestamp"] > chicago(OPENING))]
    with pytest.raises(fx.InputError, match=r"begins too late to give nq\.return"):
        policy.update(until(rows, "2024-03-08 14:30"), others={"nq": march, "vix": VIX})


def test_an_update_without_the_joined_files_names_the_cure(run, rows, nq):
    with pytest.raises(fx.InputError, match=r"needs the joined columns vix\.level.*--with FILE,name=vix"):
        started(run, rows, nq).update(until(rows, "2024-03-08 14:15"), others={"nq": nq})


def test_predict_with_a_state_file_gives_the_order_of_a_replay(predict, rows, nq):
    nq.to_csv("nq_today.csv", index=False)
    VIX.to_csv("vix.csv", index=False)
    options = "--json --with nq_today.csv,name=nq --with vix.csv"
    later = until(rows, "2024-03-12 09:00")

    predict(until(rows, "2024-03-11 09:00"), f"{options} --state state.json")
    status, resumed = predict(later[-400:], f"{options} --state state.json")

    assert status == 0
    assert json.loads(resumed) == json.loads(predict(later, options)[1])
    assert predict(later)[0] == 2
    assert "They have nq_today.return" in predict(later, "--with nq_today.csv --with vix.csv")[1]
