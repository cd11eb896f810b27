"""Accounts by fold and seed, taken together: their figures, their verdict and their files."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from foxhunt_jax.config import Config
from foxhunt_jax.evaluation import files, wording
from foxhunt_jax.evaluation.baselines import baseline_pnl
from foxhunt_jax.evaluation.evidence import Evidence, gather_evidence
from foxhunt_jax.evaluation.figures import Figures, mean_figures, spread, track_figures
from foxhunt_jax.evaluation.null import Null, null_test
from foxhunt_jax.evaluation.result import Backtest
from foxhunt_jax.evaluation.significance import deflated_sharpe
from foxhunt_jax.evaluation.statistics import ratio
from foxhunt_jax.evaluation.stress import Stress, stress_test
from foxhunt_jax.evaluation.track import Track
from foxhunt_jax.evaluation.verdict import Check, Verdict, caveats, judge, look_ahead_doubt, ruin

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Segment(NamedTuple):
    """One seed's account over one fold's evaluation bars, from `initial_capital`."""

    fold: int
    seed: int
    backtest: Backtest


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
        accounts = {(fold, seed): backtest for fold, seed, backtest in self.segments}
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
        return means | {"limit_fill_share": ratio(means["limit_fill_pnl_usd"], means["total_pnl_usd"])}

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
    def verdict(self) -> Verdict:
        if self.in_sample:
            return Verdict(None, [Check(False, self.in_sample), *ruin(self.figures)])
        verdict, account = judge(self.figures, self.evidence, self.config.eval), self.segments[0].backtest
        doubt = look_ahead_doubt(account.bars, account.orders.request) if self.is_plain else None
        return verdict if doubt is None else Verdict("no_edge", [doubt, *verdict.checks])

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `eval_summary.json` holds. The figures at the top are means over the seeds; undefined is None."""
        stress, baselines = self.stress.figures, self.baselines.sum().round(4).to_dict()
        summary = {
            "verdict": self.verdict.answer,
            "reasons": [check.sentence for check in self.verdict.checks],
            "caveats": list(caveats(self.figures, stress, baselines, self.fold_pnl)),
            "data_warnings": list(self.segments[0].backtest.bars.warnings),
            "in_sample": self.in_sample,
            **self.figures,
            "backend": self.segments[0].backtest.terms.backend,
            "evidence": None if self.in_sample else self.evidence._asdict(),
            "stress": stress,
            "baselines": baselines,
        }
        return files.strict(summary if self.is_plain else summary | self._parts())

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

    def save(self, out: str | Path) -> None:
        """Writes the summary last. With no `folds` it is a backtest, which adds its config and needs its own folder."""
        from foxhunt_jax.evaluation.report.page import render

        out = Path(out)
        if not self.folds:
            files.check_backtest_folder(out)
        report = render(self)
        if not self.folds:
            files.write_text(out / "config.toml", files.BACKTEST_MARK + self.config.to_toml())
            (out / "sweep.csv").unlink(missing_ok=True)  # an earlier contest's
        files.write_csv(out / "trades.csv", self.trades)
        files.write_atomically(out / "equity.parquet", lambda draft: self.equity.to_parquet(draft, index=False))
        files.write_text(out / "report.html", report)
        files.write_json(out / "eval_summary.json", self.summary)

    def plot(self) -> "Figure":
        """P&L by fold and seed, against the baselines."""
        from foxhunt_jax.evaluation.report.charts import pnl_chart

        return pnl_chart(self)

    def __repr__(self) -> str:
        return f"Study({wording.counted(len(self.fold_numbers), 'fold')}, {wording.counted(len(self.tracks), 'seed')})"

    def _repr_html_(self) -> str:
        from foxhunt_jax.evaluation.report.page import verdict_block

        return verdict_block(self) + wording.as_table(self.summary).to_html(header=False)
