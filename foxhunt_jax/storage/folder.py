"""A run's folder: who may write to it, and its manifest, which records what the job was started with."""

import contextlib
import json
import logging
import os
import platform
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock
import jax

from foxhunt_jax import __version__
from foxhunt_jax.config import Config
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.section import difference
from foxhunt_jax.storage import files
from foxhunt_jax.storage.hours import describe_hours
from foxhunt_jax.storage.migrations import runs as migrations

FORMAT = 4
MANIFEST = "run.json"
NO_EXTENSIONS: dict[str, Any] = {"features": [], "tower": None, "reward": False}  # as `Extensions.record` has it
LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numba", "numpy", "pandas")

logger = logging.getLogger(__name__)


def read_manifest(folder: Path) -> dict[str, Any]:
    """In today's format, whichever release wrote it."""
    manifest = migrations.current_manifest(_stored_manifest(folder), folder)
    if not manifest.keys() >= {"job", "data", "config", "extensions", "defaults"}:
        raise _not_a_run(folder)
    return manifest


def _stored_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        is_newer = manifest["format"] > FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        raise _not_a_run(folder) from None
    if is_newer:
        raise InputError(f"{folder} has format {manifest['format']}, and this release reads {FORMAT}. Upgrade Foxhunt.")
    if "config" not in manifest:  # every format has it, and the migrations read it
        raise _not_a_run(folder)
    return manifest


def unfinished_error(folder: Path) -> InputError:
    return InputError(f"{folder} has not finished training. Run the same train command again to finish it.")


def _not_a_run(folder: Path) -> InputError:
    return InputError(f"{folder} is not a run: it has no readable {MANIFEST}. Give another folder.")


@contextlib.contextmanager
def _editing_manifest(folder: Path) -> Iterator[dict[str, Any]]:
    """An old one is saved in today's format, so that the release which wrote it refuses the checkpoints to come."""
    with short_lock(folder):
        manifest = read_manifest(folder)
        yield manifest
        if manifest != _stored_manifest(folder):
            files.write_json(folder / MANIFEST, manifest)


def alone_with(guarded: Path, lock_file: Path, option: str = "--out") -> contextlib.AbstractContextManager[Any]:
    """Takes the lock at once, or refuses. `option` is where the user named `guarded`."""
    try:
        return files.lock(lock_file, option).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another command is using {guarded}. Wait for it to finish.") from None


def short_lock(folder: Path) -> filelock.BaseFileLock:
    """For the small files that several hosts or workers write. Hold it only for one write."""
    return files.lock(folder / ".start")


def with_defaults(folder: Path, config: Config, chosen: Mapping[str, Any]) -> tuple[Config, dict[str, Any]]:
    """`config` with its defaults filled in, and those: the `chosen`, or what the job in `folder` was begun with."""
    if not (folder / MANIFEST).exists():
        return config.override(chosen), dict(chosen)
    manifest = read_manifest(folder)
    defaults = config.not_given(dict(chosen) | manifest["defaults"] | manifest.get("former_defaults", {}))
    as_begun = migrations.with_old_defaults(config.override(defaults), manifest)
    if change := difference(_behaviour(as_begun), _behaviour(config.override(chosen))):
        logger.warning("%s goes on with the defaults that it was begun with. The default of %s.", folder, change)
    return as_begun, defaults


def join(
    folder: Path,
    bars: Bars | Panel,
    config: Config,
    job: str,
    extensions: Mapping[str, Any] = NO_EXTENSIONS,
    defaults: Mapping[str, Any] | None = None,
) -> None:
    """Makes the folder this job's. It must be new, empty, or this same job's already."""
    _check_is_empty_or_a_run(folder)
    with short_lock(folder):
        if (folder / MANIFEST).exists():
            _check_same_job(folder, bars, config, job, extensions)
        else:
            manifest = _new_manifest(bars, config, job, extensions) | {"defaults": defaults or {}}
            files.write_json(folder / MANIFEST, manifest)
        if not (folder / "config.toml").exists():  # its user may have edited it since
            files.write_text(folder / "config.toml", config.to_toml())


def note_hours(folder: Path, evaluated: Bars) -> None:
    """Records the market's usual hours, and the calendar that its bars keep."""
    with _editing_manifest(folder) as manifest:
        manifest["hours"] = describe_hours(evaluated)


def note_portfolio(folder: Path, described: dict[str, Any]) -> None:
    """Records a portfolio's instruments and what its policy reads."""
    with _editing_manifest(folder) as manifest:
        manifest["portfolio"] = described


