"""Writing results, so that no file is ever half there and none of anyone else's is lost."""

import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd

from foxhunt_jax.errors import InputError

_FORMULA = r"^(?=\s*[=+\-@]|[\t\r])"


Writer = Callable[[Path], object]


def write_together(folder: Path, writers: Mapping[str, Writer], stale: Sequence[str] = ()) -> None:
    """Calls each writer on a draft, and only when all are whole puts them in place, in order.

    The `stale` files go just before that, so that a kill between two renames leaves none beside newer ones.
    """
    drafts = {name: folder / f".{name}.{os.getpid()}" for name in writers}
    name = next(iter(writers))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            for name, write in writers.items():
                write(drafts[name])
                with drafts[name].open("rb+") as file:
                    os.fsync(file.fileno())  # or a power cut could keep the name and lose the bytes
            for name in stale:
                (folder / name).unlink(missing_ok=True)
            for name, draft in drafts.items():
                draft.replace(folder / name)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{folder / name} cannot be written: {error.strerror or error}. Give another folder."
        ) from None


def write_atomically(path: Path, write: Writer) -> None:
    write_together(path.parent, {path.name: write})


def text_writer(text: str) -> Writer:
    return lambda draft: draft.write_text(text, encoding="utf-8")


def write_text(path: Path, text: str) -> None:
    write_atomically(path, text_writer(text))


def csv_writer(table: pd.DataFrame) -> Writer:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text. A named index stays."""
    table = table.reset_index(drop=table.index.name is None)
    texts = [name for name, dtype in table.dtypes.items() if dtype.kind == "O"]
    table = table.assign(**{name: _as_text(table[name].astype("string")) for name in texts})
    return lambda draft: table.to_csv(draft, index=False, header=list(_as_text(table.columns)))


def write_csv(path: Path, table: pd.DataFrame) -> None:
    write_atomically(path, csv_writer(table))


def _as_text(texts: Any) -> Any:
    return texts.str.replace(_FORMULA, "'", regex=True)


def as_json_values(value: Any) -> Any:
    """`value` in plain Python types, with None for a number that JSON cannot hold."""
    if isinstance(value, dict):
        return {key: as_json_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json_values(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def json_writer(value: Any) -> Writer:
    return text_writer(json.dumps(as_json_values(value), indent=2, allow_nan=False) + "\n")


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json_writer(value))


def lock(path: Path, option: str = "--out") -> filelock.BaseFileLock:
    """The system lets go of it when its holder dies, so a crash leaves nothing to clean up."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    except OSError as error:
        raise InputError(f"{path.parent} cannot be written: {error.strerror}. Give another {option}.") from None
    return filelock.FileLock(path)
