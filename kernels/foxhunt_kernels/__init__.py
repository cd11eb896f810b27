"""Loops that run a step function over many lanes and bars, fast.

The function is written once, for one lane, as branch-free JAX over scalars. Nothing here knows what it computes.
"""

from foxhunt_kernels.backends import BACKENDS, BackendUnavailableError, choose_backend, cores, traceable
from foxhunt_kernels.loops import Head, Scorer, act, replay, scan, steer, step_once
from foxhunt_kernels.program import rarely, sometimes

__all__ = [
    "BACKENDS",
    "BackendUnavailableError",
    "Head",
    "Scorer",
    "act",
    "choose_backend",
    "cores",
    "rarely",
    "replay",
    "scan",
    "sometimes",
    "steer",
    "step_once",
    "traceable",
]
