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


def four_rows(**columns):
    return pd.DataFrame({"timestamp": BARS.time[1:], **columns})


@pytest.mark.parametrize(
    "columns",
    [
        {"position": [2, 0, 1, 3], "Side": ["LONG", "flat", "Short", " short"]},
        {"position": [2, 0, 1, 3], "direction": [1, 0, -1, -1], "price": 100.5},
        {"position": [2, 0, 1, 3], "action": ["Buy", None, "Sell", "Sell"]},
        {"position": [2, 0, 1, 3], "kind": ["long", None, "short", "short"]},
        {"position": [2, 0, 1, 3], "position_side": ["L", "L", "S", "S"]},
        {"position": [2, 0, 1, 3], "side": ["long", "", "short", "short"], "action": ["buy", "sell", "sell", "sell"]},
        {"qty": [2, 0, 1, 3], "side": ["long", "long", "short", "short"]},
        {"size": [2, 0, 1, 3], "side": [1.0, 1.0, -1.0, -1.0]},
        {"position": [2, 0, -1, -3], "side": ["long", "flat", "short", "short"]},
        {"position": [2, 0, -1, -3], "action": ["buy", "sell", "sell", "sell"]},
    ],
)
def test_a_side_column_signs_the_sizes(tmp_path, columns):
    assert requests(four_rows(**columns)) == [0, 2, 0, -1, -3]
    assert requests(write(tmp_path, four_rows(**columns).to_csv(index=False))) == [0, 2, 0, -1, -3]


@pytest.mark.parametrize(
    "column",
    [
        {"type": ["Long", "Short", "Long", "Exit"]},
        {"type": ["BUY", "SELL", "BUY", "CLOSE"]},
        {"type": ["L", "S", "L", "F"]},
        {"pos_side": ["L", "S", "L", ""]},
        {"is_short": [False, True, False, False]},
        {"is_long": [1, 0, 1, 0]},
        {"trade_dir": [1, -1, 1, 0]},
    ],
)
def test_any_plain_column_signs_sizes_that_are_never_negative(tmp_path, column):
    rows = four_rows(position=[1, 1, 1, 0], **column)
    assert requests(rows) == [0, 1, -1, 1, 0]
    assert requests(write(tmp_path, rows.to_csv(index=False))) == [0, 1, -1, 1, 0]


@pytest.mark.parametrize("size", ["position", "size"])
@pytest.mark.parametrize("signal", [[1, -1, 1, 0], ["Entry long", "Entry short", "Entry long", "Exit"]])
def test_a_column_that_only_may_give_the_side_is_refused_by_name(size, signal):
    with pytest.raises(InputError, match="signal may give its side"):
        load_positions(four_rows(**{size: [1, 1, 1, 0]}, signal=signal), BARS)


def test_harmless_records_beside_long_positions_load():
    rows = four_rows(
        position=[1, 2, 1, 0],
        signal=[1, 1, 1, -1],
        change=[1, 1, -1, -1],
        pnl=[0, -1, 1, 0],
        zscore=[-0.5, 1.2, -2.0, 0.1],
        is_short=False,
        regime=["bull", "bear", "bull", "bear"],
        note=["in", "add", "trim after a short rally", "sell"],
    )
    assert requests(rows) == [0, 1, 2, 1, 0]


def test_a_signal_beside_signed_positions_is_only_a_record():
    assert requests(four_rows(position=[1, -1, 1, 0], signal=[-1, 1, -1, 0])) == [0, 1, -1, 1, 0]


def test_a_side_column_counts_in_a_frame_on_the_bars_own_index():
    assert requests(pd.DataFrame({"size": 2, "side": [1, 1, -1, -1, 1]}, BARS.time)) == [2, 2, -2, -2, 2]


def test_a_record_of_actions_beside_long_positions_changes_nothing():
    assert requests(four_rows(position=[1, 1, 0, 2], action=["buy", "hold", "sell", "buy"])) == [0, 1, 1, 0, 2]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"position": [2, -1, 1, 1], "side": "long"}, "row 2: side is 'long', but position has the other sign"),
        ({"position": 1, "side": ["long", "flat", "short", "long"]}, "row 2: side is 'flat'"),
        ({"position": 1, "side": ["long", "down", "short", "long"]}, "row 2: side is 'down'"),
        ({"position": 1, "side": [1, 0, 0, 1]}, "row 2: side is '0'"),
        ({"position": 1, "side": ["buy", "sell", "buy", "sell"]}, "log of buys and sells"),
        ({"position": [2, 1, 0, 1], "action": ["buy", "sell", "sell", "buy"]}, "log of buys and sells"),
        ({"quantity": [1, 1, 2, 0], "action": ["BUY", "SELL", "BUY", "SELL"]}, "log of buys and sells"),
        ({"qty": 1, "side": [1, -1, 1, -1]}, "log of buys and sells"),
        ({"position": 1, "side": "long", "direction": -1}, "may each give the side"),
        ({"trend": 1, "direction": [1, -1, 1, -1]}, "a strategy of its own"),
        ({"fast": 1, "slow": 1, "side": "short"}, "no column is named position"),
    ],
)
def test_a_side_that_conflicts_or_is_ambiguous_is_refused(columns, message):
    with pytest.raises(InputError, match=message):
        load_positions(four_rows(**columns), BARS)


LONG_BARS = load_bars(flat_bars(minutes(200)), "ES")


def test_an_open_position_long_after_the_rows_end_is_refused_with_its_cures():
    with pytest.raises(InputError, match=r"row 3: .* 180 of the 200 bars.*--end 2024-01-16T14:50:00.*add a last row"):
        load_positions(pd.Series([1, -1, 1], LONG_BARS.time[[0, 10, 20]]), LONG_BARS)


@pytest.mark.parametrize(
    "rows",
    [{5: 1}, {0: 1, 10: -1, 20: 0}, {0: 1, 10: -1, 20: 1, 199: 1}, {0: -1, 60: 1}, dict.fromkeys(range(175), 1)],
    ids=["buy and hold", "flat", "held on purpose", "as long as before", "a small share"],
)
def test_any_other_last_row_stands_to_the_end(rows):
    sizes = list(rows.values())
    assert requests(pd.Series(sizes, LONG_BARS.time[list(rows)]), LONG_BARS)[-1] == sizes[-1]


def test_a_row_before_the_bars_counts_for_as_long_as_it_stood():
    stamps = pd.DatetimeIndex(["2024-01-16 12:00Z", "2024-01-16 14:32Z"])
    assert requests(pd.Series([-1, 1], stamps), LONG_BARS)[-1] == 1
