"""Readies the machine to compute: the choice of back end, and the cache of compiled code."""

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

logger = logging.getLogger(__name__)


def prepare_backend(name: str) -> str:
    """The back end called `name`, or the fastest one here for "auto"."""
    _keep_compiled_code()
    try:
        backend = kernels.choose_backend(name)
    except kernels.BackendUnavailableError as error:
        raise InputError(str(error)) from None
    if name == "auto" and backend != "triton":
        _note_an_idle_gpu()
    return backend


@functools.cache
def _note_an_idle_gpu() -> None:
    if shutil.which("nvidia-smi") and os.environ.get("JAX_PLATFORMS") != "cpu":
        logger.warning(
            "This machine has an NVIDIA driver, but the Triton kernels cannot run, so the back end is numba. "
            "To use them, install Foxhunt's cuda12 or cuda13 extra on Python 3.12."
        )


@functools.cache
def _keep_compiled_code() -> None:
    """A folder that the user has given to JAX is left as they set it up."""
    if jax.config.jax_compilation_cache_dir is not None:
        return
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "foxhunt"
        _mend_cache(folder)
    except (OSError, RuntimeError) as error:  # Path.home raises the second for a user who has none
        logger.warning("Compiled code cannot be kept (%s). To save time, set XDG_CACHE_HOME to a folder.", error)
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)  # JAX locks only a cache that has a limit
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def _mend_cache(folder: Path) -> None:
    """JAX never replaces an entry that a kill or a full disk cut short. Only a whole one has a time of last use."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # whoever can write to it can run code
    with filelock.FileLock(folder / ".lockfile", timeout=10):
        entries = {path.name for path in folder.iterdir()}
        for name in entries:
            if name.endswith("-cache") and name.removesuffix("-cache") + "-atime" not in entries:
                (folder / name).unlink()
