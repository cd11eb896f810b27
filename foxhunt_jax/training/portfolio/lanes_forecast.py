"""The forecast that the lanes' rewards follow: one ridge regression on the features of all instruments."""

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.config import Config
from foxhunt_jax.policy.lanes import PooledForecast
from foxhunt_jax.policy.portfolio import Observations
from foxhunt_jax.training.portfolio.lanes_market import Decisions

PRIOR_BARS = 40_000  # the penalty. A weight is expected to be about 1 / √40,000, or 0.005 volatilities
CONTEXT = ("cost",)  # what the network reads beside the forecast
CHUNK = 2**16  # decisions at a time, so that no whole copy is made in float64


def blank_forecast(features: int, config: Config) -> PooledForecast:
    """It expects nothing, and has the shapes of a fitted one."""
    passed_on = features if config.network.inputs == "all" else len(CONTEXT)
    return PooledForecast(
        move=np.zeros(features, np.float32),
        usual_move=np.float32(0),
        horizons=np.zeros((features, len(config.forecast.horizons)), np.float32),
        passed_on=np.zeros(passed_on, np.int32),
    )


def fit_pooled_forecast(seen: Observations, decisions: Decisions, config: Config) -> PooledForecast:
    """The longer horizons are fitted to the forecasts to come, which are what the rewards will hold."""
    features = decisions.features_in(seen)
    gram = _products(features, features)
    ridge = gram + PRIOR_BARS * np.eye(len(gram))
    move = np.linalg.solve(ridge, _products(features, decisions.move[:, None]))[:, 0].astype(np.float32)

    expected = features @ move
    last = decisions.series_ends(len(seen.panel.symbols))[decisions.instrument]
    to_come = np.column_stack([_mean_ahead(expected, last, bars) for bars in config.forecast.horizons])
    # These targets have no noise. The penalty of one bar only settles features that repeat each other.
    horizons = np.linalg.solve(gram + np.eye(len(gram)), _products(features, to_come))
    sizes = np.sqrt(np.sum(horizons * (gram @ horizons), axis=0) / len(features))

    names = seen.features.names
    passed_on = names if config.network.inputs == "all" else CONTEXT
    return PooledForecast(
        move=move,
        usual_move=np.sqrt(np.mean(expected**2)),
        horizons=(horizons / np.where(sizes > 0, sizes, np.inf)).astype(np.float32),
        passed_on=np.array([names.index(name) for name in passed_on], np.int32),
    )


def _products(left: NDArray, right: NDArray) -> NDArray[np.float64]:
    """`leftᵀ right`, in float64."""
    total = np.zeros((left.shape[1], right.shape[1]))
    for start in range(0, len(left), CHUNK):
        total += left[start : start + CHUNK].T.astype(np.float64) @ right[start : start + CHUNK]
    return total


def _mean_ahead(values: NDArray[np.float32], last: NDArray[np.int32], bars: int) -> NDArray[np.float64]:
    """Over `bars` values from each, or as far as `last`, where its instrument ends."""
    sums = np.append(0, values.cumsum(dtype=np.float64))
    start = np.arange(len(values))
    stop = np.minimum(start + bars, last + 1)
    return (sums[stop] - sums[start]) / (stop - start)
