import numpy as np
import pandas as pd
import pytest

import foxhunt_jax as fx
from foxhunt_jax.readers.joined.other import parse_other
from tests.deploy.markets import PRICES, two_contracts
from tests.readers.samples import flat_bars, minutes, random_walk, write

NAN = pytest.approx(np.nan, nan_ok=True)


def es(stamps, **keys):
    return fx.load_bars(random_walk(stamps), "ES", **keys)


def hours(count, start="2024-01-16 00:00"):
    return pd.date_range(start, periods=count, freq="h", tz="UTC")


def counting(stamps, **columns):
    """Bars whose close rises by 1, 2, 3 and so on, so that a return names the bars that it came from."""
    return flat_bars(stamps, close=10_000.0 + np.arange(len(stamps)).cumsum(), **columns)


def changes(bars, name):
    """The column's new values, by the open of the first bar that has each."""
    column = pd.Series(bars.columns[name], bars.time.strftime("%d %H:%M")).dropna()
    return column[column != column.shift()].to_dict()


def moves(bars, name):
    column = pd.Series(bars.columns[name], bars.time.strftime("%d %H:%M")).dropna()
    return column[column != 0].to_dict()


def refusal(bars, source, **keys):
    with pytest.raises(fx.InputError) as caught:
        fx.join(bars, source, **keys)
    return str(caught.value)


def test_a_market_of_the_same_bar_size_gives_its_return_its_volume_and_its_own_columns(tmp_path):
    nq = counting(minutes(4), Imbalance=[0.5, 0.25, 0, 1]).assign(volume=[5, 6, 7, 8])
    nq.to_csv(tmp_path / "NQ.csv.gz", index=False)

    bars = fx.join(es(minutes(4)), tmp_path / "NQ.csv.gz")

    assert bars.read_with.joined_columns == ("nq.return", "nq.volume", "nq.imbalance")
    assert bars.columns["nq.return"].tolist() == [NAN, 1, 2, 3]
    assert bars.columns["nq.volume"].tolist() == [NAN, 6, 7, 8]
    assert bars.columns["nq.imbalance"].tolist() == [0.5, 0.25, 0, 1]


def test_an_hourly_bar_reaches_minute_bars_only_as_it_closes():
    bars = fx.join(es(minutes(150, "2024-01-16 01:00")), counting(hours(5)), name="x")
    assert moves(bars, "x.return") == {"16 01:59": 1, "16 02:59": 2}


def test_minute_bars_add_up_over_resampled_ones():
    bars = fx.join(es(minutes(15), resample="5min"), counting(minutes(20)), name="x")
    assert bars.columns["x.return"].tolist() == [NAN, 5 + 6 + 7 + 8 + 9, 10 + 11 + 12 + 13 + 14]
    assert bars.columns["x.volume"].tolist() == [NAN, 5, 5]


def test_a_short_bar_closes_as_the_next_one_opens():
    opens = hours(4, "2024-01-16 15:00").insert(0, pd.Timestamp("2024-01-16 14:30Z"))
    other = flat_bars(minutes(300), number=np.arange(300))
    assert fx.join(es(opens), other, name="x").columns["x.number"].tolist() == [29, 89, 149, 209, 269]


def test_the_other_files_vendor_and_zone_place_its_bars(tmp_path):
    ninjatrader = "".join(
        f"20240116 09{31 + i}00;{close};{close};{close};{close};9\n" for i, close in enumerate([50, 51, 53])
    )
    path = write(tmp_path, ninjatrader, "other.txt")

    in_its_own_zone = fx.join(es(minutes(3), timezone="America/Chicago"), path, timezone="America/New_York")
    in_that_of_the_bars = fx.join(es(minutes(3), timezone="America/New_York"), path)

    assert in_its_own_zone.columns["other.return"].tolist() == [NAN, 1, 2]
    assert in_that_of_the_bars.columns["other.return"].tolist() == [NAN, 1, 2]
    assert f"--with {path},timezone=" in refusal(es(minutes(3)), path)


def test_the_stamp_of_the_traded_bars_is_not_taken_for_the_other_files():
    bars = es(minutes(3, "2024-01-16 14:31"), stamp="close")
    assert fx.join(bars, counting(minutes(5)), name="x").columns["x.return"].tolist() == [NAN, 1, 2]


