"""A sparse forecast of the next bar's move, which takes the market's noise out of a learner's rewards.

An edge of 0.1 ticks a bar hides under 3 ticks of noise, and a network that passes over the same bars many times
learns the noise first. So the fitting of returns is left to a model that takes a term only on strong evidence.
"""

from typing import Any, NamedTuple

import numpy as np

from foxhunt_jax.features.scaling import CLIP

MAX_TERMS = 16
KNOTS = (-1.0, 0.0, 1.0)  # standard deviations
ODDS_AGAINST_A_TERM = 100  # about one fit in a few hundred takes a term from pure noise
CHUNK = 2**13  # bars at a time


class Factors(NamedTuple):
    """Each is `clip(x[feature], low, high) − zero`: a constant, a whole feature, or its part beyond a knot."""

    feature: np.ndarray  # i32[...]
    low: np.ndarray  # f32[...]
    high: np.ndarray
    zero: np.ndarray

    def of(self, x: np.ndarray) -> np.ndarray:
        return x[:, self.feature].clip(self.low, self.high) - self.zero

    def take(self, indices: np.ndarray | np.integer) -> "Factors":
        return Factors(*(field[indices] for field in self))


class SparseForecast(NamedTuple):
    """A sum of products of two factors. Unused terms have weights of 0."""

    factors: Factors  # [MAX_TERMS, 2]
    weights: np.ndarray  # f32[MAX_TERMS, 2], for the gap to the open and the move from there, in volatilities
    spread: np.ndarray  # f32[], the root mean square of the whole forecast over the bars that it was fitted on

    def moves(self, x: np.ndarray) -> np.ndarray:
        factors = Factors(*map(np.asarray, self.factors))
        weights = np.asarray(self.weights)
        moves = np.zeros((len(x), 2), np.float32)
        for term in np.flatnonzero(weights.any(axis=1)):  # not a matrix product, whose rounding depends on its size
            moves += _terms(factors.take(term), x)[:, None] * weights[term]
        return moves

    def signals(self, x: Any) -> Any:
        """One: the whole expected move, in units of its usual size."""
        spread = np.maximum(np.asarray(self.spread), np.float32(1e-12))
        return (self.moves(x).sum(axis=1) / spread).clip(-CLIP, CLIP)[:, None]


def _candidates(features: int) -> Factors:
    """The constant, then each whole feature, then the hinges."""
    whole = [(feature, -CLIP, CLIP, 0) for feature in range(features)]
    ranges = [(low, high, knot) for knot in KNOTS for low, high in [(-CLIP, knot), (knot, CLIP)]]
    hinges = [(feature, *part) for feature in range(features) for part in ranges]
    constant = (0, 1, 1, 0)
    table = np.array([constant, *whole, *hinges])
    return Factors(table[:, 0].astype(np.int32), *table[:, 1:].T.astype(np.float32))


def _t_squared(x: np.ndarray, residual: np.ndarray, candidates: Factors) -> np.ndarray:
    """t² for the product of each plain factor with each candidate. It stays valid when volatility clusters."""
    plain = x.shape[1] + 1  # the constant and the whole features
    sums = squares = np.float64(0)
    for start in range(0, len(x), CHUNK):
        factors = candidates.of(x[start : start + CHUNK])
        weighted = factors[:, :plain] * residual[start : start + CHUNK, None]
        sums = sums + weighted.T @ factors
        squares = squares + (weighted**2).T @ factors**2
    return sums**2 / np.maximum(squares, 1e-12)


def _thresholds(plain: int, candidates: int) -> np.ndarray:
    """The t² that a term must reach. A single feature is one of few guesses, so it needs less than a product does."""
    guesses = np.full((plain, candidates), plain * candidates)
    guesses[0, :plain] = plain
    return 2 * np.log(ODDS_AGAINST_A_TERM * guesses)


def _terms(factors: Factors, x: np.ndarray) -> np.ndarray:
    values = factors.of(x)
    return values[..., 0] * values[..., 1]


def fit_forecast(x: np.ndarray, moves: np.ndarray) -> SparseForecast:
    """Forward selection on the standardised `x`. `moves[t]` is the gap and the body of bar t+1, in volatilities."""
    moves = moves.clip(-CLIP, CLIP).astype(np.float32)
    candidates = _candidates(x.shape[1])
    thresholds = _thresholds(x.shape[1] + 1, len(candidates.feature))
    pairs = np.zeros((MAX_TERMS, 2), int)
    weights = np.zeros((MAX_TERMS, 2), np.float32)
    fitted = np.zeros_like(moves)
    for count in range(1, MAX_TERMS + 1):
        surplus = _t_squared(x, (moves - fitted).sum(axis=1), candidates) - thresholds
        if surplus.max() <= 0:
            break
        pairs[count - 1] = np.unravel_index(surplus.argmax(), surplus.shape)
        terms = _terms(candidates.take(pairs[:count]), x)
        weights[:count] = np.linalg.lstsq(terms, moves)[0]
        fitted = terms @ weights[:count]
    return SparseForecast(candidates.take(pairs), weights, np.sqrt(np.mean(fitted.sum(axis=1) ** 2)))
