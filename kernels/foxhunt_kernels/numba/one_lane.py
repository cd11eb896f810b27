"""A replay of one lane that records every bar, as a single backtest is.

With no other lanes to share the cost, moving a bar's words through a table takes longer than the step does. So here
the loop is part of the generated code: the state stays in registers, and the arrays are read and written in place.
"""

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from foxhunt_kernels.memo import computed_once
from foxhunt_kernels.numba.codegen import LLVMLanguage
from foxhunt_kernels.numba.machine_code import MachineCode, compile_assembly
from foxhunt_kernels.tracing.emit import emit
from foxhunt_kernels.tracing.program import Program, Value
from foxhunt_kernels.tracing.signature import TracedStep, scalar_type

_SCALARS = LLVMLanguage(width=1)
# The arrays that need no copy: the type of an element, and its cast to the type that a program sees.
_READ_IN_PLACE = {
    np.dtype(np.bool_): ("i8", "icmp ne i8 {}, 0"),
    np.dtype(np.int8): ("i8", "sext i8 {} to i32"),
    np.dtype(np.int32): ("i32", "bitcast i32 {} to i32"),
    np.dtype(np.float32): ("float", "bitcast float {} to float"),
}


def replay_one_lane(traced: TracedStep, table: np.ndarray, inputs: Sequence[Any]) -> np.ndarray:
    """Takes the `table`, of words for the state and the params, through the bars in place. Returns the records."""
    arrays = [_readable(leaf) for leaf in inputs]
    bars = len(arrays[0])
    if any(len(array) != bars for array in arrays):  # the generated code would read past the end
        raise ValueError(f"The inputs must have the same number of bars, and have {sorted(set(map(len, arrays)))}.")

    records = np.empty((traced.record_size, bars, 1), np.int32)
    state_size = len(traced.program.outputs) - traced.record_size
    code = _compile(traced.program, state_size, tuple(array.dtype for array in arrays))
    pointers = [array.ctypes.data for array in (table, *arrays, *records)]
    function_type = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * len(pointers))
    function_type(code.address)(bars, *pointers)
    return records


def _readable(leaf: Any) -> np.ndarray:
    return np.ascontiguousarray(leaf, leaf.dtype if leaf.dtype in _READ_IN_PLACE else scalar_type(leaf))


@computed_once
def _compile(program: Program, state_size: int, input_dtypes: tuple[np.dtype, ...]) -> MachineCode:
    return compile_assembly(_assembly(program, state_size, input_dtypes), entry="run")


def _assembly(program: Program, state_size: int, input_dtypes: Sequence[np.dtype]) -> str:
    """`void run(bars, table, *inputs, *records)`. It is `noalias` that lets LLVM keep the table in registers."""
    inputs = [f"ptr noalias %input{index}" for index in range(len(input_dtypes))]
    records = [f"ptr noalias %record{index}" for index in range(len(program.outputs) - state_size)]
    parameters = ", ".join(["i64 %bars", "ptr noalias %block", *inputs, *records])
    bar = "\n".join(_bar_lines(program, state_size, input_dtypes))
    return f"""
define void @run({parameters}) {{
entry:
  br label %test
test:
  %t = phi i64 [0, %entry], [%next, %latch]
  %more = icmp slt i64 %t, %bars
  br i1 %more, label %loop, label %exit
loop:
{bar}
  br label %latch
latch:
  %next = add i64 %t, 1
  br label %test
exit:
  ret void
}}
"""


def _bar_lines(program: Program, state_size: int, input_dtypes: Sequence[np.dtype]) -> Iterator[str]:
    """The loads, the program and the stores, for bar `t`."""
    first_input = len(program.inputs) - len(input_dtypes)
    for row, value in enumerate(program.inputs[:first_input]):
        yield from _SCALARS.load_row(value, row, columns=1)
    for index, value in enumerate(program.inputs[first_input:]):
        yield from _load_element(value, f"%input{index}", input_dtypes[index])

    yield from emit(program.body, _SCALARS)

    for row, value in enumerate(program.outputs[:state_size]):
        yield from _SCALARS.store_row(value, row, columns=1)
    for index, value in enumerate(program.outputs[state_size:]):
        yield from _store_element(value, f"%record{index}")


def _load_element(value: Value, array: str, dtype: np.dtype) -> Iterator[str]:
    element, cast = _READ_IN_PLACE[dtype]
    yield f"{array}.at = getelementptr {element}, ptr {array}, i64 %t"
    yield f"{array}.element = load {element}, ptr {array}.at, align 1"
    yield f"{_SCALARS.operand(value)} = " + cast.format(f"{array}.element")


def _store_element(value: Value, array: str) -> Iterator[str]:
    cast = "zext" if value.dtype == "bool" else "bitcast"
    yield f"{array}.word = {cast} {_SCALARS.type(value.dtype)} {_SCALARS.operand(value)} to i32"
    yield f"{array}.at = getelementptr i32, ptr {array}, i64 %t"
    yield f"store i32 {array}.word, ptr {array}.at, align 4"
