"""The main job: train and evaluate every fold and seed, then fit the policy to run."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import jax
import rich.progress
from rich.console import Console

from foxhunt_jax.config import Config, as_config
from foxhunt_jax.data.bars import Bars
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.study import Segment, Study
from foxhunt_jax.training import folder, logs
from foxhunt_jax.training.evaluate import to_backtest
from foxhunt_jax.training.extensions import NO_EXTENSIONS, Extensions
from foxhunt_jax.training.folds import final_fit, make_folds
from foxhunt_jax.training.job import Job, Progress, run_job
from foxhunt_jax.training.problem import Problem, check_read_with, make_problem
from foxhunt_jax.training.run import Run


def train(
    bars: Bars,
    config: Config | str | Path = "default",
    *,
    out: str | Path,
    backend: str = "auto",
    progress: bool = True,
    extensions: Extensions = NO_EXTENSIONS,
) -> Run:
    """Walk-forward training, evaluation and report, into the folder `out`. The same call again resumes it."""
    check_read_with(bars, config := as_config(config))
    problem, out = make_problem(bars, config, backend, extensions), Path(out)
    jobs = plan_jobs(problem)
    folder.join(out, problem.bars, problem.config, "train", extensions)
    with folder.alone_in(out):
        with _progress_bars(jobs, problem.terms.backend, progress) as report, _within_memory(problem.config):
            study = _study(problem, _finished(problem, jobs, out, report), out)
        study.save(out)
    return Run(out, study, extensions)


def plan_jobs(problem: Problem) -> list[Job]:
    """Each seed's folds in time order. The final fit follows the first seed's, which it may be warm-started from."""
    config, length = problem.config.train, len(problem.bars)
    folds = make_folds(length, problem.first_bar, problem.config.learner.rollout_bars, config)
    jobs = [Job(config.seed + i, number, fold) for i in range(config.seeds) for number, fold in enumerate(folds)]
    jobs.insert(len(folds), Job(config.seed, len(folds), final_fit(folds, config)))
    return jobs


def _finished(
    problem: Problem, jobs: list[Job], out: Path, report: Callable[[Job, float], None]
) -> Iterator[tuple[Job, Progress]]:
    previous = None
    for job in jobs:
        is_warm = problem.config.train.warm_start and job.number > 0
        progress = run_job(problem, job, out, previous if is_warm else None, partial(report, job))
        report(job, 1)
        previous = progress.best
        yield job, progress


def _study(problem: Problem, finished: Iterator[tuple[Job, Progress]], out: Path) -> Study:
    segments, windows, training, evaluating = [], {}, [], []
    for job, progress in finished:
        if progress.evaluation is not None:
            segments.append(Segment(job.number, job.seed, to_backtest(problem, progress.evaluation, job.fold.eval)))
            windows[job.number] = job.fold.times(problem.bars)
            training.append(logs.train_rows(job, progress.log))
            evaluating.append(logs.eval_rows(problem, job, progress.evaluation))
    return Study(
        segments,
        problem.config,
        folds=list(windows.values()),
        train_diag=logs.write_log(out / "train_diag.jsonl", training),
        eval_diag=logs.write_log(out / "eval_diag.jsonl", evaluating),
        data_hash=problem.bars.digest(),
    )


@contextlib.contextmanager
def _progress_bars(jobs: list[Job], backend: str, is_shown: bool) -> Iterator[Callable[[Job, float], None]]:
    columns = *rich.progress.Progress.get_default_columns(), rich.progress.TimeElapsedColumn()
    with rich.progress.Progress(*columns, console=Console(stderr=True), disable=not is_shown) as bars:
        whole, current = (
            bars.add_task(f"Walk-forward on {backend}", total=len(jobs)),
            bars.add_task("Compiling", total=1),
        )

        def report(job: Job, share: float) -> None:
            name = f"Seed {job.seed}, fold {job.number}" if job.fold.eval else "Final fit"
            bars.update(whole, completed=jobs.index(job) + share)
            bars.update(current, description=name, completed=share)

        yield report


@contextlib.contextmanager
def _within_memory(config: Config) -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, MemoryError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise InputError(
            f"The device ran out of memory with {config.learner.lanes:,} lanes × {config.learner.rollout_bars} bars "
            f"and a width of {config.network.width}. The last checkpoint is intact. Free the device and run the same "
            "command again, or lower learner.lanes."
        ) from None
