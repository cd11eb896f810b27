"""One seed in one fold: train, pick a checkpoint on validation, evaluate. It can be stopped and resumed anywhere."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import foxhunt_kernels as kernels
from foxhunt_jax.agents.agent import MarketData
from foxhunt_jax.config import Config
from foxhunt_jax.errors import InputError
from foxhunt_jax.storage import checkpoints
from foxhunt_jax.training import fit
from foxhunt_jax.training.config import TrainConfig
from foxhunt_jax.training.defaults import has_nothing_to_trade
from foxhunt_jax.training.fit import Metrics, Plan, TrainState, train_until
from foxhunt_jax.training.folds import Fold, final_fit
from foxhunt_jax.training.guards import memory
from foxhunt_jax.training.problem import (
    MOST_UPDATES,
    Problem,
    begin,
    blank_state,
    count_updates,
    make_market,
    make_plan,
    stand_in_state,
)
from foxhunt_jax.training.scoring.challenge import as_evaluated, measure_frontier, with_random_appetites
from foxhunt_jax.training.scoring.evaluate import (
    Evaluation,
    blank_evaluation,
    check_finite_weights,
    evaluate_flat,
    evaluate_frozen,
    evaluate_online,
    is_finite,
)
from foxhunt_jax.training.scoring.validation import ValidationResult, keeps_earlier, prefers_flat, validate
from foxhunt_jax.training.sharding import Devices, shard_lanes

ROWS_PER_CHECKPOINT = 8  # of the training log
MOST_SKIPPED_UPDATES = 50  # in a row

Log = dict[str, np.ndarray]  # by column


class Job(NamedTuple):
    seed: int
    number: int  # of the fold; the final fit comes after the last
    fold: Fold  # the final fit's has no validation and no evaluation

    def folder(self, run: Path) -> Path:
        name = f"seed{self.seed}-fold{self.number}" if self.fold.eval else "final"
        return run / "checkpoints" / name

    def plan(self, config: Config) -> Plan:
        return make_plan(config, self.fold.train, self.seed, self.number)


def jobs_of(folds: list[Fold], config: TrainConfig) -> list[Job]:
    """Each seed's folds in time order. The final fit follows the first seed's, which it may be warm-started from."""
    seeds = range(config.seed, config.seed + config.seeds)
    jobs = [Job(seed, number, fold) for seed in seeds for number, fold in enumerate(folds)]
    jobs.insert(len(folds), Job(config.seed, len(folds), final_fit(folds, config)))
    return jobs


class Progress(NamedTuple):
    """A job's checkpoint. The log is in it, so that a crash can neither lose a row nor double one."""

    state: TrainState
    chosen: TrainState | None  # an earlier state, if validation prefers it to `state`
    log: Log
    evaluation: Evaluation | None
    is_flat: np.bool_ = np.False_  # whether validation preferred not to trade at all

    @property
    def best(self) -> TrainState:
        return self.state if self.chosen is None else self.chosen

    @property
    def rows(self) -> int:
        return len(self.log.get("steps", ()))


class Milestone(NamedTuple):
    """A row of the training log."""

    updates: int  # done by then
    is_checkpoint: bool


