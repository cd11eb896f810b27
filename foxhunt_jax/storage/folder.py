"""A run's folder: who may write to it, and the record of what it was started with."""

import json
import logging
import os
import platform
from collections.abc import Mapping
from contextlib import AbstractContextManager
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock
import jax

from foxhunt_jax import __version__
from foxhunt_jax.config import Config
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.section import difference
from foxhunt_jax.storage import files
from foxhunt_jax.storage.migrations import runs as migrations

FORMAT = 2
MANIFEST = "run.json"
NO_EXTENSIONS: dict[str, Any] = {"features": [], "tower": None, "reward": False}  # as `Extensions.record` has it
LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numba", "numpy", "pandas")

logger = logging.getLogger(__name__)


def _describe(bars: Bars) -> dict[str, Any]:
    span = {"first_timestamp": bars.time[0].isoformat(), "last_timestamp": bars.time[-1].isoformat()}
    return {"bars": len(bars), "bar_seconds": bars.bar_seconds, **span, "sha256": bars.digest()}


def read_manifest(folder: Path) -> dict[str, Any]:
    """In today's format, whichever release wrote it."""
    return migrations.current_manifest(_stored_manifest(folder))


def _stored_manifest(folder: Path) -> dict[str, Any]:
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
    return manifest.get("extensions", NO_EXTENSIONS)


def alone_with(guarded: Path, lock_file: Path, option: str = "--out") -> AbstractContextManager[Any]:
    """Takes the lock at once, or refuses. `option` is where the user named `guarded`."""
    try:
        return files.lock(lock_file, option).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another command is using {guarded}. Wait for it to finish.") from None


def briefly(folder: Path) -> filelock.BaseFileLock:
    """The lock for small files that several hosts or workers write."""
    return files.lock(folder / ".start")


def config_to_go_on(folder: Path, config: Config) -> Config:
    """`config`, with the defaults of the release that began the job in `folder`, if one has been begun."""
    if not (folder / MANIFEST).exists():
        return config
    meant = migrations.with_old_defaults(config, read_manifest(folder))
    if change := difference(_behaviour(meant), _behaviour(config)):
        logger.warning("%s goes on with the defaults of the release that began it. The default of %s.", folder, change)
    return meant


def join(folder: Path, bars: Bars, config: Config, job: str, extensions: Mapping[str, Any] = NO_EXTENSIONS) -> None:
    """Makes the folder this job's. It must be new, empty, or this same job's already."""
    _check_is_ours(folder)
    with briefly(folder):
        if (folder / MANIFEST).exists():
            _check_same(folder, bars, config, job, extensions)
        else:
            files.write_json(folder / MANIFEST, _manifest(bars, config, job) | {"extensions": extensions})
        if not (folder / "config.toml").exists():  # its user may have edited it since
            files.write_text(folder / "config.toml", config.to_toml())


def note_machine(folder: Path, backend: str) -> None:
    """Adds this set-up to the manifest's `ran_on`, and says so if the job began on another.

    It is no reason to refuse: a checkpoint means the same everywhere, and only the rounding of what follows differs.
    An old manifest is stored in today's format, so that the release which wrote it refuses the checkpoints to come.
    """
    here = f"{backend} on {jax.local_devices()[0].device_kind} with Foxhunt {__version__} and JAX {jax.__version__}"
    with briefly(folder):
        manifest = read_manifest(folder)
        has_begun = any(folder.glob("checkpoints/*/*"))
        earlier = manifest.get("ran_on", ["Foxhunt 0.1.0"] * has_begun)  # which recorded none
        manifest["ran_on"] = earlier if here in earlier else [*earlier, here]
        if manifest != _stored_manifest(folder):
            files.write_json(folder / MANIFEST, manifest)
    if others := [each for each in earlier if each != here]:
        logger.warning(
            f"{folder} has run under {others[-1]}, and this is {here}. The saved work stands and the money is exact, "
            "but whatever is left to train will not repeat an unbroken run bit for bit."
        )


def drop_torn_line(path: Path) -> None:
    """A kill or a full disk can leave half a line at a file's end, which would spoil the next that is appended."""
    os.truncate(path, path.read_bytes().rfind(b"\n") + 1)


def drop_drafts(folder: Path) -> None:
    """Removes the half-written results of killed commands, once whole ones have taken their places."""
    with briefly(folder):
        for draft in folder.glob(".*.*.[0-9]*"):
            if draft.suffix[1:].isdigit() and (folder / draft.stem[1:]).exists():
                draft.unlink()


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


def _behaviour(config: Config) -> dict[str, Any]:
    """Its keys, with one spelling for each behaviour."""
    keys = config.model_dump()
    if config.experience.stops_on_breach:
        keys["experience"]["on_breach"] = "stop"
    elif not migrations.may_limit_drawdown(keys):
        keys["experience"]["on_breach"] = "restart"
    return keys


def _check_same(folder: Path, bars: Bars, config: Config, job: str, extensions: Mapping[str, Any]) -> None:
    manifest, cure = read_manifest(folder), "Give another --out, or delete the folder to start again."
    if manifest["job"] != job:
        raise InputError(f"{folder} holds the results of `{manifest['job']}`, not of `{job}`. {cure}")
    if change := difference(_behaviour(Config.checked(manifest["config"])), _behaviour(config)):
        raise InputError(f"{folder} was started with another config: {change}. {cure}")
    if change := difference(recorded_extensions(manifest), extensions):
        raise InputError(f"{folder} was started with other extensions: {change}. {cure}")
    if change := difference(manifest["data"], _describe(bars)):
        raise InputError(f"{folder} was started on other bars: {change}. {cure}")
