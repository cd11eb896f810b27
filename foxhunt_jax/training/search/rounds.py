"""One round of a search: draw some trials, train them, and prune those that fall behind.

A round runs in a scratch study that holds only earlier rounds, and is stored when it ends. So the stored study
never has a trial that a crash left running, and a round that is run again comes out the same.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import jax
import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, Trial, TrialState

from foxhunt_jax.config import Config
from foxhunt_jax.errors import InputError
from foxhunt_jax.training.search.space import trial_config
from foxhunt_jax.training.search.swarm import SwarmSampler

logger = logging.getLogger(__name__)


class TrialRunner(Protocol):
    """Trains a search's trials and trades its validation bars, for one instrument or for a portfolio."""

    @property
    def config(self) -> Config:
        """That the search begins from."""

    @property
    def space(self) -> dict[str, BaseDistribution]: ...

    @property
    def validations(self) -> int:
        """In each trial."""

    def params_of(self, config: Config) -> Any:
        """A pytree. Trials whose trees have one structure are trained together."""

    def daily_pnl(self, trials: Sequence[Any]) -> Iterator[np.ndarray]:
        """At each validation, `[trials, validation days]` in dollars. A trial that has diverged has NaN."""


def run_round(
    runner: TrialRunner, numbers: range, stored: Mapping[int, FrozenTrial], report: Callable[[float], None]
) -> list[FrozenTrial]:
    """The trials with these numbers. `report` is told how many trials' worth of training each step adds."""
    study = _scratch_study(runner, numbers.start, stored)
    space = runner.space
    trials = [study.ask(space) for _ in numbers]
    for group in _group_by_program(trials, runner):
        _train(runner, group, report)
    return [_finish(study, trial) for trial in trials]


def _sampler(config: Config, first: int) -> optuna.samplers.BaseSampler:
    seed = int(np.random.SeedSequence([config.train.seed, first]).generate_state(1)[0])
    if config.tune.sampler == "tpe":  # the constant liar keeps a round's trials apart
        return optuna.samplers.TPESampler(seed=seed, n_startup_trials=config.tune.startup_trials, constant_liar=True)
    if config.tune.sampler == "pso":
        return SwarmSampler(config.tune.startup_trials, seed)
    return optuna.samplers.RandomSampler(seed)


def _pruner(config: Config, validations: int) -> optuna.pruners.BasePruner:
    if not config.tune.prune:
        return optuna.pruners.NopPruner()
    halfway = math.ceil(validations / 2)
    return optuna.pruners.MedianPruner(config.tune.startup_trials, n_warmup_steps=halfway)


def _scratch_study(runner: TrialRunner, first: int, stored: Mapping[int, FrozenTrial]) -> optuna.Study:
    """It holds the trials before the number `first`."""
    pruner = _pruner(runner.config, runner.validations)
    study = optuna.create_study(direction="maximize", sampler=_sampler(runner.config, first), pruner=pruner)
    unfinished = optuna.trial.create_trial(state=TrialState.FAIL)  # holds the place of another worker's trial
    study.add_trials(stored.get(number, unfinished) for number in range(first))
    return study


def _group_by_program(trials: Sequence[Trial], runner: TrialRunner) -> list[dict[Trial, Any]]:
    """Groups trials that differ only in traced values. One whose values do not go together is in no group."""
    groups: dict[object, dict[Trial, Any]] = defaultdict(dict)
    for trial in trials:
        try:
            params = runner.params_of(trial_config(runner.config, trial.params))
        except InputError as error:
            trial.set_user_attr("failure", str(error))
        else:
            groups[jax.tree.structure(params)][trial] = params
    return list(groups.values())


def _train(runner: TrialRunner, trials: dict[Trial, Any], report: Callable[[float], None]) -> None:
    """A trial that has stopped goes on training beside the others, but its results are no longer read."""
    validations = runner.validations
    running = set(trials)
    for step, pnl in enumerate(runner.daily_pnl(list(trials.values())), 1):
        for trial, days in zip(trials, pnl, strict=True):
            if trial in running and not _record(trial, days, step, is_last=step == validations):
                running.remove(trial)
        report(len(trials) / validations)
        if not running:
            break


def _record(trial: Trial, days: np.ndarray, step: int, is_last: bool) -> bool:
    """Records one validation's P&L by day, and says whether the trial is to train on."""
    if np.isnan(days).any():
        trial.set_user_attr("failure", "The learner diverged.")
        return False
    trial.report(_total(days), step)
    if is_last:
        trial.set_user_attr("daily_pnl_usd", days.tolist())
        return False
    return not trial.should_prune()


def _total(days: Sequence[float] | np.ndarray) -> float:
    return round(float(np.sum(days)), 4)


def _finish(study: optuna.Study, trial: Trial) -> FrozenTrial:
    trial.set_user_attr("number", trial.number)  # the stored study numbers trials as they arrive
    if "failure" in trial.user_attrs:
        logger.warning("Trial %d failed. %s", trial.number, trial.user_attrs["failure"])
        return study.tell(trial, state=TrialState.FAIL)
    if "daily_pnl_usd" not in trial.user_attrs:
        return study.tell(trial, state=TrialState.PRUNED)
    return study.tell(trial, _total(trial.user_attrs["daily_pnl_usd"]))
