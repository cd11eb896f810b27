"""Fits the forecast that takes the market's noise out of a learner's rewards.

An edge of 0.1 ticks a bar hides under 3 ticks of noise, which leaves room for a few dozen parameters at most. A
network that passes over the same bars many times learns the noise first. So the fitting of returns is left to a search
that takes a term only on strong evidence, and that finds nothing in noise.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.features.scaling import CLIP
from foxhunt_jax.forecast.candidates import Candidate, Opening, TermSearch, openings
from foxhunt_jax.forecast.config import ForecastConfig
from foxhunt_jax.forecast.horizons import with_horizons
from foxhunt_jax.forecast.model import TermForecast
from foxhunt_jax.forecast.moments import blocks_of
from foxhunt_jax.forecast.protocol import Sample
from foxhunt_jax.forecast.ridge import Ridge, fit_ridge
from foxhunt_jax.forecast.selection import MOST_TERMS, select
from foxhunt_jax.forecast.space import SearchSpace
from foxhunt_jax.forecast.terms import Factor, Term, stack_terms

ROUNDS = 5
MOST_OPENINGS = 8  # in a round
SHORTLIST = 14  # new terms in a round
LEAST_BARS = 100  # fewer prove nothing
CLEAR_LEAD = 2.0  # in squared volatilities, which makes one fit e times as likely as another
CONSTANT = Candidate(term=(), guesses=1)


def choose_forecast(
    training: Sample, validation: Sample | None = None, *, space: SearchSpace, config: ForecastConfig
) -> TermForecast:
    """Training bars of one season cannot tell whether a time of day follows summer time. Validation bars may."""
    forecast = fit_forecast(training.x, training.moves, space, config)
    read = {factor.feature for effect in forecast.effects for factor in effect.term}
    if validation is None or not any(read.intersection(clock) for clock in space.clocks):
        return forecast
    on_one_clock = [fit_forecast(training.x, training.moves, space.without(clock), config) for clock in space.clocks]
    best = min(on_one_clock, key=partial(_squared_error, sample=validation))
    lead = _squared_error(forecast, validation) - _squared_error(best, validation)
    return best if lead > CLEAR_LEAD else forecast


def _squared_error(forecast: TermForecast, sample: Sample) -> float:
    return float(np.sum((sample.moves.clip(-CLIP, CLIP) - _fitted(forecast, sample.x)) ** 2))


def fit_forecast(x: NDArray[np.float32], moves: NDArray, space: SearchSpace, config: ForecastConfig) -> TermForecast:
    """A few strong terms, and then a ridge regression on what they leave."""
    if len(x) < LEAST_BARS:
        return _forecast_of([], np.zeros((0, 1 + len(config.spans))), x.shape[1], config)
    moves = moves.clip(-CLIP, CLIP).astype(np.float32)
    search = TermSearch(x, space, spans=(1, *config.spans))
    forecast, residual = _fit_terms(search, moves, config)

    parts = np.eye(len(forecast.weights), MOST_TERMS)[:, forecast.weights[:MOST_TERMS].any(axis=1)]
    if ridge := fit_ridge(search, residual, config.false_alarm_rate):
        forecast = _with_ridge(forecast, ridge, search.spans)
        is_in_ridge = np.arange(len(parts)) >= MOST_TERMS
        parts = np.column_stack([parts, is_in_ridge * forecast.weights.sum(axis=1)])
    return with_horizons(forecast, x, config.horizons, parts)


def _fit_terms(search: TermSearch, moves: NDArray, config: ForecastConfig) -> tuple[TermForecast, NDArray[np.float32]]:
    """Each round chooses afresh among the terms so far and those that best explain their residual, which it gives."""
    x = search.x
    kept: list[Candidate] = []
    forecast = _forecast_of([], np.zeros((0, len(search.spans))), x.shape[1], config)
    residual = moves
    tried: set[Opening] = set()
    for _ in range(ROUNDS):
        guesses = {candidate.term: candidate.guesses for candidate in kept}
        fresh = [opening for opening in openings(forecast.effects, guesses) if opening not in tried]
        fresh = list(dict.fromkeys(fresh))[:MOST_OPENINGS]
        tried.update(fresh)
        residuals = {opening: moves - _fitted(_without(forecast, kept, opening.replaces), x) for opening in fresh}
        shortlist = search.shortlist(residual, residuals, SHORTLIST + 2 * len(fresh))
        pool = list({candidate.term: candidate for candidate in [*shortlist, CONSTANT, *kept]}.values())

        weights = select(x, moves, residual, pool, search.spans, config.false_alarm_rate)
        chosen = np.flatnonzero(weights.any(axis=1))
        has_settled = {pool[i].term for i in chosen} <= {candidate.term for candidate in kept}
        kept = [pool[i] for i in chosen]
        forecast = _forecast_of([candidate.term for candidate in kept], weights[chosen], x.shape[1], config)
        residual = moves - _fitted(forecast, x)
        if has_settled:
            break
    return forecast, residual


def _without(forecast: TermForecast, kept: Sequence[Candidate], terms: Sequence[Term]) -> TermForecast:
    weights = forecast.weights.copy()
    weights[[row for row, candidate in enumerate(kept) if candidate.term in terms]] = 0
    return forecast._replace(weights=weights)


def _fitted(forecast: TermForecast, x: NDArray[np.float32]) -> NDArray[np.float32]:
    memory = forecast.init()
    moves = []
    for rows in blocks_of(len(x)):
        memory, prediction = forecast.update(memory, x[rows])
        moves.append(prediction.move)
    return np.concatenate(moves)


def _forecast_of(terms: Sequence[Term], weights: NDArray, features: int, config: ForecastConfig) -> TermForecast:
    """It has room for `MOST_TERMS`, and after them a straight line in each feature for the ridge regression."""
    unused: list[Term] = [()] * (MOST_TERMS - len(terms))
    lines = [(Factor(feature),) for feature in range(features)]
    count = MOST_TERMS + features
    return TermForecast(
        factors=stack_terms([*terms, *unused, *lines]),
        spans=np.array(config.spans, np.int32),
        weights=np.pad(weights, [(0, count - len(terms)), (0, 0)]).astype(np.float32),
        signal_weights=np.zeros((count, len(config.horizons)), np.float32),
        memory_weights=np.zeros((len(config.spans), len(config.horizons)), np.float32),
    )


def _with_ridge(forecast: TermForecast, ridge: Ridge, spans: Sequence[int]) -> TermForecast:
    weights = forecast.weights.copy()
    weights[MOST_TERMS + np.array(ridge.features), spans.index(ridge.span)] = ridge.weights
    return forecast._replace(weights=weights)