DAYS = ["2024-01-16", "2024-01-17", "2024-01-18"]
DAILY_FORMS = {
    "dates": DAYS,
    "midnights in UTC": [f"{day}T00:00:00Z" for day in DAYS],
    "midnights in New York": [f"{day} 00:00:00-05:00" for day in DAYS],
    "American dates": ["01/16/2024", "01/17/2024", "01/18/2024"],
}


@pytest.mark.parametrize("form", DAILY_FORMS)
def test_a_date_is_known_once_it_has_ended_in_chicago(form, tmp_path):
    rows = "".join(f"{day};{value}\n" for day, value in zip(DAILY_FORMS[form], ["13,5", "14,5", "15,5"], strict=True))
    path = write(tmp_path, f"The VIX, daily\n\nObservation_Date;Level\n{rows}", "vix.csv")
    assert changes(fx.join(es(hours(72)), path), "vix.level") == {"17 05:00": 13.5, "18 05:00": 14.5}


def test_a_date_ends_in_the_zone_that_is_given_for_its_file():
    nikkei = pd.DataFrame({"date": DAYS, "level": [1, 2, 3]})
    bars = fx.join(es(hours(48)), nikkei, name="n", timezone="Asia/Tokyo")
    assert changes(bars, "n.level") == {"16 14:00": 1, "17 14:00": 2}


def test_daily_bars_of_an_index_give_its_level_too_and_only_after_their_date():
    vix = counting(DAYS).drop(columns="volume").assign(**{"Adj Close": 1.0})
    bars = fx.join(es(hours(72)), vix, name="vix")
    assert bars.read_with.joined_columns == ("vix.return", "vix.close")
    assert changes(bars, "vix.close") == {"17 05:00": 10_000, "18 05:00": 10_001}


def test_a_bar_of_a_utc_day_is_not_known_before_that_ends_whatever_its_markets_zone():
    daily = counting(DAILY_FORMS["midnights in UTC"])
    bars = fx.join(es(hours(60)), daily, name="x", timezone="Asia/Tokyo")
    assert moves(bars, "x.return") == {"17 23:00": 1}


def test_weekly_bars_that_are_dated_by_their_monday_wait_for_the_weeks_end():
    weekly = counting(["2024-01-01", "2024-01-08", "2024-01-15", "2024-01-22"])
    assert moves(fx.join(es(hours(24 * 8)), weekly, name="w"), "w.return") == {"22 05:00": 2}


def test_daily_bars_do_not_see_another_markets_row_of_their_own_date():
    days = pd.bdate_range("2024-01-16", periods=4).strftime("%Y-%m-%d")
    bars = fx.join(es(days), pd.DataFrame({"date": days, "level": [1, 2, 3, 4]}), name="x")
    assert bars.columns["x.level"].tolist() == [NAN, 1, 2, 3]


def test_daily_bars_see_intraday_ones_up_to_the_end_of_their_session():
    other = flat_bars(hours(72), hour=np.arange(72))
    assert fx.join(es(DAYS), other, name="x").columns["x.hour"].tolist() == [21, 45, 69]  # to 16:00 in Chicago


def test_a_signal_that_is_stamped_like_the_bars_stays_with_its_own_bar():
    signals = pd.DataFrame({"timestamp": minutes(4), "signal": [1, 2, 3, 4]})
    assert fx.join(es(minutes(4)), signals, name="my").columns["my.signal"].tolist() == [1, 2, 3, 4]
    assert fx.join(es(minutes(3)), signals, name="my", stamp="close").columns["my.signal"].tolist() == [2, 3, 4]


def test_closes_alone_are_bars_and_so_wait_for_their_close():
    closes = counting(hours(5))[["timestamp", "close"]]
    bars = fx.join(es(minutes(150, "2024-01-16 01:00")), closes, name="x")
    assert moves(bars, "x.return") == {"16 01:59": 1, "16 02:59": 2}


