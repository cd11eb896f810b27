"""A portfolio's orders from day to day, and its exported model."""

import dataclasses
import json
import re

import numpy as np
import pandas as pd
import pytest

import foxhunt_jax as fx
from foxhunt_jax.env.account.terms import with_costs_and_margin
from foxhunt_jax.market.instrument import InstrumentConfig
from foxhunt_jax.policy.portfolio import PortfolioPolicy
from tests.deploy.portfolios import DATES, LAST_TRAINED, TABLES, bars_until, panel_until, trained_run

START = LAST_TRAINED
END = START + 14


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return trained_run(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="module")
def panel():
    return panel_until(-1)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "account.json"


def column(orders, name):
    return orders.to_frame()[name].tolist()


def with_opens(panel):
    """Every other instrument's orders then wait a row."""
    has_opens = np.arange(len(panel.symbols)) % 2 == 0
    return dataclasses.replace(panel, has_opens=has_opens, open=panel.close - panel.move // 2 * has_opens)


def with_high_margin(panel):
    return with_costs_and_margin(panel, InstrumentConfig(margin_pct=1))


LIMITED = {"experience.min_hold_bars": 8, "experience.daily_loss_usd": 15_000}


@pytest.mark.parametrize(
    ("settings", "prepare", "reasons"),
    [({}, with_opens, {"signal", "no_bar"}), (LIMITED, with_high_margin, {"daily_limit", "margin"})],
    ids=["orders that wait a row", "limits"],
)
def test_calls_day_by_day_give_the_backtests_requests_positions_and_equity(
    run, panel, state, settings, prepare, reasons
):
    panel = prepare(panel)
    config = fx.Config.load("default", settings)
    book = run.backtest(panel, config).segments[0].book
    calls = [fx.predict(panel[: row + 1], run, config, state=state) for row in range(START, END)]
    has_next_bar = book.panel.has_bar[1 : len(calls) + 1]

    assert [column(each, "request") for each in calls] == book.requests[: len(calls)].tolist()
    assert [column(each, "held") for each in calls] == book.position[: len(calls)].tolist()
    assert [each.equity_usd for each in calls] == book.equity_usd[: len(calls)].tolist()
    wanted = np.array([column(each, "position") for each in calls])
    np.testing.assert_array_equal(wanted[has_next_bar], book.position[1 : len(calls) + 1][has_next_bar])
    assert reasons <= {reason for each in calls for reason in column(each, "reason")}
    assert fx.predict(panel[:END], run, config) == calls[-1]


def with_a_slipped_decimal(panel):
    """In the first instrument's last bar."""
    close = panel.close.copy()
    row = np.flatnonzero(panel.has_bar[:, 0])[-1]
    close[row:, 0] -= round(0.9 * panel.notional[row, 0] * 10_000)
    return dataclasses.replace(panel, close=close)


def test_a_new_close_that_looks_like_a_bad_print_is_refused_until_it_is_accepted(run, panel, state):
    fx.predict(panel[:START], run, state=state, fresh=True)
    before = state.read_bytes()
    spoiled = with_a_slipped_decimal(panel[:END])

    for keys in ({"state": state}, {}):
        with pytest.raises(fx.InputError, match=f"The bar of {panel.symbols[0]} .* bad print.*--accept move"):
            fx.predict(spoiled, run, **keys)
    assert state.read_bytes() == before
    assert fx.predict(spoiled, run, state=state, accept="move") == fx.predict(spoiled, run, state=state)


def test_the_minimum_hold_keeps_a_trade_that_was_booked_but_not_one_of_unknown_age(run, panel, state):
    config = fx.Config.load("default", {"experience.min_hold_bars": 5})
    row = START + int(panel.has_bar[START + 1 :].all(axis=1).argmax())
    opened = fx.predict(panel[: row + 1], run, config, state=state, fresh=True).to_frame()["position"]
    prices = {name: -getattr(panel, name) for name in ("open", "high", "low", "close")}
    mirrored = dataclasses.replace(panel, columns={"carry": -panel.columns["carry"]}, **prices)[: row + 2]
    booked = fx.predict(mirrored, run, config, state=state, accept="correction").to_frame()
    unknown = fx.predict(mirrored, run, config, held=opened).to_frame()
    turns = booked["request"] * opened < 0

    assert set(booked["reason"][turns]) == {"min_hold"}
    assert not booked["quantity"][turns].any()
    assert unknown["position"].equals(unknown["request"])


def test_a_real_account_whose_orders_all_fill_gets_the_backtests_requests(run, panel, state):
    book = run.backtest(panel).segments[0].book
    for day in range(5):
        held = dict(zip(panel.symbols, book.position[day], strict=True))
        options = {"state": state, "fresh": day == 0, "held": held, "equity": book.equity_usd[day]}
        orders = fx.predict(panel[: START + day + 1], run, **options)

        assert column(orders, "request") == book.requests[day].tolist()


def test_the_same_bars_give_the_same_orders_and_the_same_file(run, panel, state):
    fx.predict(panel[: END - 1], run, state=state, fresh=True)
    first = fx.predict(panel[:END], run, state=state, held={"BOND1": 7}, equity=9_990_000)
    written = state.read_bytes()

    assert fx.predict(panel[:END], run, state=state) == first
    assert state.read_bytes() == written
    assert (first.equity_usd, first.peak_usd) == (9_990_000, 10_000_000)
    assert json.loads(written)["format"] == 4


def test_the_sizing_goes_on_from_what_is_held(run, panel):
    bars = panel[:END]
    from_flat = fx.predict(bars, run, fresh=True).to_frame()["position"]
    orders = fx.predict(bars, run, held=from_flat + np.sign(from_flat))
    expected = PortfolioPolicy(run.portfolio.model, run.config).requests(
        run.portfolio.observe(bars, run.config), range(END - 1, END), np.array(column(orders, "held"))
    )

    assert column(orders, "position") == expected[0].tolist() != from_flat.tolist()
    assert all(each.quantity == each.position - each.held for each in orders.orders)


def test_orders_that_wait_a_row_are_given_by_a_call_with_no_state(run, panel):
    bars = with_opens(panel)[: START + 1]

    assert any(column(fx.predict(bars, run), "position")[::2])
    assert any(column(fx.predict(bars, run, held={}), "position")[::2])


def test_a_real_account_holds_its_last_order_through_the_rows_that_it_missed(run, panel, state):
    first = fx.predict(panel[: START + 1], run, state=state, fresh=True)

    assert column(fx.predict(panel[:END], run, state=state), "held") == column(first, "position")


@pytest.mark.parametrize(
    ("rows_later", "opening", "given", "words"),
    [
        (4, {"fresh": True}, {}, "for 3 rows since .* broker's --held and --equity before"),
        (2, {"fresh": True}, {"held": {}}, "for 1 row since .* broker's --equity before"),
        (4, {"fresh": True}, {"held": {}, "equity": 10_000_000}, None),
        (1, {"fresh": True}, {}, None),
        (4, {}, {}, None),
    ],
    ids=["missed", "no equity", "the broker's figures", "none missed", "simulated"],
)
def test_positions_that_are_assumed_through_missed_rows_get_a_note(
    run, panel, state, caplog, rows_later, opening, given, words
):
    fx.predict(panel[: START + 1], run, state=state, **opening)
    caplog.clear()
    fx.predict(panel[: START + 1 + rows_later], run, state=state, **given)

    assert re.search(words, caplog.text) if words else not caplog.text


def test_a_late_bar_is_named_and_then_booked(run, panel, state):
    row = START + 3 + int(panel.has_bar[START + 3 :].all(axis=1).argmax())
    is_late = (TABLES.bars["symbol"] == "BOND1") & (TABLES.bars["date"] == DATES[row])
    early = fx.predict(panel_until(row, TABLES.bars[~is_late]), run, state=state)
    bond = early.to_frame().loc["BOND1"]

    assert (bond["reason"], bond["has_latest_bar"], bond["last_bar"] < early.as_of) == ("no_bar", False, True)
    assert "BOND1: no bar yet" in early.notes[-1]
    assert fx.predict(panel[: row + 1], run, state=state) == fx.predict(panel[: row + 1], run)


def test_a_breach_keeps_the_account_flat_until_it_is_resumed(run, panel, state):
    config = fx.Config.load("default", {"experience.max_drawdown_usd": 500_000})
    held = {"BOND1": 5}

    def call(row, **options):
        return fx.predict(panel[: START + row + 1], run, config, state=state, **options)

    call(0, fresh=True)
    with pytest.raises(fx.InputError, match="this one is trading"):
        call(1, resume=True, equity=9_000_000)
    breached = call(1, held=held, equity=9_400_000)
    assert set(column(breached, "reason")) == {"liquidated"}
    assert breached.to_frame()["quantity"].to_dict() == dict.fromkeys(panel.symbols, 0) | {"BOND1": -5}
    with pytest.raises(fx.InputError, match="not done yet"):
        call(1, resume=True)
    assert call(3, held={}, equity=9_900_000).is_liquidated
    resumed = call(4, resume=True)
    assert (resumed.is_liquidated, resumed.peak_usd, any(column(resumed, "position"))) == (False, 9_900_000, True)
    assert any(column(call(5), "held"))


def changed(bars):
    is_changed = (bars["symbol"] == "FX1") & (bars["date"] > DATES[START - 9])
    return bars.assign(close=bars["close"] + 0.25 * is_changed)


@pytest.mark.parametrize(
    ("edit", "cause", "can_be_accepted"),
    [
        (changed, "FX1: the bars up to .* differ", True),
        (lambda bars: bars[bars["date"] > DATES[3]], "those seen began at 2000-01-03", True),
        (lambda bars: bars_until(START, bars), "before the last that was seen", False),
        (lambda bars: bars[bars["symbol"] != "BOND1"], "BOND1 is held, but has no bars", False),
        (lambda bars: bars[bars["symbol"] != "FX1"], "FX1: there were bars before", True),
    ],
)
def test_bars_that_do_not_go_on_from_those_seen_are_refused(run, panel, state, edit, cause, can_be_accepted):
    fx.predict(panel[: START + 2], run, state=state, fresh=True, held={"BOND1": 3})
    written = state.read_bytes()
    bars = edit(bars_until(START + 2))

    with pytest.raises(fx.InputError, match=cause):
        fx.predict(bars, run, fx=TABLES.fx, state=state)
    assert state.read_bytes() == written
    if can_be_accepted:
        assert fx.predict(bars, run, fx=TABLES.fx, state=state, accept="correction").as_of.day == DATES[START + 2].day


def test_a_series_that_is_back_adjusted_anew_is_the_same_past(run, panel, state):
    fx.predict(panel[: END - 1], run, state=state)
    adjusted = TABLES.bars.assign(close=TABLES.bars["close"] + 3.25)

    assert fx.predict(panel_until(END - 1, adjusted), run, state=state) == fx.predict(panel[:END], run)


def test_a_state_is_refused_under_other_sizing(run, panel, state):
    fx.predict(panel[:END], run, state=state)

    with pytest.raises(fx.InputError, match=r"other settings: portfolio\.target_volatility"):
        fx.predict(panel[:END], run, fx.Config.load("default", {"portfolio.target_volatility": 0.2}), state=state)


@pytest.mark.parametrize(
    ("symbols", "positions", "cause"),
    [
        (["BOND2"], [1], "BOND2 is held, but has no bars; the nearest .* is BOND1"),
        (["BOND1"], [1.5], "not a whole number"),
        (["BOND1", "FX1"], [1, None], "not a whole number"),
        (["BOND1", "bond1"], [1, 2], "an earlier row gives too"),
        (["BOND1"], [1e9], "Give contracts, not dollars"),
    ],
)
def test_held_positions_that_cannot_be_are_refused(run, panel, symbols, positions, cause):
    with pytest.raises(fx.InputError, match=cause):
        fx.predict(panel, run, held=pd.DataFrame({"symbol": symbols, "position": positions}))


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbfSymbol;Position\r\nbond1;-4\r\n;\r\nFX1;2\r\n",
        "symbol\tposition\nBOND1\t-4\nFX1\t+2\n".encode("utf-16"),
        b'account,position,symbol\n"A, B",-4.0,BOND1\n\nC,2,"FX1"',
    ],
)
def test_held_positions_are_read_as_spreadsheets_save_them(run, panel, tmp_path, data):
    (tmp_path / "held.csv").write_bytes(data)
    held = fx.predict(panel, run, held=tmp_path / "held.csv").to_frame()["held"]

    assert held[held != 0].to_dict() == {"BOND1": -4, "FX1": 2}


def test_the_exported_model_gives_the_policys_signals_for_any_number_of_instruments(run, panel, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(fx.export(run, tmp_path / "portfolio.onnx"))
    metadata = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    for bars in (panel, panel.select(["BOND1", "FX1"])):
        inputs = fx.portfolio_features(bars, run)
        memory = inputs.memory
        signals = []
        for features, is_live in zip(inputs.features, inputs.is_live, strict=True):
            signal, memory = session.run(None, {"features": features, "is_live": is_live, "memory": memory})
            signals.append(signal)
        seen = run.portfolio.observe(bars, run.config)
        expected = PortfolioPolicy(run.portfolio.model, run.config).signals(seen, range(len(bars)))

        assert np.abs(expected).max() > 0.01
        np.testing.assert_allclose(signals, expected, atol=1e-5)
    assert metadata["features"] == inputs.names
    assert [name for name, text in zip(inputs.names, metadata["feature_meanings"], strict=True) if not text] == []
