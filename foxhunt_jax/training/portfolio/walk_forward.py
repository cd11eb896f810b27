"""The main job for a portfolio: train and evaluate every fold and seed, then fit the policy to run."""

import dataclasses
from functools import partial
from pathlib import Path

import numpy as np

from foxhunt_jax.backend import backtest_backend, prepare_backend
from foxhunt_jax.config import Config
from foxhunt_jax.env.account.ledger import book
from foxhunt_jax.env.account.limits import check_supported, warn_of_late_limits
from foxhunt_jax.env.account.terms import with_costs_and_margin
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.findings import Findings, FoldFindings
from foxhunt_jax.evaluation.portfolio.analysis import PortfolioSegment
from foxhunt_jax.evaluation.portfolio.checks.leaks import column_leaks
from foxhunt_jax.evaluation.portfolio.study import PortfolioStudy
from foxhunt_jax.features.panel.inputs import InputLayout, layout_of
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.policy.portfolio import Observations, PortfolioPolicy, observe_panel
from foxhunt_jax.storage import folder, seen_bars
from foxhunt_jax.training import logs
from foxhunt_jax.training.guards.checks import check_read_with, check_unseen_by_search
from foxhunt_jax.training.job import Job, jobs_of
from foxhunt_jax.training.portfolio.explain import explain_fold
from foxhunt_jax.training.portfolio.folds import make_panel_folds
from foxhunt_jax.training.portfolio.job import JobRunner, PanelProgress, make_learner
from foxhunt_jax.training.update.job import refresh_report

UNSUPPORTED = {"train.warm_start": False, "eval.mode": "frozen"}  # keys, and the only value that each may have


def train_portfolio(panel: Panel, config: Config, out: Path, backend: str, progress: bool) -> PortfolioStudy:
    config = resolved(panel, config)
    panel = with_costs_and_margin(panel, config.instrument)
    trained_on = prepare_backend(backend)
    layout = layout_of(panel, config.data.policy_columns)
    seen = checked_observations(panel, layout, config)
    learner = make_learner(config)
    folds = make_panel_folds(seen, learner.least_rows, config.train)
    check_unseen_by_search(config, panel.time[folds[0].eval.start])
    jobs = jobs_of(folds, config.train)

    folder.join(out, panel, config, "train")
    with folder.alone_with(out, out / ".lock"):
        specifications = [dataclasses.asdict(each) for each in panel.specifications]
        described = {"inputs": layout._asdict(), "features": seen.features.names, "instruments": specifications}
        folder.note_portfolio(out, described)
        folder.note_machine(out, trained_on)
        seen_bars.keep_seen(out, seen_bars.table_of(panel, layout.columns_read))
        trainer = learner.trainer(seen, trained_on)
        runner = JobRunner(learner, trainer, len(seen.features.names), config.train.checkpoints)
        with logs.reporting(jobs, trained_on, out, is_shown=progress) as report:
            finished = {job: runner.finish(job, out, partial(report, job)) for job in jobs}
        evaluated = {job: done for job, done in finished.items() if job.fold.eval}
        study = dataclasses.replace(
            _study(seen, config, evaluated, backtest_backend(backend), out), trained_on=trained_on
        )
        study.save(out)
        refresh_report(out)
        folder.drop_drafts(out)
    return study


def resolved(panel: Panel, config: Config) -> Config:
    """The `portfolio` profile under the keys that were given, with how the bars were read."""
    config = Config.load("portfolio").under(config)
    check_read_with(panel, config)
    config.check_has_no_challenge()
    check_supported(config.experience)
    warn_of_late_limits(config.experience)
    for key, value in UNSUPPORTED.items():
        if config.override({key: value}) != config:
            raise InputError(f"A portfolio cannot be trained with {key} changed. Leave it out.")
    data = panel.read_with.model_copy(update=config.data.model_dump(exclude_defaults=True))
    return config.override({"data": data.model_dump()})


def checked_observations(panel: Panel, layout: InputLayout, config: Config) -> Observations:
    """Refuses a column that never changes, which is surely a mistake, and any that looks ahead."""
    seen = observe_panel(panel, layout, config)
    for name in layout.columns:
        column = panel.columns[name]
        if len(np.unique(column[np.isfinite(column)])) < 2:
            raise InputError(f"The column {name!r} never changes, so it tells nothing. Leave it out.")
    if leaks := leaks_of(panel, layout, config):
        raise InputError(leaks[0])
    return seen


def leaks_of(panel: Panel, layout: InputLayout, config: Config) -> list[str]:
    return column_leaks(panel, layout.columns_read, config.eval.vouched_columns)


def _study(
    seen: Observations, config: Config, finished: dict[Job, PanelProgress], backend: str, out: Path
) -> PortfolioStudy:
    segments = []
    findings = []
    for job, progress in finished.items():
        span = job.fold.eval
        policy = PortfolioPolicy(make_learner(config).model(progress.state), config)
        bars = seen.panel[span.start : span.stop]
        account = book(bars, policy.requests(seen, span), config.experience, config.portfolio, backend)
        segments.append(PortfolioSegment(job.number, job.seed, span, account))
        features = explain_fold(policy, seen, span, backend)
        findings.append(FoldFindings(job.number, job.seed, features, has_forecast=True, stayed_flat=False))
    train_tables = [logs.train_rows(job, progress.log) for job, progress in finished.items()]
    return PortfolioStudy(
        seen.panel,
        segments,
        config,
        folds=[job.fold.times(seen.panel) for job in finished if job.seed == config.train.seed],
        train_diag=logs.write_log(out / logs.TRAIN_LOG, train_tables),
        data_hash=seen.panel.digest(),
        features=config.data.policy_columns,
        findings=Findings(findings, threshold_pnl=None, defaults={}),
    )