def test_a_delay_holds_a_report_back_and_shows_in_its_name(tmp_path):
    report = (
        'Week ending,Crude,Note\n"Jan 05, 2024","432,403",a\n"Jan 12, 2024","429,911",b\n"Jan 19, 2024","420,678",c\n'
    )
    path = write(tmp_path, report, "eia.csv")
    bars = es(hours(24 * 5))

    delayed = fx.join(bars, path, delay="5d", decimal=".")

    assert changes(delayed, "eia.crude+5d") == {"16 00:00": 432_403, "18 05:00": 429_911}
    assert [warning for warning in delayed.warnings if "eia" in warning] == [
        f"{path}: the column 'Note' holds no numbers, and is left out"
    ]
    assert "the policy sees the future" in fx.join(bars, path, decimal=".").warnings[-1]


def test_a_blank_cell_keeps_the_value_before_it_and_the_order_of_rows_does_not_matter(tmp_path):
    path = write(tmp_path, "DATE,A,B\n2024-01-18,3,30\n2024-01-17,.,20\n2024-01-16,1,10\n", "f.csv")
    bars = fx.join(es(hours(96)), path)
    assert changes(bars, "f.a") == {"17 05:00": 1, "19 05:00": 3}
    assert changes(bars, "f.b") == {"17 05:00": 10, "18 05:00": 20, "19 05:00": 30}


def test_one_column_with_no_header_is_called_value(tmp_path):
    path = write(tmp_path, "2024-01-16,1.5\n2024-01-17,2.5\n", "f.csv")
    assert changes(fx.join(es(hours(60)), path), "f.value") == {"17 05:00": 1.5, "18 05:00": 2.5}


@pytest.fixture(scope="module")
def rolling_market():
    """Two overlapping contracts 60 points apart, of a root with no preset and with prices on no grid."""
    rows = two_contracts()
    return rows.assign(symbol=rows["symbol"].str.replace("ES", "FX"), **{name: rows[name] * 1.001 for name in PRICES})


def test_a_roll_makes_no_jump_in_a_market_with_no_preset(rolling_market):
    traded = fx.load_bars(two_contracts(), "ES")

    change = fx.join(traded, rolling_market).columns["fx.return"]

    first_day = np.count_nonzero(traded.trading_day == traded.trading_day[0])
    assert traded.is_roll.sum() == 1
    assert np.isnan(change[:first_day]).all()  # its contract is chosen by its own volume
    np.testing.assert_allclose(change[first_day:], np.diff(traded.close)[first_day - 1 :] * 0.25 * 1.001, atol=1e-8)
    assert "has rolls" in refusal(traded, rolling_market, columns="close")


def test_no_value_changes_when_the_rows_that_close_later_are_taken_away(rolling_market):
    traded = fx.load_bars(two_contracts(), "ES")
    whole = fx.join(traded, rolling_market).columns
    roll = int(traded.is_roll.argmax())

    for cut in (100, roll - 50, roll, roll + 1, roll + 2, len(traded) - 3):
        so_far = rolling_market[rolling_market["timestamp"] <= traded.time[cut - 1]]
        for name, values in fx.join(traded[:cut], so_far).columns.items():
            np.testing.assert_array_equal(values, whole[name][:cut])


def test_hidden_rolls_are_refused_in_a_file_that_is_named_for_a_preset(tmp_path):
    time = hours(24 * 365, "2024-01-01")
    rolls = pd.to_datetime(["2024-03-12", "2024-06-12", "2024-09-12", "2024-12-12"], utc=True)
    nq = random_walk(time, start=17_000.0, seed=1)
    nq[PRICES] += 250.0 * rolls.searchsorted(time, side="right")[:, None]
    nq.to_parquet(tmp_path / "nq.parquet")
    bars = es(time, rolls="none")

    stated = fx.join(bars, tmp_path / "nq.parquet", rolls=[roll.isoformat() for roll in rolls])

    assert "nq.parquet,rolls=" in refusal(bars, tmp_path / "nq.parquet")
    assert np.nanmax(np.abs(stated.columns["nq.return"])) < 10


def test_one_root_is_chosen_from_a_file_of_several():
    both = pd.concat([counting(minutes(3), symbol="NQH4"), flat_bars(minutes(3), symbol="YMH4")])
    assert fx.join(es(minutes(3)), both, instrument="NQ").columns["nq.return"].tolist() == [NAN, 1, 2]
    assert "the keyword instrument=" in refusal(es(minutes(3)), both)


