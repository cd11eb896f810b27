"""A finished run, and its policy on other bars."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from foxhunt_jax.config import Config
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation import findings
from foxhunt_jax.evaluation.analysis import Segment
from foxhunt_jax.evaluation.portfolio.study import PortfolioStudy
from foxhunt_jax.evaluation.study import Study
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.calendar import Calendar
from foxhunt_jax.market.clock import Exchange
from foxhunt_jax.market.instrument import resolve_instrument
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.market.portfolio.alignment import panel_of
from foxhunt_jax.policy.policy import Policy
from foxhunt_jax.readers.fills import read_fills
from foxhunt_jax.readers.joined.join import check_has_joined
from foxhunt_jax.storage import backtests, checkpoints, folder
from foxhunt_jax.storage.hours import calendar_from
from foxhunt_jax.storage.migrations import runs as migrations
from foxhunt_jax.storage.seen_bars import read_seen
from foxhunt_jax.storage.updates import Policies, policy_folder, read_policies
from foxhunt_jax.training.defaults import has_nothing_to_trade
from foxhunt_jax.training.extensions import NO_EXTENSIONS, Extensions
from foxhunt_jax.training.fit import TrainState
from foxhunt_jax.training.guards import reuse
from foxhunt_jax.training.guards.checks import check_features, feature_leaks, in_sample_note
from foxhunt_jax.training.portfolio.trained import TrainedPortfolio, open_trained
from foxhunt_jax.training.problem import Problem, blank_state, count_updates, make_policy, make_problem
from foxhunt_jax.training.scoring.challenge import Stage, policy_attempts
from foxhunt_jax.training.scoring.evaluate import backtest_of, check_finite_weights, trade_span
from foxhunt_jax.training.update import job as update_job
from foxhunt_jax.training.update.continuation import check_same_hash, continued_bars, continued_panel
from foxhunt_jax.training.update.instrument import InstrumentRetraining
from foxhunt_jax.training.update.portfolio import portfolio_retraining
from foxhunt_jax.training.update.protocol import Retraining

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_STANDING = -1


@dataclass(frozen=True, eq=False)
class Run:
    """A run's folder: `Run("runs/es")`. Reading it executes nothing from it."""

    path: Path
    study: Study | PortfolioStudy | None = None  # there when the run was trained or resumed in this process
    extensions: Extensions = NO_EXTENSIONS  # its policy needs the features and the tower that it was trained with
    policy_number: int = _STANDING
    """Which of its policies this is: 0 from `train`, and one more from each update. The standing one unless given."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path))
        job = self._manifest["job"]
        if job != "train":
            raise InputError(f"{self.path} holds the results of `{job}`, and so no policy. Give the --out of a train.")
        if self.policy_number == _STANDING:
            object.__setattr__(self, "policy_number", self.policies.standing)
        self.policies.check_has(self.policy_number, self.path)

    @cached_property
    def policies(self) -> Policies:
        """As they were when the run was opened."""
        return read_policies(self.path)

    @property
    def _manifest(self) -> dict[str, Any]:
        return folder.read_manifest(self.path)

    @cached_property
    def config(self) -> Config:
        """As it was in training. The folder's config.toml is not read, since it may have been edited for another."""
        return Config.checked(self._manifest["config"])

    @property
    def config_for_new_bars(self) -> Config:
        """The run's config, less what described only the file that it was trained on, such as its zone and span."""
        of_the_policy = {
            "feature_columns",
            "forecast_column",
            "joined_columns",
            "resample",
            "irregular",
            "trading_days",
        }
        data = self.config.data.model_dump(include=of_the_policy)
        return self.config.override({"data": data, "eval.mode": "frozen"})

    @cached_property
    def data(self) -> dict[str, Any]:
        """The count, size, span and hash of the bars that this policy was fitted on."""
        return (self._manifest["data"], *self.policies.refits)[self.policy_number]

    @property
    def forward(self) -> dict[str, Any] | None:
        """The forward record: how the policies did on the bars that updates brought. None before the first."""
        return update_job.read_record(self.path)

    @property
    def forward_orders(self) -> pd.DataFrame:
        """The forward record's account at each bar: the policy that decided, its request, the position and equity."""
        if self.forward is None:
            raise InputError(f"{self.path} has never been updated, so it has no forward record.")
        return pd.read_parquet(update_job.latest_folder(self.path) / update_job.ORDERS)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The figures and the verdict, as in `eval_summary.json`."""
        return json.loads(self._result("eval_summary.json").read_text(encoding="utf-8"))

    @cached_property
    def trades(self) -> pd.DataFrame:
        """The trades on the evaluation bars, a row for each."""
        return pd.read_csv(self._result("trades.csv"), parse_dates=["entry_time", "exit_time"])

    @cached_property
    def equity(self) -> pd.DataFrame:
        """The equity at the close of each evaluation bar."""
        return pd.read_parquet(self._result("equity.parquet"))

    @property
    def train_diag(self) -> pd.DataFrame:
        """The rows so far, while the run is still training."""
        return pd.read_json(self._result("train_diag.jsonl"), lines=True)

    @cached_property
    def eval_diag(self) -> pd.DataFrame:
        return pd.read_json(self._result("eval_diag.jsonl"), lines=True)

    def explain(self) -> pd.DataFrame:
        """What each fold's policy trades on: a row for each feature, ranked by the P&L that is lost without it."""
        self._result("eval_summary.json")
        if not (self.path / findings.FILE).exists():
            raise InputError(f"{self.path} is from a release that explained nothing. Run its train command again.")
        return findings.as_frame(json.loads((self.path / findings.FILE).read_text(encoding="utf-8"))["features"])

    @property
    def is_portfolio(self) -> bool:
        """Whether it was trained on a `Panel`."""
        return "portfolio" in self._manifest

    @cached_property
    def portfolio(self) -> TrainedPortfolio:
        """The final fit of a run that `is_portfolio`."""
        return open_trained(self.path, self.policy_number)

    @cached_property
    def final_arrays(self) -> dict[str, np.ndarray]:
        """The checkpoint of the final fit."""
        if self.is_portfolio:
            raise InputError(f"{self.path} trades a portfolio. Use predict or backtest with all its instruments' bars.")
        arrays = checkpoints.load_latest(policy_folder(self.path, self.policy_number) / "checkpoints" / "final")
        if arrays is None or arrays["state-updates"] < count_updates(self.config):
            raise folder.unfinished_error(self.path)
        return arrays

    @cached_property
    def final_state(self) -> TrainState:
        """Of the final fit, which saw every bar and so is never evaluated."""
        arrays = self.final_arrays
        self._check_extensions()
        state = checkpoints.fill(blank_state(self.config, self.extensions), arrays, "state")
        check_finite_weights((state.learner.weights, state.forecast))
        return state

    def policy(self, config: Config, rules: Rules) -> Policy:
        """The final fit's, under the costs and limits of a `checked` config."""
        policy = make_policy(config, self.extensions, self.final_state, rules)
        if has_nothing_to_trade(self.config, self.extensions, policy.encoder.forecast):
            return policy.preferring_flat()
        return policy

    def calendar(self, exchange: Exchange) -> Calendar:
        """When this market's bars are due."""
        hours = self._manifest.get("hours") or migrations.hours_from_results(self.path)
        if hours is None:
            raise folder.unfinished_error(self.path)
        return calendar_from(hours, self.data["bar_seconds"], exchange, resolve_instrument(self.config.instrument))

    def check_fits(self, bars: Bars) -> None:
        """Refuses bars of another instrument or size."""
        reuse.check_same_bars(self.path, self.config, self.data["bar_seconds"], bars)

    def problem(self, bars: Bars, config: Config | None, backend: str, least: int) -> Problem:
        """Other bars, made ready for the final policy. At least `least` must follow the features' warm-up."""
        self.check_fits(bars)
        self._check_extensions()
        check_has_joined(bars.columns, self.config.data, str(self.path))
        # The run alone names the columns that its policy reads.
        no_columns = {"feature_columns": (), "forecast_column": None, "joined_columns": ()}
        bars = replace(bars, read_with=bars.read_with.model_copy(update=no_columns))
        problem = make_problem(bars, self.checked(config), backend, self.extensions)
        if len(bars) < problem.first_bar + least:
            raise InputError(
                f"There are {len(bars)} bars, and the features need {problem.first_bar} to warm up. "
                f"Give at least {problem.first_bar + least}."
            )
        return problem

    def backtest(
        self, bars: Bars | Panel, config: Config | None = None, *, backend: str = "auto", out: str | Path | None = None
    ) -> Study | PortfolioStudy:
        """The final policy, frozen, on `bars`. `config` may change the run's costs and limits."""
        if out is not None:
            backtests.check_folder(out)
        study: Study | PortfolioStudy
        if self.is_portfolio:
            panel = bars if isinstance(bars, Panel) else panel_of([bars])
            study = self.portfolio.backtest(panel, self.checked(config), backend)
        else:
            study = self._backtest_one(self._of_one_instrument(bars), config, backend)
        return study if out is None else study.save(out)

    def _backtest_one(self, bars: Bars, config: Config | None, backend: str) -> Study:
        problem = self.problem(bars, config, backend, least=2)
        span = range(problem.first_bar, len(bars))
        policy = self.policy(problem.config, problem.params.rules)
        _, choices = trade_span(problem, policy, span)
        backtest = backtest_of(problem, choices.asked, span)
        return Study(
            [Segment(fold=0, seed=self.config.train.seed, backtest=backtest)],
            problem.config,
            data_hash=bars.digest(),
            in_sample=in_sample_note(backtest.bars.time, self.data),
            features=problem.feature_set.own_names,
            feature_leaks=list(feature_leaks(problem)),
            policy_attempts=None if policy.plan is None else policy_attempts(problem, [Stage(policy, span)]),
        )

    def update(self, bars: Bars | Panel, *, fills: Any = None, backend: str = "auto", progress: bool = True) -> Self:
        """Scores the standing policy on the bars that the run has not seen, and refits it. Returns this run.

        One instrument's `bars` may repeat any of the earlier ones, or none. A portfolio's are its whole history.
        `fills` is a file or a frame of real fills, to set against the assumed costs. The earlier policies are kept.
        """
        self._result("eval_summary.json")
        real_fills = None if fills is None else read_fills(fills, bars.read_with)
        with folder.alone_with(self.path, self.path / ".lock", "--run"):
            update_job.update_run(self.path, self._retraining(bars, backend), real_fills, progress)
        return self._opened_again()

    def revert(self, to: int | None = None) -> Self:
        """Makes the policy before the standing one stand again, or the one with the number `to`. Returns this run."""
        with folder.alone_with(self.path, self.path / ".lock", "--run"):
            update_job.revert_run(self.path, to)
        return self._opened_again()

    def _retraining(self, given: Bars | Panel, backend: str) -> Retraining:
        seen = read_seen(update_job.latest_folder(self.path))
        retraining: Retraining
        if self.is_portfolio:
            panel = given if isinstance(given, Panel) else panel_of([given])
            panel = panel if seen is None else continued_panel(seen, panel)
            retraining = portfolio_retraining(open_trained(self.path), panel, self.config, backend)
        else:
            bars = self._of_one_instrument(given)
            self.check_fits(bars)
            problem = self.problem(bars if seen is None else continued_bars(seen, bars), None, backend, least=2)
            check_features(problem)
            retraining = InstrumentRetraining(
                problem,
                state_of=lambda number: replace(self, policy_number=number).final_state,
                policy_of=lambda number: replace(self, policy_number=number).policy(self.config, problem.params.rules),
            )
        if seen is None:
            check_same_hash((self._manifest["data"], *read_policies(self.path).refits)[-1], retraining.bars)
        return retraining

    def _opened_again(self) -> Self:
        """With the standing policy, and without what was read of the last."""
        reopened = vars(replace(self, policy_number=_STANDING))
        vars(self).clear()
        vars(self).update(reopened)
        return self

    def _of_one_instrument(self, bars: Bars | Panel) -> Bars:
        if isinstance(bars, Panel):
            raise InputError(f"{self.path} trades {self.config.instrument.symbol} alone. Give only its bars.")
        return bars

    def plot(self) -> "Figure":
        """P&L by fold and seed, against the baselines."""
        if self.study is None:
            raise InputError(f"Open {self.path / 'report.html'}, or call train again on the same bars to plot here.")
        return self.study.plot()

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def _repr_html_(self) -> str | None:
        return None if self.study is None else self.study._repr_html_()

    def checked(self, config: Config | None) -> Config:
        """The run's config under the keys that `config` was given, unless a trained policy depends on one of them."""
        config = self.config_for_new_bars.under(config or Config())
        reuse.check_same_settings(self.path, self.config, config)
        if self.is_portfolio:
            config.check_has_no_challenge()
            return config
        instrument = resolve_instrument(self.config.instrument).overridden(config.instrument)
        return config.override({"instrument": instrument.model_dump()})

    def _check_extensions(self) -> None:
        reuse.check_same_extensions(self.path, self._manifest["extensions"], self.extensions.record)

    def _result(self, name: str) -> Path:
        if not (self.path / name).exists():
            raise folder.unfinished_error(self.path)
        return self.path / name
