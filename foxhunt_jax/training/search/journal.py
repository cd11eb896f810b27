"""A search's stored trials: Optuna's journal, made to outlive a worker that is killed as it writes."""

from pathlib import Path
from typing import Any

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial

from foxhunt_jax.errors import InputError
from foxhunt_jax.storage import files, folder

STUDY = "foxhunt"
JOURNAL = "study.journal"


class _Journal(JournalFileBackend):
    """Optuna's own lock is a file that a killed worker leaves behind, and it would append to a torn line."""

    def __init__(self, out: Path) -> None:
        self.path = out / JOURNAL
        self.lock = files.lock(out / ".locks" / "journal")
        super().__init__(str(self.path), self.lock)  # type: ignore[arg-type]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with folder.appending_to(self.path, self.lock):
            folder.drop_torn_line(self.path)
            super().append_logs(logs)


def open_study(out: Path) -> optuna.Study:
    try:
        storage = JournalStorage(_Journal(out))
        return optuna.create_study(storage=storage, study_name=STUDY, direction="maximize", load_if_exists=True)
    except InputError:  # which is a ValueError too
        raise
    except (ValueError, KeyError) as error:
        raise InputError(f"{out / JOURNAL} is damaged: {error}. Delete the broken line, or the file.") from None


def stored_trials(study: optuna.Study) -> dict[int, FrozenTrial]:
    """By the numbers that they were drawn under."""
    return {trial.user_attrs["number"]: trial for trial in study.get_trials(deepcopy=False)}
