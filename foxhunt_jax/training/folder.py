"""A run's folder: who may write to it, and the record of what it was started with."""

import contextlib
import json
import platform
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from foxhunt_jax.config import Config
from foxhunt_jax.data.bars import Bars
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation import files

FORMAT = 1
MANIFEST = "run.json"
LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numba", "numpy", "pandas")


def _describe(bars: Bars) -> dict[str, Any]:
    span = {"first_timestamp": bars.time[0].isoformat(), "last_timestamp": bars.time[-1].isoformat()}
    return {"bars": len(bars), "bar_seconds": bars.bar_seconds, **span, "sha256": bars.digest()}


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        is_newer = manifest["format"] > FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} is not a run: it has no readable {MANIFEST}. Give the --out of a train.") from None
    if is_newer:
        raise InputError(f"{folder} has format {manifest['format']}, and this release reads {FORMAT}. Upgrade Foxhunt.")
    return manifest


@contextlib.contextmanager
def claim(folder: Path, bars: Bars, config: Config, job: str = "train") -> Iterator[None]:
    """Holds the folder for one command. It must be new, empty, or this same job's."""
    _check(folder, bars, config, job)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another command is at work in {folder}. Wait for it, or give another --out.") from None
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}. Give another --out.") from None
    with lock:
        _check(folder, bars, config, job)  # another command may have come and gone since
        if not (folder / MANIFEST).exists():
            versions = {"python": platform.python_version(), **{name: metadata.version(name) for name in LIBRARIES}}
            files.write_json(
                folder / MANIFEST, {"format": FORMAT, "job": job, "data": _describe(bars), "versions": versions}
            )
        if not (folder / "config.toml").exists():
            files.write_text(folder / "config.toml", config.to_toml())
        yield


def _check(folder: Path, bars: Bars, config: Config, job: str) -> None:
    cure = "Give another --out, or delete the folder to start again."
    if not (folder / MANIFEST).exists():
        if name := next((path.name for path in sorted(folder.glob("[!.]*"))), None):
            raise InputError(f"{folder} holds something that is not a run, such as {name}. Give a new or empty folder.")
        return
    manifest = read_manifest(folder)
    if manifest.get("job") != job:
        raise InputError(f"{folder} holds the results of `{manifest.get('job')}`, not of `{job}`. {cure}")
    if (folder / "config.toml").exists():
        if change := _difference(Config.load(folder / "config.toml").model_dump(), config.model_dump()):
            raise InputError(f"{folder} was started with another config: {change}. {cure}")
    if change := _difference(manifest["data"], _describe(bars)):
        raise InputError(f"{folder} was started on other bars: {change}. {cure}")


def _difference(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> str:
    changes = (
        _difference(old[key], value, f"{key}.")
        if isinstance(value, dict)
        else f"{prefix}{key} was {old[key]!r} and is now {value!r}"
        for key, value in new.items()
        if old[key] != value
    )
    return "; ".join(changes)
