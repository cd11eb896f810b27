"""Numba functions that are compiled once for a machine."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable, **options: Any) -> Callable:
    dispatcher = numba.njit(nogil=True, **options)(function)
    with contextlib.suppress(RuntimeError):  # Numba's answer when neither the install nor the home can be written to
        dispatcher.enable_caching()
    return dispatcher
