"""Accounts by fold and seed, taken together: their figures, their verdict and their files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from foxhunt_jax.config import Config
from foxhunt_jax.evaluation import trials, wording
from foxhunt_jax.evaluation.checks.baselines import baseline_pnl
from foxhunt_jax.evaluation.checks.evidence import Evidence, gather_evidence
from foxhunt_jax.evaluation.checks.hurdles import Hurdle, find_hurdles
from foxhunt_jax.evaluation.checks.leaks.accounts import leaks_in_positions, vouching
from foxhunt_jax.evaluation.checks.null import Null, null_test
from foxhunt_jax.evaluation.checks.stress import Stress, stress_test
from foxhunt_jax.evaluation.config import EvalConfig
from foxhunt_jax.evaluation.figures import Figures, mean_figures, mean_ratios, spread, track_figures
from foxhunt_jax.evaluation.result import Backtest
from foxhunt_jax.evaluation.significance import deflated_sharpe
from foxhunt_jax.evaluation.statistics import ratio
from foxhunt_jax.evaluation.track import Track
from foxhunt_jax.evaluation.verdict import Check, Verdict, caveats, judge, lost_accounts
from foxhunt_jax.storage import files

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Segment(NamedTuple):
    """One seed's account over one fold's evaluation bars, from `initial_capital`."""

    fold: int
    seed: int
    backtest: Backtest


class Entrants(NamedTuple):
    """The strategies that a study's own was picked from."""

    results: pd.DataFrame  # as from `sweep`
    daily_pnl: pd.DataFrame  # [days, strategies]

    def table(self, config: EvalConfig) -> pd.DataFrame:
        return self.results.assign(deflated_sharpe=deflated_sharpe(self.daily_pnl, config.trials, config.min_days))


