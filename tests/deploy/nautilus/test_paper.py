"""Replays through the live node and its sandbox, beside the backtest; and the same strategy in the backtest engine."""

import gc
import os
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from nautilus_trader import model
from nautilus_trader.backtest import BacktestEngine, BacktestEngineConfig
from nautilus_trader.common import LoggerConfig, LogLevel
from nautilus_trader.config import DataEngineConfig, RiskEngineConfig
from nautilus_trader.execution import PerContractFeeModel

import foxhunt_jax as fx
from foxhunt_jax.cli.app import main
from foxhunt_jax.deploy.nautilus import PolicyStrategy, Safeguards
from foxhunt_jax.deploy.nautilus.replay.player import make_instrument
from foxhunt_jax.deploy.nautilus.replay.tape import ListedContract
from tests.conftest import IS_SLOW
from tests.deploy import portfolios
from tests.deploy.markets import PRICES, chicago, march_until, until
from tests.deploy.nautilus.venue import BRACKET
from tests.test_layout import ROOT

AT_MARKET = fx.Config().override({"experience.order_types": ["market"], "eval.warmup_bars": 0})
ROLL = chicago("2024-03-10 17:00")
USD = model.Currency.from_str("USD")
MARCH = "ESH24.SIM"


@pytest.fixture(scope="module")
def around_the_roll(rows):
    return until(rows[rows["timestamp"] >= chicago("2024-03-07 12:00")], "2024-03-11 02:00")


@pytest.fixture(scope="module")
def portfolio_run(tmp_path_factory):
    return portfolios.trained_run(tmp_path_factory.getbasetemp())


def cash_of(fills, multiplier=50):
    """Of an account that ends flat."""
    return round(-(fills["quantity"] * fills["price"]).sum() * multiplier - fills["commission"].sum(), 2)


def assert_is_the_backtest(result):
    assert result.total_pnl_usd == result.backtest_pnl_usd
    pd.testing.assert_frame_equal(result.study.trades, result.backtest.trades)
    pd.testing.assert_frame_equal(result.study.equity, result.backtest.equity)


