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
from foxhunt_jax.training.extensions import NO_EXTENSIONS, Extensions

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
        if not is_newer and (missing := {"job", "data", "config"} - manifest.keys()):
            raise KeyError(missing)
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} is not a run: it has no readable {MANIFEST}. Give another folder.") from None
    if is_newer:
        raise InputError(f"{folder} has format {manifest['format']}, and this release reads {FORMAT}. Upgrade Foxhunt.")
    return manifest


def recorded_extensions(manifest: dict[str, Any]) -> dict[str, Any]:
    return manifest.get("extensions", NO_EXTENSIONS.record)


def lock(path: Path) -> filelock.BaseFileLock:
    """The system lets go of it when its holder dies, so a crash leaves nothing to clean up."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    except OSError as error:
        raise InputError(f"{path.parent} cannot be written: {error.strerror}. Give another --out.") from None
    return filelock.FileLock(path)


def join(folder: Path, bars: Bars, config: Config, job: str, extensions: Extensions = NO_EXTENSIONS) -> None:
    """Makes the folder this job's. It must be new, empty, or this same job's already."""
    _check_is_ours(folder)
    with lock(folder / ".start"):
        if (folder / MANIFEST).exists():
            _check_same(folder, bars, config, job, extensions)
        else:
            files.write_json(folder / MANIFEST, _manifest(bars, config, job) | {"extensions": extensions.record})
        files.write_text(folder / "config.toml", config.to_toml())


@contextlib.contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    try:
        held = lock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another command is at work in {folder}. Wait for it, or give another --out.") from None
    with held:
        yield


def _manifest(bars: Bars, config: Config, job: str) -> dict[str, Any]:
    """It has its own copy of the config, since config.toml invites editing and passing back to `--config`."""
    versions = {"python": platform.python_version(), **{name: metadata.version(name) for name in LIBRARIES}}
    settings = config.model_dump(mode="json", exclude_none=True)
    return {"format": FORMAT, "job": job, "data": _describe(bars), "versions": versions, "config": settings}


def _check_is_ours(folder: Path) -> None:
    names = sorted(path.name for path in folder.glob("[!.]*"))
    if MANIFEST in names:
        read_manifest(folder)
    elif names:
        raise InputError(f"{folder} holds something that is not a run, such as {names[0]}. Give a new or empty folder.")


def _check_same(folder: Path, bars: Bars, config: Config, job: str, extensions: Extensions) -> None:
    manifest, cure = read_manifest(folder), "Give another --out, or delete the folder to start again."
    if manifest["job"] != job:
        raise InputError(f"{folder} holds the results of `{manifest['job']}`, not of `{job}`. {cure}")
    if change := _difference(Config.checked(manifest["config"]).model_dump(), config.model_dump()):
        raise InputError(f"{folder} was started with another config: {change}. {cure}")
    if change := _difference(recorded_extensions(manifest), extensions.record):
        raise InputError(f"{folder} was started with other extensions: {change}. {cure}")
    if change := _difference(manifest["data"], _describe(bars)):
        raise InputError(f"{folder} was started on other bars: {change}. {cure}")


def _difference(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> str:
    changes = (
        _difference(old[key], value, f"{prefix}{key}.")
        if isinstance(value, dict) and isinstance(old.get(key), dict)
        else f"{prefix}{key} was {old.get(key)!r} and is now {value!r}"
        for key, value in new.items()
        if old.get(key) != value
    )
    return "; ".join(changes)
