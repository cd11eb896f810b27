"""Features in units of their own deviation over the training bars."""

from typing import NamedTuple

import numpy as np

from foxhunt_jax.roles import Normalization

CLIP = 5.0  # standard deviations, for features and targets alike
WILD = 50  # times the lower quartile of a column's deviations, which is 16 standard deviations of a normal one
WILD_SHARE = 0.02
MOST_SENTINELS = 3
SAMPLE = 20_000  # rows
COLUMNS = 64  # at a time, and
ROWS = 4096  # likewise, so that no whole copy is made in float64
DROWNED = 2  # how many times wider wild values must make a column before they are left out


class Scaler(NamedTuple):
    """The mean is two float32, so that a column such as 10⁹ ± 1 keeps its digits."""

    mean: Normalization[np.ndarray]  # f32[2, features]
    spread: Normalization[np.ndarray]  # f32[features]


def fit_scaler(values: np.ndarray) -> Scaler:
    """Each column's mean and deviation, without its wild values where those would drown the others."""
    groups = [_fit_columns(values[:, start : start + COLUMNS]) for start in range(0, values.shape[1], COLUMNS)]
    return Scaler(np.hstack([group.mean for group in groups]), np.hstack([group.spread for group in groups]))


def _fit_columns(values: np.ndarray) -> Scaler:
    with np.errstate(over="ignore", invalid="ignore"):
        mean = values.mean(axis=0)
        spread = values.std(axis=0)
    for i, column in enumerate(values.T):
        sample = column[:: 1 + len(column) // SAMPLE]  # which clears most columns at little cost
        if spread[i] <= DROWNED * _without_wild_values(sample).std():
            continue
        tame = _without_wild_values(column)
        if not spread[i] <= DROWNED * tame.std():
            mean[i] = tame.mean()
            spread[i] = tame.std()
    is_constant = np.ptp(values, axis=0) == 0
    parts = np.stack([mean, mean - mean.astype(np.float32)])
    # A column that never moved in training has nothing to teach, and must not reach the network when it does.
    return Scaler(parts.astype(np.float32), np.where(is_constant, np.inf, spread).astype(np.float32))


def _without_wild_values(column: np.ndarray) -> np.ndarray:
    """A sentinel may fill many rows, but other wild values are rare: else they are a regime."""
    is_wild = np.zeros(len(column), bool)
    # Counting rows finds many different outliers, and counting distinct values finds a sentinel that fills most rows.
    for values in (column, np.unique(column)):
        centre = np.quantile(values, 0.5, method="lower")
        deviations = np.abs(values[values != centre] - centre)
        if len(deviations):
            is_far = np.abs(column - centre) > WILD * np.quantile(deviations, 0.25, method="lower")
            counts = np.sort(np.unique(column[is_far], return_counts=True)[1])
            is_wild |= is_far & (counts[:-MOST_SENTINELS].sum() <= WILD_SHARE * len(column))
    tame = column[~is_wild]
    return tame if len(tame) and np.ptp(tame) else column


def standardize(scaler: Scaler, values: np.ndarray) -> np.ndarray:
    mean = np.asarray(scaler.mean, np.float64).sum(axis=0)
    with np.errstate(over="ignore"):  # a wild value is clipped like any other
        return ((values - mean).astype(np.float32) / np.asarray(scaler.spread)).clip(-CLIP, CLIP)


def standardize_many(scaler: Scaler, values: np.ndarray) -> np.ndarray:
    x = np.empty(values.shape, np.float32)
    for start in range(0, len(values), ROWS):
        x[start : start + ROWS] = standardize(scaler, values[start : start + ROWS])
    return x
