"""A job's Orbax checkpoints: plain arrays under their paths in the tree, so that opening one runs no code."""

import hashlib
import logging
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from foxhunt_jax.errors import InputError
from foxhunt_jax.storage import orbax_store
from foxhunt_jax.storage.migrations import runs as migrations

T = TypeVar("T")
KEPT = 2  # the one before the newest is there in case the newest is damaged
DIGEST = "sha256"

logger = logging.getLogger(__name__)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="-")


def flatten(tree: Any) -> dict[str, np.ndarray]:
    """Empty arrays are left out, since Orbax refuses them."""
    return {_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree) if np.size(leaf)}


def fill(template: T, arrays: Mapping[str, np.ndarray], prefix: str) -> T:
    """`template`, with the arrays that were saved under `prefix` as its leaves."""

    def saved(path: Any, leaf: Any) -> np.ndarray:
        if leaf.size == 0:
            return np.empty(leaf.shape, leaf.dtype)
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
    """Orbax has no checksum over an array's own bytes, so a flipped bit would pass for a weight."""
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(arrays[name]).data)
    return np.frombuffer(digest.digest(), np.uint8)


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _write(target: Path, arrays: dict[str, np.ndarray]) -> None:
    """Orbax names a checkpoint before it is on disk, where a power cut could keep the name and lose the bytes."""
    draft = target.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)  # a killed command's
    try:
        draft.mkdir(parents=True)
        whole = draft / target.name
        orbax_store.write(whole, arrays)
        _sync(*whole.rglob("*"), whole)
        if target.exists():  # a damaged one, or one that Ctrl-C came just after
            target.rename(draft / "replaced")
        whole.rename(target)
        _sync(target.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _read(path: Path) -> dict[str, np.ndarray]:
    arrays = migrations.read_checkpoint(path, orbax_store.read)
    if not np.array_equal(arrays.pop(DIGEST), _digest(arrays)):
        raise ValueError("its arrays do not match their checksum")
    return arrays


def _system_error(error: BaseException) -> OSError | None:
    """The system's refusal behind an error. TensorStore, which writes for Orbax, has only its number, in a text."""
    if isinstance(error, OSError) and error.errno:
        return error
    if found := re.search(r"os_error_code='(\d+)'", str(error)):
        return OSError(int(found[1]), os.strerror(int(found[1])))
    return _system_error(error.__cause__) if error.__cause__ else None


def save(folder: Path, step: int, tree: Any) -> None:
    """Returns once the checkpoint is on disk, and only then removes old ones."""
    target = folder / str(step)
    arrays = flatten(tree)
    try:
        _write(target, arrays | {DIGEST: _digest(arrays)})
    except (OSError, ValueError) as error:
        if (refusal := _system_error(error)) is None:
            raise
        raise InputError(
            f"The checkpoint {target} cannot be written: {refusal.strerror}. The last one is intact. "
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
        except Exception as error:  # a damaged file raises errors of many types
            if isinstance(_system_error(error), PermissionError):
                raise InputError(f"The checkpoint {path} cannot be read: permission is denied. Allow it.") from None
            reason = str(error).partition("\n")[0]
            logger.warning("The checkpoint %s is damaged and is passed over: %.200s", path, reason)
    if steps:
        raise InputError(f"Every checkpoint in {folder} is damaged. Delete that folder to train its fold again.")
    return None
