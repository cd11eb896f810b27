"""A market's closes with each move scaled by its volatility, and how far that path is from a random walk."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.market.bars import Bars

VOLATILITY_SPAN = 60  # bars
LARGEST_MOVE = 3  # volatilities, so that no crash decides a test
BOUNCE_BARS = 8  # over which the spread and the tick size pull a price back
BOUNCE_MARGIN = 1.1  # a drift hides some of the bounce
LEAST_ROWS = 12
MOST_ROWS = 2**13
HORIZONS = np.unique(np.rint(np.sqrt(2) ** np.arange(2, 28)).astype(int))


class Leak(NamedTuple):
    """What a test finds."""

    bars_ahead: int
    measure: Literal["variance", "calls", "longer bar"]
    excess: float  # the share of that move's variance, or of its calls, that no true predictor could have had
    standard_error: float


class Horizon(NamedTuple):
    """What the market at large does over so many bars."""

    bars: int
    weights: NDArray[np.float64]  # of `past_moves`, in the best linear forecasts of that move and of its first bar
    variance_ratio: float  # of that move to its bars, with no drift: 1, or less where prices bounce
    reversion: float  # how much lower the real ratio is than the first lag alone would make it
    unforeseen: float  # the most of a random walk's variance that the past can be leaving open; at most 1
    has_drift: bool  # whether its moves are plainly larger than a random walk's


def sample(rows: NDArray[np.intp], most: int = MOST_ROWS) -> NDArray[np.intp]:
    """At random, since every so many bars could always miss the same minute of the hour."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False, shuffle=False))


def past_moves(path: NDArray[np.float64], rows: NDArray[np.intp], horizon: int) -> NDArray[np.float64]:
    """`[rows, 4]`: a constant, and the moves up to each row's close that bear most on the next `horizon` bars."""
    spans = (1, max(horizon, 2), 4 * horizon)
    moves = [(path[rows] - path[np.maximum(rows - span, 0)]) / np.sqrt(span) for span in spans]
    return np.column_stack([np.ones(len(rows)), *moves])


@dataclass(frozen=True, eq=False)
class PricePath:
    bars: NDArray[np.intp]  # those that traded, since a stale close is no price
    time: NDArray[np.int64]
    trading_day: NDArray[np.datetime64]
    close: NDArray[np.float64]  # ticks
    volume: NDArray[np.float64]  # 1 where the file has none
    moves: NDArray[np.float64]  # into each close, in units of the volatility before it
    _horizons: dict[int, Horizon] = field(default_factory=dict)

    @cached_property
    def path(self) -> NDArray[np.float64]:
        return np.cumsum(self.moves)

    @cached_property
    def squares(self) -> NDArray[np.float64]:
        """The running sum of the squared moves."""
        return np.cumsum(self.moves**2)

    @cached_property
    def squared_ticks(self) -> NDArray[np.float64]:
        """The running sum of the squared moves in ticks."""
        return np.cumsum(np.diff(self.close, prepend=self.close[0]) ** 2)

    @cached_property
    def autocorrelations(self) -> NDArray[np.float64]:
        """At lags from 1 to `BOUNCE_BARS`."""
        products = [self.moves[lag:] @ self.moves[:-lag] for lag in range(1, BOUNCE_BARS + 1)]
        return np.array(products) / max(self.squares[-1], 1)

    @cached_property
    def autocorrelation(self) -> float:
        """Of neighbouring moves; 0 where it could be chance."""
        first = float(self.autocorrelations[0])
        return first if abs(first) > 4 / np.sqrt(len(self.moves)) else 0.0

    def horizons(self, including: int) -> list[Horizon]:
        """In steps of √2, as far as the path has room for."""
        lengths = [int(bars) for bars in np.union1d(HORIZONS, including) if 2 <= bars <= len(self.moves) / 12]
        self._horizons.update({bars: self._measure(bars) for bars in lengths if bars not in self._horizons})
        return [self._horizons[bars] for bars in lengths]

    def unforeseen(self, bars: NDArray) -> NDArray[np.float64]:
        """`Horizon.unforeseen` at any numbers of bars. In a market that reverts, being right is easier."""
        horizons = self.horizons(including=2)
        return np.interp(bars, [1, *(each.bars for each in horizons)], [1, *(each.unforeseen for each in horizons)])

    def _measure(self, bars: int) -> Horizon:
        rows = sample(np.arange(len(self.path) - bars))
        ahead = self.path[rows + bars] - self.path[rows]
        past = past_moves(self.path, rows, bars)
        targets = np.column_stack([ahead, self.moves[rows + 1]])
        weights = np.linalg.lstsq(past.T @ past, past.T @ targets, rcond=1e-10)[0]
        ratio = np.mean(ahead**2) / max(np.mean(self.squares[rows + bars] - self.squares[rows]), 1e-12)
        error = np.sqrt(2 * bars / len(self.moves))  # of that ratio
        by_bounce = self._ratio_by_bounce(bars)
        by_first_lag = 1 + 2 * min(self.autocorrelation, 0) * (1 - 1 / bars)
        unforeseen_share = np.mean((ahead - past @ weights[:, 0]) ** 2) / max(np.mean(ahead**2), 1e-12)
        return Horizon(
            bars=bars,
            weights=weights,
            variance_ratio=by_bounce,
            reversion=max(by_first_lag - ratio, 0),
            unforeseen=min(ratio * unforeseen_share * (1 + 3 * error), 1),
            has_drift=bool(ratio > by_bounce * (1 + 1.5 * error)),
        )

    def _ratio_by_bounce(self, bars: int) -> float:
        """A drift lifts all the first lags alike, and so can hide a bounce. It is taken off first."""
        later = self.autocorrelations[1:]
        drift = max(later[:3].mean(), later[3:].mean(), 0)
        bounce = self.autocorrelations - drift
        if bounce[0] > -3 / np.sqrt(len(self.moves)):
            return 1.0
        pairs = np.maximum(1 - np.arange(1, BOUNCE_BARS + 1) / bars, 0)
        return float(np.clip(1 + BOUNCE_MARGIN * 2 * bounce @ pairs, 0.1, 1))


def price_path(bars: Bars) -> PricePath:
    return path_through(np.arange(len(bars)), bars.time, bars.trading_day, bars.close, bars.volume)


def path_through(
    rows: NDArray[np.intp], time: pd.DatetimeIndex, trading_day: NDArray, close: NDArray, volume: NDArray
) -> PricePath:
    """`rows` are those of the series in which the market has a bar."""
    traded = rows[volume[rows] != 0] if (volume > 0).any() else rows
    close = close[traded].astype(np.float64)
    volume = np.nan_to_num(volume[traded].astype(np.float64)).clip(min=1)
    change = np.diff(close, prepend=close[0])
    variance = pd.Series(change**2).ewm(span=VOLATILITY_SPAN).mean().shift(fill_value=0).to_numpy()
    moves = (change / np.sqrt(np.maximum(variance, 1e-12))).clip(-LARGEST_MOVE, LARGEST_MOVE)
    return PricePath(traded, time.asi8[traded], trading_day[traded], close, volume, moves)