def test_a_file_that_ends_early_is_refused_unless_its_values_are_said_to_hold():
    bars = es(hours(24 * 4))
    other = random_walk(hours(24 * 3 + 12))

    assert "ends early: the last value of x.return is known at 2024-01-19 12:00 UTC" in refusal(bars, other, name="x")
    assert "ends early" in refusal(bars, other, name="x", max_age="11h")
    assert "its last values stand" in " ".join(fx.join(bars, other, name="x", max_age="12h").warnings)


def test_a_market_that_has_closed_for_the_weekend_has_not_ended_early():
    time = hours(24 * 13, "2024-01-22")
    is_open = (time.hour >= 14) & (time.hour < 21) & (time.day_of_week < 5)
    bars = fx.join(es(time), random_walk(time[is_open]).drop(columns="volume"), name="x")
    assert [warning for warning in bars.warnings if "ends" in warning] == []


def test_a_long_hole_is_refused_and_a_day_without_rows_is_noted():
    time = hours(24 * 20)
    bars = es(time)
    other = random_walk(time, seed=1)

    long_hole = other[(time < "2024-01-20") | (time >= "2024-01-27")]
    short_hole = other[(time < "2024-01-23") | (time >= "2024-01-25")]

    assert "no value from 2024-01-20 00:00 UTC to 2024-01-27 01:00 UTC" in refusal(bars, long_hole, name="x")
    assert "nothing new in 1 of the bars' trading days" in " ".join(fx.join(bars, short_hole, name="x").warnings)


def test_bars_before_the_other_file_begins_have_no_value_and_are_counted():
    bars = fx.join(es(hours(120)), random_walk(hours(48, "2024-01-19")), name="x")
    assert np.isnan(bars.columns["x.return"]).tolist() == [True] * 73 + [False] * 47
    assert "cannot use the first 72 bars" in " ".join(bars.warnings)


def test_a_column_that_never_changes_is_no_feature():
    bars = fx.join(es(minutes(4)), counting(minutes(4), oi=0), name="x")
    assert bars.read_with.joined_columns == ("x.return",)
    assert "x.oi never changes, and so is no feature" in bars.warnings


BAD_SERIES = {
    "date,a\n2024-01-16,1\n2024-01-16,2\n2024-01-17,3\n": "a has two different values at 2024-01-16",
    "date,a\n2024-01-15,1\n2024-01-16,oops\n2024-01-17,3\n": "line 3: a is 'oops'",
    "date,a,A\n2024-01-15,1,2\n2024-01-16,3,4\n": "two columns that would both be 'f.a'",
    "date,a\n2024-01-15,1\n": "only one value",
    "date,a\n2024-01-15,\n2024-01-16,\n": "no column of numbers",
    "2024-01-15,1,2\n2024-01-16,3,4\n": "has no header",
    "a,b\n1,2\n3,4\n": "no time column",
    "timestamp,a\n2024-01-16 09:30,1\n2024-01-16 10:30,2\n": "no time zone",
    "date,a\n2025-01-15,1\n2025-01-16,2\n": "does not overlap",
}


@pytest.mark.parametrize("text", BAD_SERIES)
def test_a_bad_series_is_refused_with_the_cause(text, tmp_path):
    assert BAD_SERIES[text] in refusal(es(hours(48)), write(tmp_path, text, "f.csv"))


def test_a_frame_needs_a_name():
    assert 'name="nq"' in refusal(es(minutes(3)), counting(minutes(3)))


def test_settings_follow_a_files_name_and_may_hold_commas():
    other = parse_other("a,b.csv,columns=return,close,decimal=,,rolls=2024-03-11,2024-06-16,name=NQ")
    assert (other.source, other.settings.name, other.settings.columns) == ("a,b.csv", "nq", ("return", "close"))
    assert (other.reading.decimal, other.reading.rolls) == (",", ("2024-03-11", "2024-06-16"))


def test_bars_of_uneven_length_are_refused_until_their_stamp_is_given():
    stamps = minutes(900)[np.random.default_rng(0).integers(1, 5, 200).cumsum()]

    assert "when each closed is not known" in refusal(es(minutes(900)), counting(stamps), name="v")
    joined = fx.join(es(minutes(900)), counting(stamps), name="v", stamp="close")
    closed = stamps.searchsorted(joined.time + pd.Timedelta("1min"), side="right")
    seen = np.nancumsum(joined.columns["v.return"])
    assert seen[-1] == sum(range(200)) and (seen <= closed * (closed - 1) / 2).all()
