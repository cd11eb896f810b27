"""The whole contracts that track an ideal portfolio best, after the costs of getting to them.

A small account cannot hold a tenth of a contract in each of ten bond futures. It can hold one, which moves much alike.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.features.panel.risk import Correlation
from foxhunt_kernels.numba_cache import compiled

MOST_SWEEPS = 50


class Contracts(NamedTuple):
    """`[rows, instruments]`. All are 0 where an instrument may not be held."""

    ideal: NDArray[np.float64]
    risk: NDArray[np.float64]  # of one contract, as a share of the account's target
    penalty: NDArray[np.float64]  # for trading one, in the units of the squared tracking error
    leverage: NDArray[np.float64]  # of one, as a share of the most that the account may have
    most: NDArray[np.float64]  # that may be held


def track(contracts: Contracts, correlation: Correlation, held: NDArray) -> NDArray[np.int32]:
    """Row by row from `held`, it minimises the squared tracking error plus the penalty, within the limits."""
    loadings = np.ascontiguousarray(correlation.vectors, np.float32)
    excess = (correlation.variances - correlation.rest)[:, 0].astype(np.float64)
    rest = correlation.rest[:, 0, 0].astype(np.float64)
    table = np.stack(contracts, axis=1)
    chosen = np.empty(contracts.ideal.shape, np.int32)
    for t in range(len(chosen)):
        held = chosen[t] = _descend(held.astype(np.float64), table[t], loadings[t], excess[t], rest[t])
    return chosen


@compiled
def _descend(held: NDArray, table: NDArray, loadings: NDArray, excess: NDArray, rest: float) -> NDArray:
    """Coordinate descent: each instrument in turn gets its best whole number, given the others'."""
    ideal, risk, penalty, leverage, most = table
    chosen = np.minimum(np.maximum(held, -most), most)
    chosen = np.trunc(chosen / max(np.sum(np.abs(chosen) * leverage), 1.0))
    leverage_used = np.sum(np.abs(chosen) * leverage)
    common_error = np.zeros(len(excess))  # along each component
    for i in range(len(held)):
        common_error += (chosen[i] - ideal[i]) * risk[i] * loadings[i]

    for _ in range(MOST_SWEEPS):
        has_changed = False
        for i in range(len(held)):
            if not most[i]:
                continue
            slope = rest * (chosen[i] - ideal[i]) * risk[i]
            curvature = rest
            for k in range(len(excess)):
                slope += excess[k] * loadings[i, k] * common_error[k]
                curvature += excess[k] * loadings[i, k] ** 2
            wanted = chosen[i] - slope / (curvature * risk[i]) - held[i]
            no_trade_zone = penalty[i] / (2 * curvature * risk[i] ** 2)
            best = np.rint(held[i] + np.sign(wanted) * max(abs(wanted) - no_trade_zone, 0.0))

            limit = most[i]
            if leverage[i] > 0:
                limit = min(limit, abs(chosen[i]) + np.floor(max(1 - leverage_used, 0.0) / leverage[i]))
            best = min(max(best, -limit), limit)
            if best != chosen[i]:
                common_error += (best - chosen[i]) * risk[i] * loadings[i]
                leverage_used += (abs(best) - abs(chosen[i])) * leverage[i]
                chosen[i] = best
                has_changed = True
        if not has_changed:
            break
    return chosen.astype(np.int32)
