"""Synthetic one-minute markets whose edges are of many kinds, each with the positions of someone who knows it.

A kind gives `drift[t]`, the ticks that bar t+1 is expected to move, and the columns that a learner may see.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter

from foxhunt_jax.market import synthetic
from foxhunt_jax.market.synthetic import MOVES, REFERENCE_CONTRACTS, SyntheticMarket, tick_walk

BARS = 200_000
DAY = 1440

Columns = dict[str, np.ndarray]
Feedback = Callable[[np.ndarray, int], float]  # from the closes up to a bar, in ticks, to that bar's drift
Edge = tuple[np.ndarray | Feedback, Columns]


def slow(rng: Generator, bars: int, memory: float = 80) -> np.ndarray:
    """A standard normal column that changes over about `memory` bars."""
    kept = np.exp(-1 / memory)
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=bars))


def switches(rng: Generator, bars: int, spell: int = 200) -> np.ndarray:
    return rng.choice([-1, 1], bars + 1)[np.cumsum(rng.random(bars) * spell < 1)]


def firings(rng: Generator, bars: int, every: int = 200) -> np.ndarray:
    return rng.choice([-1, 1], bars) * (rng.random(bars) * every < 1)


def trailing_sum(values: np.ndarray, bars: int, delay: int = 0) -> np.ndarray:
    return lfilter(np.append(np.zeros(delay), np.ones(bars)), [1], values)


def dense(rng: Generator, bars: int) -> Edge:
    """Forty columns, each worth little."""
    columns = {f"x{i}": slow(rng, bars) for i in range(40)}
    return 0.13 / np.sqrt(40) * sum(rng.choice([-1, 1]) * column for column in columns.values()), columns


def event(rng: Generator, bars: int) -> Edge:
    """A column fires for one bar, and the price drifts for 50."""
    news = firings(rng, bars)
    return 0.3 * np.sign(trailing_sum(news, 50)), {"news": news, "decoy": firings(rng, bars)}


def lead(rng: Generator, bars: int) -> Edge:
    """The price follows another market's returns over 40 bars."""
    leader, decoy = rng.normal(size=(2, bars))
    return 0.25 / np.sqrt(40) * trailing_sum(leader, 40), {"leader": leader, "decoy": decoy}


def gated(rng: Generator, bars: int) -> Edge:
    """The product of three signs among five."""
    columns = {name: switches(rng, bars) for name in ("a", "b", "c", "decoy", "other_decoy")}
    return 0.3 * columns["a"] * columns["b"] * columns["c"], columns


def clock(rng: Generator, bars: int) -> Edge:
    """Half an hour up and half an hour down in each day."""
    half_hour = (np.arange(bars) + 1) % DAY // 30
    up, down = 4 * rng.choice(11, 2, replace=False) + 2
    return 0.6 * ((half_hour == up).astype(int) - (half_hour == down)), {}


def breakout(rng: Generator, bars: int) -> Edge:
    """A close beyond the last 300 runs on for 40 bars. The next can come 80 bars after that."""
    began, side = -np.inf, 0

    def drift(closes: np.ndarray, t: int) -> float:
        nonlocal began, side
        if t > 300 and t - began > 120:
            side = int(closes[t] > closes[t - 300 : t].max()) - int(closes[t] < closes[t - 300 : t].min())
            began = t if side else began
        return 0.3 * side * (t - began < 40)

    return drift, {}


def weekday(rng: Generator, bars: int) -> Edge:
    """Up through one day of the week, and down through another."""
    day = np.arange(bars) // DAY % 7
    up, down = rng.choice(7, 2, replace=False)
    return 0.15 * ((day == up).astype(int) - (day == down)), {}


def smile(rng: Generator, bars: int) -> Edge:
    """Up at either extreme of a column, and down in its middle."""
    skew = slow(rng, bars, 300)
    return 0.3 * (np.abs(skew) - 0.8), {"skew": skew, "decoy": slow(rng, bars, 300)}


