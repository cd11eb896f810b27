"""Leaks that explain more of a coming move than the market's own variance allows.

A drift that can be predicted adds variance to the market's longer moves: at least as much as the predictor explains.
A leak explains variance that the market never had in excess of a random walk's. A true predictor of a single bar adds
nothing to the longer moves either, so it cannot be told from a leak.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from foxhunt_jax.evaluation.checks.leaks.price_path import LEAST_ROWS, Horizon, Leak, PricePath, past_moves

FURTHEST_SINGLE_BAR = 128
LEAST_CORRELATION = 0.1  # with a single bar
LEAST_SHARE = 0.07  # of a longer move; real markets stray from a random walk by nearly this much
LARGE_SHARE = 0.18  # which no real predictor is known to reach, so that weaker evidence will do
CHANCE_OF_FIT = 1e-3  # that values with no bearing on the market explain a move so well
CHANCE_OF_GAIN = 1e-2  # or that trading them makes so much; either shows that there is something to judge
WEAKEST_FIT = 0.3  # the chance past which one horizon's fit is then passed over
CHANCE_OF_SHORTFALL = 3e-3  # that a true predictor leaves so little of the move unexplained
CHANCE_OF_LARGE_SHORTFALL = 0.12


class Signal(NamedTuple):
    """The values at some of the path's bars, each part standardised."""

    rows: NDArray[np.intp]
    level: NDArray[np.float64]
    change: NDArray[np.float64]  # since the bar before


class Fit(NamedTuple):
    """A regression of the coming move on a signal. Variances are shares of a random walk's."""

    bars: int
    has_drift: bool  # the market at large, over so many bars
    explained: float
    of_single_bars: float  # the least of that which is each bar's own, and so is in a random walk's variance too
    left: float
    reversion: float  # how much the signal could be taking away from the market's variance
    freedom: float
    p_value: float  # of so good a fit by chance


def in_longer_moves(prices: PricePath, signal: Signal, horizons: Sequence[Horizon], tried: int) -> Iterator[Leak]:
    """With a true drift taken out, what is left of a move is a random walk. With a leak taken out, it is less."""
    fits = [fit for horizon in horizons if (fit := _fit(prices, signal, horizon))]
    fits_well = any(fit.p_value < CHANCE_OF_FIT / tried for fit in fits)
    if not fits_well and _next_bar_p_value(prices, signal) > CHANCE_OF_GAIN / tried:
        return
    for fit in fits:
        drift = fit.explained - fit.of_single_bars
        expected = 1 - fit.of_single_bars - fit.reversion
        shortfall = min(drift - fit.reversion, expected - fit.left)
        if fit.p_value > WEAKEST_FIT or shortfall < max(LEAST_SHARE, drift / 2):
            continue
        freedom = fit.freedom / (1 - 1 / fit.bars)
        is_implausible = shortfall > LARGE_SHARE and not fit.has_drift
        chance = CHANCE_OF_LARGE_SHORTFALL if is_implausible else CHANCE_OF_SHORTFALL
        if scipy.special.chdtr(freedom, freedom * fit.left / expected) < chance:
            yield Leak(fit.bars, "variance", shortfall, np.sqrt(2 / freedom) * fit.left)


def _next_bar_p_value(prices: PricePath, signal: Signal) -> float:
    """Of what trading the level would make. A short file shows that before it shows any longer move."""
    gains = signal.level[:-1] * prices.moves[signal.rows[:-1] + 1]
    return 2 * scipy.special.ndtr(-abs(gains.sum()) / np.sqrt(gains @ gains + 1e-12))


