"""Look-ahead in positions, columns and strategies."""

import functools

import numpy as np
import pandas as pd
import pytest
import scipy.signal

import foxhunt_jax as fx
from foxhunt_jax.evaluation.checks.leaks.find import find_leak
from foxhunt_jax.evaluation.checks.leaks.price_path import price_path
from tests.evaluation.accounts import bars_of, market, plain, walk_forward


def side(values):
    return np.sign(values).fillna(0).astype(int)


def closes(bars):
    return pd.Series(bars.close, bars.time)


def of_longer_bars(close, size):
    """Stamped by the longer bar's open, as pandas does unless told otherwise."""
    longer = close.resample(size, label="left", closed="left").last().dropna()
    return side(longer.diff()).reindex(close.index, method="ffill").fillna(0)


def slow_cross(close, size, late=0):
    longer = close.resample(size).last().shift(late)
    return side(longer.rolling(5).mean() - longer.rolling(20).mean()).reindex(close.index, method="ffill")


def vwap_of_the_day(close):
    volume = pd.Series(market("noise")[0].volume, close.index, float)
    return (close * volume).groupby(close.index.date).transform("sum") / volume.groupby(close.index.date).transform(
        "sum"
    )


@functools.cache
def daily(length, seed=0, drift=0.0):
    """Bars with fat tails, and a signal that gives `drift` volatilities a day."""
    rng = np.random.default_rng(seed)
    signal = rng.integers(-1, 2, length + 1)[np.cumsum(rng.random(length) < 0.05)]
    moves = 40 * (rng.standard_t(5, length) / 1.29 + drift * np.roll(signal, 1))
    return bars_of(20_000 + np.cumsum(moves).round() / 4, freq="B"), signal


MINUTE_LEAKS = {
    "quarter hours": (lambda close: of_longer_bars(close, "15min"), 14),
    "hours": (lambda close: of_longer_bars(close, "1h"), 59),
    "a centred slope": (lambda close: side(close.rolling(61, center=True).mean().diff()), 30),
    "a centred mean": (lambda close: close.rolling(21, center=True).mean(), 10),
    "the way to a centred mean": (lambda close: side(close.rolling(41, center=True).mean() - close), 20),
    "the next bar": (lambda close: side(close.diff().shift(-1)), 1),
    "a rule shifted by one": (lambda close: side((close - close.rolling(20).mean()).shift(-1)), 1),
}


@pytest.mark.parametrize("name", MINUTE_LEAKS)
def test_a_leak_is_found_with_how_far_ahead_it_sees(name):
    (bars, _), (make, ahead) = market("noise"), MINUTE_LEAKS[name]

    leak = find_leak(price_path(bars), make(closes(bars)))

    assert leak.bars_ahead == ahead
    assert leak.excess > 3 * leak.standard_error > 0


@pytest.mark.parametrize(("size", "ahead"), [("5min", 4), ("15min", 14)])
def test_a_slow_cross_of_longer_bars_is_found_though_it_explains_little(size, ahead):
    bars, _ = market("noise")

    assert find_leak(price_path(bars), slow_cross(closes(bars), size)).bars_ahead == ahead


@pytest.mark.parametrize(
    "make",
    [
        lambda close: close.groupby(close.index.floor("30min")).transform("mean"),
        lambda close: side(close.groupby(close.index.date).transform("mean") - close),
        lambda close: side(vwap_of_the_day(close) - close),
        lambda close: side(close[::-1].ewm(span=20).mean()[::-1] - close),
        lambda close: close.diff(-10) + np.random.default_rng(0).normal(0, 20, len(close)),
    ],
    ids=["group means", "the day's mean", "the day's VWAP", "a backward filter", "a noisy target"],
)
def test_leaks_of_other_shapes_are_found(make):
    bars, _ = market("noise")

    assert find_leak(price_path(bars), make(closes(bars)))


