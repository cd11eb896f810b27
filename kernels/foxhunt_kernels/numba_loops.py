"""The loops on a CPU: Numba walks the bars, and calls the step's SIMD code on a table that stays in the L1 cache."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numba
import numpy as np
from llvmlite import ir

from foxhunt_kernels import backends
from foxhunt_kernels.llvm_function import VECTOR_LANES, compile_function
from foxhunt_kernels.loops import Head, everything
from foxhunt_kernels.numba_cache import compiled
from foxhunt_kernels.program import Program
from foxhunt_kernels.signature import Arguments, flatten, from_words, scalar_type, trace_observe, trace_step

TABLE_LANES = 176  # not a power of two, whose rows would compete for the same cache sets


# The loops allocate nothing, so they do without reference counts, which are atomic and would cost more than a step.
_compiled = partial(compiled, forceinline=True, _nrt=False)


@numba.extending.intrinsic
def _call(_: Any, address: Any, table: Any, bar: Any, bars: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word, pointer = ir.IntType(64), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, pointer, word, word]).as_pointer()
        function, table, bar = map(builder.inttoptr, arguments, (kind, pointer, pointer))
        builder.call(function, [table, bar, *arguments[3:]])

    return numba.void(*[numba.int64] * 5), generate


@_compiled
def _run(function: int, table: Any, bars: Any, t: int, lanes: int) -> None:
    _call(function, np.int64(table.ctypes.data), np.int64(bars.ctypes.data) + 4 * t, bars.shape[1], lanes)  # type: ignore[call-arg]


@_compiled
def _fill(table: Any, first_row: int, lane_inputs: Any, t: int, start: int, lanes: int) -> None:
    for i in range(len(lane_inputs)):
        source, target = lane_inputs[i, t, start : start + lanes], table[first_row + i]
        for lane in range(lanes):
            target[lane] = min(max(source[lane], -(2**31)), 2**31 - 1)


@_compiled
def _replay(
    step: int, table: Any, bars: Any, lane_inputs: Any, rows: Any, records: Any, start: int, lanes: int
) -> None:
    first_record = len(table) - len(records)
    outputs, mine = table[first_record:], records[:, :, start : start + lanes]
    for t in range(bars.shape[1]):
        _fill(table, first_record - len(lane_inputs), lane_inputs, t, start, lanes)
        _run(step, table, bars, t, lanes)
        if rows[t] < records.shape[1]:
            for lane in range(lanes):
                for i in range(len(records)):
                    mine[i, rows[t], lane] = outputs[i, lane]


@_compiled
def _act(
    observe: int, step: int, table: Any, bars: Any, lane_inputs: Any, head: Any, layers: Any, records: Any, lane: int
) -> None:
    """Of `layers`, the scores and the features are float views of rows of the table."""
    (context, mixing, scoring, bias), (features, hidden, scores) = head, layers
    first_record = len(table) - len(records)
    for t in range(bars.shape[1]):
        _fill(table, first_record - len(features) - len(scores) - len(lane_inputs), lane_inputs, t, lane, 1)
        _run(observe, table, bars, t, 1)
        _add_product(hidden, context[t, lane], features, mixing)
        for unit in range(len(hidden)):
            hidden[unit] = max(hidden[unit], np.float32(0))
        _add_product(scores, bias, hidden, scoring)
        _run(step, table, bars, t, 1)
        for i in range(len(records)):
            records[i, t, lane] = table[first_record + i, 0]


@_compiled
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
        self.bars = _words(shared_inputs, (arguments.bars,))
        if len(lane_inputs) == 1 and lane_inputs[0].dtype.kind in "iu":
            self.lane_inputs = np.asarray(lane_inputs[0])[None]  # a sweep's positions are far too large to copy
        else:
            self.lane_inputs = _words(lane_inputs, (arguments.bars, arguments.lanes))
        self.records = np.empty((len(program.outputs) - len(state), record_rows, arguments.lanes), np.int32)

    def final(self, state: Any) -> Any:
        leaves, structure = jax.tree.flatten(state)
        return jax.tree.unflatten(structure, map(from_words, self.state, map(scalar_type, leaves)))

    def output_rows(self, first_record: int) -> tuple[int, ...]:
        return (*range(len(self.state)), *range(first_record, first_record + len(self.records)))

    def in_parallel(self, loop: Callable[[np.ndarray, int, int], None], first_record: int, stride: int) -> None:
        """Calls `loop(table, first lane, lanes)` for up to `stride` lanes at a time, and collects the final states."""
        cores, lanes = backends.cores(), self.resident.shape[1]
        tables = cores * math.ceil(lanes / (cores * stride))
        share = min(stride, VECTOR_LANES * math.ceil(lanes / (tables * VECTOR_LANES)))

        def run(start: int) -> None:
            mine = self.resident[:, start : start + share]
            table = _aligned_zeros(first_record + len(self.records), stride)
            table[: len(mine)] = mine[:, -1:]  # spare lanes copy a real one
            table[: len(mine), : mine.shape[1]] = mine
            loop(table, start, mine.shape[1])
            mine[:] = table[: len(mine), : mine.shape[1]]

        if lanes <= share:  # a thread takes longer to start than a live bar does to trade
            return run(0)
        with ThreadPoolExecutor(cores) as pool:
            list(pool.map(run, range(0, lanes, share)))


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
        floats, hidden = table[:, 0].view("f4"), np.empty(len(head.scoring), np.float32)
        layers = floats[first_feature:first_record], hidden, floats[first_feature - len(head.bias) : first_feature]
        _act(
            observer.address,
            stepper.address,
            table,
            buffers.bars,
            buffers.lane_inputs,
            weights,
            layers,
            buffers.records,
            lane,
        )

    buffers.in_parallel(loop, first_record, 1)
    return buffers.final(state), traced.records_from(buffers.records)
