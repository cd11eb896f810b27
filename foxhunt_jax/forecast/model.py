"""A forecast that is a sum of terms, each of which acts at once or through moving averages.

An average of a sum is the sum of the averages, so its whole memory is one number for each span.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.forecast.protocol import Effect, Prediction
from foxhunt_jax.forecast.terms import ONE, Factor, decay_of, moving_averages, next_average, term_values
from foxhunt_kernels.numba_cache import compiled


class TermForecast(NamedTuple):
    """Unused terms have weights of 0."""

    factors: Factor  # [terms, MOST_FACTORS]
    spans: NDArray[np.int32]  # [spans], of the averages
    weights: NDArray[np.float32]  # [terms, 1 + spans], in the next move: of each term itself, and of its averages
    signal_weights: NDArray[np.float32]  # [terms, horizons], of each term itself
    memory_weights: NDArray[np.float32]  # [spans, horizons], of the memory

    @property
    def effects(self) -> list[Effect]:
        spans = np.append(1, self.spans)
        effects = []
        for index in np.flatnonzero(np.any(self.weights, axis=1)):
            factors = map(Factor, *(field.tolist() for field in self.factors.take(index)))
            term = tuple(factor for factor in factors if factor != ONE)
            weights = np.asarray(self.weights[index])
            main = np.abs(weights).argmax()
            effects.append(Effect(term, float(weights[main]), int(spans[main])))
        return effects

    def init(self) -> NDArray[np.float32]:
        return np.zeros(len(self.spans), np.float32)

    def update(self, memory: Any, x: Any) -> tuple[Any, Prediction]:
        used = np.flatnonzero(self.weights.any(axis=1))
        used = used if len(used) else np.zeros(1, int)  # since an empty sum cannot be exported
        terms = term_values(self.factors.take(used), x)
        sums = _combine(terms, np.hstack([self.weights[used], self.signal_weights[used]]))
        spans = len(self.spans)
        move = sums[:, 0]
        signals = sums[:, 1 + spans :]
        if not spans:
            return memory, Prediction(move, signals)
        averages = _averages(memory, sums[:, 1 : 1 + spans], decay_of(self.spans))
        from_memory = _combine(averages, np.column_stack([np.ones(spans, np.float32), self.memory_weights]))
        return averages[-1], Prediction(move + from_memory[:, 0], signals + from_memory[:, 1:])

    def part_from(self, features: Collection[int]) -> "TermForecast":
        reads_a_feature = self.factors.low < self.factors.high
        is_kept = np.any(reads_a_feature & np.isin(self.factors.feature, list(features)), axis=1, keepdims=True)
        return self._replace(weights=self.weights * is_kept, signal_weights=self.signal_weights * is_kept)


def _combine(values: Any, weights: NDArray[np.float32]) -> Any:
    return (
        _product_by_rows(np.ascontiguousarray(values), weights) if isinstance(values, np.ndarray) else values @ weights
    )


@compiled
def _product_by_rows(values: NDArray, weights: NDArray) -> NDArray:
    """`values @ weights`, summed in one order for any number of rows, which a matrix product does not promise."""
    out = np.zeros((len(values), weights.shape[1]), np.float32)
    for t in range(len(values)):
        for i in range(len(weights)):
            for j in range(weights.shape[1]):
                out[t, j] += values[t, i] * weights[i, j]
    return out


def _averages(memory: Any, values: Any, decays: NDArray[np.float32]) -> Any:
    if isinstance(values, np.ndarray):
        return moving_averages(memory, np.ascontiguousarray(values), decays)
    rows = [memory]
    for row in values:  # traced, for the few bars of one window
        rows.append(next_average(rows[-1], row, decays))
    return values.__array_namespace__().stack(rows[1:])
