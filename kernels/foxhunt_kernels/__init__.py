"""Loops that run a step function over many lanes and bars, fast.

The function is written once, for one lane, as branch-free JAX over scalars. Nothing here knows what it computes.
"""

from foxhunt_kernels.backends import BACKENDS, BackendUnavailableError, choose_backend, traceable
from foxhunt_kernels.loops import Head, act, replay, scan, step_once
from foxhunt_kernels.program import rarely

__all__ = [
    "BACKENDS",
    "BackendUnavailableError",
    "Head",
    "act",
    "choose_backend",
    "rarely",
    "replay",
    "scan",
    "step_once",
    "traceable",
]
