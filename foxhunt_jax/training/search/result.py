"""What a search found, and how far to believe it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from optuna.trial import FrozenTrial, TrialState

from foxhunt_jax.config import Config
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.significance import overfitting_probability
from foxhunt_jax.storage import files


@dataclass(frozen=True, eq=False, repr=False)
class Search:
    """The trials in a search's folder, and the config of the best."""

    path: Path
    config: Config  # that the search began from
    stored: Mapping[int, FrozenTrial]  # by number
    windows: Mapping[str, str]  # the times of the training and validation bars
    backend: str

    @cached_property
    def trials(self) -> pd.DataFrame:
        """A row for each. A pruned trial's P&L is that of its last validation."""
        rows = {
            number: {"state": trial.state.name.lower(), "validation_pnl_usd": trial.value, **trial.params}
            for number, trial in sorted(self.stored.items())
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("trial")

    @cached_property
    def _complete(self) -> dict[int, FrozenTrial]:
        in_order = sorted(self.stored.items())
        complete = {number: trial for number, trial in in_order if trial.state == TrialState.COMPLETE}
        if not complete:
            reason = self.stored[min(self.stored)].user_attrs["failure"]
            raise InputError(f"Every trial failed. {reason} Change tune.space, and search into a new folder.")
        return complete

    @property
    def best_trial(self) -> int:
        """The number of the complete trial with the highest validation P&L."""
        return max(self._complete, key=lambda number: self._complete[number].values)

    @cached_property
    def best(self) -> Config:
        """A whole config for `train`. It counts every trial, pruned and failed too, and those of an earlier search."""
        earlier_trials = self.config.eval.trials if self.config.eval.trials > 1 else 0  # 1 is the default: no search
        seen_until = pd.Timestamp(self.windows["validation_end"])
        if self.config.tune.seen_until is not None:
            seen_until = max(seen_until, self.config.tune.seen_until)
        record = {"eval.trials": earlier_trials + len(self.stored), "tune.seen_until": seen_until.isoformat()}
        return self.config.override(self.stored[self.best_trial].params | record)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `tune_summary.json` holds."""
        daily_pnl = np.column_stack([trial.user_attrs["daily_pnl_usd"] for trial in self._complete.values()])
        summary = {
            "trials": len(self.stored),
            "states": self.trials["state"].value_counts().to_dict(),
            "best_trial": self.best_trial,
            "best_values": self.stored[self.best_trial].params,
            "best_validation_pnl_usd": self.stored[self.best_trial].value,
            "validation_days": len(daily_pnl),
            "overfitting_probability": overfitting_probability(daily_pnl),
            "backend": self.backend,
        }
        return files.as_json_values(summary | dict(self.windows))

    def save(self) -> None:
        files.write_csv(self.path / "trials.csv", self.trials)
        files.write_text(self.path / "best.toml", self.best.to_toml())
        files.write_json(self.path / "tune_summary.json", self.summary)

    def __repr__(self) -> str:
        return f"Search({str(self.path)!r}, {len(self.stored)} trials)"
