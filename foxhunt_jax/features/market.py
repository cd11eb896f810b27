"""What a policy sees of the market. Every feature is scale-free, and known by the close of its own bar."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np

from foxhunt_jax.errors import InputError, nearest
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.instrument import Instrument
from foxhunt_kernels.numba_cache import compiled

HORIZONS = (1, 4, 16, 64, 256)
SPANS = (4, 8, 16, 32, 64, 128, 256, 512)
VOLATILITY_SPANS = (16, 256, 4096)  # fast, the unit of the other features, slow
VOLUME_SPAN = 256
LEAST_VOLATILITY = 0.25  # ticks; a market that stands still must not make one tick look enormous
WARMUP_BARS = 64  # before this many, the volatility is too rough to be a unit
NAMES = (
    *(f"return_{horizon}" for horizon in HORIZONS),
    *(f"stretch_{span}" for span in SPANS),
    *("range", "close_in_range", "fast_volatility", "slow_volatility", "volume_surprise", "cost"),
    *("time_sine", "time_cosine"),
)


class Memory(NamedTuple):
    """All that the features need of the past. `market_features` updates it in place."""

    counts: np.ndarray  # bars seen, and bars that had a volume
    closes: np.ndarray  # a ring of the latest
    averages: np.ndarray
    variances: np.ndarray
    volume: np.ndarray  # a moving mean


class Features(NamedTuple):
    values: np.ndarray  # f64[bars, features]; NAMES, then the user's own columns
    volatility: np.ndarray  # f64[bars], ticks a bar
    first_ready: int  # the first bar whose features can be traded on
    memory: Memory  # after the last bar


def empty_memory() -> Memory:
    return Memory(np.zeros(2, np.int64), *map(np.zeros, (max(HORIZONS), len(SPANS), len(VOLATILITY_SPANS), 1)))


@numba.njit(inline="always")
def _moved(mean: float, sample: float, span: int, samples: int) -> float:
    """An exponential moving average, which starts as a plain mean so that it needs no made-up first value."""
    return mean + max(2 / (span + 1), 1 / samples) * (sample - mean)


@compiled
def market_features(
    memory: Memory,
    prices: tuple[np.ndarray, np.ndarray, np.ndarray],
    volume: np.ndarray,
    second_of_day: np.ndarray,
    cost_ticks: float,
    values: np.ndarray,
    volatility: np.ndarray,
) -> None:
    """Fills `values` and `volatility`. It is a recursion, so a bar at a time gives the same bits as all at once."""
    counts, ring, averages, variances, usual_volume = memory
    for t in range(len(values)):
        high, low, close, seen, row = (
            float(prices[0][t]),
            float(prices[1][t]),
            float(prices[2][t]),
            counts[0],
            values[t],
        )
        if seen == 0:
            ring[:] = close
        change = close - ring[(seen - 1) % len(ring)]
        for i, span in enumerate(VOLATILITY_SPANS):
            variances[i] = _moved(variances[i], max(change**2, LEAST_VOLATILITY**2), span, max(seen, 1))
        unit = volatility[t] = math.sqrt(variances[1])
        for i, horizon in enumerate(HORIZONS):
            row[i] = (close - ring[(seen - horizon) % len(ring)]) / (unit * math.sqrt(horizon))
        for i, span in enumerate(SPANS):
            averages[i] = _moved(averages[i], close, span, seen + 1)
            row[len(HORIZONS) + i] = (close - averages[i]) / (unit * math.sqrt(span))
        ring[seen % len(ring)], counts[0], surprise = close, seen + 1, 0.0
        if not math.isnan(volume[t]):
            counts[1] += 1
            usual_volume[0] = _moved(usual_volume[0], float(volume[t]), VOLUME_SPAN, counts[1])
            surprise = math.log((volume[t] + 1) / (usual_volume[0] + 1))
        angle, rest = 2 * math.pi * second_of_day[t] / 86_400, row[len(HORIZONS) + len(SPANS) :]
        rest[0], rest[1] = (high - low) / unit, (2 * close - high - low) / max(high - low, 1.0)
        rest[2], rest[3] = math.log(variances[0] / variances[1]), math.log(variances[1] / variances[2])
        rest[4], rest[5], rest[6], rest[7] = surprise, cost_ticks / unit, math.sin(angle), math.cos(angle)


def cost_in_ticks(instrument: Instrument) -> float:
    """Of one contract's market fill."""
    return instrument.slippage_ticks + instrument.commission / instrument.tick_value


def make_features(bars: Bars, instrument: Instrument, columns: Sequence[str] = ()) -> Features:
    """The features of every bar. `columns` names the user's own, which may be empty only at the start."""
    values, volatility = np.empty((len(bars), len(NAMES) + len(columns))), np.empty(len(bars))
    prices, cost = (bars.high, bars.low, bars.close), cost_in_ticks(instrument)
    market_features(memory := empty_memory(), prices, bars.volume, bars.second_of_day, cost, values, volatility)
    first_ready = WARMUP_BARS
    for i, name in enumerate(columns, len(NAMES)):
        column, first = _user_column(bars, name)
        values[:first, i], values[first:, i], first_ready = 0, column[first:], max(first_ready, first)
    return Features(values, volatility, first_ready, memory)


def _user_column(bars: Bars, name: str) -> tuple[np.ndarray, int]:
    """The column, and its first bar with a value: an indicator is usually empty while it warms up."""
    known = {key.strip().lower(): key for key in bars.columns}
    key = name if name in bars.columns else known.get(name.strip().lower())
    if key is None:
        hint = (
            f"The nearest is {nearest(name, bars.columns)!r}." if known else "They have none beyond price and volume."
        )
        raise InputError(f"data.feature_columns names {name!r}, which is not a numeric column of the bars. {hint}")
    is_number = np.isfinite(column := bars.columns[key])
    first = int(is_number.argmax())
    if not is_number[first:].all():
        time = bars.time[first + is_number[first:].argmin()]
        raise InputError(f"The feature column {key!r} has no number at {time}. Fill it from earlier values.")
    return column, first
