"""The forecast over several bars, from that of one.

It is fitted to the forecast's own later values. Those have the same expectation as the later moves, and none of
their noise.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.forecast.model import TermForecast
from foxhunt_jax.forecast.moments import blocks_of
from foxhunt_jax.forecast.terms import decay_of, moving_averages, term_values

RIDGE = 1e-4  # of each regressor's variance; it only keeps near copies apart


def with_horizons(
    forecast: TermForecast, x: NDArray[np.float32], horizons: Sequence[int], parts: NDArray[np.float64]
) -> TermForecast:
    """`parts` is `[terms, parts]`: the sums of terms that may fade at different rates."""
    used = np.flatnonzero(forecast.weights.any(axis=1))
    if not len(used):
        return forecast
    factors = forecast.factors.take(used)
    mixing = np.hstack([forecast.weights[used], parts[used]]).astype(np.float32)
    sums = np.vstack([term_values(factors, x[rows]) @ mixing for rows in blocks_of(len(x))])
    spans = len(forecast.spans)
    memory = moving_averages(forecast.init(), sums[:, 1 : 1 + spans].copy(), decay_of(forecast.spans))
    move = sums[:, 0] + memory.sum(axis=1)

    z = np.hstack([memory, sums[:, 1 + spans :]]).astype(np.float64)
    gram = z.T @ z
    slopes = np.linalg.solve(gram + np.diag(RIDGE * gram.diagonal() + 1e-12), z.T @ _means_to_come(move, horizons))
    spread = np.sqrt(np.einsum("ih,ij,jh->h", slopes, gram, slopes) / len(x))
    slopes /= np.maximum(spread, 1e-12)
    return forecast._replace(
        signal_weights=(parts @ slopes[spans:]).astype(np.float32), memory_weights=slopes[:spans].astype(np.float32)
    )


def _means_to_come(move: NDArray[np.float32], horizons: Sequence[int]) -> NDArray[np.float64]:
    """`[bars, horizons]`. Near the end, each is over the bars that are left."""
    totals = np.append(0, np.cumsum(move, dtype=np.float64))
    starts = np.arange(len(move))[:, None]
    stops = np.minimum(starts + horizons, len(move))
    return (totals[stops] - totals[starts]) / (stops - starts)
