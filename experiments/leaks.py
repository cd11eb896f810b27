"""How often does a leak get `edge`, and how often is an honest signal called a leak? For calibration.py."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.signal

import foxhunt_jax as fx
from foxhunt_jax.evaluation.checks.leaks.find import find_leak
from foxhunt_jax.evaluation.checks.leaks.price_path import price_path

# With no costs, and a capital that no account can lose, only the test of look-ahead stands in a leak's way.
FREE = fx.Config.load(
    "plain",
    {
        "instrument.commission": 0,
        "instrument.slippage_ticks": 0,
        "experience.initial_capital": 1e8,
        "eval.null_shifts": 199,
        "eval.max_volume_share": 1,
    },
)
STRETCH = 20_000  # bars of one minute


def minutes(seed: int) -> fx.Bars:
    return fx.load_bars(fx.named_market("noise", seed, STRETCH).bars, "ES")


def days(length: int, seed: int) -> fx.Bars:
    """A random walk with fat tails and spells of high volatility."""
    rng = np.random.default_rng([seed, length])
    volatility = np.exp(3 * pd.Series(rng.standard_normal(length + 60)).ewm(span=60).mean().to_numpy()[60:])
    close = 20_000 + np.cumsum(20 * volatility * rng.standard_t(5, length)).round()
    open = np.append(close[0], close[:-1])
    prices = {"open": open, "high": np.maximum(open, close) + 5, "low": np.minimum(open, close) - 5, "close": close}
    return fx.load_bars(
        pd.DataFrame(prices).assign(date=pd.bdate_range("2000-01-03", periods=length).astype(str)), "ES"
    )


def stretch_of(bars: fx.Bars, seed: int) -> fx.Bars:
    first = int(np.random.default_rng(seed).integers(len(bars) - STRETCH))
    return bars[first : first + STRETCH]


def leaks(bars: fx.Bars, rng: np.random.Generator) -> Iterator[tuple[str, pd.Series]]:
    """Values whose signs are traded."""
    close = pd.Series(bars.close, bars.time.tz_localize(None), float)
    periods = ["W", "M"] if bars.bar_seconds == 86_400 else ["5min", "15min", "1h"]
    period = rng.choice(periods)
    group = close.index.to_period(period) if period in ("W", "M") else close.index.floor(period)
    longer = close.groupby(group).last()
    centred = close.rolling(int(rng.choice([5, 11, 21, 61])), center=True).mean()
    target = close.shift(-10) - close
    yield "a longer bar's move", longer.diff().reindex(group)
    yield "a longer bar against its average", (longer - longer.rolling(5).mean()).reindex(group)
    yield "a cross of averages of longer bars", (longer.rolling(5).mean() - longer.rolling(20).mean()).reindex(group)
    yield "a centred average's slope", centred.diff()
    yield "the way to a centred average", centred - close
    yield "the way to a period's mean", close.groupby(group).transform("mean") - close
    yield "a rule shifted by one bar", (close - close.rolling(int(rng.integers(2, 30))).mean()).shift(-1)
    yield "a filter run backwards", close[::-1].ewm(span=20).mean()[::-1] - close
    yield "the next 10 bars' move, under as much noise", target + rng.normal(0, target.std(), len(close))


def indicators(bars: fx.Bars, rng: np.random.Generator) -> Iterator[pd.Series]:
    close, span = pd.Series(bars.close, dtype=float), int(rng.integers(5, 60))
    move, mean = close.diff(), close.rolling(span).mean()
    yield from (mean, (close - mean) / close.rolling(span).std(), np.sign(mean - close.rolling(4 * span).mean()))
    yield from (-np.sign(move), move.rolling(span).std(), np.sign(2 * close - bars.high - bars.low))
    longer = close[4::5]
    for rule in (longer.diff(), longer.rolling(5).mean() - longer.rolling(20).mean()):
        yield np.sign(rule).reindex(close.index).ffill().shift(int(rng.integers(2)))


def planted(bars: fx.Bars, rng: np.random.Generator) -> Iterator[tuple[fx.Bars, np.ndarray]]:
    """Markets with a true edge of 0.05 to 0.25 volatilities a bar, and the signals that give it."""
    length, dwell = len(bars), int(rng.integers(5, 100))
    regime = rng.integers(-1, 2, length + 1)[np.cumsum(rng.random(length) < 1 / dwell)]
    slow = pd.Series(rng.standard_normal(length)).ewm(span=2 * dwell).mean().to_numpy()
    volatility = pd.Series(np.diff(bars.close, prepend=bars.close[0]) ** 2.0).ewm(span=200).mean().to_numpy() ** 0.5
    for signal in (regime, slow / slow.std()):
        drift = np.cumsum(np.append(0, rng.uniform(0.05, 0.25) * (signal * volatility)[:-1]))
        yield dataclasses.replace(bars, close=bars.close + drift), signal


def reverting(bars: fx.Bars, rng: np.random.Generator) -> fx.Bars:
    """The same market, stretched by a mispricing with a half-life of 2 to 30 bars."""
    shocks = rng.normal(0, rng.uniform(1, 5) * np.diff(bars.close).std(), len(bars))
    stretch = scipy.signal.lfilter([1], [1, -(0.5 ** (1 / rng.uniform(2, 30)))], shocks)
    return dataclasses.replace(bars, close=bars.close + stretch)


def fades(bars: fx.Bars, rng: np.random.Generator) -> Iterator[pd.Series]:
    close = pd.Series(bars.close, dtype=float)
    window = close.rolling(int(rng.integers(10, 60)))
    score = (close - window.mean()) / window.std()
    yield from (score, -np.sign(score.where(score.abs() > 1.5).ffill()))


def outcomes(bars: fx.Bars, rng: np.random.Generator) -> Iterator[tuple[str, bool]]:
    """Whether each went wrong."""
    prices = price_path(bars)
    for name, values in leaks(bars, rng):
        positions = np.sign(values).fillna(0).to_numpy(int)
        # The verdict makes this same test, and is slower.
        is_missed = not find_leak(prices, positions)
        yield name, is_missed and fx.backtest(bars, positions, FREE).study.verdict.answer == "edge"
    for values in indicators(bars, rng):
        yield "honest: indicators", bool(find_leak(prices, values))
    for market, signal in planted(bars, rng):
        yield "honest: true edges", bool(find_leak(price_path(market), signal))
    market = reverting(bars, rng)
    for values in fades(market, rng):
        yield "honest: true reversion", bool(find_leak(price_path(market), values))


def report(cases: int, files: Sequence[str]) -> None:
    markets: dict[str, Callable[[int], fx.Bars]] = {"minutes": minutes}
    markets |= {f"{length:,} days": partial(days, length) for length in (250, 1000, 5000)}
    markets |= {Path(file).stem: partial(stretch_of, fx.load_bars(file)) for file in files}
    rows = [
        (market, name, is_wrong)
        for market, make in markets.items()
        for seed in range(cases)
        for name, is_wrong in outcomes(make(seed), np.random.default_rng([seed, 1]))
    ]
    table = pd.DataFrame(rows, columns=["market", "signal", "wrong"])
    for _, family in table.groupby(table["signal"].str.startswith("honest")):
        shares = family.pivot_table("wrong", "signal", "market", sort=False, margins=True)
        print(shares.to_string(float_format="{:.1%}".format))
