"""What the study of one instrument and that of a portfolio share: folds and seeds, the verdict, and the summary."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.config import Config
from foxhunt_jax.evaluation.checks.evidence import Evidence, gather_evidence
from foxhunt_jax.evaluation.checks.hurdles import Hurdle
from foxhunt_jax.evaluation.checks.leaks.accounts import vouching
from foxhunt_jax.evaluation.checks.null import NullDistribution
from foxhunt_jax.evaluation.checks.stress import Stress
from foxhunt_jax.evaluation.findings import Findings
from foxhunt_jax.evaluation.record.figures import Figures, dispersion, figures_over_seeds
from foxhunt_jax.evaluation.record.track import AccountRecord, Track
from foxhunt_jax.evaluation.risk.breaches import LimitsReached, Survival, survival
from foxhunt_jax.evaluation.risk.summary import days_at_risk, risk_summary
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
from foxhunt_jax.market.currency import DOLLAR
from foxhunt_jax.storage import files


class Traded(ABC):
    """What each kind of study works out in its own way."""

    segments: Sequence[Any]  # each has a `fold` and a `seed`
    config: Config

    @property
    @abstractmethod
    def tracks(self) -> Sequence[Track]:
        """One for each seed, in rising order."""

    @property
    @abstractmethod
    def accounts(self) -> Sequence[AccountRecord]:
        """One for each segment."""

    @property
    @abstractmethod
    def baselines(self) -> pd.DataFrame:
        """Each trading day's P&L, with a column for each baseline."""

    @property
    @abstractmethod
    def null(self) -> NullDistribution: ...

    @property
    @abstractmethod
    def stress(self) -> Stress: ...

    @abstractmethod
    def _figures_of(self, track: Any) -> Figures: ...

    @abstractmethod
    def _find_hurdles(self) -> Iterator[Hurdle]: ...

    @abstractmethod
    def _leaks_in_positions(self) -> Iterator[str]: ...

    @abstractmethod
    def _limits_reached(self, account: Any) -> LimitsReached: ...

    @abstractmethod
    def _sizes(self) -> list[dict[str, float]]:
        """At which to give the drawdown to expect, as `risk_summary` takes them."""

    @property
    def currency(self) -> str:
        """Of every amount. A portfolio's account is in dollars."""
        return DOLLAR

    @property
    def has_asked_to_trade(self) -> bool:
        """A portfolio's policy always has a signal, even where that rounds to no contract."""
        return True

    def _swing(self, account: Any) -> NDArray[np.float64]:
        """`[2, bars]`: how far the equity went under each close, and over it. A portfolio's is known only at closes."""
        return np.zeros((2, len(account.curve)))

    def _further_risk(self) -> dict[str, Any]:
        return {}

    def _further_summary(self) -> dict[str, Any]:
        return {}

    def _further_caveats(self) -> Iterator[str]:
        yield from ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Assessment(Traded):
    """Every seed has a segment in every fold. Each result is computed when it is first asked for."""

    folds: Sequence[Mapping[str, str]] = ()  # each fold's windows, in order; none for a backtest
    train_diag: pd.DataFrame | None = None
    eval_diag: pd.DataFrame | None = None
    data_hash: str | None = None
    in_sample: str | None = None  # why these bars can give no verdict
    features: Sequence[str] = ()  # the names of the user's columns that the policy saw
    feature_leaks: Sequence[str] = ()  # a sentence for each of them that looks ahead
    findings: Findings | None = None  # of a walk-forward run
    trained_on: str | None = (
        None  # the back end of a walk-forward run, which the summary names in place of its accounts'
    )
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
    def trades(self) -> pd.DataFrame:
        """A row for each trade, with its fold and seed if there are several."""
        return self._stacked([account.trades for account in self.accounts])

    @cached_property
    def equity(self) -> pd.DataFrame:
        """A row for each bar, with its fold and seed if there are several."""
        return self._stacked([account.equity for account in self.accounts])

    def _stacked(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        if self.is_one_backtest:
            return tables[0]
        pairs = zip(tables, self.segments, strict=True)
        labelled = [table.assign(fold=segment.fold, seed=segment.seed) for table, segment in pairs]
        return pd.concat(labelled, ignore_index=True)

    @cached_property
    def seed_figures(self) -> list[Figures]:
        return [
            self._figures_of(track) | {"days_alive": int(own.is_alive.sum()), "deflated_sharpe": self._deflated(track)}
            for track, own in zip(self.tracks, self.survivals.values(), strict=True)
        ]

    @cached_property
    def survivals(self) -> dict[int, Survival]:
        """By seed."""
        stops = self.config.experience.stops_on_breach
        return {
            seed: survival(track, [self._limits_reached(account) for account in track.accounts], stops)
            for seed, track in zip(self.seed_numbers, self.tracks, strict=True)
        }

    @cached_property
    def days_at_risk(self) -> pd.DataFrame:
        """A row for each seed and each day on which its account was alive."""
        return days_at_risk(self.tracks, self.survivals, self._swing)

    @cached_property
    def risk(self) -> dict[str, Any]:
        """The bad days, the breaches and the drawdowns to expect, as in the summary."""
        return self._further_risk() | risk_summary(self.days_at_risk, self.survivals, self._sizes(), self.config)

    def _deflated(self, track: Track) -> float:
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
        """`[folds, seeds]`."""
        by_seed = [[account.total_pnl_usd for account in track.accounts] for track in self.tracks]
        return np.array(by_seed).T

    @property
    def nothing_learned(self) -> str | None:
        return self.findings.why_flat if self.findings and not self.has_asked_to_trade else None

    @property
    def headline(self) -> str:
        return "Nothing was learned: no edge" if self.nothing_learned else HEADLINES[self.verdict.answer]

    @cached_property
    def evidence(self) -> Evidence:
        return gather_evidence(self.tracks, self.null, self.stress, self.config.eval)

    @cached_property
    def hurdles(self) -> list[Hurdle]:
        """None are set where there is no profit to lose."""
        if self.in_sample or self.figures["total_pnl_usd"] <= 0:
            return []
        return list(self._find_hurdles())

    @cached_property
    def leaks(self) -> list[str]:
        if self.feature_leaks:
            return list(self.feature_leaks)
        return list(self._leaks_in_positions())

    @cached_property
    def verdict(self) -> Verdict:
        """The answer, and each check that it rests on."""
        if self.in_sample:
            return Verdict(
                None,
                [Check(False, self.in_sample), *lost_accounts(self.figures, self.config.experience, self.currency)],
            )
        if self.nothing_learned:
            return Verdict("no_edge", [Check(False, self.nothing_learned)])
        return judge(self.figures, self.evidence, self.config, self.currency, self.hurdles, self.leaks)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `eval_summary.json` holds. The figures at the top are means over the seeds; undefined is None."""
        account = self.accounts[0]
        baselines = self.baselines.sum().round(4).to_dict()
        cautions = caveats(self.figures, self.stress.figures, baselines, self.fold_pnl, self.currency)
        summary = {
            "verdict": self.verdict.answer,
            "reasons": [check.sentence for check in self.verdict.checks],
            "caveats": [*self._assumptions(), *cautions, *self._further_caveats()],
            "data_warnings": list(account.data_warnings),
            "in_sample": self.in_sample,
            "currency": self.currency,
            **self.figures,
            "backend": self.trained_on or account.backend,
            "evidence": None if self.in_sample else self.evidence._asdict(),
            "hurdles": [hurdle._asdict() for hurdle in self.hurdles],
            "stress": self.stress.figures,
            "baselines": baselines,
            "risk": self.risk,
            **self._further_summary(),
        }
        if not self.is_one_backtest:
            summary |= self._by_seed_and_fold()
        return files.as_json_values(summary)

    def _assumptions(self) -> Iterator[str]:
        """What the verdict takes on trust, counts unasked, or could not have seen."""
        yield from vouching(self.accounts[0].column, self.features, self.config.eval.vouched_columns)
        if self.findings is not None:
            yield from self.findings.caveats(has_traded=self.figures["n_trades"] > 0)
            if self.has_asked_to_trade and not self.figures["n_trades"]:
                yield (
                    "The policy asked for positions, and could hold none. Check that experience.initial_capital "
                    "covers one contract's margin and risk, and that the limits leave it a time to trade."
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