def _fit(prices: PricePath, signal: Signal, horizon: Horizon) -> Fit | None:
    """None where there are too few moves to tell."""
    bars = horizon.bars
    has_future = slice(np.searchsorted(signal.rows, len(prices.path) - bars))
    rows, level, change = signal.rows[has_future], signal.level[has_future], signal.change[has_future]
    squares = prices.squares[rows + bars] - prices.squares[rows]
    if len(rows) < LEAST_ROWS or not squares.any():
        return None
    ahead = prices.path[rows + bars] - prices.path[rows]
    behind = prices.path[rows] - prices.path[np.maximum(rows - bars, 0)]
    past = past_moves(prices.path, rows, bars)
    inputs = np.column_stack([past, level, change])

    # Windows that overlap are not independent, and wild ones outweigh calm ones.
    by_window = np.bincount(rows // bars, squares)
    windows = by_window.sum() ** 2 / (by_window @ by_window)
    windows *= 1 + 0.5 * (1 - np.count_nonzero(by_window) / len(rows))  # but they do tell half as much again
    terms = inputs.shape[1]
    freedom = windows - terms
    if freedom < 4:
        return None

    surprises = np.column_stack([ahead, prices.moves[rows + 1]]) - past @ horizon.weights
    whole, first_bar = (inputs @ np.linalg.lstsq(inputs.T @ inputs, inputs.T @ surprises, rcond=1e-10)[0]).T
    explained = np.mean(whole**2)
    left = np.mean((surprises[:, 0] - whole) ** 2) + 1e-12
    of_single_bars = np.mean(first_bar**2) + np.mean((whole - first_bar) ** 2) / (bars - 1)
    # A signal that leans against the last move, as a mispricing does, makes the longer moves smaller.
    reversion = np.clip(-_covariance_through(level, behind, ahead), 0, 2 * horizon.reversion * squares.mean())
    random_walk = squares.mean() * horizon.variance_ratio
    return Fit(
        bars=bars,
        has_drift=horizon.has_drift,
        explained=explained / random_walk,
        of_single_bars=of_single_bars / random_walk,
        left=left * windows / freedom / random_walk,
        reversion=reversion / random_walk,
        freedom=freedom,
        p_value=scipy.special.fdtrc(terms, freedom, explained / left * freedom / terms),
    )


def _covariance_through(values: NDArray, before: NDArray, after: NDArray) -> float:
    """The most covariance between two moves that standardised `values` could account for, with room to spare."""
    return 2 * float(np.mean(values * before) * np.mean(values * after))


def in_single_bars(prices: PricePath, signal: Signal, tried: int) -> Iterator[Leak]:
    """A drift moves neighbouring bars alike. A bar that enters a window, or a column shifted by one, stands alone."""
    furthest = min(FURTHEST_SINGLE_BAR, len(prices.moves) // 8)
    padded = np.append(prices.moves, np.zeros(furthest + 1)).astype(np.float32)
    moves = np.lib.stride_tricks.sliding_window_view(padded, furthest + 2)[signal.rows]  # from the row's own bar on
    moves /= np.maximum(np.sqrt(np.einsum("rk,rk->k", moves, moves) / len(moves)), 1e-6)
    freedom = len(moves) - 2
    errors = -scipy.special.stdtrit(freedom, CHANCE_OF_FIT / (tried * furthest))
    for values in (signal.level, signal.change):
        correlation = values.astype(np.float32) @ moves / len(moves)
        alone = beyond_neighbours(correlation[1:])
        # Where one bar's move does bear on the next, a signal may read that better than a straight line can.
        covariance = _covariance_through(values, moves[:, 0], moves[:, 1])
        backed = np.clip(abs(covariance), 0, max(np.sign(covariance) * prices.autocorrelation, 0))
        alone[0] = np.sqrt(max(alone[0] ** 2 - backed, 0))

        lead = int(alone.argmax()) + 1
        noise = moves[:, lead] - correlation[lead] * values
        error = np.sqrt(max(np.mean(noise**2), np.mean((values * noise) ** 2)) / freedom)
        if (excess := float(alone[lead - 1])) - errors * error > LEAST_CORRELATION:
            yield Leak(lead, "variance", excess**2, 2 * excess * error)


def beyond_neighbours(correlation: NDArray) -> NDArray:
    """By how much each but the last passes those on either side of it."""
    own = correlation[:-1]
    side = np.sign(own)
    neighbour = np.maximum(side * np.append(0, own[:-1]), side * correlation[1:])
    return (side * own - neighbour.clip(min=0)).clip(min=0)