def mark_as_current(folder: Path) -> None:
    """So that a release which knows nothing of updates refuses the run, and does not trade a superseded policy."""
    with _editing_manifest(folder):
        pass


def note_machine(folder: Path, backend: str) -> None:
    """Adds this set-up to the manifest's `ran_on`, and warns if the job began on another.

    It is no reason to refuse: a checkpoint means the same everywhere, and only the rounding of what follows differs.
    """
    here = f"{backend} on {jax.local_devices()[0].device_kind} with Foxhunt {__version__} and JAX {jax.__version__}"
    with _editing_manifest(folder) as manifest:
        ran_on = manifest.setdefault("ran_on", [])
        if here not in ran_on:
            ran_on.append(here)
    if others := [machine for machine in ran_on if machine != here]:
        logger.warning(
            f"{folder} has run under {others[-1]}, and this is {here}. The saved work stands and the money is exact, "
            "but whatever is left to train will not repeat an unbroken run bit for bit."
        )


@contextlib.contextmanager
def appending_to(log: Path, lock: filelock.BaseFileLock) -> Iterator[None]:
    """Holds `lock` while lines are added to `log`, and reports a failed write as something that the user can cure."""
    try:
        with lock:
            yield
    except OSError as error:
        raise InputError(
            f"{log} cannot be written: {error.strerror}. The work that was saved is intact. "
            "Free some space, and run the same command again."
        ) from None


def drop_torn_line(log: Path) -> None:
    """A kill or a full disk can leave half a line at a file's end, which would spoil the next that is appended."""
    os.truncate(log, log.read_bytes().rfind(b"\n") + 1)


def drop_drafts(folder: Path) -> None:
    """Removes the half-written results of killed commands, once whole ones have taken their places."""
    with short_lock(folder):
        for draft in folder.glob(".*.*.[0-9]*"):
            result, _, process_id = draft.name[1:].rpartition(".")
            if process_id.isdigit() and (folder / result).exists():
                draft.unlink()


def _new_manifest(bars: Bars | Panel, config: Config, job: str, extensions: Mapping[str, Any]) -> dict[str, Any]:
    """It has its own copy of the config, since config.toml invites editing and passing back to `--config`."""
    libraries = {name: metadata.version(name) for name in LIBRARIES}
    return {
        "format": FORMAT,
        "job": job,
        "data": describe_bars(bars),
        "versions": {"python": platform.python_version(), **libraries},
        "config": config.model_dump(mode="json", exclude_none=True),
        "extensions": extensions,
    }


def describe_bars(bars: Bars | Panel) -> dict[str, Any]:
    return {
        "bars": len(bars),
        "bar_seconds": bars.bar_seconds,
        "first_timestamp": bars.time[0].isoformat(),
        "last_timestamp": bars.time[-1].isoformat(),
        "sha256": bars.digest(),
    }


def _check_is_empty_or_a_run(folder: Path) -> None:
    names = sorted(path.name for path in folder.glob("[!.]*"))
    if MANIFEST in names:
        read_manifest(folder)
    elif names:
        raise InputError(f"{folder} holds something that is not a run, such as {names[0]}. Give a new or empty folder.")


def _behaviour(config: Config) -> dict[str, Any]:
    """The config's keys, with one spelling for settings that behave alike."""
    keys = config.model_dump()
    if config.experience.stops_on_breach:
        keys["experience"]["on_breach"] = "stop"
    elif not migrations.may_limit_drawdown(keys):
        keys["experience"]["on_breach"] = "restart"
    return keys


def _check_same_job(folder: Path, bars: Bars | Panel, config: Config, job: str, extensions: Mapping[str, Any]) -> None:
    manifest = read_manifest(folder)
    cure = "Give another --out, or delete the folder to start again."
    if manifest["job"] != job:
        raise InputError(f"{folder} holds the results of `{manifest['job']}`, not of `{job}`. {cure}")
    if change := difference(_behaviour(Config.checked(manifest["config"])), _behaviour(config)):
        raise InputError(f"{folder} was started with another config: {change}. {cure}")
    if change := difference(manifest["extensions"], extensions):
        raise InputError(f"{folder} was started with other extensions: {change}. {cure}")
    if change := difference(manifest["data"], describe_bars(bars)):
        to_go_on = " To go on from its bars with later ones, use `foxhunt update`." * (job == "train")
        raise InputError(f"{folder} was started on other bars: {change}. {cure}{to_go_on}")
