"""Prepares the machine to compute: chooses the back end, and sets up the cache of compiled code."""

import functools
import logging
import os
import shutil
from pathlib import Path

import filelock
import jax

import foxhunt_kernels as kernels
from foxhunt_jax.errors import InputError

CACHE_BYTES = 2**29  # some thousands of programs

# JAX has no public way to remove one entry from its cache, so we rely on how it names its files.
# tests/test_backend.py checks these names against the JAX that is installed.
JAX_ENTRY_SUFFIX = "-cache"
JAX_ACCESS_TIME_SUFFIX = "-atime"
JAX_LOCK_FILE = ".lockfile"

# Taken as the code is imported, since its files may be changed or upgraded while the process lives.
_CODE = kernels.identify_code(Path(__file__).parent)

logger = logging.getLogger(__name__)


def prepare_backend(name: str) -> str:
    """The back end called `name`, or the fastest one here for "auto"."""
    _enable_compilation_cache()
    try:
        backend = kernels.choose_backend(name)
    except kernels.BackendUnavailableError as error:
        raise InputError(str(error)) from None
    if name == "auto" and backend != "triton":
        _warn_of_unused_gpu()
    return backend


def backtest_backend(name: str) -> str:
    """The back end for a backtest and its report, which for "auto" is the CPU's on every machine.

    One account is a chain of steps, which a GPU takes a tenth as fast, after seconds to compile each length of bars.
    """
    return prepare_backend("numba" if name == "auto" else name)


@functools.cache  # so that it warns once
def _warn_of_unused_gpu() -> None:
    if shutil.which("nvidia-smi") and os.environ.get("JAX_PLATFORMS") != "cpu":
        logger.warning(
            "This machine has an NVIDIA driver, but the Triton kernels cannot run, so the back end is numba. "
            "To use them, install Foxhunt's cuda12 or cuda13 extra on Python 3.12."
        )


@functools.cache  # so that it runs once
def _enable_compilation_cache() -> None:
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "foxhunt"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # whoever can write to it can run code
        _remove_incomplete_entries(folder)
        kernels.keep_in(folder / "traces", _CODE)
    except (OSError, RuntimeError) as error:  # Path.home raises RuntimeError for a user who has no home
        logger.warning("Compiled code cannot be cached (%s). To save time, set XDG_CACHE_HOME to a folder.", error)
        return
    if jax.config.jax_compilation_cache_dir is not None:  # the user's own folder is left as they set it up
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)  # JAX locks only a cache that has a limit
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def _remove_incomplete_entries(folder: Path) -> None:
    """JAX never replaces an entry that a killed process or a full disk cut short.

    It writes an entry's access time after the entry itself, so an entry without one may be incomplete.
    """
    with filelock.FileLock(folder / JAX_LOCK_FILE, timeout=10):
        names = {path.name for path in folder.iterdir()}
        for name in names:
            access_time = name.removesuffix(JAX_ENTRY_SUFFIX) + JAX_ACCESS_TIME_SUFFIX
            if name.endswith(JAX_ENTRY_SUFFIX) and access_time not in names:
                (folder / name).unlink()