def wave(rng: Generator, bars: int) -> Edge:
    """A sine of a column."""
    phase = slow(rng, bars, 2000)
    return 0.35 * np.sin(3 * phase), {"phase": phase, "decoy": slow(rng, bars, 2000)}


def delayed(rng: Generator, bars: int) -> Edge:
    """A column fires, and the drift begins 30 bars later."""
    news = firings(rng, bars)
    return 0.4 * np.sign(trailing_sum(news, 30, delay=30)), {"news": news, "decoy": firings(rng, bars)}


def basis(rng: Generator, bars: int) -> Edge:
    """The small difference of two prices that wander together."""
    level = np.cumsum(rng.normal(size=bars))
    difference = slow(rng, bars, 150)
    return 0.2 * difference, {"cash": level + 3 * difference, "fair": level}


def shock(rng: Generator, bars: int) -> Edge:
    """Only the rare extremes of a fast column matter, and they do for 40 bars."""
    flow = rng.normal(size=bars)
    extremes = np.sign(flow) * (np.abs(flow) > 2.8)
    return 0.35 * np.sign(trailing_sum(extremes, 40)), {"flow": flow, "decoy": rng.normal(size=bars)}


def regime(rng: Generator, bars: int) -> Edge:
    """Momentum while a column is up, and reversal while it is down."""
    mood = switches(rng, bars, 2000)

    def drift(closes: np.ndarray, t: int) -> float:
        return 0.25 * mood[t] * np.tanh((closes[t] - closes[max(t - 100, 0)]) / 35)

    return drift, {"mood": mood, "decoy": switches(rng, bars, 2000)}


def last_hour(rng: Generator, bars: int) -> Edge:
    """In one hour of each day, the price carries on as it went over the four hours before."""

    def drift(closes: np.ndarray, t: int) -> float:
        into_hour = t % DAY - 1200
        return 0.6 * np.sign(closes[t - into_hour] - closes[t - into_hour - 240]) if 0 <= into_hour < 60 else 0.0

    return drift, {}


KINDS = {
    kind.__name__: kind
    for kind in (
        dense,
        event,
        lead,
        gated,
        clock,
        breakout,
        weekday,
        smile,
        wave,
        delayed,
        basis,
        shock,
        regime,
        last_hour,
    )
}


def market(name: str, seed: int, bars: int = BARS) -> SyntheticMarket:
    """One of `KINDS`, or of the package's own. The reference turns whenever the drift is over half its usual size."""
    if name in synthetic.MARKETS:
        return synthetic.named_market(name, seed, bars)
    rng = np.random.default_rng(seed)
    drift, columns = KINDS[name](rng, bars)
    draws = rng.uniform(-MOVES, MOVES, (bars, MOVES))  # a move is up when its draw is under the drift
    drift = _unrolled(drift, draws) if callable(drift) else drift
    prices = tick_walk(draws < np.append(0, drift[:-1])[:, None])
    time = pd.date_range("2024-01-01", periods=bars, freq="min", tz="UTC")
    frame = pd.DataFrame({"timestamp": time, **prices, "volume": rng.integers(100, 900, bars), **columns})
    side = pd.Series(np.sign(drift)).where((drift == 0) | (np.abs(drift) > drift.std() / 2)).ffill().fillna(0)
    return SyntheticMarket(frame, pd.DataFrame({"timestamp": time, "position": REFERENCE_CONTRACTS * side.astype(int)}))


def _unrolled(feedback: Feedback, draws: np.ndarray) -> np.ndarray:
    closes = np.zeros(len(draws))
    drift = np.zeros(len(draws))
    for t, row in enumerate(draws):
        closes[t] = closes[t - 1] + 2 * np.count_nonzero(row < drift[t - 1]) - MOVES
        drift[t] = feedback(closes, t)
    return drift
