"""Particle swarm optimisation as an Optuna sampler."""

from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

INERTIA, PULL = 0.7298, 1.4962  # Clerc and Kennedy's constriction, under which a swarm settles


class SwarmSampler(BaseSampler):
    """Trial n moves particle n mod `particles`. The swarm is read back from the study, so it needs no saving."""

    def __init__(self, particles: int, seed: int) -> None:
        self._particles, self._rng = particles, np.random.default_rng(seed)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return {}  # a particle moves along each axis on its own

    def sample_relative(self, study: Study, trial: FrozenTrial, search_space: Any) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        def place(visit: FrozenTrial) -> float:
            return _to_unit(visit.params[param_name], param_distribution)

        swarm = [each for each in study.get_trials(deepcopy=False)[: trial.number] if param_name in each.params]
        own = [each for each in swarm if (trial.number - each.number) % self._particles == 0]
        if not own or not (leaders := _best(swarm, study)):
            return _from_unit(self._rng.random(), param_distribution)
        here = place(own[-1])
        # A particle starts with a speed, or the best of the first would try the same values again.
        velocity = here - place(own[-2]) if len(own) > 1 else (self._rng.random() - here) / 2
        pulls = sum(self._rng.random() * (place(best) - here) for best in _best(own, study) + leaders)
        return _from_unit(_reflected(here + INERTIA * velocity + PULL * pulls), param_distribution)


def _best(trials: list[FrozenTrial], study: Study) -> list[FrozenTrial]:
    """The best that is complete, if any is."""
    complete = [each for each in trials if each.state == TrialState.COMPLETE]
    return sorted(complete, key=lambda each: each.values, reverse=study.direction == StudyDirection.MAXIMIZE)[:1]


def _reflected(place: float) -> float:
    """Into [0, 1]. A particle that stopped at the wall would try the bound over and over."""
    return abs((place + 1) % 2 - 1)


def _axis(distribution: Any) -> tuple[np.ndarray, bool]:
    """Its ends, and whether it is logarithmic. Each whole number or choice gets a whole cell."""
    if isinstance(distribution, CategoricalDistribution):
        return np.array([-0.5, len(distribution.choices) - 0.5]), False
    margin = 0.5 * isinstance(distribution, IntDistribution)
    ends = np.array([distribution.low - margin, distribution.high + margin])
    return np.log(ends) if distribution.log else ends, distribution.log


def _to_unit(value: Any, distribution: BaseDistribution) -> float:
    (ends, is_log), number = _axis(distribution), distribution.to_internal_repr(value)
    return float(np.interp(np.log(number) if is_log else number, ends, [0, 1]))


def _from_unit(place: float, distribution: BaseDistribution) -> Any:
    ends, is_log = _axis(distribution)
    number = float(np.interp(np.clip(place, 1e-9, 1 - 1e-9), [0, 1], ends))  # so that rounding stays inside
    number = float(np.exp(number)) if is_log else number
    is_whole = isinstance(distribution, IntDistribution | CategoricalDistribution)
    return distribution.to_external_repr(round(number) if is_whole else number)
