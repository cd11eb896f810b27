import numpy as np
import pandas as pd
import polars as pl
import pytest

from foxhunt_jax.data.load import load_bars
from foxhunt_jax.data.positions import load_positions
from foxhunt_jax.errors import InputError
from tests.data.samples import flat_bars, minutes, write

BARS = load_bars(flat_bars(minutes(5)), "ES")
CLEAN = "timestamp,position\n2024-01-16 14:31:00Z,2\n2024-01-16 14:33:00Z,-1\n"
STANDING = [0, 2, 2, -1, -1]


def requests(source, bars=BARS, **keys):
    return load_positions(source, bars, **keys).request[:, 0].tolist()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.partition("\n")[2],
        CLEAN.replace(",", ";").replace(";2", ";2,0").upper().encode("utf-16"),
        CLEAN.replace("-1\n", "(1)\n"),
        "My trades\n\nDate,Time,Position,Note\n01/16/2024,09:33 EST,-1,out\n,,,\n01/16/2024,09:31 EST,+2,in\nEnd\n",
        CLEAN + CLEAN,
    ],
)
def test_a_row_stands_until_the_next_however_the_file_was_saved(tmp_path, content):
    assert requests(write(tmp_path, content)) == STANDING


@pytest.mark.parametrize(
    "source",
    [
        np.array(STANDING, float),
        STANDING,
        pd.Series(STANDING),
        pd.Series(STANDING, BARS.time),
        pd.Series([2, -1], BARS.time[[1, 3]].tz_convert("Asia/Tokyo")),
        pd.DataFrame({"timestamp": BARS.time[[1, 3]], "position": [2.0, -1.0]}),
        pl.DataFrame({"position": STANDING}),
    ],
)
def test_arrays_series_and_frames_give_the_same_requests(source):
    assert requests(source) == STANDING


def test_a_stamp_between_bars_waits_for_the_next():
    assert requests(pd.Series([1], [pd.Timestamp("2024-01-16 14:31:01Z")])) == [0, 0, 1, 1, 1]


def test_positions_begin_at_the_first_bar_where_a_row_stands():
    assert load_positions(pd.Series([0, 1], BARS.time[[2, 3]]), BARS).first == 2
    assert load_positions(STANDING, BARS).first == 0


def test_orders_stand_with_their_row_and_default_to_market_and_normal():
    frame = pd.DataFrame(
        {"position": 1, "Order Type": ["IOC", "limit"], "urgency": ["patient", None]}, BARS.time[[1, 3]]
    )
    positions = load_positions(frame, BARS)
    assert (positions.order_type.tolist(), positions.urgency.tolist()) == ([0, 2, 2, 1, 1], [1, 0, 0, 1, 1])


def test_each_column_is_a_strategy(tmp_path):
    positions = load_positions(write(tmp_path, "time,fast,20\n2024-01-16T14:33Z,1,-300\n"), BARS)
    assert (positions.names, positions.request.tolist()) == (("fast", "20"), [[0, 0]] * 3 + [[1, -300]] * 2)


def test_an_integer_array_is_not_copied():
    array = np.zeros((5, 3), np.int64, order="F")
    assert load_positions(array, BARS).request is array


@pytest.mark.parametrize("order", "CF")
def test_floats_are_narrowed_and_a_fraction_is_found_in_any_chunk(order):
    array = np.ones((5, 70_000), order=order)
    assert load_positions(array, BARS).request.dtype == np.int8
    array[3, 69_000] = 0.5
    with pytest.raises(InputError, match="row 4, strategy 69000"):
        load_positions(array, BARS)


def test_times_with_no_zone_take_the_one_given_for_the_bars():
    naive = pd.Series([1], [pd.Timestamp("2024-01-16 08:32")])
    assert requests(naive, load_bars(flat_bars(minutes(5)), "ES", timezone="America/Chicago")) == [0, 0, 1, 1, 1]
    assert requests(naive, timezone="America/Chicago") == [0, 0, 1, 1, 1]


def test_positions_name_opens_even_if_the_bars_file_named_closes():
    bars = load_bars(flat_bars(minutes(5, "2024-01-16 14:31")), "ES", stamp="close")
    late = pd.Series([1], [pd.Timestamp("2024-01-16 14:32Z")])
    assert requests(late, bars) == [0, 0, 1, 1, 1]
    assert requests(late, bars, stamp="close") == [0, 1, 1, 1, 1]


def test_a_date_names_the_trading_day_of_daily_bars():
    bars = load_bars(flat_bars(pd.date_range("2024-01-16 12:00Z", periods=6, freq="8h")), "ES", resample="1d")
    assert requests(pd.DataFrame({"date": ["2024-01-17"], "position": 1}), bars) == [0, 1, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace(",2", ",0.5"), "line 2: position is '0.5', which is not a whole number"),
        (CLEAN.replace(",-1", ","), "line 3: position is empty"),
        (CLEAN.replace(",2", ",NaN"), "line 2: position is empty"),
        (CLEAN.replace(",2", ",long"), "line 2: position is 'long'"),
        (CLEAN.replace("33", "31"), "line 3: a different position has the same time"),
        (CLEAN.replace("2024", "2025"), "all outside the bars"),
        (CLEAN.replace("2024", "2023"), "all outside the bars"),
        (CLEAN.replace("Z", ""), "--timezone"),
        ("date,position\n2024-01-16,1\n", "dates but no times"),
        ("time,position,order_type\n2024-01-16T14:33Z,1,stop\n", "not one of market, limit, ioc"),
        ("time,position,urgncy\n2024-01-16T14:33Z,1,patient\n", "nearly urgency"),
        ("time,position,symbol\n2024-01-16T14:33Z,1,NQH4\n", "the bars are of ES"),
    ],
)
def test_a_bad_positions_file_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load_positions(write(tmp_path, content), BARS)


@pytest.mark.parametrize("array", [np.zeros(4), np.full(5, np.nan), np.full(5, 1e12), np.zeros((5, 1, 1))])
def test_a_bad_array_is_refused(array):
    with pytest.raises(InputError):
        load_positions(array, BARS)
