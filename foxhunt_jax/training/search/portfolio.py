"""A portfolio's trials. Each trains on the start of the first fold's training rows, and trades the rest of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution

from foxhunt_jax.config import Config
from foxhunt_jax.env.account.ledger import book
from foxhunt_jax.env.account.limits import check_supported
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.portfolio.account import dollars_by_day
from foxhunt_jax.features.panel.inputs import layout_of
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.policy.portfolio import Observations, PortfolioPolicy
from foxhunt_jax.training.folds import LEAST_WINDOW, Fold
from foxhunt_jax.training.job import Job
from foxhunt_jax.training.portfolio.job import JobRunner, make_learner
from foxhunt_jax.training.portfolio.walk_forward import checked_observations, resolved
from foxhunt_jax.training.search.space import distributions, with_default_space
from foxhunt_jax.training.windows import panel_folds


class PortfolioTrials(NamedTuple):
    """The `TrialRunner` of a portfolio."""

    config: Config
    space: dict[str, BaseDistribution]
    seen: Observations  # they end with the validation rows
    fold: Fold
    backend: str

    @property
    def validations(self) -> int:
        """A trial is scored once, at its end, and so is never pruned."""
        return 1

    def params_of(self, config: Config) -> Config:
        check_supported(config.experience)
        _check_fold(self.fold, config)
        return config

    def daily_pnl(self, trials: Sequence[Config]) -> Iterator[NDArray[np.float64]]:
        yield np.stack([self._daily_pnl(config) for config in trials])

    def _daily_pnl(self, config: Config) -> NDArray[np.float64]:
        learner = make_learner(config)
        trainer = learner.trainer(self.seen, self.backend)
        runner = JobRunner(learner, trainer, len(self.seen.features.names), checkpoints=1)
        span = self.fold.validation
        bars = self.seen.panel[span.start : span.stop]
        try:
            progress = runner.finish(Job(config.train.seed, 0, self.fold), None, lambda share, log: None)
            requests = PortfolioPolicy(learner.model(progress.state), config).requests(self.seen, span)
        except InputError:  # the weights or the signals are not finite
            return np.full(len(np.unique(bars.trading_day[1:])), np.nan)
        pnl = book(bars, requests, config.experience, config.portfolio, self.backend).pnl.sum(axis=1)
        return dollars_by_day(pnl[1:], bars.trading_day[1:]).to_numpy()[:, 0]


def make_portfolio_trials(panel: Panel, config: Config, backend: str) -> PortfolioTrials:
    """The first fold's evaluation rows, and all after them, are cut off before the trials' features are made."""
    config = with_default_space(resolved(panel, config))
    space = distributions(config, is_portfolio=True)
    rows = panel_folds(panel, config)[0].train
    first_validated = rows.stop - int(len(rows) * config.train.validation_share)
    fold = Fold(train=range(rows.start, first_validated), validation=range(first_validated, rows.stop), eval=range(0))
    _check_fold(fold, config)
    known = panel[: rows.stop]
    seen = checked_observations(known, layout_of(known, config.data.policy_columns), config)
    return PortfolioTrials(config, space, seen, fold, backend)


def _check_fold(fold: Fold, config: Config) -> None:
    least_rows = make_learner(config).least_rows
    if len(fold.train) < least_rows or len(fold.validation) < LEAST_WINDOW:
        raise InputError(
            f"A search needs {least_rows:,} rows to train on and {LEAST_WINDOW} to validate on, and the first fold "
            f"leaves {len(fold.train):,} and {len(fold.validation):,}. Give earlier bars, begin the evaluation later, "
            "or change train.validation_share."
        )
