"""One seed in one fold: train, pick a checkpoint on validation, evaluate. It can be stopped and resumed anywhere."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import foxhunt_kernels as kernels
from foxhunt_jax.agents.agent import Market
from foxhunt_jax.errors import InputError
from foxhunt_jax.storage import checkpoints
from foxhunt_jax.training import fit, memory
from foxhunt_jax.training.evaluate import (
    Evaluation,
    blank_evaluation,
    check_finite,
    evaluate_frozen,
    evaluate_online,
    is_clearly_better,
    is_finite,
    pnl_by_step,
)
from foxhunt_jax.training.fit import Plan, TrainState, train_until
from foxhunt_jax.training.folds import Fold
from foxhunt_jax.training.problem import Problem, begin, blank_state, make_market, make_plan
from foxhunt_jax.training.sharding import Devices, shard_lanes

ROWS_PER_CHECKPOINT = 8  # of the training log
MOST_SKIPPED_UPDATES = 50  # in a row

Log = dict[str, np.ndarray]  # by column


class Job(NamedTuple):
    seed: int
    number: int  # of the fold; the final fit comes after the last
    fold: Fold  # the final fit's has no validation and no evaluation

    def folder(self, run: Path) -> Path:
        return run / "checkpoints" / (f"seed{self.seed}-fold{self.number}" if self.fold.eval else "final")


class Progress(NamedTuple):
    """A job's checkpoint. The log is in it, so that a crash can neither lose a row nor double one."""

    state: TrainState
    chosen: TrainState | None  # the checkpoint that validation prefers, if that is not `state`
    log: Log
    evaluation: Evaluation | None

    @property
    def best(self) -> TrainState:
        return self.state if self.chosen is None else self.chosen

    @property
    def rows(self) -> int:
        return len(self.log.get("steps", ()))


def restore(problem: Problem, job: Job, run: Path) -> Progress | None:
    if (arrays := checkpoints.load_latest(job.folder(run))) is None:
        return None

    def part(name: str, template: Any) -> Any:
        return checkpoints.fill(template, arrays, name) if checkpoints.under(arrays, name) else None

    state = blank_state(problem.config, problem.extensions)
    evaluation = part("evaluation", blank_evaluation(max(len(job.fold.eval) - 1, 0)))
    return Progress(
        checkpoints.fill(state, arrays, "state"), part("chosen", state), checkpoints.under(arrays, "log"), evaluation
    )


def milestones(plan: Plan, checkpoints: int) -> list[tuple[int, bool]]:
    """For each row of the log, the updates done by then, and whether it is a checkpoint."""
    rows, updates = checkpoints * ROWS_PER_CHECKPOINT, int(plan.updates)
    done = [-(-updates * row // rows) for row in range(1, rows + 1)]
    saved = set(done[ROWS_PER_CHECKPOINT - 1 :: ROWS_PER_CHECKPOINT])
    return [(count, count in saved) for count in sorted(set(done))]


def _train(
    problem: Problem, progress: Progress, market: Market, plan: Plan, updates: int, devices: Devices
) -> Progress:
    backend, learner = kernels.traceable(problem.terms.backend), problem.config.learner
    is_sharded = len(devices) > 1
    placed = shard_lanes(progress.state, market, devices) if is_sharded else (progress.state, market)
    state, metrics = train_until(problem.params, *placed, plan, np.int32(updates), backend)
    state = jax.device_get(state) if is_sharded else state  # all but training runs on one device
    optimizer, metrics = jax.device_get((state.learner.optimizer, metrics))
    if optimizer.skipped_in_a_row >= MOST_SKIPPED_UPDATES:
        raise InputError(
            f"Training diverged: the last {optimizer.skipped_in_a_row} gradients were not finite. The last checkpoint "
            "is intact. Lower the learning rate, and train into a new folder."
        )
    check_finite(state.learner.weights)
    _check_scales(state.carried.popart)
    counts = {"steps": updates * learner.lanes * learner.rollout_bars, "skipped_updates": optimizer.skipped}
    row = {**metrics, **counts, "validation_pnl_usd": np.nan}
    log = {name: np.append(progress.log.get(name, []), value) for name, value in row.items()}
    return progress._replace(state=state, log=log)


def _check_scales(scales: Any) -> None:
    """Returns can run away while the weights, which see them normalised, stay finite."""
    if not is_finite(scales):
        raise InputError(
            "The learner diverged: the scale of its returns is not finite. The last checkpoint is intact. Lower "
            "learner.discount, the learning rate or any bonus, and train into a new folder."
        )


def _validate(problem: Problem, progress: Progress, market: Market, span: range) -> Progress:
    def pnl_of(state: TrainState) -> np.ndarray:
        return pnl_by_step(problem, evaluate_frozen(problem, state, market, span))

    pnl = pnl_of(progress.state)
    is_kept = progress.chosen is not None and is_clearly_better(pnl_of(progress.chosen), pnl)
    log = progress.log | {"validation_pnl_usd": np.append(progress.log["validation_pnl_usd"][:-1], pnl[-1])}
    return progress._replace(chosen=progress.chosen if is_kept else None, log=log)


def _evaluate(problem: Problem, state: TrainState, market: Market, span: range, plan: Plan) -> Evaluation:
    if problem.config.eval.mode == "frozen":
        return evaluate_frozen(problem, state, market, span)
    evaluation = evaluate_online(problem, state, market, span, jax.random.fold_in(plan.key, 2**31 - 1))
    _check_scales(evaluation.scales.popart_sigma)
    return evaluation


def run_job(
    problem: Problem,
    job: Job,
    run: Path,
    previous: TrainState | None,
    devices: Devices,
    report: Callable[[float, Log], None],
) -> Progress:
    """Finishes the job from its newest checkpoint, with `previous` as a warm start. `report` gets the share done."""
    plan = make_plan(problem.config, job.fold.train, job.seed, job.number)
    marks = milestones(plan, problem.config.train.checkpoints)
    progress = restore(problem, job, run) or Progress(begin(problem, plan, previous), None, {}, None)
    if progress.rows == len(marks):
        return progress
    market, saved = make_market(problem, progress.state), progress.rows
    arguments = problem.params, progress.state, market, plan, plan.updates, kernels.traceable(problem.terms.backend)
    room = memory.room_to_train(problem.params.agent, fit.train_until, *arguments)

    def advance(progress: Progress) -> Progress:
        updates, is_checkpoint = marks[progress.rows]
        if job.fold.validation and progress.rows and marks[progress.rows - 1][1]:
            progress = progress._replace(chosen=progress.best)
        progress = _train(problem, progress, market, plan, updates, devices)
        if is_checkpoint and job.fold.validation:
            progress = _validate(problem, progress, market, job.fold.validation)
        if progress.rows == len(marks) and job.fold.eval:
            progress = progress._replace(evaluation=_evaluate(problem, progress.best, market, job.fold.eval, plan))
        return progress

    try:
        with room if len(devices) == 1 else contextlib.nullcontext():  # divided lanes are another program
            while progress.rows < len(marks):
                report(progress.rows / len(marks), progress.log)  # first, since it may stop a job that has waited
                progress = advance(progress)
                if marks[progress.rows - 1][1]:
                    checkpoints.save(job.folder(run), progress.rows, progress)
                    saved = progress.rows
    except KeyboardInterrupt:
        if progress.rows > saved:
            checkpoints.save(job.folder(run), progress.rows, progress)
        raise
    return progress
