"""Readies the machine to compute: the choice of back end, and the cache of compiled code."""

import os
import shutil
import warnings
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
        backend = kernels.choose_backend(name)
    except kernels.BackendUnavailableError as error:
        raise InputError(str(error)) from None
    if name == "auto" and backend != "triton" and shutil.which("nvidia-smi") and not os.environ.get("JAX_PLATFORMS"):
        warnings.warn(
            "This machine has an NVIDIA driver, but the Triton kernels cannot run, so the back end is numba. "
            "To use them, install Foxhunt's cuda12 or cuda13 extra on Python 3.12.",
            stacklevel=1,
        )
    return backend
