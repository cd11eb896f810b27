"""The loops inside a jitted function on a CPU: XLA walks the bars, and calls the step's SIMD code at each."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax

from foxhunt_kernels.ffi.handler import register_handler
from foxhunt_kernels.interface import Head, Scorer
from foxhunt_kernels.numba.codegen import VECTOR_LANES, MemoryLayout, assembly
from foxhunt_kernels.table import steer_on_table
from foxhunt_kernels.tracing.program import Program
from foxhunt_kernels.xla import loops as xla_loops

replay = xla_loops.replay  # in a jitted function these are short recursions over a few scalars, which XLA does well


def _run_on_table(program: Program, table: jax.Array, *, state_size: int, first_output: int) -> jax.Array:
    columns = table.shape[1]
    layout = MemoryLayout(columns=columns, state_size=state_size, first_output=first_output)
    name = register_handler(assembly(program, layout), columns)
    call = jax.ffi.ffi_call(name, table, input_output_aliases={0: 0}, vmap_method="sequential")
    return call(table)


def steer(observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, policy: Scorer) -> tuple[Any, Any]:
    lanes = len(jax.tree.leaves(state)[0])
    columns = 1 if lanes == 1 else VECTOR_LANES * math.ceil(lanes / VECTOR_LANES)
    return steer_on_table(observe, step, state, inputs, params, policy, kernel=_run_on_table, columns=columns)


@functools.partial(jax.jit, static_argnames=("observe", "step"))
def act(observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, head: Head) -> tuple[Any, Any]:
    return steer(observe, step, state, inputs, params, xla_loops.as_scorer(head))
