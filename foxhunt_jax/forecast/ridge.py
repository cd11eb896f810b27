"""Ridge regression on a whole family of features, for an edge that is spread too thin to show in any one of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from foxhunt_jax.forecast.candidates import KINDS, TermSearch
from foxhunt_jax.forecast.moments import BLOCKS, regressors
from foxhunt_jax.forecast.terms import Factor

LEAST_FEATURES = 4
FITS = 3  # of the families and spans that look best
FOLDS = 8
PRIOR_STRENGTHS = np.geomspace(1e-3, 1e4, 57)  # a feature's expected t², beyond that of noise


class Ridge(NamedTuple):
    features: Sequence[int]
    span: int
    weights: NDArray[np.float64]  # [features]
    evidence: float  # twice the log of the Bayes factor against there being no edge


def fit_ridge(search: TermSearch, residual: NDArray[np.float32], false_alarm_rate: float) -> Ridge | None:
    """On the one family and span with the most evidence, if that is enough."""
    space = search.space
    promise = []
    for family in (space.own, space.changes, space.market):
        if len(family) >= LEAST_FEATURES:
            excess = (search.linear_evidence(family, residual) - 1).sum(axis=0) / np.sqrt(len(family))
            promise += [(each, family, span) for each, span in zip(excess, search.rough_spans, strict=True)]
    if not promise:
        return None
    likeliest = sorted(promise, key=lambda entry: -entry[0])[:FITS]
    fits = [_fit_family(search.x, residual, family, span) for _, family, span in likeliest]
    best = max(fits, key=lambda fit: fit.evidence)
    hurdle = scipy.special.ndtri(false_alarm_rate / (KINDS * len(promise))) ** 2
    return best if best.evidence > hurdle and best.weights.any() else None


def _fit_family(x: NDArray[np.float32], residual: NDArray[np.float32], features: Sequence[int], span: int) -> Ridge:
    """The penalty maximises the marginal likelihood. The weights are then shrunk by how they did out of fold."""
    grams = np.zeros((FOLDS, len(features), len(features)))
    with_residual = np.zeros((FOLDS, len(features)))
    squared_products = 0.0
    for block, (rows, z) in enumerate(regressors(x, [(Factor(feature),) for feature in features], [span])):
        fold = block * FOLDS // BLOCKS
        grams[fold] += z.T @ z
        with_residual[fold] += residual[rows] @ z
        squared_products += float(residual[rows] ** 2 @ np.einsum("ij,ij->i", z, z))

    gram = grams.sum(axis=0)
    noise = squared_products / (np.trace(gram) + 1e-9) + 1e-9
    penalty, evidence = _best_penalty(gram, with_residual.sum(axis=0), noise)
    ridge = penalty * np.eye(len(features))
    weights = np.linalg.solve(gram + ridge, with_residual.sum(axis=0))
    return Ridge(features, span, weights * _out_of_fold_slope(grams, with_residual, ridge), evidence)


def _best_penalty(gram: NDArray, with_residual: NDArray, noise: float) -> tuple[float, float]:
    """And its evidence."""
    energies, directions = np.linalg.eigh(gram)
    energies = energies.clip(0)
    penalties = (energies.mean() + 1e-9) / PRIOR_STRENGTHS[:, None]
    explained = (with_residual @ directions) ** 2 / (noise * (energies + penalties))
    evidence = np.sum(explained - np.log1p(energies / penalties), axis=1)
    return float(penalties[evidence.argmax(), 0]), float(evidence.max())


def _out_of_fold_slope(grams: NDArray, with_residual: NDArray, ridge: NDArray) -> float:
    """Of the moves on their predictions from the other folds, from 0 to 1."""
    covariance = variance = 0.0
    for gram, held_out in zip(grams, with_residual, strict=True):
        weights = np.linalg.solve(grams.sum(axis=0) - gram + ridge, with_residual.sum(axis=0) - held_out)
        covariance += weights @ held_out
        variance += weights @ gram @ weights
    return float(np.clip(covariance / (variance + 1e-12), 0, 1))
