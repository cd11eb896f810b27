"""One round of a search: draw some trials, train them, and prune the laggards.

A round is played in a scratch study that holds only earlier rounds, and is stored when it ends. So the stored study
never has a trial that a crash left running, and a round that is played again comes out the same.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import jax
import numpy as np
import optuna
from optuna.trial import FrozenTrial, Trial, TrialState

from foxhunt_jax.agents.update import Params
from foxhunt_jax.config import Config
from foxhunt_jax.errors import InputError
from foxhunt_jax.training.problem import Problem, make_params
from foxhunt_jax.training.search.space import distributions, trial_config
from foxhunt_jax.training.search.swarm import SwarmSampler
from foxhunt_jax.training.search.trials import Bench, daily_pnl

logger = logging.getLogger(__name__)


def play_round(
    bench: Bench, numbers: range, width: int, stored: Mapping[int, FrozenTrial], report: Callable[[float], None]
) -> list[FrozenTrial]:
    """The trials with these numbers. `report` is told how many trials' worth of training each step adds."""
    study = _scratch_study(bench, numbers.start, stored)
    space = distributions(bench.problem.config)
    trials = [study.ask(space) for _ in numbers]
    for alike in _by_program(trials, bench.problem):
        _train(bench, alike, width, report)
    return [_finish(study, trial) for trial in trials]


def _sampler(config: Config, first: int) -> optuna.samplers.BaseSampler:
    seed = int(np.random.SeedSequence([config.train.seed, first]).generate_state(1)[0])
    if config.tune.sampler == "tpe":  # the liar keeps a round's trials apart
        return optuna.samplers.TPESampler(seed=seed, n_startup_trials=config.tune.startup_trials, constant_liar=True)
    if config.tune.sampler == "pso":
        return SwarmSampler(config.tune.startup_trials, seed)
    return optuna.samplers.RandomSampler(seed)


def _scratch_study(bench: Bench, first: int, stored: Mapping[int, FrozenTrial]) -> optuna.Study:
    config = bench.problem.config
    median = optuna.pruners.MedianPruner(config.tune.startup_trials, n_warmup_steps=-(-len(bench.stops) // 2))
    pruner = median if config.tune.prune else optuna.pruners.NopPruner()
    study = optuna.create_study(direction="maximize", sampler=_sampler(config, first), pruner=pruner)
    unfinished = optuna.trial.create_trial(state=TrialState.FAIL)  # holds the place of another worker's trial
    study.add_trials(stored.get(number, unfinished) for number in range(first))
    return study


def _by_program(trials: Sequence[Trial], problem: Problem) -> list[dict[Trial, Params]]:
    """Groups trials that differ only in traced values. One whose values do not go together is in no group."""
    groups: dict[object, dict[Trial, Params]] = defaultdict(dict)
    for trial in trials:
        try:
            params = make_params(trial_config(problem.config, trial.params), problem.extensions)
        except InputError as error:
            trial.set_user_attr("failure", str(error))
        else:
            groups[jax.tree.structure(params)][trial] = params
    return list(groups.values())


def _train(bench: Bench, trials: dict[Trial, Params], width: int, report: Callable[[float], None]) -> None:
    running = set(trials)
    for stop, pnl in enumerate(daily_pnl(bench, list(trials.values()), width), 1):
        rows = ((trial, days) for trial, days in zip(trials, pnl, strict=True) if trial in running)
        running = {trial for trial, days in rows if _goes_on(trial, days, stop, stop == len(bench.stops))}
        report(len(trials) / len(bench.stops))
        if not running:
            break


def _goes_on(trial: Trial, days: np.ndarray, stop: int, is_last: bool) -> bool:
    if np.isnan(days).any():
        trial.set_user_attr("failure", "The learner diverged.")
        return False
    trial.report(_total(days), stop)
    if is_last:
        trial.set_user_attr("daily_pnl_usd", days.tolist())
    return not is_last and not trial.should_prune()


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
