"""Numba functions that are compiled once for a machine."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable, **options: Any) -> Callable:
    """`numba.njit`, with the GIL released, and cached on disk wherever there is a folder to write to."""
    try:
        return numba.njit(function, nogil=True, cache=True, **options)
    except RuntimeError:  # Numba raises it when neither the installed package nor the home folder can be written to
        return numba.njit(function, nogil=True, **options)
