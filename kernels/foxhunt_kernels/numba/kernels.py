"""The loops over the bars, in Numba. Each calls generated code by its address, on a table that stays in the L1 cache.

They are all in one file because Numba's cache notices a change only in the file of the function that is called.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir

from foxhunt_kernels.numba_cache import compiled

# The loops allocate nothing, so they do without reference counts, which are atomic and would cost more than a step.
# Numba has no public option for that, so tests/kernels/test_internals.py checks that this private one still works.
NO_REFERENCE_COUNTS: dict[str, Any] = {"_nrt": False}

WORD_BYTES = 4
INT32_MIN = -(2**31)
INT32_MAX = 2**31 - 1


def _kernel(function: Callable) -> Callable:
    return compiled(function, forceinline=True, **NO_REFERENCE_COUNTS)


@numba.extending.intrinsic
def _call(typing_context: Any, address: Any, table: Any, bar: Any, bars: Any, lanes: Any) -> Any:
    """Calls the `run(table, bar, bars, lanes)` at `address`. All five are int64, pointers included."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, table, bar, bars, lanes = arguments
        int64 = ir.IntType(64)
        pointer = ir.IntType(8).as_pointer()
        function_type = ir.FunctionType(ir.VoidType(), [pointer, pointer, int64, int64])
        function = builder.inttoptr(address, function_type.as_pointer())
        builder.call(function, [builder.inttoptr(table, pointer), builder.inttoptr(bar, pointer), bars, lanes])

    return numba.void(numba.int64, numba.int64, numba.int64, numba.int64, numba.int64), generate


@_kernel
def _run(address: int, table: Any, shared_inputs: Any, t: int, lanes: int) -> None:
    table_address = np.int64(table.ctypes.data)
    bar_address = np.int64(shared_inputs.ctypes.data) + WORD_BYTES * t
    _call(address, table_address, bar_address, shared_inputs.shape[1], lanes)  # type: ignore[call-arg]


@_kernel
def _copy_lane_inputs(table: Any, first_row: int, lane_inputs: Any, t: int, first_lane: int, lanes: int) -> None:
    """Integers that are wider than a word are clipped to one."""
    for i in range(len(lane_inputs)):
        source = lane_inputs[i, t, first_lane : first_lane + lanes]
        target = table[first_row + i]
        for lane in range(lanes):
            target[lane] = min(max(source[lane], INT32_MIN), INT32_MAX)


@_kernel
def replay_lanes(
    step: int,
    table: Any,
    block: Any,
    lane_inputs: Any,
    rows: Any,
    records: Any,
    first_bar: int,
    first_lane: int,
    lanes: int,
) -> None:
    """Takes the table's lanes through a `block` of shared inputs, which starts at `first_bar`.

    Bar t is recorded in row `rows[t]`, if the records have one.
    """
    first_record = len(table) - len(records)
    first_lane_input = first_record - len(lane_inputs)
    outputs = table[first_record:]
    own_records = records[:, :, first_lane : first_lane + lanes]
    for in_block in range(block.shape[1]):
        t = first_bar + in_block
        _copy_lane_inputs(table, first_lane_input, lane_inputs, t, first_lane, lanes)
        _run(step, table, block, in_block, lanes)
        if rows[t] < records.shape[1]:
            for lane in range(lanes):
                for i in range(len(records)):
                    own_records[i, rows[t], lane] = outputs[i, lane]


@_kernel
def _affine(out: Any, offset: Any, x: Any, weights: Any) -> None:
    """`out = offset + x @ weights`."""
    for j in range(len(out)):
        out[j] = offset[j]
    for i in range(len(x)):
        for j in range(len(out)):
            out[j] += x[i] * weights[i, j]


@_kernel
def act_in_lane(
    observe: int,
    step: int,
    table: Any,
    shared_inputs: Any,
    lane_inputs: Any,
    head: Any,
    activations: Any,
    records: Any,
    lane: int,
) -> None:
    """Takes one lane through all the bars under a policy. The features and scores are float views of the table."""
    context, mixing, scoring, bias = head
    features, hidden, scores = activations
    first_record = len(table) - len(records)
    first_lane_input = first_record - len(features) - len(scores) - len(lane_inputs)
    for t in range(shared_inputs.shape[1]):
        _copy_lane_inputs(table, first_lane_input, lane_inputs, t, lane, 1)
        _run(observe, table, shared_inputs, t, 1)
        _affine(hidden, context[t, lane], features, mixing)
        for unit in range(len(hidden)):
            hidden[unit] = max(hidden[unit], np.float32(0))
        _affine(scores, bias, hidden, scoring)
        _run(step, table, shared_inputs, t, 1)
        for i in range(len(records)):
            records[i, t, lane] = table[first_record + i, 0]
