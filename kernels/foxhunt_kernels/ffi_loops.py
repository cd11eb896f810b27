"""The numba back end inside a jitted function: XLA calls the step's SIMD code through its foreign function interface.

Left to itself, XLA on a CPU works out most of the step again for each of its outputs.
"""

import functools
import hashlib
import math
import threading
from collections.abc import Callable
from typing import Any

import jax

from foxhunt_kernels import table_loops, xla_loops
from foxhunt_kernels.llvm_function import VECTOR_LANES, Function, assembly, compile_assembly
from foxhunt_kernels.loops import Head, Scorer
from foxhunt_kernels.program import Program

# The structures are those of xla/ffi/api/c_api.h, as far as they are read. XLA first calls a handler with an extension
# that asks which version of them it was written for, and refuses one that it no longer supports.
_HANDLER = """
%List = type { i64, ptr, i64, ptr, ptr }
%Frame = type { i64, ptr, ptr, ptr, i32, %List, %List }
%Buffer = type { i64, ptr, i32, ptr }
%Extension = type { i64, i32, ptr, ptr }
%Metadata = type { i64, { i64, ptr, { i32, i32 } }, i32 }

define ptr @handle(ptr %at) {
  %frame = load %Frame, ptr %at
  %extension.at = extractvalue %Frame %frame, 1
  %is_extended = icmp ne ptr %extension.at, null
  br i1 %is_extended, label %extended, label %execute
extended:
  %extension = load %Extension, ptr %extension.at
  %kind = extractvalue %Extension %extension, 1
  %asks_version = icmp eq i32 %kind, 1
  br i1 %asks_version, label %describe, label %execute
describe:
  %metadata = extractvalue %Extension %extension, 3
  %version = getelementptr %Metadata, ptr %metadata, i32 0, i32 1, i32 2
  store { i32, i32 } { i32 0, i32 3 }, ptr %version
  %traits = getelementptr %Metadata, ptr %metadata, i32 0, i32 2
  store i32 0, ptr %traits
  ret ptr null
execute:
  %results = extractvalue %Frame %frame, 6, 4
  %result.at = load ptr, ptr %results
  %result = load %Buffer, ptr %result.at
  %table = extractvalue %Buffer %result, 3
  call void @run(ptr %table, ptr null, i64 0, i64 COLUMNS)
  ret ptr null
}
"""
_registering = threading.Lock()  # XLA refuses a name that is registered twice


@functools.cache
def _register(text: str) -> tuple[str, Function]:
    """The name depends on the code alone, so that XLA's cache on disk serves the next process too."""
    name, function = f"foxhunt_{hashlib.sha256(text.encode()).hexdigest()[:16]}", compile_assembly(text, "handle")
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(function.address), platform="cpu")
    return name, function


def _in_place(program: Program, carried: int, first_output: int, table: jax.Array) -> jax.Array:
    rows = (*range(carried), *range(first_output, first_output + len(program.outputs) - carried))
    text = assembly(program, range(0), rows, min(columns := table.shape[1], VECTOR_LANES), columns)
    with _registering:
        name, _ = _register(text + _HANDLER.replace("COLUMNS", str(columns)))
    call = jax.ffi.ffi_call(name, table, input_output_aliases={0: 0}, vmap_method="sequential")
    return call(table)


replay = xla_loops.replay  # in a jitted function these are short recursions over a few scalars, which XLA does well


def steer(observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, policy: Scorer) -> tuple[Any, Any]:
    lanes = len(jax.tree.leaves(state)[0])
    columns = 1 if lanes == 1 else VECTOR_LANES * math.ceil(lanes / VECTOR_LANES)
    return table_loops.steer(_in_place, columns, observe, step, state, inputs, params, policy)


@functools.partial(jax.jit, static_argnames=("observe", "step"))
def act(observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, head: Head) -> tuple[Any, Any]:
    return steer(observe, step, state, inputs, params, xla_loops.as_policy(head))
