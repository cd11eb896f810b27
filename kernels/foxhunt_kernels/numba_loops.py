"""The loops on a CPU: Numba walks the bars, and calls the step's SIMD code on a table that stays in the L1 cache."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numba
import numpy as np
from llvmlite import ir

from foxhunt_kernels.llvm_function import compile_function
from foxhunt_kernels.loops import Head, everything
from foxhunt_kernels.program import Program
from foxhunt_kernels.signature import Arguments, flatten, from_words, scalar_type, trace_observe, trace_step

VECTOR_LANES = 16
TABLE_LANES = 80  # not a power of two, whose rows would compete for the same cache sets


@numba.extending.intrinsic
def _call(_: Any, *arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> None:
        address, table, bar, lanes = (builder.extract_value(packed[0], i) for i in range(4))
        word, pointer = ir.IntType(64), ir.IntType(8).as_pointer()
        function = builder.inttoptr(address, ir.FunctionType(ir.VoidType(), [pointer, pointer, word]).as_pointer())
        builder.call(function, [builder.inttoptr(table, pointer), builder.inttoptr(bar, pointer), lanes])

    return numba.void(numba.types.StarArgTuple.from_types(arguments)), generate


@numba.njit(inline="always")
def _fill(table: Any, first_row: int, lane_inputs: Any, t: int, start: int, lanes: int) -> None:
    for i in range(len(lane_inputs)):
        source, target = lane_inputs[i, t, start : start + lanes], table[first_row + i]
        for lane in range(lanes):
            target[lane] = min(max(source[lane], -(2**31)), 2**31 - 1)


@numba.njit(nogil=True, cache=True)
def _replay(
    step: int, table: Any, bars: Any, lane_inputs: Any, rows: Any, records: Any, start: int, lanes: int
) -> None:
    first_record = len(table) - len(records)
    for t in range(len(bars)):
        _fill(table, first_record - len(lane_inputs), lane_inputs, t, start, lanes)
        _call(step, table.ctypes.data, bars.ctypes.data + t * bars.strides[0], lanes)
        if rows[t] < records.shape[1]:
            for i in range(len(records)):
                for lane in range(lanes):
                    records[i, rows[t], start + lane] = table[first_record + i, lane]


@numba.njit(nogil=True, cache=True)
def _act(observe: int, step: int, table: Any, bars: Any, lane_inputs: Any, head: Any, records: Any, lane: int) -> None:
    context, mixing, scoring, bias = head
    first_record = len(table) - len(records)
    first_feature = first_record - len(mixing)
    first_score = first_feature - len(bias)
    floats = table.reshape(-1).view(np.float32)
    hidden, scores = np.empty(len(scoring), np.float32), np.empty_like(bias)
    for t in range(len(bars)):
        bar = bars.ctypes.data + t * bars.strides[0]
        _fill(table, first_score - len(lane_inputs), lane_inputs, t, lane, 1)
        _call(observe, table.ctypes.data, bar, 1)
        _add_product(hidden, context[t, lane], floats[first_feature:first_record], mixing)
        for unit in range(len(hidden)):
            hidden[unit] = max(hidden[unit], np.float32(0))
        _add_product(scores, bias, hidden, scoring)
        for i in range(len(scores)):
            floats[first_score + i] = scores[i]
        _call(step, table.ctypes.data, bar, 1)
        for i in range(len(records)):
            records[i, t, lane] = table[first_record + i, 0]


@numba.njit(inline="always")
def _add_product(out: Any, offset: Any, x: Any, weights: Any) -> None:
    for j in range(len(out)):
        out[j] = offset[j]
    for i in range(len(x)):
        for j in range(len(out)):
            out[j] += x[i] * weights[i, j]


def _words(leaves: Sequence[Any], shape: tuple[int, ...]) -> np.ndarray:
    words = np.empty((len(leaves), *shape), np.int32)
    for i, leaf in enumerate(leaves):
        words[i] = np.asarray(leaf, np.float32).view(np.int32) if scalar_type(leaf) == "float32" else leaf
    return words


class _Buffers:
    """A loop's arguments as words, and the arrays that its results are written to."""

    def __init__(self, arguments: Arguments, program: Program, record_rows: int) -> None:
        state, shared_params, lane_params, shared_inputs, lane_inputs = arguments
        self.resident = _words(state + shared_params + lane_params, (arguments.lanes,))
        self.state = self.resident[: len(state)]
        self.shared = range(len(self.resident), len(self.resident) + len(shared_inputs))
        self.bars = np.ascontiguousarray(_words(shared_inputs, (arguments.bars,)).T)
        if len(lane_inputs) == 1 and lane_inputs[0].dtype.kind in "iu":
            self.lane_inputs = np.asarray(lane_inputs[0])[None]  # a sweep's positions are far too large to copy
        else:
            self.lane_inputs = _words(lane_inputs, (arguments.bars, arguments.lanes))
        self.records = np.empty((len(program.outputs) - len(state), record_rows, arguments.lanes), np.int32)

    def final(self, state: Any) -> Any:
        leaves, structure = jax.tree.flatten(state)
        return structure.unflatten(map(from_words, self.state, map(scalar_type, leaves)))

    def output_rows(self, first_record: int) -> tuple[int, ...]:
        return (*range(len(self.state)), *range(first_record, first_record + len(self.records)))

    def in_parallel(self, loop: Callable[[np.ndarray, int, int], None], first_record: int, stride: int) -> None:
        """Calls `loop(table, first lane, lanes)` for each `stride` lanes, and collects the final states."""

        def run(start: int) -> None:
            mine = self.resident[:, start : start + stride]
            table = _aligned_zeros(first_record + len(self.records), stride)
            table[: len(mine)] = np.pad(mine, [(0, 0), (0, stride - mine.shape[1])], mode="edge")
            loop(table, start, mine.shape[1])
            mine[:] = table[: len(mine), : mine.shape[1]]

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(run, range(0, self.resident.shape[1], stride)))