def test_the_command_writes_a_backtests_files_and_its_fills_add_up_to_the_backtest(
    run, around_the_roll, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    around_the_roll.to_csv("bars.csv", index=False)
    settings = ["--set", 'experience.order_types=["market"]', "--set", "eval.warmup_bars=0"]
    monkeypatch.setattr(
        sys, "argv", ["foxhunt", "paper", "bars.csv", "--run", str(run.path), "--out", "out", *settings]
    )
    with pytest.raises(SystemExit) as stop:
        main()
    backtest = run.backtest(fx.load_bars("bars.csv", "ES", config=run.config_for_new_bars.data), AT_MARKET)
    fills = pd.read_csv("out/fills.csv")
    rolls = fills[fills["reason"] == "roll"]

    assert stop.value.code == 0
    assert f"The sandbox's {len(fills)} fills made" in capsys.readouterr().out
    assert cash_of(fills) == backtest.accounts[0].total_pnl_usd
    assert pd.read_csv("out/trades.csv")["pnl_usd"].tolist() == backtest.trades["pnl_usd"].tolist()
    assert Path("out/report.html").exists()
    assert rolls["contract"].tolist() == [MARCH, "ESM24.SIM"]
    assert rolls["quantity"].sum() == 0
    assert set(np.sign(fills["quantity"]) * (fills["price"] - fills["reference_price"])) == {0.25}


def test_limit_and_ioc_orders_fill_as_in_the_backtest(run, rows):
    result = fx.paper(rows, run, fx.Config().override({"eval.warmup_bars": 0}))

    assert {*result.fills["order_type"]} == {"market", "limit", "ioc"}
    assert_is_the_backtest(result)


def test_with_no_slippage_stops_and_targets_fill_as_in_the_backtest(run, around_the_roll):
    """With it, the opening quote can reach a stop that no trade does."""
    result = fx.paper(around_the_roll, run, BRACKET.override({"instrument.slippage_ticks": 0}))

    assert {"stop_loss", "take_profit"} < {*result.fills["reason"]}
    assert result.total_pnl_usd == result.backtest_pnl_usd == cash_of(result.fills)
    assert result.study.trades["pnl_usd"].tolist() == result.backtest.trades["pnl_usd"].tolist()


def test_an_attempt_that_trades_unlike_the_backtest_has_its_own_excursions(run, around_the_roll):
    challenge = {"profit_target_usd": 50_000, "drawdown_usd": 50_000}
    stops_the_backtest = {"experience.capital_floor": 0.999, "experience.on_breach": "stop"}
    result = fx.paper(around_the_roll, run, BRACKET.override({"challenge": challenge, **stops_the_backtest}))
    trades = result.study.trades

    assert len(trades) > len(result.backtest.trades)
    assert "as one attempt at the challenge" in str(result)
    range_usd = 50 * (around_the_roll["high"].max() - around_the_roll["low"].min())
    assert (trades["best_excursion_usd"] - trades["worst_excursion_usd"] < range_usd * trades["contracts_traded"]).all()


def test_an_attempts_report_replays_its_own_orders(run, around_the_roll):
    challenge = {"profit_target_usd": 50_000, "drawdown_usd": 50_000, "flat_by": "13:00"}
    result = fx.paper(around_the_roll, run, AT_MARKET.override({"challenge": challenge, "eval.warmup_bars": 500}))
    summary = result.study.summary

    assert summary["stress"]["market_orders_pnl_usd"] == result.total_pnl_usd != result.backtest_pnl_usd
    assert "challenge" not in summary
    assert summary["risk"]["drawdown_limit_usd"] == 50_000


def test_the_report_of_a_failed_attempt_says_so_and_ends_with_that_day(run, around_the_roll, tmp_path):
    challenge = {"profit_target_usd": 50_000, "drawdown_usd": 300}
    result = fx.paper(around_the_roll, run, AT_MARKET.override({"challenge": challenge}), out=tmp_path)
    summary = result.study.summary

    assert any("has failed (drawdown) on day 1" in caveat for caveat in summary["caveats"])
    assert "past a limit of the challenge" in result.halt
    assert summary["days_alive"] == summary["trading_days"] == 1
    assert result.total_pnl_usd == cash_of(result.fills) == round(result.study.trades["pnl_usd"].sum(), 2)


def one_at_a_time(rows):
    return rows[(rows["symbol"] == "ESM4") == (rows["timestamp"] >= ROLL)]


def back_adjusted(rows):
    front = one_at_a_time(rows)
    gap = np.where(front["timestamp"] < ROLL, 60, 0)
    adjusted = {name: front[name] + gap for name in PRICES}
    return front.assign(unadjusted_close=front["close"], **adjusted).drop(columns="symbol")


@pytest.mark.parametrize(
    ("spelled", "settings"),
    [
        (one_at_a_time, {}),
        (back_adjusted, {}),
        (lambda rows: one_at_a_time(rows).drop(columns=["symbol", "volume"]), {"data.rolls": ["2024-03-11"]}),
    ],
    ids=["named", "adjusted", "stated"],
)
def test_a_file_of_one_contract_at_a_time_rolls_by_its_schedule(run, around_the_roll, spelled, settings):
    result = fx.paper(spelled(around_the_roll), run, AT_MARKET.override(settings))

    assert result.fills.query("reason == 'roll'")["timestamp"].tolist() == [ROLL, ROLL]
    assert_is_the_backtest(result)


def test_a_breach_ends_the_replay_flat(run, around_the_roll):
    config = AT_MARKET.override({"experience.capital_floor": 0.999, "experience.on_breach": "stop"})
    result = fx.paper(around_the_roll, run, config)

    assert result.halt.startswith("Halted (breached limit)")
    assert result.fills["quantity"].sum() == 0
    assert cash_of(result.fills) == result.total_pnl_usd == result.backtest_pnl_usd


def test_a_protective_stop_that_fills_is_in_the_results(run, around_the_roll):
    result = fx.paper(around_the_roll, run, AT_MARKET, safeguards=Safeguards(stop_scale=0.03))
    stops = result.fills.query("reason == 'protective_stop'")

    assert len(stops) == (result.study.trades["exit_reason"] == "stop_loss").sum() > 3
    assert cash_of(result.fills) == result.total_pnl_usd == result.study.trades["pnl_usd"].sum()
    assert result.total_pnl_usd != result.backtest_pnl_usd


def test_a_portfolios_fills_add_up_to_its_backtest_in_every_currency_and_across_a_roll(portfolio_run):
    bars = portfolios.bars_until(portfolios.LAST_TRAINED + 10)
    contract = np.where(bars["date"] > portfolios.DATES[portfolios.LAST_TRAINED + 5], 200412, 200409)
    result = fx.paper(bars.assign(contract=contract), portfolio_run, fx=portfolios.TABLES.fx)

    assert (result.fills["reason"] == "roll").sum() >= 8
    assert_is_the_backtest(result)


def test_a_part_of_a_portfolios_history_is_met_with_one_request_for_the_whole(portfolio_run, caplog):
    bars = portfolios.bars_until(portfolios.LAST_TRAINED + 3)
    too_few, enough = (bars[bars["date"] > portfolios.DATES[-rows]] for rows in (60, 400))

    with pytest.raises(fx.InputError, match=f"whole history, from {portfolios.DATES[0]:%Y-%m-%d}"):
        fx.paper(too_few, portfolio_run, fx=portfolios.TABLES.fx)
    fx.paper(enough, portfolio_run, fx=portfolios.TABLES.fx)

    assert caplog.text.count("Give the whole history.") == 1


def test_without_the_extra_it_says_what_to_install(run, rows, monkeypatch):
    monkeypatch.setitem(sys.modules, "nautilus_trader", None)

    with pytest.raises(fx.InputError, match=r'pip install ".\[nautilus\]"'):
        fx.paper(rows, run)


@pytest.mark.skipif(not IS_SLOW or "FOXHUNT_TEST_DATA" not in os.environ, reason="replays real bars for minutes")
def test_real_bars_across_a_roll_give_the_backtests_pnl(tmp_path):
    bars = Path(os.environ["FOXHUNT_TEST_DATA"], "long", "es_databento_1m_2024_2025.parquet")
    experiment = runpy.run_path(str(ROOT / "experiments" / "paper_parity.py"))
    config = AT_MARKET.override({"data.start": "2025-03-17", "data.end": "2025-03-19"})
    result = fx.paper(bars, experiment["es_run"](bars, tmp_path), config)

    assert result.fills["contract"].nunique() == 2
    assert_is_the_backtest(result)


# The backtest engine, whose clock is the bars'.


def in_engine(strategy, instruments, events, **config):
    logging = LoggerConfig(stdout_level=LogLevel.ERROR)
    engine = BacktestEngine(BacktestEngineConfig(logging=logging, run_analysis=False, **config))
    terms = (model.Venue("SIM"), model.OmsType.NETTING, model.AccountType.MARGIN)
    capital = model.Money(strategy._run.config.experience.initial_capital, USD)
    engine.add_venue(*terms, [capital], fee_model=PerContractFeeModel(model.Money(2.25, USD)))
    for instrument in instruments:
        engine.add_instrument(instrument)
    for each in events:
        engine.add_data(each)
    engine.add_strategy(strategy)
    engine.run()
    engine.dispose()
    return strategy


def es_bars(rows, size="15-MINUTE", minutes=15):
    kind = model.BarType.from_str(f"{MARCH}-{size}-LAST-EXTERNAL")
    closes = (rows["timestamp"] + pd.Timedelta(minutes=minutes)).map(lambda time: time.value)
    prices = [[model.Price(price, 2) for price in row] for row in rows[PRICES].to_numpy()]
    volumes = map(model.Quantity.from_int, rows["volume"].astype(int))
    return [model.Bar(kind, *own, volume, at, at) for own, volume, at in zip(prices, volumes, closes, strict=True)]


def trade_march(run, rows, bars, engine=(), **options):
    signal = rows.set_index("timestamp")["signal"]
    options |= {"state": None, "config": AT_MARKET, "columns": lambda bar: {"signal": signal[bar["timestamp"]]}}
    strategy = PolicyStrategy(run, rows[:-60], MARCH, **options)
    return in_engine(
        strategy, [make_instrument(MARCH, ListedContract("ES", 50, "USD", 2.25, 0.25, 0))], [bars], **dict(engine)
    )


@pytest.mark.parametrize("lost_bars", [0, 1], ids=["only the daily break", "a silent feed"])
def test_a_feed_is_stale_only_when_a_bar_is_due(run, rows, lost_bars):
    rows = march_until(rows, "2024-03-06 20:00")
    bars = es_bars(rows[-60:])
    strategy = trade_march(run, rows, bars[:20] + bars[20 + lost_bars :])

    assert len(strategy.fills) >= 3
    if lost_bars:
        due = rows["timestamp"].iloc[-39]
        assert strategy.halt_message == (
            f"Halted (stale feed): A bar was due at {due}, and none has come. Positions are being closed."
        )
        assert strategy.fills["quantity"].sum() == 0
    else:
        assert strategy.halt_message is None


def test_bars_that_are_built_from_shorter_ones_give_the_same_fills(run, rows):
    rows = march_until(rows, "2024-03-06 15:45")
    live = rows[-60:]
    opening = live.assign(**dict.fromkeys(PRICES, live["open"]), volume=0)
    parts = [opening, opening, live]
    short = pd.concat(
        part.assign(timestamp=part["timestamp"] + pd.Timedelta(minutes=5 * at)) for at, part in enumerate(parts)
    )
    last_quiet = short[-1:].assign(timestamp=live["timestamp"].iloc[-1] + pd.Timedelta(minutes=15))
    building = DataEngineConfig(time_bars_build_with_no_updates=False, time_bars_build_delay=2_000_000)
    bars = es_bars(pd.concat([short, last_quiet]).sort_values("timestamp"), "5-MINUTE", 5)

    built = trade_march(run, rows, bars, {"data_engine": building}, built_from="5-MINUTE")
    whole = trade_march(run, rows, es_bars(live))

    assert built.halt_message is None
    assert len(whole.fills) > 10
    pd.testing.assert_frame_equal(built.fills, whole.fills)


def trade_portfolio(run, folder, rows, spoil=lambda bars: bars, echo=None):
    """The file of bars gains each row only once that has closed. `echo` makes a quote to follow each real one."""
    folder.mkdir(exist_ok=True)
    file = folder / "bars.parquet"
    panel = portfolios.panel_until(rows[-1])
    contracts = {symbol: f"{symbol}.SIM" for symbol in panel.symbols}
    listed = [ListedContract(each.symbol, each.multiplier, each.currency, 0, 1e-8, 0) for each in panel.specifications]
    instruments = list(map(make_instrument, contracts.values(), listed))
    size = model.Quantity.from_int(10**6)
    quotes = []
    for column, instrument in enumerate(instruments):
        prices = [instrument.make_price(panel.notional[row, column] / listed[column].multiplier) for row in rows]
        times = panel.time.asi8[rows] + 3600 * 10**9
        quotes.append(
            [
                model.QuoteTick(instrument.id, price, price, size, size, at, at)
                for price, at in zip(prices, times, strict=True)
            ]
        )

    class WithPipeline(PolicyStrategy):
        written = rows[0] - 1

        def on_time_event(self, event):
            closed = portfolios.DATES.searchsorted(pd.Timestamp(event.ts_event) - pd.Timedelta(days=1), "right") - 1
            if closed > self.written:
                self.written = closed
                spoil(portfolios.bars_until(closed)).to_parquet(file)
            super().on_time_event(event)

        def on_quote(self, quote):
            super().on_quote(quote)
            if echo is not None:
                super().on_quote(echo(quote))

    portfolios.bars_until(rows[0] - 1).to_parquet(file)
    strategy = WithPipeline(run, file, contracts, fx=portfolios.TABLES.fx, state=folder / "state")
    return in_engine(strategy, instruments, quotes, risk_engine=RiskEngineConfig(bypass=True))


def test_a_portfolio_follows_its_growing_file_and_halts_on_a_bad_print(portfolio_run, tmp_path):
    first = portfolios.LAST_TRAINED + 1
    last_date = portfolios.DATES[first + 1]

    def spoil(bars):
        is_bad = (bars["date"] == last_date) & (bars["symbol"] == "BOND1")
        return bars.assign(close=bars["close"] + 0.3 * is_bad * bars["unadjusted_close"])

    strategy = trade_portfolio(portfolio_run, tmp_path, list(range(first, first + 3)), spoil)
    opening = fx.predict(portfolios.panel_until(first - 1), portfolio_run, fresh=True).to_frame()
    on_the_first_day = strategy.fills[strategy.fills["timestamp"] == portfolios.DATES[first].tz_localize("UTC")]

    assert (
        on_the_first_day.set_index("symbol")["quantity"].to_dict()
        == opening.query("quantity != 0")["quantity"].to_dict()
    )
    assert f"Halted (bad bar): The bar of BOND1 at {last_date:%Y-%m-%d} looks like a bad print" in strategy.halt_message
    assert not strategy.fills.groupby("symbol")["quantity"].sum().any()


def test_a_quote_with_no_bid_does_not_value_a_portfolios_position(portfolio_run, tmp_path):
    def without_bid(quote):
        bid, size = model.Price(0, quote.ask_price.precision), model.Quantity.from_int(0)
        return model.QuoteTick(quote.instrument_id, bid, quote.ask_price, size, quote.ask_size, *[quote.ts_event] * 2)

    rows = list(range(portfolios.LAST_TRAINED + 1, portfolios.LAST_TRAINED + 3))
    clean = trade_portfolio(portfolio_run, tmp_path / "clean", rows)
    spoiled = trade_portfolio(portfolio_run, tmp_path / "spoiled", rows, echo=without_bid)

    assert spoiled.halt_message is None
    assert clean._books.held
    assert spoiled._books.equity == clean._books.equity


def test_the_example_for_interactive_brokers_builds_its_node_and_connects_to_nothing(run, rows, tmp_path):
    example = runpy.run_path(str(ROOT / "examples" / "interactive_brokers.py"))
    strategy = PolicyStrategy(run, march_until(rows), "ESH4.CME", state=tmp_path, columns=dict, account="IB-DU123456")
    gc.collect()  # of an earlier node
    node = example["build_node"](strategy, "DU123456", ["ESH4.CME"], port=4002)

    assert not node.is_running
    node.dispose()
    with pytest.raises(SystemExit, match="is not a paper account"):
        example["main"]([str(run.path), "history.csv", "ESH4.CME", "--account", "U123456", "--state", str(tmp_path)])