@pytest.mark.parametrize(
    ("length", "make"),
    [
        (400, lambda close: of_longer_bars(close, "W-MON")),
        (250, lambda close: side(close.rolling(11, center=True).mean() - close)),
        (250, lambda close: side(close.diff().shift(-1))),
        (2500, lambda close: of_longer_bars(close, "MS")),
    ],
    ids=["weeks", "centred", "tomorrow", "months"],
)
def test_leaks_are_found_on_daily_bars_and_short_files(length, make):
    markets = [daily(length, seed)[0] for seed in range(5)]

    assert all(find_leak(price_path(bars), make(closes(bars))) for bars in markets)


@pytest.mark.parametrize("length", [250, 5000])
def test_a_strong_true_edge_on_daily_bars_is_no_leak(length):
    markets = [daily(length, seed, drift=0.25) for seed in range(10)]

    assert not any(find_leak(price_path(bars), signal) for bars, signal in markets)


@pytest.mark.parametrize("name", ["signal", "faint", "reversion", "noise"])
def test_no_reference_or_indicator_is_a_leak(name):
    bars, reference = market(name)
    close, prices = closes(bars), price_path(bars)
    honest = [reference, close.rolling(20).mean(), -side(close.diff()), of_longer_bars(close, "15min").shift(14)]
    honest += [slow_cross(close, "15min", late=1)]

    assert not any(find_leak(prices, values) for values in honest)


@pytest.mark.parametrize("half_life", [2, 10])
def test_fading_a_market_that_really_reverts_is_no_leak_though_it_is_nearly_always_right(half_life):
    rng = np.random.default_rng(0)
    stretch = scipy.signal.lfilter([1], [1, -(0.5 ** (1 / half_life))], rng.normal(0, 15, 10_000))
    bars = bars_of((20_000 + stretch + np.cumsum(rng.normal(0, 2.5, 10_000))).round() / 4, freq="5min")
    close = closes(bars)
    score = (close - close.rolling(60).mean()) / close.rolling(60).std()

    assert find_leak(price_path(bars), -side(score.where(score.abs() > 1.5).ffill())) is None
    assert find_leak(price_path(bars), side(close.diff().shift(-1)))


@pytest.mark.parametrize("values", [np.zeros(3), np.full(3, np.nan), np.arange(3)])
def test_too_few_values_show_nothing(values):
    assert find_leak(price_path(bars_of([100, 101, 102])), values) is None


@pytest.mark.parametrize("bars", [market("noise")[0], market("noise")[0][37:]], ids=["whole", "from 00:37"])
def test_positions_that_look_ahead_get_no_edge_and_are_named(bars):
    positions = of_longer_bars(closes(bars), "15min").to_frame("mine")

    summary = fx.backtest(bars, positions, plain()).study.summary

    assert (summary["verdict"], summary["total_pnl_usd"] > 100_000) == ("no_edge", True)
    assert summary["reasons"][0].startswith("The column 'mine' looks ahead by about 14 bars")


def test_a_vouched_column_keeps_its_edge_and_the_report_says_so(tmp_path):
    bars, _ = market("noise")
    positions = side(closes(bars).diff().shift(-1)).to_frame("Imbalance")

    result = fx.backtest(bars, positions, plain({"eval.vouched_columns": "imbalance"}), out=tmp_path)

    assert result.study.summary["verdict"] == "edge"
    assert "You vouched for the column &#x27;Imbalance&#x27;" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("size", ["1min", "1h"])
def test_an_honest_rule_that_trades_on_the_hour_keeps_its_edge(size):
    frame = fx.named_market("noise", length=60_000).bars
    lift = 0.25 * np.cumsum((frame["timestamp"].dt.hour == 14) * (frame.index % 2))
    before = lift.shift(fill_value=0)
    frame = frame.assign(open=frame.open + before, low=frame.low + before, high=frame.high + lift)
    bars = fx.load_bars(frame.assign(close=frame.close + lift), "ES", resample=size)

    summary = fx.backtest(bars, np.roll(bars.time.hour == 14, -1), plain()).study.summary

    assert summary["verdict"] == "edge"


