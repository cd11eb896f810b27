"""Features of the prices and the volume. Each is known by its bar's close, and all but the first are scale-free."""

import math
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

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
    "volatility",  # ticks a bar
    *(f"return_{horizon}" for horizon in HORIZONS),
    *(f"stretch_{span}" for span in SPANS),
    *("range", "close_in_range", "fast_volatility", "slow_volatility", "volume_surprise", "cost"),
)
VOLATILITY = NAMES.index("volatility")
RETURNS = NAMES.index("return_1")
STRETCHES = NAMES.index("stretch_4")
RANGE, CLOSE_IN_RANGE, FAST_VOLATILITY, SLOW_VOLATILITY, VOLUME_SURPRISE, COST = range(NAMES.index("range"), len(NAMES))


class PriceMemory(NamedTuple):
    """All that these features need of the past."""

    counts: NDArray[np.int64]  # bars seen, and bars that had a volume
    closes: NDArray[np.float64]  # a ring of the latest
    averages: NDArray[np.float64]  # of the close, for each of SPANS
    variances: NDArray[np.float64]  # of its change, for each of VOLATILITY_SPANS
    volume: NDArray[np.float64]  # a moving mean


class PriceFeatures(NamedTuple):
    cost_ticks: float  # of one contract's market fill
    names: tuple[str, ...] = NAMES

    def init(self) -> PriceMemory:
        return PriceMemory(
            counts=np.zeros(2, np.int64),
            closes=np.zeros(max(HORIZONS)),
            averages=np.zeros(len(SPANS)),
            variances=np.zeros(len(VOLATILITY_SPANS)),
            volume=np.zeros(1),
        )

    def update(self, state: PriceMemory, bars: Bars, out: NDArray[np.float64]) -> PriceMemory:
        memory = PriceMemory._make(field.copy() for field in state)
        _fill(memory, bars.high, bars.low, bars.close, bars.volume, self.cost_ticks, out)
        return memory


def cost_in_ticks(instrument: Instrument) -> float:
    return instrument.slippage_ticks + instrument.commission / instrument.tick_value


@numba.njit(inline="always")
def _moving_mean(mean: float, sample: float, span: int, samples: int) -> float:
    """An exponential moving average, which starts as a plain mean so that it needs no made-up first value."""
    weight = max(2 / (span + 1), 1 / samples)
    return mean + weight * (sample - mean)


@numba.njit(inline="always")
def _volatilities(memory: PriceMemory, close: float, row: NDArray) -> None:
    seen, variances = memory.counts[0], memory.variances
    change = close - memory.closes[(seen - 1) % len(memory.closes)]
    square = max(change**2, LEAST_VOLATILITY**2)
    for i, span in enumerate(VOLATILITY_SPANS):
        variances[i] = _moving_mean(variances[i], square, span, max(seen, 1))
    row[VOLATILITY] = math.sqrt(variances[1])
    row[FAST_VOLATILITY] = math.log(variances[0] / variances[1])
    row[SLOW_VOLATILITY] = math.log(variances[1] / variances[2])


@numba.njit(inline="always")
def _trends(memory: PriceMemory, close: float, unit: float, row: NDArray) -> None:
    seen = memory.counts[0]
    for i, horizon in enumerate(HORIZONS):
        earlier = memory.closes[(seen - horizon) % len(memory.closes)]
        row[RETURNS + i] = (close - earlier) / (unit * math.sqrt(horizon))
    for i, span in enumerate(SPANS):
        memory.averages[i] = _moving_mean(memory.averages[i], close, span, seen + 1)
        row[STRETCHES + i] = (close - memory.averages[i]) / (unit * math.sqrt(span))


@numba.njit(inline="always")
def _volume_surprise(memory: PriceMemory, volume: np.float32) -> float:
    if math.isnan(volume):
        return 0.0
    memory.counts[1] += 1
    memory.volume[0] = _moving_mean(memory.volume[0], float(volume), VOLUME_SPAN, memory.counts[1])
    return math.log((volume + 1) / (memory.volume[0] + 1))


@compiled
def _fill(
    memory: PriceMemory, highs: NDArray, lows: NDArray, closes: NDArray, volumes: NDArray, cost: float, out: NDArray
) -> None:
    """Moves `memory` on in place."""
    for t in range(len(out)):
        high, low, close = float(highs[t]), float(lows[t]), float(closes[t])
        row = out[t]
        if memory.counts[0] == 0:
            memory.closes[:] = close

        _volatilities(memory, close, row)
        unit = row[VOLATILITY]
        _trends(memory, close, unit, row)
        row[RANGE] = (high - low) / unit
        row[CLOSE_IN_RANGE] = (2 * close - high - low) / max(high - low, 1.0)
        row[VOLUME_SURPRISE] = _volume_surprise(memory, volumes[t])
        row[COST] = cost / unit

        memory.closes[memory.counts[0] % len(memory.closes)] = close
        memory.counts[0] += 1
