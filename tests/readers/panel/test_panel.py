"""Daily closes, specifications and exchange rates."""

import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.synthetic_portfolio import synthetic_portfolio
from foxhunt_jax.readers.panel.load import load_panel
from tests.readers.samples import write

BARS = """date,symbol,close,unadjusted_close,contract,carry
2024-01-15,GOLD,-1.5,2000,202402,-8.5
2024-01-16,GOLD,0,2001.5,202402,
2024-01-18,GOLD,1,2020.5,202404,-9.5
2024-01-16,BUND,130,131,202403,1.5
2024-01-17,BUND,130.25,131.25,202403,1.5
"""
INSTRUMENTS = """symbol,asset_class,currency,multiplier,commission,half_spread
GOLD,Metals,USD,100,2.5,0.05
BUND,Bond,EUR,1000,2,0.005
"""
FX = """date,currency,usd
2024-01-16,EUR,1.1
2024-01-18,EUR,1.25
"""
MADE_UP = synthetic_portfolio(instruments=5, years=0.5)


def frame(text):
    return pd.read_csv(io.StringIO(text))


def closes(values, **columns):
    dates = pd.bdate_range("2024-01-15", periods=len(values))
    return pd.DataFrame({"date": dates, "symbol": "ES", "close": values, **columns})


@pytest.fixture
def load(tmp_path):
    def from_texts(bars=BARS, instruments=INSTRUMENTS, fx=FX, **keys):
        texts = {"bars.csv": bars, "instruments.csv": instruments, "fx.csv": fx}
        return load_panel(*(text and write(tmp_path, text, name) for name, text in texts.items()), **keys)

    return from_texts


def test_each_instrument_keeps_its_own_days(load):
    panel = load()

    assert panel.symbols == ["BUND", "GOLD"]
    assert panel.trading_day.astype(str).tolist() == ["2024-01-15", "2024-01-16", "2024-01-17", "2024-01-18"]
    assert panel.has_bar.T.tolist() == [[False, True, True, False], [True, True, False, True]]
    assert (panel.close.T / 10_000).tolist() == [[0, 0, 250, 250], [0, 150, 150, 250]]
    assert panel.is_roll.T.tolist() == [[False] * 4, [False, False, False, True]]
    assert panel.cost_units.tolist() == [70_000, 75_000]
    assert panel.warnings == ()
    np.testing.assert_equal([panel.open, panel.high, panel.low], [panel.close] * 3)
    np.testing.assert_equal([panel.can_buy, panel.can_sell], [panel.has_bar] * 2)
    np.testing.assert_equal(panel.notional[:, 1], [200_000, 200_150, 200_150, 202_050])
    np.testing.assert_equal(panel.rate.T, [[np.nan, 1.1, 1.1, 1.25], [1, 1, 1, 1]])
    np.testing.assert_equal(panel.columns, {"carry": [[np.nan, -8.5], [1.5, np.nan], [1.5, np.nan], [np.nan, -9.5]]})


def upper_header(text):
    header, _, body = text.partition("\n")
    return f"{header.upper().replace('_', ' ')}\n{body}"


def reversed_rows(text):
    header, *rows = text.splitlines()
    return "\n".join([header, *reversed(rows)])


