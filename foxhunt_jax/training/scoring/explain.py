"""What a fold's policy trades on: its evaluation is run again without each feature in turn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.config import Config
from foxhunt_jax.env.rules import make_rules
from foxhunt_jax.evaluation.findings import FeatureFinding, FinalFindings, Findings, FoldFindings
from foxhunt_jax.features.scaling import standardize_many
from foxhunt_jax.forecast.protocol import Effect, Forecast, Prediction
from foxhunt_jax.forecast.wording import describe_effect
from foxhunt_jax.market.instrument import resolve_instrument
from foxhunt_jax.policy.policy import Policy
from foxhunt_jax.training.defaults import has_nothing_to_trade
from foxhunt_jax.training.extensions import Extensions
from foxhunt_jax.training.fit import TrainState
from foxhunt_jax.training.job import Job, Progress
from foxhunt_jax.training.problem import Problem, make_policy
from foxhunt_jax.training.scoring.evaluate import pnl_by_step, trade_frozen
from foxhunt_jax.training.scoring.thresholds import threshold_pnl

DRIFT = "(drift)"
CLEARLY = 0.5  # standard deviations from its mean, at which a feature is low or high
RESPONSE_BINS = 48
MOST_EFFECTS = 2  # that are put into words for one feature
CHUNK = 4096  # bars at a time


def explain_job(problem: Problem, job: Job, progress: Progress) -> tuple[FoldFindings, pd.Series]:
    """What it found, and the daily P&L of its forecast traded alone."""
    policy = make_policy(problem.config, problem.extensions, progress.best, problem.params.rules)
    is_flat = bool(progress.is_flat)
    features = Ablation(problem, policy, job.fold.eval, is_flat).findings()
    has_forecast = bool(policy.encoder.forecast.effects)
    found = FoldFindings(job.number, job.seed, features, has_forecast, is_flat, problem.config.network.inputs == "all")
    return found, threshold_pnl(problem, policy.encoder, job.fold)


def explain_final(config: Config, extensions: Extensions, state: TrainState) -> FinalFindings:
    """What the forecast of a final fit or a refit found."""
    rules = make_rules(resolve_instrument(config.instrument), config.experience)
    policy = make_policy(config, extensions, state, rules)
    forecast = policy.encoder.forecast
    found = [describe_effect(effect, policy.features.names, policy.encoder.scaler) for effect in forecast.effects]
    return FinalFindings(list(dict.fromkeys(found)), has_nothing_to_trade(config, extensions, forecast))


def gather_findings(
    jobs: Sequence[tuple[FoldFindings, pd.Series]], final: FinalFindings | None, defaults: Mapping[str, Any]
) -> Findings:
    folds, daily_pnl = zip(*jobs, strict=True)
    seeds = len({each.seed for each in folds})
    return Findings(folds, pd.concat(daily_pnl).groupby(level=0).sum() / seeds, defaults, final)


@dataclass(frozen=True, eq=False)
class Ablation:
    """One policy on one span of bars. A feature is left out with all that is derived from it."""

    problem: Problem
    policy: Policy
    span: range
    is_flat: bool

    def findings(self) -> list[FeatureFinding]:
        """Of each feature that the policy reads, and of all the user's own, the most valuable first."""
        features = self.policy.features
        read = {factor.feature for effect in self._effects for factor in effect.term}
        read |= {*self.policy.encoder.passed_on, *features.own}
        sources = np.array(features.sources)
        found = [
            self._finding(features.names[source], np.flatnonzero(sources == source).tolist())
            for source in np.unique(sources[sorted(read)])
        ]
        found += [self._drift(effect) for effect in self._effects if not effect.term]
        return sorted(found, key=lambda finding: (-finding.pnl_lost_usd, not finding.found))

    def _drift(self, effect: Effect) -> FeatureFinding:
        """A move that is expected in every bar belongs to no feature."""
        encoder = self.policy.encoder
        from_features = self._predict(encoder.forecast.part_from(range(len(self.policy.features.names))))
        pnl_without = 0.0 if self.is_flat else self._trade(encoder.network_inputs(self._x, from_features.signals))[0]
        words = describe_effect(effect, self.policy.features.names, encoder.scaler)
        return FeatureFinding(DRIFT, round(self._as_traded[0] - pnl_without, 4), np.nan, np.nan, np.nan, words, ())

    def _finding(self, name: str, columns: list[int]) -> FeatureFinding:
        encoder = self.policy.encoder
        effects = [effect for effect in self._effects if any(factor.feature in columns for factor in effect.term)]
        part = self._predict(encoder.forecast.part_from(columns)) if effects else None
        pnl_lost = 0.0
        if not self.is_flat and (effects or np.isin(columns, encoder.passed_on).any()):
            inputs = encoder.network_inputs(self._x, self._whole.signals - (part.signals if part else 0))
            inputs[:, np.flatnonzero(np.isin(encoder.passed_on, columns))] = 0
            pnl_lost = self._as_traded[0] - self._trade(inputs)[0]

        value = self._x[self._decided, columns[0]]
        unscaled = self.problem.features.values[self.span[0] : self.span[-1], columns[0]]
        request = self._as_traded[1]
        words = [describe_effect(effect, self.policy.features.names, encoder.scaler) for effect in effects]
        return FeatureFinding(
            feature=name,
            pnl_lost_usd=round(pnl_lost, 4),
            position_when_low=mean_of(request[value <= -CLEARLY]),
            position_when_high=mean_of(request[value >= CLEARLY]),
            horizon_bars=half_life(part.move[self._decided]) if part else np.nan,
            found=", and ".join(list(dict.fromkeys(words))[:MOST_EFFECTS]),
            response=response_of(value, unscaled, request),
        )

    @cached_property
    def _effects(self) -> list[Effect]:
        return self.policy.encoder.forecast.effects

    @cached_property
    def _x(self) -> NDArray[np.float32]:
        """From the start of the tower's first window. The forecast's memory is run in on the bars before."""
        return standardize_many(self.policy.encoder.scaler, self.problem.features.values[self._first : self.span[-1]])

    @property
    def _first(self) -> int:
        memory_bars = 4 * max(self.problem.config.forecast.spans, default=0)  # after which 0.03% is left
        return max(self.span.start - self.policy.window + 1 - memory_bars, 0)

    @property
    def _decided(self) -> slice:
        """The rows of `_x` at which an order is placed."""
        return slice(self.span.start - self._first, None)

    @cached_property
    def _whole(self) -> Prediction:
        return self._predict(self.policy.encoder.forecast)

    @cached_property
    def _as_traded(self) -> tuple[float, NDArray[np.int32]]:
        if self.is_flat:
            return 0.0, np.zeros(len(self.span) - 1, np.int32)
        return self._trade(self.policy.encoder.network_inputs(self._x, self._whole.signals))

    def _predict(self, forecast: Forecast) -> Prediction:
        memory = forecast.init()
        parts = []
        for start in range(0, len(self._x), CHUNK):
            memory, prediction = forecast.update(memory, self._x[start : start + CHUNK])
            parts.append(prediction)
        return Prediction(*map(np.concatenate, zip(*parts, strict=True)))

    def _trade(self, inputs: NDArray[np.float32]) -> tuple[float, NDArray[np.int32]]:
        """The P&L and the requests."""
        windows = inputs[self._decided.start - self.policy.window + 1 :]
        decisions = trade_frozen(self.problem, self.policy.actor, windows, self.span)
        return float(pnl_by_step(self.problem, decisions)[-1]), decisions.order.request


def half_life(series: NDArray) -> float:
    """The first lag at which the autocorrelation about zero is under a half. NaN if there is none."""
    power = np.abs(np.fft.rfft(series.astype(np.float64), 2 * len(series))) ** 2
    covariance = np.fft.irfft(power)[: len(series)]
    faded = np.flatnonzero(covariance < covariance[0] / 2)
    return float(faded[0]) if len(faded) else np.nan


def mean_of(values: NDArray) -> float:
    return round(float(values.mean()), 3) if len(values) else np.nan


def response_of(standardized: NDArray, raw: NDArray, request: NDArray) -> Sequence[tuple[float, float]]:
    edges = np.linspace(standardized.min(), standardized.max(), RESPONSE_BINS + 1)
    bins = np.digitize(standardized, edges[1:-1])
    counts = np.bincount(bins)
    values, positions = (np.bincount(bins, weights)[counts > 0] / counts[counts > 0] for weights in (raw, request))
    return list(zip(values.tolist(), positions.round(3).tolist(), strict=True))
