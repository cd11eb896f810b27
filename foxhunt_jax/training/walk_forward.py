"""The main job: train and evaluate every fold and seed, then fit the policy to run."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import jax

import foxhunt_kernels as kernels
from foxhunt_jax.config import Config, as_config
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.study import Segment, Study
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.storage import folder
from foxhunt_jax.training import logs, memory, sharding
from foxhunt_jax.training.console import progress_bars
from foxhunt_jax.training.evaluate import to_backtest
from foxhunt_jax.training.extensions import NO_EXTENSIONS, Extensions
from foxhunt_jax.training.folds import final_fit, make_folds
from foxhunt_jax.training.job import Job, Log, Progress, run_job
from foxhunt_jax.training.problem import Problem, blank_state, check_no_leaks, check_read_with, make_problem
from foxhunt_jax.training.run import Run
from foxhunt_jax.training.sharding import Devices

Report = Callable[[Job, float, Log], None]  # is told the share of a job that is done, and its log


def train(
    bars: Bars,
    config: Config | str | Path = "default",
    *,
    out: str | Path,
    backend: str = "auto",
    devices_per_job: int = 1,
    progress: bool = True,
    extensions: Extensions = NO_EXTENSIONS,
) -> Run:
    """Walk-forward training, evaluation and report, into the folder `out`. The same call again resumes it.

    Seeds and folds are shared out over all devices and hosts, and each job's lanes over `devices_per_job`.
    """
    config = folder.config_to_go_on(Path(out), as_config(config))
    check_read_with(bars, config)
    groups = sharding.device_groups(devices_per_job, config.learner.lanes)
    problem, out = make_problem(bars, config, sharding.backend_for(backend, groups[0]), extensions), Path(out)
    jobs, study = plan_jobs(problem), None
    check_no_leaks(problem)
    with contextlib.ExitStack() as held:
        with sharding.together():
            _check_fits(problem, jobs)
            folder.join(out, problem.bars, problem.config, "train", extensions.record)
            if sharding.is_lead():
                held.enter_context(folder.alone_with(out, out / ".lock"))
        with sharding.together():
            folder.note_machine(out, problem.terms.backend)
            report = held.enter_context(_reporting(jobs, problem.terms.backend, logs.LiveLog(out), progress))
        with sharding.together(), memory.within_memory(problem.params.agent):
            _train_side_by_side(problem, jobs, out, groups, report)
        with sharding.together(), memory.within_memory(problem.params.agent):
            if sharding.is_lead():
                study = _study(problem, _finished(problem, jobs, out, groups[0], report), out)
                study.save(out)
                folder.drop_drafts(out)
    return Run(out, study, extensions)


def plan_jobs(problem: Problem) -> list[Job]:
    """Each seed's folds in time order. The final fit follows the first seed's, which it may be warm-started from."""
    config, length = problem.config.train, len(problem.bars)
    folds = make_folds(length, problem.first_bar, problem.config.learner.rollout_bars, config)
    _check_unsearched(problem, folds[0].eval.start)
    jobs = [Job(config.seed + i, number, fold) for i in range(config.seeds) for number, fold in enumerate(folds)]
    jobs.insert(len(folds), Job(config.seed, len(folds), final_fit(folds, config)))
    return jobs


def _check_unsearched(problem: Problem, first_evaluated: int) -> None:
    seen, start = problem.config.tune.seen_until, problem.bars.time[first_evaluated]
    if seen is not None and start <= seen:
        raise InputError(
            f"Evaluation would start at {start}, but this config was picked by a search on bars up to {seen} "
            "(tune.seen_until), which would flatter it. Lower train.eval_share, give later bars, or search again."
        )


def _check_fits(problem: Problem, jobs: list[Job]) -> None:
    config = problem.config
    memory.check_results_fit(config.train.seeds, config.train.folds * len(jobs[0].fold.eval))
    memory.check_state_fits(problem.params.agent, blank_state(config, problem.extensions))


def _finished(
    problem: Problem, jobs: Sequence[Job], out: Path, devices: Devices, report: Report
) -> Iterator[tuple[Job, Progress]]:
    """One after another. A job that is done already is only read."""
    previous = None
    for job in jobs:
        is_warm = problem.config.train.warm_start and job.number > 0
        progress = run_job(problem, job, out, previous if is_warm else None, devices, partial(report, job))
        report(job, 1, progress.log)
        previous = progress.best
        yield job, progress


def _chains(jobs: list[Job], is_warm: bool) -> list[list[Job]]:
    """Jobs that must follow each other: with warm starts, all of a seed's."""
    return [list(chain) for _, chain in itertools.groupby(jobs, lambda job: job.seed if is_warm else job)]


def _train_side_by_side(problem: Problem, jobs: list[Job], out: Path, groups: list[Devices], report: Report) -> None:
    """Finishes this host's share of the jobs. Where only one can run at a time, they are left for `_finished`."""
    stop = threading.Event()

    def report_or_stop(job: Job, share: float, log: Log) -> None:
        report(job, share, log)
        if stop.is_set():
            raise KeyboardInterrupt  # only the main thread gets the real one; a job saves itself on it

    def finish(chain: list[Job], devices: Devices) -> None:
        for _ in _finished(problem, chain, out, devices, report_or_stop):
            pass

    chains = _chains(jobs, problem.config.train.warm_start)
    if jax.local_device_count() == 1 and jax.default_backend() == "cpu":  # one job keeps hardly two cores busy
        room = memory.jobs_that_fit(problem.features.values, blank_state(problem.config, problem.extensions))
        groups = groups * min(len(chains), kernels.cores(), room)
    if len(groups) * jax.process_count() > 1:
        sharding.share_out(chains, groups, finish, stop)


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
        train_diag=logs.write_log(out / logs.TRAIN_LOG, training),
        eval_diag=logs.write_log(out / logs.EVAL_LOG, evaluating),
        data_hash=problem.bars.digest(),
        features=problem.feature_names,
    )


@contextlib.contextmanager
def _reporting(jobs: list[Job], backend: str, live: logs.LiveLog, is_shown: bool) -> Iterator[Report]:
    shares = dict.fromkeys(jobs, 0.0)
    with progress_bars(is_shown) as bars:
        whole = bars.add_task(f"Walk-forward on {backend}", total=len(jobs))
        current = bars.add_task("Compiling", total=1)

        def report(job: Job, share: float, log: Log) -> None:
            live.add(job, log)
            shares[job], name = share, f"Seed {job.seed}, fold {job.number}" if job.fold.eval else "Final fit"
            bars.update(whole, completed=sum(shares.values()))
            bars.update(current, description=name, completed=share)

        yield report
