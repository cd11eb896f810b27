"""Accounts by fold and seed, taken together: their figures, their verdict and their files."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foxhunt_jax.config import Config
from foxhunt_jax.evaluation import files
from foxhunt_jax.evaluation.figures import Figures, mean_figures, track_figures
from foxhunt_jax.evaluation.result import Backtest
from foxhunt_jax.evaluation.track import Track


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
    trials: int = 1  # how many configurations a search tried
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
        return [track_figures(track) for track in self.tracks]

    @cached_property
    def fold_pnl(self) -> np.ndarray:
        """`[folds, seeds]`, in dollars."""
        return np.array([[each.summary["total_pnl_usd"] for each in track.accounts] for track in self.tracks]).T

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `eval_summary.json` holds. The figures at the top are means over the seeds; undefined is None."""
        summary: dict[str, Any] = {
            **mean_figures(self.seed_figures),
            "backend": self.segments[0].backtest.terms.backend,
            "verdict": None if self.in_sample else "no_edge",
            "reasons": [self.in_sample or "No test of an edge was run."],
            "in_sample": self.in_sample,
        }
        if not self.is_plain:
            summary["seeds"] = [
                {"seed": n, **each} for n, each in zip(self.seed_numbers, self.seed_figures, strict=True)
            ]
        if self.folds:
            rows = zip(self.fold_numbers, self.folds, self.fold_pnl, strict=True)
            summary["folds"] = [{"fold": n, **windows, "total_pnl_usd": pnl.mean()} for n, windows, pnl in rows]
        return files.strict(summary)

    def save(self, out: str | Path) -> None:
        """Writes the summary last, so that a folder which has one has all the rest."""
        import html
        import json

        out = Path(out)
        if not self.folds:
            files.check_backtest_folder(out)
        summary = self.summary
        report = f"<!doctype html><meta charset=utf-8><pre>{html.escape(json.dumps(summary, indent=2))}</pre>"
        if not self.folds:
            files.write_text(out / "config.toml", files.BACKTEST_MARK + self.config.to_toml())
        files.write_csv(out / "trades.csv", self.trades)
        files.write_atomically(out / "equity.parquet", lambda draft: self.equity.to_parquet(draft, index=False))
        files.write_text(out / "report.html", report)
        files.write_json(out / "eval_summary.json", summary)
