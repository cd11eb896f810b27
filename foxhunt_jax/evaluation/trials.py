"""The strategies that have been backtested into one folder, each of which was a chance to be lucky."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from foxhunt_jax.config import Config
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.result import Backtest

FILE = "trials.json"


class Trials(NamedTuple):
    trials: int
    seen: list[str]  # a hash of each try, so that repeating one adds nothing

    def after(self, attempt: str, strategies: int, declared: int) -> "Trials":
        """With one more try, of so many strategies, by a user who has `declared` so many in all."""
        if attempt in self.seen:
            return Trials(max(self.trials, declared), self.seen)
        return Trials(max(self.trials + strategies, declared), [*self.seen, attempt])


def read_trials(folder: Path) -> Trials:
    if not (folder / FILE).exists():  # a result with no record of its tries still says how many it allowed for
        has_result = (folder / "eval_summary.json").exists()
        return Trials(Config.load(folder / "config.toml").eval.trials if has_result else 0, [])
    try:
        record = json.loads((folder / FILE).read_text(encoding="utf-8"))
        return Trials(int(record["trials"]), list(record["seen"]))
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder / FILE} is damaged. Give a new folder, and the count in eval.trials.") from None


def hash_of(arrays: Iterable[ArrayLike]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


def hash_of_strategy(account: Backtest) -> str:
    """Its orders and its limits. Other costs or tests make no other strategy."""
    orders = np.array(account.orders, np.int32)
    changes = np.flatnonzero(np.diff(orders, prepend=-(2**30)).any(axis=0))
    limits = account.terms.experience.model_dump_json(exclude_defaults=True).encode()
    return hash_of([account.bars.time.asi8[changes], orders[:, changes], np.frombuffer(limits, np.uint8)])
