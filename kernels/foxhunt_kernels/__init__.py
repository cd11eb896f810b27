"""Loops that run a step function over many lanes and bars, fast.

A lane is one independent copy of the state, such as one account. The step is written once, for one lane, as
branch-free JAX over scalars. Nothing here knows what it computes.

`loops` has the entry points, `tracing` turns a step into a list of operations, each back end has a folder, and `disk`
keeps what they compile for the next process. `rows` is not a loop: it makes one kernel of a small network's gradient.
"""

from foxhunt_kernels.backends import BACKENDS, BackendUnavailableError, choose_backend, cores, traceable
from foxhunt_kernels.disk.cache import identify_code, keep_in, kept_on_disk
from foxhunt_kernels.disk.programs import committed, traced_once
from foxhunt_kernels.interface import Head, Scorer
from foxhunt_kernels.loops import act, replay, scan, steer
from foxhunt_kernels.numba.scalars import call
from foxhunt_kernels.rows import has_row_kernels, over_rows
from foxhunt_kernels.tracing.trace import once, rarely, sometimes

__all__ = [
    "BACKENDS",
    "BackendUnavailableError",
    "Head",
    "Scorer",
    "act",
    "call",
    "choose_backend",
    "committed",
    "cores",
    "has_row_kernels",
    "identify_code",
    "keep_in",
    "kept_on_disk",
    "once",
    "over_rows",
    "rarely",
    "replay",
    "scan",
    "sometimes",
    "steer",
    "traceable",
    "traced_once",
]
