"""Checkpoints: NumPy archives of plain arrays under their paths in the tree, so that opening one runs no code.

Orbax does not write them, because it renames a checkpoint before it is on disk, saves only what all hosts save
together, and answers a full disk with hundreds of lines of tracebacks from its own threads.
"""

import hashlib
import logging
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from foxhunt_jax.errors import InputError

T = TypeVar("T")
KEPT = 2  # the one before the newest is there in case the newest is damaged
DIGEST, ARCHIVE = "sha256", "arrays.npz"

logger = logging.getLogger(__name__)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="-")


def flatten(tree: Any) -> dict[str, np.ndarray]:
    return {_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def fill(template: T, arrays: Mapping[str, np.ndarray], prefix: str) -> T:
    """`template`, with the arrays that were saved under `prefix` as its leaves."""

    def saved(path: Any, leaf: Any) -> np.ndarray:
        array = arrays.get(name := f"{prefix}-{_name(path)}")
        if array is None or array.shape != leaf.shape:
            raise InputError(f"The checkpoint has no {name} of shape {leaf.shape}. Train into a new folder.")
        return array

    return jax.tree.map_with_path(saved, template)


def under(arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(f"{prefix}-"): x for name, x in arrays.items() if name.startswith(f"{prefix}-")}


def _steps(folder: Path) -> list[Path]:
    """Newest first. A checkpoint gets its name only once it is whole."""
    return sorted((path for path in folder.glob("*") if path.name.isdigit()), key=lambda path: -int(path.name))


def _digest(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(arrays[name]).data)
    return np.frombuffer(digest.digest(), np.uint8)


def _write(target: Path, arrays: dict[str, Any]) -> None:
    (draft := target.with_suffix(".draft")).mkdir(parents=True, exist_ok=True)
    try:
        with (draft / ARCHIVE).open("wb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could keep the name and lose the bytes
        shutil.rmtree(target, ignore_errors=True)  # a damaged one
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _read(path: Path) -> dict[str, np.ndarray]:
    arrays = _read_orbax(path / "state") if (path / "state").is_dir() else _read_archive(path / ARCHIVE)
    if not np.array_equal(arrays.pop(DIGEST), _digest(arrays)):
        raise ValueError("its arrays do not match their checksum")
    return arrays


def _read_archive(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        return dict(np.load(file, allow_pickle=False))


def _read_orbax(path: Path) -> dict[str, np.ndarray]:
    """Format 1 also allows Orbax's layout, which is Zarr arrays in an OCDBT store."""
    import tensorstore

    store = tensorstore.KvStore.open(
        {"driver": "ocdbt", "base": {"driver": "file", "path": f"{path.resolve()}/"}}
    ).result()
    names = {key.decode().partition("/")[0] for key in store.list().result()}
    opened = {name: tensorstore.open({"driver": "zarr3"}, kvstore=store / f"{name}/") for name in names}
    return {name: array.result().read().result() for name, array in opened.items()}


def save(folder: Path, step: int, tree: Any) -> None:
    """Returns once the checkpoint is on disk, and only then removes old ones."""
    target, arrays = folder / str(step), flatten(tree)
    try:
        _write(target, arrays | {DIGEST: _digest(arrays)})
    except OSError as error:
        raise InputError(
            f"The checkpoint {target} cannot be written: {error.strerror}. The last one is intact. "
            "Free some space, and run the same command again."
        ) from None
    kept = [path for path in _steps(folder) if int(path.name) <= step][:KEPT]
    for stale in {path for path in folder.iterdir() if path.is_dir()} - set(kept):
        shutil.rmtree(stale)


def load_latest(folder: Path) -> dict[str, np.ndarray] | None:
    """The newest checkpoint that can be read, or None if none was ever saved."""
    for path in (steps := _steps(folder)):
        try:
            return _read(path)
        except MemoryError:
            raise
        except PermissionError:
            raise InputError(f"The checkpoint {path} cannot be read: permission is denied. Allow it.") from None
        except Exception as error:  # a damaged file raises errors of many types
            logger.warning("The checkpoint %s is damaged and is passed over: %.200s", path, error)
    if steps:
        raise InputError(f"Every checkpoint in {folder} is damaged. Delete that folder to train its fold again.")
    return None
