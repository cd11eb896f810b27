"""What is known of risk at each close: which instruments may be traded, how far each moves, and how they move together.

Correlations are kept as a few principal components, so their cost grows with the instruments and not with their pairs.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from foxhunt_jax.features.panel.volatility import bar_volatility, daily_volatility_usd, standard_moves
from foxhunt_jax.market.clock import latest_index
from foxhunt_jax.market.panel import Panel

BLOCK = 20  # rows that share one estimate, which is made from the rows before them
COMPONENTS = 15
SUMMED_ROWS = 5  # closes of one date fall at different hours, which hides correlation in a single row's moves
SPAN = 750  # rows, of the exponential weights
WINDOW = 2 * SPAN
POWER_ITERATIONS = 3
LEAST_VARIANCE = 0.05  # in any direction, since near twins are never quite a perfect hedge
STALE_DAYS = np.timedelta64(30, "D")


class Correlation(NamedTuple):
    """The matrix `rest × I + vectors × diag(variances − rest) × vectorsᵀ`. Its methods take NumPy or JAX arrays.

    Leading axes broadcast as in a matrix product. `risks` is `[..., rows, instruments]`: signed standard deviations.
    """

    vectors: Any  # [..., instruments, components], orthonormal or 0
    variances: Any  # [..., 1, components], along each vector
    rest: Any  # [..., 1, 1], along every other direction

    def variance(self, risks: Any) -> Any:
        """Of the whole portfolio, `[..., rows, 1]`."""
        common = (self.variances - self.rest) * (risks @ self.vectors) ** 2
        return self.rest * (risks**2).sum(-1, keepdims=True) + common.sum(-1, keepdims=True)

    def solve(self, risks: Any) -> Any:
        """The inverse of the matrix, times `risks`."""
        along_vectors = (risks @ self.vectors) * (1 / self.variances - 1 / self.rest)
        return risks / self.rest + along_vectors @ self.vectors.mT

    def shrunk(self, share: Any) -> "Correlation":
        """Moved that share of the way to no correlation."""
        return Correlation(self.vectors, (1 - share) * self.variances + share, (1 - share) * self.rest + share)

    def take(self, index: Any) -> "Correlation":
        return Correlation(*(field[index] for field in self))


class RiskModel(NamedTuple):
    """Arrays are `[rows, instruments]`."""

    is_live: NDArray[np.bool_]  # whether a policy may hold it
    volatility_usd: NDArray[np.float64]  # of one contract over a day; NaN where it is not live
    correlation: Correlation  # [blocks]

    @property
    def first_live_row(self) -> int:
        """The first in which a policy may hold any instrument, or 0 if there is none."""
        return int(self.is_live.any(axis=1).argmax())

    def correlation_at(self, rows: range) -> Correlation:
        return self.correlation.take(np.array(rows) // BLOCK)


def make_risk_model(panel: Panel, warmup_bars: int) -> RiskModel:
    volatility_usd = daily_volatility_usd(panel)
    is_live = (panel.has_bar.cumsum(axis=0) > warmup_bars) & _has_recent_bar(panel) & (volatility_usd > 0)
    moves = pd.DataFrame(standard_moves(panel, bar_volatility(panel)))
    sums = moves.rolling(SUMMED_ROWS, min_periods=1).sum().to_numpy(np.float32)
    with threadpool_limits(1, "blas"):  # on matrices this small, threads mostly wait for each other
        blocks = [
            estimate_correlation(sums[max(start - WINDOW, 0) : start], is_live[start])
            for start in range(0, len(panel), BLOCK)
        ]
    correlation = Correlation(*map(np.stack, zip(*blocks, strict=True)))
    return RiskModel(is_live, np.where(is_live, volatility_usd, np.nan), correlation)


def _has_recent_bar(panel: Panel) -> NDArray[np.bool_]:
    """That an instrument's bars have ended is known only once they have stayed away."""
    last_bar = latest_index(panel.has_bar, before_first=0)
    return panel.trading_day[:, None] - panel.trading_day[last_bar] <= STALE_DAYS


def estimate_correlation(moves: NDArray[np.float32], is_live: NDArray[np.bool_]) -> Correlation:
    """Among the live instruments, from `[rows, instruments]` with the newest row last."""
    vectors = np.zeros((len(is_live), COMPONENTS), np.float32)
    variances = np.ones((1, COMPONENTS), np.float32)
    count = int(is_live.sum())
    kept = min(COMPONENTS, count - 1)
    if kept < 1 or len(moves) < 2 * COMPONENTS:
        return Correlation(vectors, variances, np.ones((1, 1), np.float32))

    age = np.arange(len(moves), dtype=np.float32)[::-1, None]
    weighted = moves[:, is_live] * np.exp(-age / SPAN)
    weighted /= np.maximum(np.linalg.norm(weighted, axis=0), 1e-6)
    largest, directions = _principal_components(weighted)
    vectors[is_live, :kept] = directions[:, :kept]
    variances[0, :kept] = np.maximum(largest[:kept], LEAST_VARIANCE)
    rest = max((count - largest[:kept].sum()) / (count - kept), LEAST_VARIANCE)
    return Correlation(vectors, variances, np.full((1, 1), rest, np.float32))


def _principal_components(samples: NDArray[np.float32]) -> tuple[NDArray, NDArray]:
    """The largest eigenvalues of `samplesᵀ samples`, and their vectors, by subspace iteration from the newest rows."""
    basis = samples[-2 * COMPONENTS :].T
    for _ in range(POWER_ITERATIONS):
        basis = samples.T @ (samples @ np.linalg.qr(basis).Q)
    basis = np.linalg.qr(basis).Q
    projected = samples @ basis
    eigenvalues, eigenvectors = np.linalg.eigh(projected.T @ projected)
    return eigenvalues[::-1], basis @ eigenvectors[:, ::-1]
