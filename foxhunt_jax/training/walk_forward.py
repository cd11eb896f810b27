"""The main job: train and evaluate every fold and seed, then fit the policy to run."""

import contextlib
import itertools
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import jax
from threadpoolctl import threadpool_limits

import foxhunt_kernels as kernels
from foxhunt_jax.config import Config, as_config
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.analysis import Segment
from foxhunt_jax.evaluation.challenge.outcomes import pooled
from foxhunt_jax.evaluation.study import Study
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.market.portfolio.alignment import panel_of
from foxhunt_jax.storage import folder, seen_bars
from foxhunt_jax.training import logs, sharding
from foxhunt_jax.training.defaults import choose_defaults
from foxhunt_jax.training.extensions import NO_EXTENSIONS, Extensions
from foxhunt_jax.training.folds import folds_of
from foxhunt_jax.training.guards import memory
from foxhunt_jax.training.guards.checks import check_features, check_read_with, check_unseen_by_search
from foxhunt_jax.training.job import Job, Log, Progress, compile_training, jobs_of, run_job
from foxhunt_jax.training.logs import Reporter
from foxhunt_jax.training.portfolio.walk_forward import train_portfolio
from foxhunt_jax.training.problem import Problem, blank_state, make_problem
from foxhunt_jax.training.run import Run
from foxhunt_jax.training.scoring.challenge import Stage, make_stage, policy_attempts
from foxhunt_jax.training.scoring.evaluate import backtest_of
from foxhunt_jax.training.scoring.explain import explain_final, explain_job, gather_findings
from foxhunt_jax.training.sharding import Devices
from foxhunt_jax.training.update.instrument import seen_table
from foxhunt_jax.training.update.job import refresh_report


