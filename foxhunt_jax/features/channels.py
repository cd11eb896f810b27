"""Where the close stands in the range of the bars before it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.market.bars import Bars
from foxhunt_kernels.numba_cache import compiled

LENGTHS = (16, 64, 256, 1024)  # bars
RING = max(LENGTHS)
NAMES = tuple(f"{kind}_{length}" for length in LENGTHS for kind in ("channel", "breakout"))


class ChannelMemory(NamedTuple):
    seen: NDArray[np.int64]  # [1], bars
    extremes: NDArray[np.int32]  # [2, RING], rings of the highs and of the negated lows


class ChannelFeatures(NamedTuple):
    """`channel` is −1 at the channel's low and 1 at its high. `breakout` is ±1 beyond those, and otherwise 0."""

    names: tuple[str, ...] = NAMES

    def init(self) -> ChannelMemory:
        return ChannelMemory(seen=np.zeros(1, np.int64), extremes=np.zeros((2, RING), np.int32))

    def update(self, state: ChannelMemory, bars: Bars, out: NDArray[np.float64]) -> ChannelMemory:
        memory = ChannelMemory._make(field.copy() for field in state)
        _fill(memory, bars.high, bars.low, bars.close, out)
        return memory


@compiled
def _fill(memory: ChannelMemory, highs: NDArray, lows: NDArray, closes: NDArray, out: NDArray) -> None:
    """Moves `memory` on in place. A channel is searched again only when its extreme has left it."""
    seen, rings = memory
    extreme = np.zeros((len(LENGTHS), 2), np.int64)
    bar_of_extreme = np.full((len(LENGTHS), 2), -2 * RING)
    for t in range(len(out)):
        now = seen[0]
        latest = (np.int64(highs[t]), -np.int64(lows[t]))
        if now == 0:
            rings[0], rings[1] = latest

        for i, length in enumerate(LENGTHS):
            for side in range(2):
                if bar_of_extreme[i, side] < now - length:
                    extreme[i, side] = np.iinfo(np.int64).min
                    for earlier in range(now - length, now):
                        if rings[side, earlier % RING] >= extreme[i, side]:
                            extreme[i, side] = rings[side, earlier % RING]
                            bar_of_extreme[i, side] = earlier

            high = extreme[i, 0]
            low = -extreme[i, 1]
            close = np.int64(closes[t])
            out[t, 2 * i] = (2 * close - high - low) / max(high - low, 1)
            out[t, 2 * i + 1] = int(close > high) - int(close < low)

            for side in range(2):
                if latest[side] >= extreme[i, side]:
                    extreme[i, side] = latest[side]
                    bar_of_extreme[i, side] = now

        rings[0, now % RING], rings[1, now % RING] = latest
        seen[0] += 1