def with_centred_mean(frame):
    return frame.assign(smooth=frame["close"].rolling(21, center=True, min_periods=1).mean() - frame["close"])


@pytest.mark.parametrize("job", [fx.train, functools.partial(fx.tune, trials=1)], ids=["train", "tune"])
def test_a_feature_that_looks_ahead_is_refused_before_any_work(smoke_frame, tmp_path, job):
    bars = fx.load_bars(with_centred_mean(smoke_frame), "ES", feature_columns=["signal", "smooth"])

    with pytest.raises(fx.InputError, match="The column 'smooth' looks ahead by about"):
        job(bars, "smoketest", out=tmp_path / "run")

    assert not (tmp_path / "run").exists()


def test_a_runs_policy_gets_no_edge_on_bars_whose_column_looks_ahead(smoke_run):
    frame = fx.named_market("noise", seed=1, length=24_000).bars
    frame = frame.assign(timestamp=frame["timestamp"] + pd.Timedelta(days=28))
    bars = fx.load_bars(frame.assign(signal=side(frame["close"].shift(-20) - frame["close"])), "ES")

    summary = smoke_run.backtest(bars).summary

    assert summary["verdict"] == "no_edge"
    assert summary["reasons"][0].startswith("The column 'signal' looks ahead by about 20 bars")


def test_a_policy_whose_columns_leak_only_together_gets_no_edge():
    bars, _ = market("noise")
    study = walk_forward(bars, [of_longer_bars(closes(bars), "15min")], plain(), features=["a", "b"])
    for segment in study.segments:
        vars(segment.backtest)["column"] = None

    assert study.verdict.answer == "no_edge"
    assert study.summary["reasons"][0].startswith("The policy looks ahead by about 14 bars")


def test_a_strategy_may_be_a_function_of_the_bars_and_is_judged_once_it_has_warmed_up():
    bars, _ = market("reversion")

    def fade(frame):
        return np.sign(frame["close"].rolling(60).mean() - frame["close"])

    result = fx.backtest(bars, fade, plain())

    given = fx.backtest(bars[59:], side(closes(bars).rolling(60).mean() - closes(bars))[59:], plain())
    assert result.study.summary == given.study.summary


@pytest.mark.parametrize(
    "strategy",
    [
        lambda frame: side(frame["close"].diff().shift(-1)),
        lambda frame: frame["close"] > frame["close"].mean(),
        lambda frame: of_longer_bars(frame["close"], "1h"),
        lambda frame: frame["close"].diff(-1) < -2.4,  # in one bar of 300
    ],
    ids=["shifted", "whole sample", "longer bars", "rare"],
)
def test_a_strategy_that_looks_ahead_is_refused(strategy):
    with pytest.raises(fx.InputError, match="The strategy looks ahead"):
        fx.backtest(market("noise")[0], strategy)


def test_a_strategy_may_need_some_bars_to_work_at_all():
    def momentum(frame):
        close = frame["close"].to_numpy()
        return np.append(np.zeros(20), np.sign(close[20:] - close[:-20])) + 0 * close[20]

    assert fx.backtest(market("noise", 3000)[0], momentum).summary["n_trades"] > 100


@pytest.mark.parametrize(
    ("strategy", "message"),
    [(lambda frame: np.ones(3000), "gave the shape"), (lambda frame: ["long"] * len(frame), "other than numbers")],
)
def test_a_strategy_that_gives_no_number_for_each_bar_is_refused(strategy, message):
    with pytest.raises(fx.InputError, match=message):
        fx.backtest(market("noise", 3000)[0], strategy)


@pytest.mark.parametrize("hours", [1, 6])
def test_a_true_edge_that_is_renewed_on_the_hour_is_no_leak(hours):
    rng, length = np.random.default_rng(0), 60_000
    signal = rng.choice([-1, 1], length).repeat(60 * hours)[:length]
    bars = bars_of((20_000 + np.cumsum(rng.normal(0.2 * np.roll(signal, 1), 4)).round()) / 4, freq="min")

    assert find_leak(price_path(bars), signal) is None
