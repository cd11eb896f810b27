"""The update of a run that trades a portfolio."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.backend import backtest_backend, prepare_backend
from foxhunt_jax.config import Config
from foxhunt_jax.env.account.ledger import book
from foxhunt_jax.env.account.terms import with_costs_and_margin
from foxhunt_jax.errors import InputError
from foxhunt_jax.features.panel.inputs import ASSET_CLASS, family_of
from foxhunt_jax.market.currency import DOLLAR
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.policy.portfolio import Observations
from foxhunt_jax.policy.sizing.sizer import as_requests
from foxhunt_jax.storage.seen_bars import table_of
from foxhunt_jax.storage.updates import Policies
from foxhunt_jax.training.portfolio.folds import make_panel_folds
from foxhunt_jax.training.portfolio.job import JobRunner, make_learner
from foxhunt_jax.training.portfolio.succession import Succession
from foxhunt_jax.training.portfolio.trained import TrainedPortfolio
from foxhunt_jax.training.portfolio.walk_forward import checked_observations
from foxhunt_jax.training.update.protocol import ForwardAccount, NamedFeatures, ReportProgress, refit_job

COSTS = ("currency", "multiplier", "commission", "half_spread")  # of a `Specification`


@dataclass(frozen=True, eq=False)
class PortfolioRetraining:
    trained: TrainedPortfolio  # policy 0
    seen: Observations
    config: Config
    backend: str  # for training
    backtest_backend: str
    currency: str = DOLLAR

    @property
    def bars(self) -> Panel:
        return self.seen.panel

    def seen_table(self) -> pd.DataFrame:
        return table_of(self.bars, self.trained.layout.columns_read)

    def features(self) -> NamedFeatures:
        """Without the flags of asset classes, which never change for an instrument."""
        names, values = self.seen.features
        kept = [column for column, name in enumerate(names) if family_of(name) != ASSET_CLASS]
        return NamedFeatures([names[column] for column in kept], values[..., kept], self.seen.risk.is_live)

    def forward_account(self, first: int, policies: Policies, earlier_orders: pd.DataFrame | None) -> ForwardAccount:
        panel = self.bars[first:]
        flat = np.zeros(len(panel.symbols), np.int32)
        earlier = np.zeros((0, len(flat)), np.int32) if earlier_orders is None else _chosen_in(earlier_orders, panel)
        succession = Succession(self.trained, policies.handovers, self.seen, self.config, opening_row=first)
        later = succession.chosen(range(first + len(earlier), len(self.bars)), earlier[-1] if len(earlier) else flat)
        chosen = np.vstack([earlier, later])

        requests = as_requests(panel, chosen, flat)
        account = book(panel, requests, self.config.experience, self.config.portfolio, self.backtest_backend)
        numbers = [np.full(len(rows), number) for number, rows in succession.turns(range(first, len(self.bars)))]
        by_row = {"timestamp": panel.time, "policy": np.concatenate(numbers), "equity": account.equity_usd}
        table = pd.DataFrame(by_row).loc[np.arange(len(panel)).repeat(len(flat))].reset_index(drop=True)
        by_instrument = {"chosen": chosen, "request": requests, "position": account.position}
        table = table.assign(
            symbol=np.tile(panel.symbols, len(panel)), **{name: each.ravel() for name, each in by_instrument.items()}
        )
        return ForwardAccount(table, account.equity_usd)

    def refit(self, first: int, standing: int, folder: Path, report: ReportProgress) -> None:
        learner = make_learner(self.config)
        as_first_trained = self.seen._replace(panel=self.bars[: first + 1])
        folds = make_panel_folds(as_first_trained, learner.least_rows, self.config.train)
        trainer = learner.trainer(self.seen, self.backend)
        runner = JobRunner(learner, trainer, len(self.seen.features.names), self.config.train.checkpoints)
        runner.finish(refit_job(folds, len(self.bars), self.config.train), folder, report)


def portfolio_retraining(trained: TrainedPortfolio, panel: Panel, config: Config, backend: str) -> PortfolioRetraining:
    panel = with_costs_and_margin(panel, config.instrument)
    _check_same_costs(trained, panel)
    seen = checked_observations(panel, trained.layout, config)
    return PortfolioRetraining(trained, seen, config, prepare_backend(backend), backtest_backend(backend))


def _check_same_costs(trained: TrainedPortfolio, panel: Panel) -> None:
    given = {each.symbol: each for each in panel.specifications}
    for own in trained.specifications:
        for name in COSTS:
            was = getattr(own, name)
            now = getattr(given.get(own.symbol, own), name)
            if was != now:
                raise InputError(
                    f"{own.symbol} has the {name} {now}, and {trained.path} was evaluated with {was}. Leave out "
                    "--instruments, or train a new run."
                )


def _chosen_in(table: pd.DataFrame, panel: Panel) -> NDArray[np.int32]:
    """Without the last row, which may since have gained bars."""
    wide = table.pivot(index="timestamp", columns="symbol", values="chosen")
    return wide.reindex(columns=panel.symbols, fill_value=0).to_numpy(np.int32)[:-1]
