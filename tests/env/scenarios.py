"""Bars and settings for tests: written out tick by tick, or drawn at random and eventful."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd

import foxhunt_jax as fx
from foxhunt_jax.env.rules import make_rules
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.instrument import InstrumentConfig, resolve_instrument
from foxhunt_jax.market.order_types import ORDER_TYPES, URGENCIES
from tests.env import oracle

MIDNIGHT = pd.Timestamp("2024-01-02 06:00", tz="UTC")  # in Chicago
HOURS = {"all": range(24), "08:00-15:00": range(8, 15), "18:00-11:00": [*range(18, 24), *range(11)]}
# Each limit, with values at which it binds now and then. Those in dollars are shares of the capital here.
LIMITS = {
    "margin_pct": [0.02, 0.06, 0.5],
    "trailing_stop_base_dist": [0.0005, 0.002, 0.005, 0.1],
    "capital_floor": [0.5, 0.75, 0.9, 0.98],
    "kelly_fraction": [0.01, 0.1, 0.5, 2.0],
    "session_loss_limit": [0.005, 0.02, 0.05],
    "loss_streak_limit": [1, 3, 8],
    "daily_loss_usd": [0.005, 0.03],
    "max_drawdown_usd": [0.02, 0.1, 0.6],
}


def make_config(**settings):
    """Costs only, under `settings` from either table."""
    table = {key: "instrument" if key in InstrumentConfig.model_fields else "experience" for key in settings}
    return fx.Config.load("plain", {f"{table[key]}.{key}": value for key, value in settings.items()})


def rules_of(config):
    return make_rules(resolve_instrument(config.instrument), config.experience)


def make_bars(close, *, open=None, high=None, low=None, shift=0, symbol="ES", minutes=60):
    """In shifted ticks, from midnight in Chicago. A bar opens at the last close, and rolls where `shift` changes."""
    close = np.asarray(close, np.int32)
    open = np.append(close[0], close[:-1]) if open is None else np.asarray(open, np.int32)
    shift, minute = np.zeros_like(close) + np.asarray(shift, np.int32), np.arange(len(close)) * minutes
    return Bars(
        instrument=resolve_instrument(InstrumentConfig(symbol=symbol)),
        bar_seconds=60 * minutes,
        time=pd.date_range(MIDNIGHT, periods=len(close), freq=f"{minutes}min", unit="ns"),
        open=open,
        high=np.maximum(open, close) if high is None else np.asarray(high, np.int32),
        low=np.minimum(open, close) if low is None else np.asarray(low, np.int32),
        close=close,
        shift=shift,
        volume=np.ones(len(close), np.float32),
        is_roll=np.append(False, shift[1:] != shift[:-1]),
        contract=pd.Categorical.from_codes(np.zeros(len(close), np.int8), [symbol]),
        trading_day=np.datetime64("2024-01-02") + (minute + 7 * 60) // (24 * 60),
        second_of_day=(minute % (24 * 60) * 60).astype(np.int32),
    )


def random_bars(rng, length, *, first=20_000, swing=8, symbol="ES"):
    """Hourly bars that trend, gap and roll."""
    gap = rng.integers(-2, 3, length) + (rng.random(length) < 0.03) * rng.integers(-8 * swing, 8 * swing + 1, length)
    body = rng.integers(-swing, swing + 1, length) + np.repeat(rng.integers(-1, 2, length), 20)[:length] * (swing // 3)
    close = first + np.cumsum(gap + body)
    open = close - body
    high, low = (
        np.maximum(open, close) + rng.integers(3, size=length),
        np.minimum(open, close) - rng.integers(3, size=length),
    )
    shift = np.cumsum((rng.random(length) < 0.03) * rng.integers(-300, 301, length))
    return make_bars(close, open=open, high=high, low=low, shift=shift, symbol=symbol)


def random_settings(rng, limits, *, symbol="ES", contracts=4, swing=8):
    """With the named `limits` on, and a capital that some tens or hundreds of bad bars would lose."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    bad_bar = contracts * swing * resolve_instrument(InstrumentConfig(symbol=symbol)).tick_value
    capital = min(round(bad_bar * pick(3, 30, 100, 1000) * rng.uniform(1, 2), pick(0, 2, 4)), 1e9)
    chosen = {name: pick(*LIMITS[name]) for name in limits}
    return {
        **{name: round(value * capital, 2) if name.endswith("usd") else value for name, value in chosen.items()},
        "symbol": symbol,
        "commission": pick(0.0, 0.6213, 2.25),
        "slippage_ticks": pick(0, 1, 1, 3),
        "initial_capital": capital,
        "max_position": contracts,
        "min_hold_bars": pick(0, 1, 2, 5, 15),
        "hold_mask": pick("freeze", "same_side"),
        "kelly_min_trades": pick(0, 3, 20),
        "cooldown_bars": pick(1, 4, 10),
        "reward": pick("dense", "trade"),
        "hold_scale": pick("gains", "both"),
        "on_breach": pick("restart", "auto", "stop"),
        "trading_hours": pick("all", *HOURS),
    }


class Scenario(NamedTuple):
    bars: Bars
    orders: np.ndarray  # [bars, 3]: request, order type and urgency
    config: fx.Config

    def backtest(self, backend="numba"):
        request, order_type, urgency = self.orders.T
        columns = {"order_type": np.take(ORDER_TYPES, order_type), "urgency": np.take(URGENCIES, urgency)}
        positions = pd.DataFrame({"timestamp": self.bars.time, "position": request, **columns})
        return fx.backtest(self.bars, positions, self.config, backend=backend)

    def oracle(self):
        bars, experience = self.bars, self.config.experience
        instrument = bars.instrument.overridden(self.config.instrument)
        columns = {
            **{name: getattr(bars, name) for name in ("open", "high", "low", "close", "is_roll")},
            "level": np.abs(bars.close + bars.shift),
            "traded": bars.volume > 0,
            "starts_day": bars.second_of_day == 17 * 3600,
            "in_hours": np.isin(bars.second_of_day // 3600, HOURS[experience.trading_hours]),
        }
        rows = [SimpleNamespace(**row) for row in pd.DataFrame(columns).to_dict("records")]
        settings = experience.model_dump() | instrument.model_dump() | {"tick_value": instrument.tick_value}
        return oracle.AccountHistory(settings, rows, self.orders.tolist())


def random_scenario(seed, limits=tuple(LIMITS), length=300, **overrides):
    rng = np.random.default_rng(seed)
    symbol, first = str(rng.choice(["ES", "MNQ", "ZN", "CL", "6E"])), rng.choice([20_000, 20_000, 2_000, 40, -500])
    contracts, swing = int(rng.choice([1, 4, 4, 30, 20_000])), int(rng.choice([2, 8, 20]))
    bars = random_bars(rng, length, first=first, swing=swing, symbol=symbol)
    settings = random_settings(rng, limits, symbol=symbol, contracts=contracts, swing=swing)
    # Some foresight gives the Kelly cap an edge to size.
    ahead = np.sign(np.roll(bars.close, -3) - bars.close)
    side = np.where(rng.random(length) < rng.choice([0, 0.7]), ahead, rng.integers(-1, 2, length))
    standing = np.maximum.accumulate(np.arange(length) * (rng.random(length) < rng.choice([0.1, 0.4, 1])))
    request = (side * rng.integers(1, contracts + 2, length))[standing]
    orders = np.column_stack([request, rng.choice([0, 0, 1, 2], length), rng.integers(3, size=length)])
    bars.volume[rng.random(length) < rng.choice([0, 0.3])] = 0
    return Scenario(bars, orders, make_config(**settings | overrides))
