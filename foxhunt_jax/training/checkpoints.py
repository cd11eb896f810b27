"""Checkpoints, through Orbax: plain arrays under their paths in the tree, so that opening one runs no code."""

import hashlib
import logging
import shutil
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from orbax.checkpoint import v1 as ocp

from foxhunt_jax.errors import InputError

T = TypeVar("T")
KEPT = 2  # the one before the newest is there in case the newest is damaged
DIGEST, ARCHIVE = "sha256", "arrays.npz"

logger = logging.getLogger(__name__)
_orbax = threading.Lock()  # it numbers its operations with one global counter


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
    """TensorStore has no checksum over an array's own bytes, so a flipped bit would pass for a weight."""
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return np.frombuffer(digest.digest(), np.uint8)


def _undisturbed(operation: Callable[..., T], *arguments: Any) -> T:
    """One at a time, and in a thread that is waited for, so that Ctrl-C cannot leave it half done."""
    with _orbax, ThreadPoolExecutor(1) as pool:
        return pool.submit(operation, *arguments).result()


def _write(target: Path, arrays: dict[str, Any]) -> None:
    """Among several hosts Orbax saves only what all of them save together, so there a NumPy archive stands in."""
    if jax.process_count() == 1:
        ocp.save(target, arrays, overwrite=True)
    else:
        (draft := target.with_suffix(".draft")).mkdir(parents=True, exist_ok=True)
        np.savez(draft / ARCHIVE, **arrays)
        shutil.rmtree(target, ignore_errors=True)
        draft.rename(target)


def _read(path: Path) -> dict[str, np.ndarray]:
    if (path / ARCHIVE).exists():
        with np.load(path / ARCHIVE, allow_pickle=False) as archive:
            arrays = dict(archive)
    else:
        alone, host = ocp.Context(), jax.process_index()
        alone.multiprocessing.primary_host, alone.multiprocessing.active_processes = host, {host}
        with alone:
            arrays = {name: np.asarray(array) for name, array in ocp.load(path.absolute()).items()}
    if not np.array_equal(arrays.pop(DIGEST), _digest(arrays)):
        raise ValueError("its arrays do not match their checksum")
    return arrays


def save(folder: Path, step: int, tree: Any) -> None:
    """Returns once the checkpoint is on disk, and only then removes old ones."""
    target, arrays = folder.absolute() / str(step), flatten(tree)
    try:
        _undisturbed(_write, target, arrays | {DIGEST: _digest(arrays)})
    except (OSError, ValueError) as error:
        raise InputError(
            f"The checkpoint {target} cannot be written: {_first_line(error)}. The last one is intact. "
            "Free some space, and run the same command again."
        ) from None
    kept = [path for path in _steps(folder) if int(path.name) <= step][:KEPT]
    for stale in {path for path in folder.iterdir() if path.is_dir()} - set(kept):
        shutil.rmtree(stale)


def load_latest(folder: Path) -> dict[str, np.ndarray] | None:
    """The newest checkpoint that can be read, or None if none was ever saved."""
    for path in (steps := _steps(folder)):
        try:
            return _undisturbed(_read, path)
        except Exception as error:  # Orbax and TensorStore have no one type for a damaged file
            logger.warning("The checkpoint %s is damaged and is passed over: %s", path, _first_line(error))
    if steps:
        raise InputError(f"Every checkpoint in {folder} is damaged. Delete that folder to train its fold again.")
    return None


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:200]