def train(
    bars: Bars | Panel,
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
    A `Panel` is trained as one portfolio, on one device, with `config` laid over the `portfolio` profile.
    """
    out = Path(out)
    config = as_config(config)
    if isinstance(bars, Panel) or config.train.agent == "direct":
        if extensions is not NO_EXTENSIONS or devices_per_job > 1 or jax.process_count() > 1:
            raise InputError("A portfolio trains on one device, and with no extensions. Leave those options out.")
        panel = bars if isinstance(bars, Panel) else panel_of([bars])
        return Run(out, train_portfolio(panel, config, out, backend, progress))
    config, defaults = folder.with_defaults(out, config, choose_defaults(bars, config, extensions))
    check_read_with(bars, config)
    groups = sharding.device_groups(devices_per_job, config.learner.lanes)
    problem = make_problem(bars, config, sharding.backend_for(backend, groups[0]), extensions)
    jobs = plan_jobs(problem)
    check_features(problem)

    study = None
    with contextlib.ExitStack() as held:
        held.enter_context(threadpool_limits(1, "blas"))  # jobs fit at once, and each would take every core
        held.enter_context(jax.default_device(groups[0][0]))  # as in the jobs' threads, to share what they trace
        with sharding.together():
            _check_fits_in_memory(problem, jobs)
            folder.join(out, problem.bars, problem.config, "train", extensions.record, defaults)
            if sharding.is_lead():
                held.enter_context(folder.alone_with(out, out / ".lock"))
                seen_bars.keep_seen(out, seen_table(problem))
        with sharding.together():  # only now does every host know that the lead has the lock
            folder.note_hours(out, problem.bars[jobs[0].fold.eval.start :])
            folder.note_machine(out, problem.backend)
            report = held.enter_context(logs.reporting(jobs, problem.backend, out, is_shown=progress))
        if devices_per_job == 1 and not jobs[0].folder(out).exists():  # a resumed run may have nothing left to train
            held.enter_context(ThreadPoolExecutor(1)).submit(compile_training, problem, jobs[0], groups[0])
        with sharding.together(), memory.within_memory(problem.params.agent):
            _train_side_by_side(problem, jobs, out, groups, report)
        with sharding.together(), memory.within_memory(problem.params.agent):
            if sharding.is_lead():
                study = _write_results(problem, _run_in_turn(problem, jobs, out, groups[0], report), out)
    return Run(out, study, extensions)


def plan_jobs(problem: Problem) -> list[Job]:
    config = problem.config
    folds = folds_of(problem.bars, problem.first_bar, config.learner.rollout_bars, config.train)
    check_unseen_by_search(config, problem.bars.time[folds[0].eval.start])
    return jobs_of(folds, config.train)


def _check_fits_in_memory(problem: Problem, jobs: list[Job]) -> None:
    config = problem.config
    evaluated_bars = config.train.folds * len(jobs[0].fold.eval)
    memory.check_results_fit(config.train.seeds, evaluated_bars)
    memory.check_state_fits(problem.params.agent, blank_state(config, problem.extensions))


def _run_in_turn(
    problem: Problem, jobs: Sequence[Job], out: Path, devices: Devices, report: Reporter
) -> Iterator[tuple[Job, Progress]]:
    """Finishes each job before the next. One that is done already is only read."""
    previous = None
    for job in jobs:
        progress = run_job(problem, job, out, previous if job.number > 0 else None, devices, partial(report, job))
        report(job, 1, progress.log)
        previous = progress.best if problem.config.train.warm_start else None
        yield job, jax.device_get(progress)
        del progress  # so that the device holds one job's state at a time


def _chains(jobs: list[Job], is_warm: bool) -> list[list[Job]]:
    """Jobs that must follow each other: with warm starts, all of a seed's."""
    if not is_warm:
        return [[job] for job in jobs]
    return [list(chain) for _, chain in itertools.groupby(jobs, lambda job: job.seed)]


def _train_side_by_side(problem: Problem, jobs: list[Job], out: Path, groups: list[Devices], report: Reporter) -> None:
    """Finishes this host's share of the jobs. Where only one can run at a time, they are left for the lead."""
    stop = threading.Event()

    def report_or_stop(job: Job, share: float, log: Log) -> None:
        report(job, share, log)
        if stop.is_set():
            raise KeyboardInterrupt  # only the main thread gets the real one; a job saves itself on it

    def finish(chain: list[Job], devices: Devices) -> None:
        for _ in _run_in_turn(problem, chain, out, devices, report_or_stop):
            pass

    chains = _chains(jobs, problem.config.train.warm_start)
    if jax.local_device_count() == 1:  # a job keeps hardly two cores busy, and leaves a GPU idle as it fits and saves
        groups = groups * min(len(chains), _jobs_that_share_a_device(problem))
    if len(groups) > 1 or jax.process_count() > 1:
        sharding.share_out(chains, groups, finish, stop)


def _jobs_that_share_a_device(problem: Problem) -> int:
    state = blank_state(problem.config, problem.extensions)
    return min(kernels.cores(), memory.jobs_that_fit(problem.features.values, state))


def _write_results(problem: Problem, finished: Iterator[tuple[Job, Progress]], out: Path) -> Study:
    segments = []
    evaluated = []
    final = None
    times_by_fold = {}
    train_tables = []
    eval_tables = []
    stages: dict[int, list[Stage]] = defaultdict(list)  # by seed
    for job, progress in finished:
        if progress.evaluation is None:  # the final fit
            final = explain_final(problem.config, problem.extensions, progress.state)
            continue
        backtest = backtest_of(problem, progress.evaluation.decisions.order, job.fold.eval)
        segments.append(Segment(job.number, job.seed, backtest))
        evaluated.append(explain_job(problem, job, progress))
        if problem.config.train.objective == "pass":
            stages[job.seed].append(make_stage(problem, progress.best, bool(progress.is_flat), job.fold.eval))
        times_by_fold[job.number] = job.fold.times(problem.bars)
        train_tables.append(logs.train_rows(job, progress.log))
        eval_tables.append(logs.eval_rows(problem, job, progress.evaluation))
    study = Study(
        segments,
        problem.config,
        folds=list(times_by_fold.values()),
        train_diag=logs.write_log(out / logs.TRAIN_LOG, train_tables),
        eval_diag=logs.write_log(out / logs.EVAL_LOG, eval_tables),
        data_hash=problem.bars.digest(),
        features=problem.feature_set.own_names,
        findings=gather_findings(evaluated, final, folder.read_manifest(out)["defaults"]),
        trained_on=problem.backend,
        policy_attempts=pooled(policy_attempts(problem, each) for each in stages.values()) if stages else None,
    )
    study.save(out)
    refresh_report(out)
    folder.drop_drafts(out)
    return study