@dataclass(frozen=True, eq=False, repr=False)
class Study:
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
    earlier_trials: int = 0  # how many of `eval.trials` are only what its folder has seen

    def __post_init__(self) -> None:
        pairs = sorted(segment[:2] for segment in self.segments)
        if not pairs or pairs != [(fold, seed) for fold in self.fold_numbers for seed in self.seed_numbers]:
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
    def is_plain(self) -> bool:
        return len(self.segments) == 1 and not self.folds

    @cached_property
    def tracks(self) -> list[Track]:
        """One for each of `seed_numbers`."""
        accounts = {(fold, seed): backtest.judged for fold, seed, backtest in self.segments}
        return [Track([accounts[fold, seed] for fold in self.fold_numbers]) for seed in self.seed_numbers]

    @cached_property
    def trades(self) -> pd.DataFrame:
        return self._stacked("trades")

    @cached_property
    def equity(self) -> pd.DataFrame:
        return self._stacked("equity")

    def _stacked(self, name: str) -> pd.DataFrame:
        if self.is_plain:
            return getattr(self.segments[0].backtest, name)
        tables = [getattr(backtest, name).assign(fold=fold, seed=seed) for fold, seed, backtest in self.segments]
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def seed_figures(self) -> list[Figures]:
        """Whoever reads one seed's figures may pick it, so there every seed of every trial counts as a try."""
        tries, min_days = self.config.eval.trials * len(self.tracks), self.config.eval.min_days

        def deflated(track: Track) -> float:
            return np.nan if self.in_sample else float(deflated_sharpe(track.daily_pnl, tries, min_days))

        return [track_figures(track, min_days) | {"deflated_sharpe": deflated(track)} for track in self.tracks]

    @cached_property
    def figures(self) -> Figures:
        """Means over the seeds. The share is of the means, since a seed with no profit has none."""
        means = mean_figures(self.seed_figures)
        share = ratio(means["limit_fill_pnl_usd"], means["total_pnl_usd"])
        return means | mean_ratios(self.tracks, means) | {"limit_fill_share": share}

    @cached_property
    def fold_pnl(self) -> np.ndarray:
        """`[folds, seeds]`, in dollars."""
        return np.array([[each.summary["total_pnl_usd"] for each in track.accounts] for track in self.tracks]).T

    @cached_property
    def baselines(self) -> pd.DataFrame:
        return baseline_pnl(self.tracks)

    @cached_property
    def null(self) -> Null:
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
        is_judged = not self.in_sample and self.figures["total_pnl_usd"] > 0
        return list(find_hurdles(self.tracks, self.null, self.config.eval)) if is_judged else []

    @cached_property
    def leaks(self) -> list[str]:
        vouched = self.config.eval.vouched_columns
        return list(self.feature_leaks or leaks_in_positions(self.tracks, self.features, vouched))

    @cached_property
    def verdict(self) -> Verdict:
        if self.in_sample:
            return Verdict(None, [Check(False, self.in_sample), *lost_accounts(self.figures, self.config.experience)])
        return judge(self.figures, self.evidence, self.config, self.hurdles, self.leaks)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `eval_summary.json` holds. The figures at the top are means over the seeds; undefined is None."""
        stress, baselines = self.stress.figures, self.baselines.sum().round(4).to_dict()
        summary = {
            "verdict": self.verdict.answer,
            "reasons": [check.sentence for check in self.verdict.checks],
            "caveats": [*self._assurances(), *caveats(self.figures, stress, baselines, self.fold_pnl)],
            "data_warnings": list(self.segments[0].backtest.bars.warnings),
            "in_sample": self.in_sample,
            **self.figures,
            "backend": self.segments[0].backtest.terms.backend,
            "evidence": None if self.in_sample else self.evidence._asdict(),
            "hurdles": [hurdle._asdict() for hurdle in self.hurdles],
            "stress": stress,
            "baselines": baselines,
        }
        return files.strict(summary if self.is_plain else summary | self._parts())

    def _assurances(self) -> Iterator[str]:
        """What the verdict takes on trust, or counts unasked."""
        yield from vouching(self.tracks, self.features, self.config.eval.vouched_columns)
        if self.earlier_trials:
            count = self.config.eval.trials
            yield f"{count:,} strategies have been backtested into this folder, and each counts as a trial."

    def _parts(self) -> dict[str, Any]:
        seeds = [{"seed": n, **each} for n, each in zip(self.seed_numbers, self.seed_figures, strict=True)]
        by_fold, windows = self.fold_pnl.mean(axis=1), self.folds or [{}] * len(self.fold_numbers)
        rows = zip(self.fold_numbers, windows, by_fold, strict=True)
        return {
            "seeds": seeds,
            "folds": [{"fold": n, **window, "total_pnl_usd": pnl} for n, window, pnl in rows],
            "spread": {
                "seed_pnl_usd": spread(self.fold_pnl.sum(axis=0)),
                "seed_sharpe": spread([each["sharpe"] for each in seeds]),
                "fold_pnl_usd": spread(by_fold),
            },
        }

    def save(self, out: str | Path, contest: Entrants | None = None) -> "Study":
        """Writes all of its files or none, and gives the study that was written.

        With no `folds` it is a backtest, which needs its own folder, and counts what that has seen as trials.
        """
        out = Path(out)
        if self.folds:
            self._write(out, {})
            return self
        files.check_backtest_folder(out)
        with files.lock(out / ".lock"):
            attempt = (
                trials.hash_of([contest.daily_pnl]) if contest else trials.hash_of_strategy(self.segments[0].backtest)
            )
            strategies = len(contest.results) if contest else 1
            counted = trials.read_trials(out).after(attempt, strategies, self.config.eval.trials)
            study = self._with_trials(counted.trials)
            own = {
                "config.toml": files.text_writer(files.BACKTEST_MARK + study.config.to_toml()),
                trials.FILE: files.json_writer(counted._asdict()),
            }
            study._write(
                out, own | ({"sweep.csv": files.csv_writer(contest.table(study.config.eval))} if contest else {})
            )
        return study

    def _with_trials(self, count: int) -> "Study":
        if not (earlier := count - self.config.eval.trials):
            return self
        return replace(self, config=self.config.override({"eval.trials": count}), earlier_trials=earlier)

    def _write(self, out: Path, first: dict[str, files.Writer]) -> None:
        from foxhunt_jax.evaluation.report.page import render

        results = {
            "trades.csv": files.csv_writer(self.trades),
            "equity.parquet": lambda draft: self.equity.to_parquet(draft, index=False),
            "report.html": files.text_writer(render(self)),
            "eval_summary.json": files.json_writer(self.summary),
        }
        files.write_together(out, first | results, stale=[*reversed(results), "sweep.csv"])

    def plot(self) -> "Figure":
        """P&L by fold and seed, against the baselines."""
        from foxhunt_jax.evaluation.report.charts import pnl_chart

        return pnl_chart(self)

    def __repr__(self) -> str:
        return f"Study({wording.counted(len(self.fold_numbers), 'fold')}, {wording.counted(len(self.tracks), 'seed')})"

    def _repr_html_(self) -> str:
        from foxhunt_jax.evaluation.report.page import verdict_block

        return verdict_block(self) + wording.as_table(self.summary).to_html(header=False)