SPELLINGS = {
    "decimal comma": lambda text: text.replace(",", ";").replace(".", ","),
    "title and empty rows": lambda text: "My export\n\n" + text.replace("\n", "\r\n\r\n"),
    "capitals": upper_header,
    "day first": lambda text: pd.Series([text]).str.replace(r"2024-01-(\d\d)", r"\1/01/2024", regex=True)[0],
    "newest first": reversed_rows,
    "repeated row": lambda text: text + text.splitlines()[-1],
    "utf-16": lambda text: text.encode("utf-16"),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_files_as_people_save_them_give_the_clean_panel(load, spell):
    assert load(spell(BARS), spell(INSTRUMENTS), spell(FX)).digest() == load().digest()


def test_a_folder_a_dict_and_several_tables_give_the_same_panel(load, tmp_path):
    by_symbol = {symbol: rows.drop(columns="symbol") for symbol, rows in frame(BARS).groupby("symbol")}
    folder = tmp_path / "folder"
    folder.mkdir()
    by_symbol["GOLD"].to_csv(folder / "gold_daily.csv", index=False)
    by_symbol["BUND"].to_parquet(folder / "BUND.parquet")
    instruments = write(folder, INSTRUMENTS, "instruments.csv")

    for source in (folder, by_symbol, [frame(BARS)[:2], frame(BARS)[2:]]):
        assert load_panel(source, instruments, frame(FX)).digest() == load().digest()


def test_a_file_of_an_unlisted_instrument_is_not_taken_for_the_listed_one(tmp_path):
    closes([1.0, 2.0]).drop(columns="symbol").to_csv(tmp_path / "GOLD.csv", index=False)
    closes([1.0, 2.0, 3.0]).drop(columns="symbol").to_csv(tmp_path / "CORN.csv", index=False)

    with pytest.raises(InputError, match="CORN has no preset and no row"):
        load_panel(tmp_path, frame(INSTRUMENTS)[:1])


def test_a_listed_symbol_is_not_read_as_a_contract(load):
    assert load(BARS.replace("GOLD", "ESH4"), INSTRUMENTS.replace("GOLD", "ESH4")).symbols == ["BUND", "ESH4"]


REFUSALS = {
    "BUND: no row in .*instruments.csv": {"instruments": INSTRUMENTS.replace("BUND", "BOBL")},
    "BUND, GOLD: no preset": {"instruments": None},
    "BUND has no commission and no half_spread": {"instruments": INSTRUMENTS.replace("2,0.005", ",")},
    "line 3: half_spread is '-0.005', which is negative": {"instruments": INSTRUMENTS.replace("0.005", "-0.005")},
    "line 2, GOLD: .*multiplier": {"instruments": INSTRUMENTS.replace(",100,", ",0,")},
    "line 4: symbol is 'GOLD', which an earlier row": {"instruments": INSTRUMENTS + "GOLD,Metals,USD,10,1,1"},
    "BUND is traded in EUR, which has no exchange rate": {"fx": None},
    "rates of EUR begin on 2024-01-17, .* BUND's first bar": {"fx": FX.replace("01-16", "01-17")},
    "rate of EUR from 2023-01-16 is more than 45 days old": {"fx": FX.replace("2024-01-16", "2023-01-16")},
    "line 4: a different rate .* line 3": {"fx": FX + "2024-01-18,EUR,1.2"},
    "not a currency's code": {"fx": FX.replace("EUR", "EURUSD")},
    "JPY for one dollar": {"fx": FX + "2024-01-18,JPY,148.5"},
    "line 3: usd is '125.*before it": {"fx": FX.replace("1.25", "125")},
    "line 7: a different bar .* line 6": {"bars": BARS + "2024-01-17,BUND,131,132,202403,1.5"},
    "line 3: close is 'oops'": {"bars": BARS.replace("GOLD,0,", "GOLD,oops,")},
    "One contract of GOLD gains or loses more than": {"bars": BARS.replace("GOLD,0,", "GOLD,1e15,")},
    "no column 'cary'; the nearest is 'carry'": {"feature_columns": "cary"},
    "no bar is between --start and --end": {"start": "2030-01-01"},
    "instrument.multiplier is of one instrument": {"instrument": {"multiplier": 5}},
    "slippage_ticks is 1, but BUND has no tick size": {"instrument": {"slippage_ticks": 1}},
    "no bars of CORN": {"instrument": "CORN"},
    "rolls cannot be found": {"rolls": "detect"},
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_refused_by_name(load, message):
    with pytest.raises(InputError, match=message):
        load(**REFUSALS[message])


def test_too_many_instruments_or_cells_are_refused(load, monkeypatch):
    many = pd.DataFrame({"date": "2024-01-15", "symbol": [f"A_{number}" for number in range(1001)], "close": 1.0})
    with pytest.raises(InputError, match="1,001 instruments, and the limit is 1,000"):
        load_panel(many)
    monkeypatch.setattr("foxhunt_jax.market.portfolio.alignment.MAX_CELLS", 7)
    with pytest.raises(InputError, match="more than 7 cells"):
        load()


def test_the_instrument_table_sets_the_costs_of_all_and_the_size_of_one(load):
    panel = load(instrument={"commission": 0, "slippage_ticks": 0, "margin_pct": 0})
    alone = load(instrument={"symbol": "gold", "multiplier": 10})

    assert [(each.cost_units, each.margin_pct) for each in panel.specifications] == [(0, 0), (0, 0)]
    assert "BUND (no commission, no spread)" in panel.warnings[0]
    assert (alone.close / 10_000).tolist() == [[0], [15], [25]]


def test_start_and_end_cut_the_bars_and_may_leave_an_instrument_out(load):
    panel = load(start="2024-01-18")

    assert load(end="2024-01-16").close.tolist() == load().close[:2].tolist()
    assert (panel.symbols, panel.close.tolist(), panel.is_roll.tolist()) == (["GOLD"], [[0]], [[False]])
    assert panel.warnings == ("BUND: left out, with no bar between start and end",)


def test_closes_alone_have_no_notional():
    panel = load_panel(closes([-1.0, 0.0, 2.1]))

    assert (panel.close[:, 0] / 10_000).tolist() == [0, 50, 155]
    assert np.isnan(panel.notional).all()
    assert "leverage and margin are not capped" in panel.warnings[0]


def test_a_roll_gap_is_no_pnl_unless_the_closes_are_said_to_be_adjusted():
    rows = closes([100.0, 101.0, 110.0, 112.0], contract=[202403, 202403, 202406, 202406])
    raw = load_panel(rows)
    adjusted = load_panel(rows, rolls="none")

    assert (raw.move[:, 0] / 500_000).tolist() == [0, 1, 0, 2]
    assert raw.notional[:, 0].tolist() == [5000, 5050, 5500, 5600]
    assert 'set data.rolls to "none"' in raw.warnings[0]
    assert (adjusted.move[:, 0] / 500_000).tolist() == [0, 1, 9, 2]
    assert raw.is_roll[:, 0].tolist() == adjusted.is_roll[:, 0].tolist() == [False, False, True, False]


def test_contracts_side_by_side_give_the_gap():
    old = closes([100.0, 101.0, 102.0], contract=202403, volume=[9, 1, 1])
    new = closes([110.0, 111.0, 114.0], contract=202406, volume=[1, 9, 9])

    assert (load_panel([old, new]).move[:, 0] / 500_000).tolist() == [0, 1, 3]


def test_the_unadjusted_close_shows_the_rolls_where_no_contract_is_named():
    bars, instruments, fx = MADE_UP

    assert load_panel(bars.drop(columns="contract"), instruments, fx).digest() == load_panel(*MADE_UP).digest()


def test_ratio_adjusted_closes_are_refused():
    traded = 100.0 + np.arange(30)

    with pytest.raises(InputError, match="ratio-adjusted"):
        load_panel(closes(0.9 * traded, unadjusted_close=traded))


def test_what_would_flatter_a_result_is_warned_of():
    values = 100 + np.random.default_rng(0).normal(size=200).cumsum()
    values[50] += 40
    values[100:115] = values[100]

    warnings = "\n".join(load_panel(closes(values, unadjusted_close=values).drop(range(150, 170))).warnings)

    assert "bad print: ES (2024-03-25)" in warnings
    assert "hides risk: ES (14 days from 2024-06-03)" in warnings
    assert "through the gap: ES (31 days from 2024-08-09)" in warnings


@settings(max_examples=10)
@given(constant=st.floats(-1e5, 1e5), multiplier=st.sampled_from([0.5, 500, 12_345.5]))
def test_a_constant_added_to_the_closes_changes_nothing(constant, multiplier):
    bars, instruments, fx = MADE_UP
    instruments = instruments.assign(multiplier=multiplier)

    shifted = load_panel(bars.assign(close=bars["close"] + constant), instruments, fx)

    assert shifted.digest() == load_panel(bars, instruments, fx).digest()


@settings(max_examples=10)
@given(row=st.integers(1, 125), seed=st.integers(0, 99))
def test_later_rows_and_rates_change_no_earlier_row(row, seed):
    bars, instruments, fx = MADE_UP
    whole = load_panel(*MADE_UP)
    date = whole.trading_day[row]
    rng = np.random.default_rng(seed)
    is_later = bars["date"] >= date
    noise = is_later * rng.normal(size=len(bars))
    changed = bars.assign(**{name: bars[name] + noise for name in ("close", "unadjusted_close", "carry")})
    changed = changed.assign(contract=bars["contract"] + 100 * is_later)[~is_later | (rng.random(len(bars)) < 0.8)]

    panel = load_panel(changed, instruments, fx.assign(usd=fx["usd"] * np.where(fx["date"] >= date, 1.3, 1)))

    assert panel[:row].digest() == whole[:row].digest()


@pytest.mark.skipif("FOXHUNT_TEST_DATA" not in os.environ, reason="needs real bars")
def test_real_daily_closes_load_with_few_warnings():
    folder = Path(os.environ["FOXHUNT_TEST_DATA"]) / "daily"
    panel = load_panel(folder / "bars.parquet", folder / "instruments.csv", folder / "fx.parquet")

    assert panel.has_bar.shape == (11_539, 66)
    assert panel.has_bar.sum() == 389_044
    assert np.isfinite((panel.rate * panel.notional)[panel.has_bar]).all()
    assert len(panel.warnings) <= 4


def test_a_constant_far_above_the_price_changes_nothing():
    yen = closes([0.0067015, 0.0067125, 0.0066995])
    instrument = {"multiplier": 12_500_000}

    for constant in (0, 1e6):
        panel = load_panel(yen.assign(close=yen["close"] + constant), instrument=instrument)
        assert panel.close[:, 0].tolist() == [0, 1_375_000, -250_000]


@pytest.mark.parametrize(("last_rate", "is_stale"), [("2024-01-10", False), ("2024-01-09", True)])
def test_rates_that_end_over_a_week_before_the_bars_get_a_warning(load, last_rate, is_stale):
    panel = load(fx=f"date,currency,usd\n{last_rate},EUR,1.1\n2023-06-01,JPY,0.007\n")
    found = [each for each in panel.warnings if each.startswith("The exchange rates end")]

    assert ["do: EUR (2024-01-09, 8 days before). " in each for each in found] == [True] * is_stale