def milestones(config: Config) -> list[Milestone]:
    """They are evenly spaced, and the last is a checkpoint. Few updates make fewer rows."""
    rows = config.train.checkpoints * ROWS_PER_CHECKPOINT
    total = count_updates(config)
    by_row = [(total * row + rows - 1) // rows for row in range(1, rows + 1)]  # rounded up
    at_checkpoints = set(by_row[ROWS_PER_CHECKPOINT - 1 :: ROWS_PER_CHECKPOINT])
    return [Milestone(updates, updates in at_checkpoints) for updates in sorted(set(by_row))]


def run_job(
    problem: Problem,
    job: Job,
    run: Path,
    previous: TrainState | None,
    devices: Devices,
    report: Callable[[float, Log], None],
) -> Progress:
    """Finishes the job from its newest checkpoint, with `previous` as a warm start. `report` gets the share done."""
    marks = milestones(problem.config)
    progress = _restore(problem, job, run)
    if progress is None:
        state = begin(problem, job.plan(problem.config), previous, job.fold.validation)
        progress = Progress(state=state, chosen=None, log={}, evaluation=None)
    if progress.rows == len(marks):
        return progress

    progress = progress._replace(state=kernels.committed(progress.state))
    trainer = _make_trainer(problem, job, progress.state, devices)
    saved_rows = progress.rows
    try:
        with trainer.room_to_train(progress.state):
            while progress.rows < len(marks):
                report(progress.rows / len(marks), progress.log)  # first, since it may stop a job that has waited
                progress = trainer.next_row(progress, marks)
                if marks[progress.rows - 1].is_checkpoint:
                    checkpoints.save(job.folder(run), progress.rows, progress)
                    saved_rows = progress.rows
    except KeyboardInterrupt:
        if progress.rows > saved_rows:
            checkpoints.save(job.folder(run), progress.rows, progress)
        raise
    return progress


def compile_training(problem: Problem, job: Job, devices: Devices) -> None:
    """For all the jobs, which can meanwhile fit their forecasts. Each of them would meet any error again."""
    with jax.default_device(devices[0]):  # as the jobs have it, since JAX traces again under another
        state = kernels.committed(stand_in_state(problem))
        trainer = _make_trainer(problem, job, state, devices)
        memory.training_bytes(fit.train_until, *trainer.arguments(state))


def _make_trainer(problem: Problem, job: Job, state: TrainState, devices: Devices) -> "_Trainer":
    market = make_market(problem, state)
    if problem.config.train.objective == "pass":
        market = with_random_appetites(problem, market, job.fold.train, job.seed)
    return _Trainer(problem, job.fold, job.plan(problem.config), market, devices)


def _restore(problem: Problem, job: Job, run: Path) -> Progress | None:
    arrays = checkpoints.load_latest(job.folder(run))
    if arrays is None:
        return None

    def if_saved(name: str, template: Any) -> Any:
        return checkpoints.fill(template, arrays, name) if checkpoints.under(arrays, name) else None

    template = blank_state(problem.config, problem.extensions)
    evaluated_steps = max(len(job.fold.eval) - 1, 0)
    return Progress(
        state=checkpoints.fill(template, arrays, "state"),
        chosen=if_saved("chosen", template),
        log=checkpoints.under(arrays, "log"),
        evaluation=if_saved("evaluation", blank_evaluation(evaluated_steps)),
        is_flat=np.bool_(arrays.get("is_flat", False)),
    )


@dataclass(frozen=True, eq=False)
class _Trainer:
    """Takes a job's progress from one row of its log to the next."""

    problem: Problem
    fold: Fold
    plan: Plan
    market: MarketData
    devices: Devices
    _validations: dict[int, ValidationResult] = field(default_factory=dict)  # by the state's number of updates

    def room_to_train(self, state: TrainState) -> contextlib.AbstractContextManager[None]:
        if len(self.devices) > 1:  # divided lanes are another program, which is not measured
            return contextlib.nullcontext()
        return memory.room_to_train(self.problem.params.agent, fit.train_until, *self.arguments(state))

    def arguments(self, state: TrainState) -> tuple[Any, ...]:
        """Those of `train_until`, for the whole job."""
        backend = kernels.traceable(self.problem.backend)
        return self.problem.params, state, self.market, self.plan, self.plan.updates, backend

    def next_row(self, progress: Progress, marks: list[Milestone]) -> Progress:
        mark = marks[progress.rows]
        is_at_checkpoint = progress.rows > 0 and marks[progress.rows - 1].is_checkpoint
        if is_at_checkpoint and self.fold.validation:
            progress = progress._replace(chosen=progress.best)  # since training is about to change `state`
        progress = self._train(progress, mark.updates)
        if mark.is_checkpoint and self.fold.validation:
            progress = self._validate(progress)
        if mark == marks[-1] and self.problem.config.train.objective == "pass":
            progress = self._with_frontier(progress)
        if mark == marks[-1] and self.fold.eval:
            is_flat = self._prefers_flat(progress.best)
            progress = progress._replace(evaluation=self._evaluate(progress.best, is_flat), is_flat=np.bool_(is_flat))
        return progress

    def _train(self, progress: Progress, updates: int) -> Progress:
        state, metrics = self._train_on_devices(progress.state, updates)
        optimizer, metrics = jax.device_get((state.learner.optimizer, metrics))
        _check_gradients(optimizer.skipped_in_a_row)
        check_finite_weights(state.learner.weights)
        _check_scales(state.carried.popart)
        learner = self.problem.config.learner
        row = metrics | {
            "steps": updates * learner.lanes * learner.rollout_bars,
            "skipped_updates": optimizer.skipped,
            "validation_pnl_usd": np.nan,
        }
        log = {name: np.append(progress.log.get(name, []), value) for name, value in row.items()}
        return progress._replace(state=state, log=log)

    def _train_on_devices(self, state: TrainState, updates: int) -> tuple[TrainState, Metrics]:
        params = self.problem.params
        backend = kernels.traceable(self.problem.backend)
        if len(self.devices) == 1:
            return train_until(params, state, self.market, self.plan, np.int32(updates), backend)
        state, market = shard_lanes(state, self.market, self.devices)
        state, metrics = train_until(params, state, market, self.plan, np.int32(updates), backend)
        return jax.device_get(state), metrics  # all but training runs on one device

    def _validate(self, progress: Progress) -> Progress:
        latest = self._validated(progress.state)
        chosen = progress.chosen
        if chosen is not None and not keeps_earlier(self.problem, self._validated(chosen), latest):
            chosen = None
        for updates in self._validations.keys() - {int((chosen or progress.state).updates)}:
            del self._validations[updates]  # only the best is compared again
        column = np.append(progress.log["validation_pnl_usd"][:-1], latest.pnl.sum().round(4))
        return progress._replace(chosen=chosen, log=progress.log | {"validation_pnl_usd": column})

    def _validated(self, state: TrainState) -> ValidationResult:
        updates = int(state.updates)
        if updates not in self._validations:
            self._validations[updates] = validate(self.problem, state, self.market, self.fold.validation)
        return self._validations[updates]

    def _with_frontier(self, progress: Progress) -> Progress:
        best = progress.best
        best = best._replace(frontier=measure_frontier(self.problem, best, self.market, self.fold.train))
        return progress._replace(state=best) if progress.chosen is None else progress._replace(chosen=best)

    def _prefers_flat(self, state: TrainState) -> bool:
        """An online learner always trades, since it may yet find an edge."""
        config = self.problem.config
        if not config.train.may_stay_flat or config.eval.mode == "online":
            return False
        return has_nothing_to_trade(config, self.problem.extensions, state.forecast) or prefers_flat(
            self._validated(state)
        )

    def _evaluate(self, state: TrainState, is_flat: bool) -> Evaluation:
        if is_flat:
            return evaluate_flat(self.problem, state, self.fold.eval)
        if self.problem.config.eval.mode == "frozen":
            return evaluate_frozen(self.problem, state, as_evaluated(self.problem, state, self.market), self.fold.eval)
        key = jax.random.fold_in(self.plan.key, MOST_UPDATES + 1)  # which no update of training has used
        evaluation = evaluate_online(self.problem, state, self.market, self.fold.eval, key)
        _check_scales(evaluation.scales.popart_sigma)
        return evaluation


def _check_gradients(skipped_in_a_row: int) -> None:
    if skipped_in_a_row >= MOST_SKIPPED_UPDATES:
        raise InputError(
            f"Training diverged: the last {skipped_in_a_row} gradients were not finite. The last checkpoint "
            "is intact. Lower the learning rate, and train into a new folder."
        )


def _check_scales(scales: Any) -> None:
    """Returns can run away while the weights, which see them normalised, stay finite."""
    if not is_finite(scales):
        raise InputError(
            "The learner diverged: the scale of its returns is not finite. The last checkpoint is intact. Lower "
            "learner.discount, the learning rate or any bonus, and train into a new folder."
        )
