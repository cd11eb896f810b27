"""A finished run, and its policy on other bars."""

import json
import logging
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from foxhunt_jax.config import Config
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation import findings
from foxhunt_jax.evaluation.analysis import Segment
from foxhunt_jax.evaluation.study import Study
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.calendar import Calendar
from foxhunt_jax.market.clock import Exchange
from foxhunt_jax.market.instrument import resolve_instrument
from foxhunt_jax.policy.policy import Policy
from foxhunt_jax.readers.joined.join import check_has_joined
from foxhunt_jax.storage import backtests, checkpoints, folder
from foxhunt_jax.storage.hours import calendar_from
from foxhunt_jax.storage.migrations import runs as migrations
from foxhunt_jax.training.checks import feature_leaks
from foxhunt_jax.training.defaults import has_nothing_to_trade
from foxhunt_jax.training.evaluate import backtest_of, check_finite_weights, trade_span
from foxhunt_jax.training.extensions import NO_EXTENSIONS, Extensions
from foxhunt_jax.training.fit import TrainState
from foxhunt_jax.training.problem import Problem, blank_state, count_updates, make_policy, make_problem

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

# What a policy's inputs and outputs mean depends on these, so they stay as they were in training.
_FIXED_BY_TRAINING = (
    *("forecast", "network", "dqn", "train", "experience.exposure_levels"),
    *("data.feature_columns", "data.forecast_column", "data.joined_columns"),
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Run:
    """A run's folder: `Run("runs/es")`. Reading it executes nothing from it."""

    path: Path
    study: Study | None = None  # there when the run was trained or resumed in this process
    extensions: Extensions = NO_EXTENSIONS  # its policy needs the features and the tower that it was trained with

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path))
        job = self._manifest["job"]
        if job != "train":
            raise InputError(f"{self.path} holds the results of `{job}`, and so no policy. Give the --out of a train.")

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
        data = self.config.data.model_dump(include={"feature_columns", "forecast_column", "joined_columns", "resample"})
        return self.config.override({"data": data, "eval.mode": "frozen"})

    @cached_property
    def data(self) -> dict[str, Any]:
        """The count, size, span and hash of the bars that it was given."""
        return self._manifest["data"]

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

    @cached_property
    def final_arrays(self) -> dict[str, np.ndarray]:
        """The checkpoint of the final fit."""
        arrays = checkpoints.load_latest(self.path / "checkpoints" / "final")
        if arrays is None or arrays["state-updates"] < count_updates(self.config):
            raise self._unfinished()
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
            return replace(policy, actor=policy.actor._replace(weights=policy.actor.weights.preferring_flat()))
        return policy

    def calendar(self, exchange: Exchange) -> Calendar:
        """When this market's bars are due."""
        hours = self._manifest.get("hours") or migrations.hours_from_results(self.path)
        if hours is None:
            raise self._unfinished()
        zone = resolve_instrument(self.config.instrument).timezone
        return calendar_from(hours, self.data["bar_seconds"], exchange, zone)

    def check_fits(self, bars: Bars) -> None:
        """Refuses bars of another instrument or size."""
        symbol = self.config.instrument.symbol
        if bars.instrument.symbol != symbol:
            raise InputError(
                f"{self.path} trades {symbol}, and these bars are {bars.instrument.symbol}. Give {symbol}."
            )
        seconds = self.data["bar_seconds"]
        if bars.bar_seconds != seconds:
            raise InputError(
                f"{self.path} was trained on bars of {seconds} s, and these are of {bars.bar_seconds} s. "
                "Give that size, or build it from shorter bars with data.resample."
            )
        stamp = self.config.data.stamp
        if stamp and bars.read_with.stamp is None:
            logger.warning(
                '%s was trained with data.stamp = "%s", which is not carried to other files. If these bars are '
                "stamped alike, set it again, or they may be read one bar off.",
                self.path,
                stamp,
            )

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
        self, bars: Bars, config: Config | None = None, *, backend: str = "auto", out: str | Path | None = None
    ) -> Study:
        """The final policy, frozen, on `bars`. `config` may change the run's costs and limits."""
        if out is not None:
            backtests.check_folder(out)
        problem = self.problem(bars, config, backend, least=2)
        span = range(problem.first_bar, len(bars))
        policy = self.policy(problem.config, problem.params.rules)
        _, choices = trade_span(problem, policy, span)
        backtest = backtest_of(problem, choices.asked, span)
        study = Study(
            [Segment(fold=0, seed=self.config.train.seed, backtest=backtest)],
            problem.config,
            data_hash=bars.digest(),
            in_sample=self._in_sample_note(backtest.bars),
            features=problem.feature_set.own_names,
            feature_leaks=list(feature_leaks(problem)),
        )
        return study if out is None else study.save(out)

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
        for name in _FIXED_BY_TRAINING:
            if attrgetter(name)(config) != attrgetter(name)(self.config):
                raise InputError(f"{name} cannot differ from what {self.path} was trained with. Leave it as it is.")
        if untrained := sorted({*config.experience.order_types} - {*self.config.experience.order_types}):
            raise InputError(
                f"{self.path} was not trained with {untrained[0]} orders. Leave them out of experience.order_types."
            )
        if config.eval.mode != "frozen":
            raise InputError('A run\'s policy does not learn in a backtest. Leave eval.mode as "frozen".')
        instrument = resolve_instrument(self.config.instrument).overridden(config.instrument)
        return config.override({"instrument": instrument.model_dump()})

    def _check_extensions(self) -> None:
        trained_with = self._manifest["extensions"]
        given = self.extensions.record
        for part in ("features", "tower"):  # a trained policy has no use for the reward term
            if trained_with[part] != given[part]:
                raise InputError(
                    f"{self.path} was trained with the extension {part} = {trained_with[part]}, and has been given "
                    f"{given[part]}. Open it in Python, as fx.Run(path, extensions=...), with the same ones."
                )

    def _in_sample_note(self, bars: Bars) -> str | None:
        """Why these bars give no verdict. Those before training's give none, as the policy has seen their future."""
        first = pd.Timestamp(self.data["first_timestamp"])
        last = pd.Timestamp(self.data["last_timestamp"])
        seen = int((bars.time[1:] <= last).sum())
        if not seen:
            return None
        kind = "in sample" if bars.time[-1] >= first else "older than the policy's training"
        return (
            f"{seen:,} of these {len(bars):,} bars are {kind}: the policy was trained on {first:%Y-%m-%d %H:%M} to "
            f"{last:%Y-%m-%d %H:%M} UTC. For a verdict, give only later bars."
        )

    def _result(self, name: str) -> Path:
        if not (self.path / name).exists():
            raise self._unfinished()
        return self.path / name

    def _unfinished(self) -> InputError:
        return InputError(f"{self.path} has not finished training. Run the same train command again to finish it.")