def _aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """A table that starts on a cache line, so that no vector straddles two."""
    padded = np.zeros(rows * columns + 16, np.int32)
    return padded[-padded.ctypes.data % 64 // 4 :][: rows * columns].reshape(rows, columns)


def replay(
    step: Callable, keep: Callable, count: int | None, state: Any, inputs: Any, params: Any, rows: Any
) -> tuple[Any, Any]:
    arguments, signature = flatten(state, inputs, params)
    traced = trace_step(step, signature, keep)
    if count is None:
        count, rows = arguments.bars, np.arange(arguments.bars, dtype=np.int32)
    buffers, first_record = _Buffers(arguments, traced.program, count), len(traced.program.inputs)
    width, stride = (1, 1) if arguments.lanes == 1 else (VECTOR_LANES, TABLE_LANES)
    function = compile_function(traced.program, buffers.shared, buffers.output_rows(first_record), width, stride)

    def loop(table: np.ndarray, start: int, lanes: int) -> None:
        _replay(function.address, table, buffers.bars, buffers.lane_inputs, rows, buffers.records, start, lanes)

    buffers.in_parallel(loop, first_record, stride)
    return keep(buffers.final(state)), traced.records_from(buffers.records)


def act(observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, head: Head) -> tuple[Any, Any]:
    if head.mixing.dtype != np.float32:
        raise TypeError(f"The numba back end needs a float32 head, not {head.mixing.dtype}.")
    arguments, signature = flatten(state, inputs, params)
    traced = trace_step(step, signature, everything, len(head.bias))
    buffers, first_feature = _Buffers(arguments, traced.program, arguments.bars), len(traced.program.inputs)
    first_record = first_feature + len(head.mixing)
    feature_rows = tuple(range(first_feature, first_record))
    observer = compile_function(trace_observe(observe, signature), buffers.shared, feature_rows, 1, 1)
    stepper = compile_function(traced.program, buffers.shared, buffers.output_rows(first_record), 1, 1)
    context = np.asarray(head.context).reshape(arguments.bars, -1, len(head.scoring))
    context = np.broadcast_to(context, (arguments.bars, arguments.lanes, len(head.scoring)))
    weights = (context, *(np.array(leaf, order="C") for leaf in head[1:]))

    def loop(table: np.ndarray, lane: int, _: int) -> None:
        _act(
            observer.address, stepper.address, table, buffers.bars, buffers.lane_inputs, weights, buffers.records, lane
        )

    buffers.in_parallel(loop, first_record, 1)
    return buffers.final(state), traced.records_from(buffers.records)
