"""Readies the machine to compute: the choice of back end, and the cache of compiled code."""

import os
from pathlib import Path

import jax

import foxhunt_kernels as kernels
from foxhunt_jax.errors import InputError


def prepare_backend(name: str) -> str:
    """The back end called `name`, or the fastest one here for "auto"."""
    if jax.config.jax_compilation_cache_dir is None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "foxhunt"
        jax.config.update("jax_compilation_cache_dir", str(cache))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    try:
        return kernels.choose_backend(name)
    except kernels.BackendUnavailableError as error:
        raise InputError(str(error)) from None
