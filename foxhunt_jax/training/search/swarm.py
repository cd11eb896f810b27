"""Particle swarm optimisation as an Optuna sampler."""

from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

# Clerc and Kennedy's constriction, under which a swarm settles.
INERTIA = 0.7298
ACCELERATION = 1.4962


class SwarmSampler(BaseSampler):
    """Trial n moves particle n mod `particles`. The swarm is read back from the study, so it needs no saving."""

    def __init__(self, particles: int, seed: int) -> None:
        self._particles = particles
        self._rng = np.random.default_rng(seed)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return {}  # a particle moves along each axis on its own

    def sample_relative(self, study: Study, trial: FrozenTrial, search_space: Any) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        def position(visit: FrozenTrial) -> float:
            return _to_unit(visit.params[param_name], param_distribution)

        earlier = study.get_trials(deepcopy=False)[: trial.number]
        swarm = [visit for visit in earlier if param_name in visit.params]
        particle = [visit for visit in swarm if (trial.number - visit.number) % self._particles == 0]
        swarm_best = _best(swarm, study)
        if not particle or swarm_best is None:
            return _from_unit(self._rng.random(), param_distribution)
        attractors = [position(best) for best in (_best(particle, study), swarm_best) if best is not None]
        path = [position(visit) for visit in particle[-2:]]
        return _from_unit(self._move(path, attractors), param_distribution)

    def _move(self, path: list[float], attractors: list[float]) -> float:
        """The next position of a particle that has been along `path`, all in [0, 1]."""
        here = path[-1]
        # A particle starts with a velocity, or the best of the first would try the same values again.
        velocity = here - path[-2] if len(path) > 1 else (self._rng.random() - here) / 2
        pull = sum(self._rng.random() * (attractor - here) for attractor in attractors)
        return _reflected(here + INERTIA * velocity + ACCELERATION * pull)


def _best(trials: list[FrozenTrial], study: Study) -> FrozenTrial | None:
    """Of those that are complete."""
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    pick = max if study.direction == StudyDirection.MAXIMIZE else min
    return pick(complete, key=lambda trial: trial.values, default=None)


def _reflected(position: float) -> float:
    """Into [0, 1]. A particle that stopped at the wall would try the bound over and over."""
    return abs((position + 1) % 2 - 1)


def _is_logarithmic(distribution: Any) -> bool:
    return not isinstance(distribution, CategoricalDistribution) and distribution.log


def _axis_ends(distribution: Any) -> np.ndarray:
    """Each whole number or choice gets a whole cell."""
    if isinstance(distribution, CategoricalDistribution):
        return np.array([-0.5, len(distribution.choices) - 0.5])
    margin = 0.5 if isinstance(distribution, IntDistribution) else 0.0
    ends = np.array([distribution.low - margin, distribution.high + margin])
    return np.log(ends) if distribution.log else ends


def _to_unit(value: Any, distribution: BaseDistribution) -> float:
    number = distribution.to_internal_repr(value)
    if _is_logarithmic(distribution):
        number = np.log(number)
    return float(np.interp(number, _axis_ends(distribution), [0, 1]))


def _from_unit(position: float, distribution: BaseDistribution) -> Any:
    inside = np.clip(position, 1e-9, 1 - 1e-9)  # so that rounding stays within the bounds
    number = float(np.interp(inside, [0, 1], _axis_ends(distribution)))
    if _is_logarithmic(distribution):
        number = float(np.exp(number))
    is_whole = isinstance(distribution, IntDistribution | CategoricalDistribution)
    return distribution.to_external_repr(round(number) if is_whole else number)
