"""A backtest's folder, and its count of the strategies that have been tried in it."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from foxhunt_jax.config import Config
from foxhunt_jax.errors import InputError
from foxhunt_jax.storage import files

MARK = "# The config of a Foxhunt backtest.\n"  # the first line of its config.toml
TRIALS = "trials.json"
TRAINING_FILES = ("checkpoints", "train_diag.jsonl")


class Trials(NamedTuple):
    """Each strategy that was tried was a chance to be lucky."""

    total: int
    seen: list[str]  # a hash of each try, so that repeating one adds nothing

    def after(self, attempt: str, strategies: int, declared: int) -> "Trials":
        """With one more try, of so many strategies, by a user who has `declared` so many in all."""
        if attempt in self.seen:
            return Trials(max(self.total, declared), self.seen)
        return Trials(max(self.total + strategies, declared), [*self.seen, attempt])


def check_folder(out: str | Path) -> None:
    """Refuses any folder but a new one, an empty one, or an earlier backtest's."""
    out = Path(out)
    cure = "Give a new or empty folder for the backtest."
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. {cure}")
    if any((out / name).exists() for name in TRAINING_FILES):
        raise InputError(f"{out} holds a training run, whose results would be overwritten. {cure}")
    names = sorted(path.name for path in out.glob("[!.]*"))
    if names and not _was_written_by_a_backtest(out / "config.toml"):
        raise InputError(f"{out} holds files that no backtest wrote, such as {names[0]}. {cure}")


def _was_written_by_a_backtest(config: Path) -> bool:
    return config.is_file() and config.read_text("utf-8", "replace").startswith(MARK)


def read_trials(folder: Path) -> Trials:
    if not (folder / TRIALS).exists():
        if not (folder / "eval_summary.json").exists():
            return Trials(0, [])
        # A result with no record of its tries still says how many it allowed for.
        return Trials(Config.load(folder / "config.toml").eval.trials, [])
    try:
        record = json.loads((folder / TRIALS).read_text(encoding="utf-8"))
        return Trials(int(record["trials"]), list(record["seen"]))
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder / TRIALS} is damaged. Give a new folder, and the count in eval.trials.") from None


def record_writers(config: Config, trials: Trials) -> dict[str, files.Writer]:
    """Of the files that make a folder a backtest's."""
    return {
        "config.toml": files.text_writer(MARK + config.to_toml()),
        TRIALS: files.json_writer({"trials": trials.total, "seen": trials.seen}),
    }


def hash_of(arrays: Iterable[ArrayLike]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]
