"""The final policy of a finished portfolio run, and its backtest on other bars."""

import logging
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from foxhunt_jax.backend import backtest_backend
from foxhunt_jax.config import Config
from foxhunt_jax.env.account.ledger import book
from foxhunt_jax.env.account.limits import check_supported
from foxhunt_jax.env.account.terms import with_costs_and_margin
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.portfolio.analysis import PortfolioSegment
from foxhunt_jax.evaluation.portfolio.study import PortfolioStudy
from foxhunt_jax.features.panel.inputs import InputLayout
from foxhunt_jax.market.panel import Panel, Specification
from foxhunt_jax.policy.portfolio import Observations, PortfolioPolicy, SignalModel, observe_panel
from foxhunt_jax.storage import folder
from foxhunt_jax.storage.updates import policy_folder, read_policies
from foxhunt_jax.training.guards.checks import in_sample_note
from foxhunt_jax.training.portfolio.job import make_learner, restore
from foxhunt_jax.training.portfolio.walk_forward import leaks_of
from foxhunt_jax.training.scoring.evaluate import check_finite_weights

logger = logging.getLogger(__name__)


class TrainedPortfolio(NamedTuple):
    path: Path
    model: SignalModel
    layout: InputLayout
    features: list[str]
    specifications: list[Specification]  # of the instruments that it was trained on; it can trade others too
    data: dict  # the count, size, span and hash of the bars that it was trained on
    number: int  # among the run's policies

    def last_row_in(self, panel: Panel) -> int:
        """The last that it was trained on."""
        return int(panel.time.searchsorted(self.data["last_timestamp"], side="right")) - 1

    def observe(self, panel: Panel, config: Config, *, may_warn: bool = True) -> Observations:
        if panel.bar_seconds != self.data["bar_seconds"]:
            raise InputError(
                f"{self.path} was trained on bars of {self.data['bar_seconds']} s, and these are of "
                f"{panel.bar_seconds} s. Give that size, or build it from shorter bars with data.resample."
            )
        check_supported(config.experience)
        seen = observe_panel(panel, self.layout, config)
        first = pd.Timestamp(self.data["first_timestamp"])
        if not seen.risk.is_live[:-1].any():
            raise InputError(
                f"No instrument has more than the {config.portfolio.warmup_bars:,} bars that it needs to warm up. "
                f"Give a portfolio's whole history, from {first}, where the run's began. The features read years of "
                "it, so a part gives other orders."
            )
        if may_warn and panel.time[0] > first:
            logger.warning(
                "The bars begin at %s, and the training's began at %s. The first %s of each instrument only warm it "
                "up, and the features read years of history, so the orders can differ from those on all of it. Give "
                "the whole history.",
                panel.time[0],
                first,
                config.portfolio.warmup_bars,
            )
        return seen

    def backtest(self, panel: Panel, config: Config, backend: str) -> PortfolioStudy:
        """On the rows after the training's, if there are any. The earlier ones then only warm the features up."""
        panel = with_costs_and_margin(panel, config.instrument)
        seen = self.observe(panel, config)
        last_trained = self.last_row_in(panel)
        span = range(max(seen.risk.first_live_row, last_trained if last_trained < len(panel) - 1 else 0), len(panel))
        requests = PortfolioPolicy(self.model, config).requests(seen, span)
        bars = panel[span.start :]
        account = book(bars, requests, config.experience, config.portfolio, backtest_backend(backend))
        return PortfolioStudy(
            panel,
            [PortfolioSegment(0, config.train.seed, span, account)],
            config,
            follows_training=span.start == last_trained,
            data_hash=panel.digest(),
            in_sample=in_sample_note(bars.time, self.data, "add later bars to these"),
            features=self.layout.columns,
            feature_leaks=leaks_of(panel, self.layout, config),
        )


def open_trained(path: Path, number: int = 0) -> TrainedPortfolio:
    manifest = folder.read_manifest(path)
    learner = make_learner(Config.checked(manifest["config"]))
    described = manifest["portfolio"]
    progress = restore(learner, len(described["features"]), policy_folder(path, number) / "checkpoints" / "final")
    if progress is None or progress.updates < learner.updates:
        raise folder.unfinished_error(path)
    model = learner.model(progress.state)
    check_finite_weights(model)
    specifications = [Specification(**each) for each in described["instruments"]]
    layout = InputLayout(**described["inputs"])
    data = (manifest["data"], *read_policies(path).refits)[number]
    return TrainedPortfolio(path, model, layout, described["features"], specifications, data, number)
