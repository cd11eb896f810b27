"""Accounts by fold and seed, taken together: their figures, their tests and their verdict."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.config import Config
from foxhunt_jax.evaluation.checks.baselines import baseline_pnl
from foxhunt_jax.evaluation.checks.evidence import Evidence, gather_evidence
from foxhunt_jax.evaluation.checks.hurdles import Hurdle, find_hurdles
from foxhunt_jax.evaluation.checks.leaks.accounts import leaks_in_positions, vouching
from foxhunt_jax.evaluation.checks.null import NullDistribution, null_test
from foxhunt_jax.evaluation.checks.stress import Stress, stress_test
from foxhunt_jax.evaluation.findings import Findings
from foxhunt_jax.evaluation.record.figures import Figures, dispersion, figures_over_seeds, track_figures
from foxhunt_jax.evaluation.record.result import AccountHistory
from foxhunt_jax.evaluation.record.track import TrackRecord
from foxhunt_jax.evaluation.significance import deflated_sharpe
from foxhunt_jax.evaluation.verdict import (
    Check,
    Verdict,
    caveats,
    judge,
    lost_accounts,
    smallest_edge,
    smallest_learnable_edge,
)
from foxhunt_jax.evaluation.wording import HEADLINES
from foxhunt_jax.storage import files


class Segment(NamedTuple):
    """One seed's account over one fold's evaluation bars, from `initial_capital`."""

    fold: int
    seed: int
    backtest: AccountHistory


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """Every seed has a segment in every fold. Each result is computed when it is first asked for."""

    segments: Sequence[Segment]
    config: Config
    _: KW_ONLY
    folds: Sequence[Mapping[str, str]] = ()  # each fold's windows, in order; none for a backtest
    train_diag: pd.DataFrame | None = None
    eval_diag: pd.DataFrame | None = None
    data_hash: str | None = None
    in_sample: str | None = None  # why these bars can give no verdict
    features: Sequence[str] = ()  # the names of the user's columns that the policy saw
    feature_leaks: Sequence[str] = ()  # a sentence for each of them that looks ahead
    findings: Findings | None = None  # of a walk-forward run
    has_earlier_trials: bool = False  # whether `eval.trials` was raised to what its folder has seen

    def __post_init__(self) -> None:
        pairs = sorted((segment.fold, segment.seed) for segment in self.segments)
        every_pair = [(fold, seed) for fold in self.fold_numbers for seed in self.seed_numbers]
        if not pairs or pairs != every_pair:
            raise ValueError(f"A study needs one segment for each fold and seed, not {pairs}.")
        if self.folds and len(self.folds) != len(self.fold_numbers):
            raise ValueError(f"There are {len(self.folds)} windows for {len(self.fold_numbers)} folds.")

    @property
    def fold_numbers(self) -> list[int]:
        return sorted({segment.fold for segment in self.segments})

    @property
    def seed_numbers(self) -> list[int]:
        return sorted({segment.seed for segment in self.segments})

    @property
    def is_one_backtest(self) -> bool:
        return len(self.segments) == 1 and not self.folds

    @cached_property
    def tracks(self) -> list[TrackRecord]:
        """One for each of `seed_numbers`."""
        accounts = {(fold, seed): backtest.judged for fold, seed, backtest in self.segments}
        return [TrackRecord([accounts[fold, seed] for fold in self.fold_numbers]) for seed in self.seed_numbers]

    @cached_property
    def trades(self) -> pd.DataFrame:
        """A row for each trade, with its fold and seed if there are several."""
        return self._stacked([segment.backtest.trades for segment in self.segments])

    @cached_property
    def equity(self) -> pd.DataFrame:
        """A row for each bar, with its fold and seed if there are several."""
        return self._stacked([segment.backtest.equity for segment in self.segments])

    def _stacked(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        if self.is_one_backtest:
            return tables[0]
        pairs = zip(tables, self.segments, strict=True)
        labelled = [table.assign(fold=segment.fold, seed=segment.seed) for table, segment in pairs]
        return pd.concat(labelled, ignore_index=True)

    @cached_property
    def seed_figures(self) -> list[Figures]:
        min_days = self.config.eval.min_days
        return [track_figures(track, min_days) | {"deflated_sharpe": self._deflated(track)} for track in self.tracks]

    def _deflated(self, track: TrackRecord) -> float:
        """Whoever reads one seed's figures may pick it, so every seed of every trial counts as a try."""
        if self.in_sample:
            return np.nan
        tries = self.config.eval.trials * len(self.tracks)
        return float(deflated_sharpe(track.daily_pnl, tries, self.config.eval.min_days))

    @cached_property
    def figures(self) -> Figures:
        return figures_over_seeds(self.seed_figures, self.tracks)

    @cached_property
    def fold_pnl(self) -> NDArray[np.float64]:
        """`[folds, seeds]`, in dollars."""
        by_seed = [[account.summary["total_pnl_usd"] for account in track.accounts] for track in self.tracks]
        return np.array(by_seed).T

    @cached_property
    def baselines(self) -> pd.DataFrame:
        baselines = baseline_pnl(self.tracks)
        if self.findings is None:
            return baselines
        return baselines.assign(forecast_thresholds=self.tracks[0].by_day([self.findings.threshold_pnl]))

    @property
    def nothing_learned(self) -> str | None:
        if self.findings is None or self._has_asked_to_trade:
            return None
        return self.findings.why_flat

    @cached_property
    def _has_asked_to_trade(self) -> bool:
        return any(np.any(segment.backtest.orders.request) for segment in self.segments)

    @property
    def headline(self) -> str:
        return "Nothing was learned: no edge" if self.nothing_learned else HEADLINES[self.verdict.answer]

    @cached_property
    def null(self) -> NullDistribution:
        return null_test(self.tracks, self.config.eval)

    @cached_property
    def stress(self) -> Stress:
        return stress_test(self.tracks)

    @cached_property
    def evidence(self) -> Evidence:
        return gather_evidence(self.tracks, self.null, self.stress, self.config.eval)

    @cached_property
    def hurdles(self) -> list[Hurdle]:
        """None are set where there is no profit to lose."""
        if self.in_sample or self.figures["total_pnl_usd"] <= 0:
            return []
        return list(find_hurdles(self.tracks, self.null, self.config.eval))

    @cached_property
    def leaks(self) -> list[str]:
        if self.feature_leaks:
            return list(self.feature_leaks)
        return list(leaks_in_positions(self.tracks, self.features, self.config.eval.vouched_columns))

    @cached_property
    def verdict(self) -> Verdict:
        """The answer, and each check that it rests on."""
        if self.in_sample:
            return Verdict(None, [Check(False, self.in_sample), *lost_accounts(self.figures, self.config.experience)])
        if self.nothing_learned:
            return Verdict("no_edge", [Check(False, self.nothing_learned)])
        return judge(self.figures, self.evidence, self.config, self.hurdles, self.leaks)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `eval_summary.json` holds. The figures at the top are means over the seeds; undefined is None."""
        account = self.segments[0].backtest
        baselines = self.baselines.sum().round(4).to_dict()
        summary = {
            "verdict": self.verdict.answer,
            "reasons": [check.sentence for check in self.verdict.checks],
            "caveats": [*self._assumptions(), *caveats(self.figures, self.stress.figures, baselines, self.fold_pnl)],
            "data_warnings": list(account.bars.warnings),
            "in_sample": self.in_sample,
            **self.figures,
            "backend": account.terms.backend,
            "evidence": None if self.in_sample else self.evidence._asdict(),
            "hurdles": [hurdle._asdict() for hurdle in self.hurdles],
            "stress": self.stress.figures,
            "baselines": baselines,
        }
        if not self.is_one_backtest:
            summary |= self._by_seed_and_fold()
        return files.as_json_values(summary)

    def _assumptions(self) -> Iterator[str]:
        """What the verdict takes on trust, counts unasked, or could not have seen."""
        yield from vouching(self.tracks, self.features, self.config.eval.vouched_columns)
        if self.findings is not None:
            yield from self.findings.caveats()
            if self._has_asked_to_trade and not self.figures["n_trades"]:
                yield (
                    "The policy asked for positions, and the limits allowed none. Check that "
                    "experience.initial_capital covers one contract's margin, and experience.trading_hours."
                )
        if self.verdict.answer == "no_edge":
            yield from smallest_edge(self.figures, self.evidence)
            if self.findings is not None and not any(each.has_forecast for each in self.findings.folds):
                yield smallest_learnable_edge(self.folds[-1])
        if self.has_earlier_trials:
            count = self.config.eval.trials
            yield f"{count:,} strategies have been backtested into this folder, and each counts as a trial."

    def _by_seed_and_fold(self) -> dict[str, Any]:
        seeds = zip(self.seed_numbers, self.seed_figures, strict=True)
        pnl_by_fold = self.fold_pnl.mean(axis=1)
        windows = self.folds or [{} for _ in self.fold_numbers]
        folds = zip(self.fold_numbers, windows, pnl_by_fold, strict=True)
        return {
            "seeds": [{"seed": seed, **figures} for seed, figures in seeds],
            "folds": [{"fold": fold, **window, "total_pnl_usd": pnl} for fold, window, pnl in folds],
            "spread": {
                "seed_pnl_usd": dispersion(self.fold_pnl.sum(axis=0)),
                "seed_sharpe": dispersion([figures["sharpe"] for figures in self.seed_figures]),
                "fold_pnl_usd": dispersion(pnl_by_fold),
            },
        }
