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
from foxhunt_jax.storage.migrations.checkpoints import with_current_keys
from foxhunt_jax.storage.migrations.runs import read_checkpoint

T = TypeVar("T")
CHECKPOINTS_KEPT = 2  # the one before the newest is there in case the newest is damaged
CHECKSUM_KEY = "sha256"

logger = logging.getLogger(__name__)


def save(folder: Path, step: int, tree: Any) -> None:
    """Returns once the checkpoint is on disk, and only then removes old ones."""
    target = folder / str(step)
    arrays = flatten(tree)
    try:
        _write(target, arrays | {CHECKSUM_KEY: _checksum(arrays)})
    except (OSError, ValueError) as error:
        os_error = _os_error_behind(error)
        if os_error is None:
            raise
        raise InputError(
            f"The checkpoint {target} cannot be written: {os_error.strerror}. The last one is intact. "
            "Free some space, and run the same command again."
        ) from None
    _remove_stale(folder, step)


def load_latest(folder: Path) -> dict[str, np.ndarray] | None:
    """The newest checkpoint that can be read, or None if none was ever saved."""
    paths = _newest_first(folder)
    if not paths:
        return None
    for path in paths:
        try:
            return _read(path)
        except MemoryError:
            raise
        except Exception as error:  # a damaged file raises errors of many types
            if isinstance(_os_error_behind(error), PermissionError):
                raise InputError(f"The checkpoint {path} cannot be read: permission is denied. Allow it.") from None
            first_line = str(error).partition("\n")[0]
            logger.warning("The checkpoint %s is damaged and is passed over: %.200s", path, first_line)
    raise InputError(f"Every checkpoint in {folder} is damaged. Delete that folder to train its fold again.")


def flatten(tree: Any) -> dict[str, np.ndarray]:
    """The tree's leaves by key. Empty arrays are left out, since Orbax refuses them."""
    return {_key(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree) if np.size(leaf)}


def fill(template: T, arrays: Mapping[str, np.ndarray], prefix: str) -> T:
    """`template`, with the arrays that were saved under `prefix` as its leaves."""

    def saved_leaf(path: Any, leaf: Any) -> np.ndarray:
        if leaf.size == 0:
            return np.empty(leaf.shape, leaf.dtype)
        key = f"{prefix}-{_key(path)}"
        if key not in arrays or arrays[key].shape != leaf.shape:
            raise InputError(f"The checkpoint has no {key} of shape {leaf.shape}. Train into a new folder.")
        return arrays[key]

    return jax.tree.map_with_path(saved_leaf, template)


def under(arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    """The arrays that were saved under `prefix`, without it in their keys."""
    start = f"{prefix}-"
    return {key.removeprefix(start): array for key, array in arrays.items() if key.startswith(start)}


def _key(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="-")


def _newest_first(folder: Path) -> list[Path]:
    """The complete checkpoints. Each is named after its step only once it is complete."""
    paths = [path for path in folder.glob("*") if path.name.isdigit()]
    return sorted(paths, key=lambda path: int(path.name), reverse=True)


def _remove_stale(folder: Path, step: int) -> None:
    """Keeps the newest checkpoints up to `step`. Older ones, later ones and drafts go."""
    up_to_step = [path for path in _newest_first(folder) if int(path.name) <= step]
    subfolders = {path for path in folder.iterdir() if path.is_dir()}
    for stale in subfolders - set(up_to_step[:CHECKPOINTS_KEPT]):
        shutil.rmtree(stale)


def _checksum(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """Orbax has no checksum over an array's own bytes, so a flipped bit would pass for a weight."""
    digest = hashlib.sha256()
    for key in sorted(arrays):
        digest.update(key.encode())
        digest.update(np.ascontiguousarray(arrays[key]).data)
    return np.frombuffer(digest.digest(), np.uint8)


def _write(target: Path, arrays: dict[str, np.ndarray]) -> None:
    """Writes a draft, syncs it, and only then renames it.

    Orbax names a checkpoint before it is on disk, where a power cut could keep the name and lose the bytes.
    """
    draft_folder = target.with_suffix(".draft")
    shutil.rmtree(draft_folder, ignore_errors=True)  # a killed command may have left one
    try:
        draft_folder.mkdir(parents=True)
        draft = draft_folder / target.name
        orbax_store.write(draft, arrays)
        _sync(*draft.rglob("*"), draft)
        if target.exists():  # it is damaged, or Ctrl-C came just after it was written
            target.rename(draft_folder / "replaced")
        draft.rename(target)
        _sync(target.parent)
    finally:
        shutil.rmtree(draft_folder, ignore_errors=True)


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _read(path: Path) -> dict[str, np.ndarray]:
    """The checksum covers the keys as they were written, so it is checked before they are migrated."""
    arrays = read_checkpoint(path, orbax_store.read)
    saved_checksum = arrays.pop(CHECKSUM_KEY)
    if not np.array_equal(saved_checksum, _checksum(arrays)):
        raise ValueError("its arrays do not match their checksum")
    return with_current_keys(arrays)


def _os_error_behind(error: BaseException) -> OSError | None:
    """The operating system's error, if one caused `error`.

    TensorStore, which writes for Orbax, reports only the error's number, inside its message.
    """
    if isinstance(error, OSError) and error.errno:
        return error
    if match := re.search(r"os_error_code='(\d+)'", str(error)):
        number = int(match[1])
        return OSError(number, os.strerror(number))
    if error.__cause__ is None:
        return None
    return _os_error_behind(error.__cause__)
