"""The loops on a CPU: packs the arguments into words, and shares the lanes among threads, a table for each share."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from foxhunt_kernels import backends
from foxhunt_kernels.interface import Head, keep_all
from foxhunt_kernels.memo import computed_once
from foxhunt_kernels.numba.codegen import VECTOR_LANES, MemoryLayout, assembly
from foxhunt_kernels.numba.kernels import WORD_BYTES, act_in_lane, replay_lanes
from foxhunt_kernels.numba.machine_code import MachineCode, compile_assembly
from foxhunt_kernels.numba.one_lane import replay_one_lane
from foxhunt_kernels.table import table_rows
from foxhunt_kernels.tracing.program import Program
from foxhunt_kernels.tracing.signature import (
    FlatArguments,
    flatten,
    scalar_type,
    state_from_words,
    trace_observe,
    trace_step,
)

TABLE_LANES = 176  # not a power of two, whose rows would compete for the same cache sets
CACHE_LINE_BYTES = 64
BLOCK_BARS = 30_000  # their inputs stay in the cache, and a copy of all would cost a page fault every 70 bars


@computed_once
def _compile(program: Program, layout: MemoryLayout) -> MachineCode:
    return compile_assembly(assembly(program, layout), entry="run")


def _stack_words(leaves: Sequence[Any], shape: tuple[int, ...]) -> np.ndarray:
    words = np.empty((len(leaves), *shape), np.int32)
    floats = words.view(np.float32)
    for i, leaf in enumerate(leaves):
        (floats if scalar_type(leaf) == "float32" else words)[i] = leaf
    return words


def _lane_input_words(arguments: FlatArguments) -> np.ndarray:
    leaves = arguments.lane_inputs
    if len(leaves) == 1 and np.issubdtype(leaves[0].dtype, np.integer):
        return np.asarray(leaves[0])[None]  # a sweep's positions are far too large to copy
    return _stack_words(leaves, (arguments.bars, arguments.lanes))


def _aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """A table that starts on a cache line, so that no vector straddles two."""
    size = rows * columns
    padded = np.zeros(size + CACHE_LINE_BYTES // WORD_BYTES, np.int32)
    bytes_to_next_line = -padded.ctypes.data % CACHE_LINE_BYTES
    start = bytes_to_next_line // WORD_BYTES
    return padded[start : start + size].reshape(rows, columns)


def _lanes_per_table(lanes: int, columns: int, cores: int) -> int:
    """Gives each core the same number of tables, and each table whole vectors."""
    tables = cores * math.ceil(lanes / (cores * columns))
    vectors = math.ceil(lanes / (tables * VECTOR_LANES))
    return min(columns, vectors * VECTOR_LANES)


class _LoopBuffers:
    """A loop's arguments as words, and the arrays that its results are written to."""

    def __init__(self, arguments: FlatArguments, record_size: int, row_count: int) -> None:
        self.state_and_params = _stack_words(arguments.state_and_params, (arguments.lanes,))
        self.state = self.state_and_params[: len(arguments.state)]
        self.shared_inputs = [np.asarray(leaf) for leaf in arguments.shared_inputs]
        self.lane_inputs = _lane_input_words(arguments)
        self.records = np.empty((record_size, row_count, arguments.lanes), np.int32)

    def shared_words(self, start: int, stop: int) -> np.ndarray:
        """The inputs that all lanes share, for these bars."""
        return _stack_words([leaf[start:stop] for leaf in self.shared_inputs], (stop - start,))

    def layout(self, columns: int, first_record: int) -> MemoryLayout:
        """That of the step."""
        first_input = len(self.state_and_params)
        shared_inputs = range(first_input, first_input + len(self.shared_inputs))
        return MemoryLayout(
            columns=columns, state_size=len(self.state), first_output=first_record, shared_inputs=shared_inputs
        )

    def run_in_parallel(self, loop: Callable[[np.ndarray, int, int], None], layout: MemoryLayout) -> None:
        """Calls `loop(table, first_lane, lanes)` for each share of the lanes, and collects the final states."""
        cores = backends.cores()
        all_lanes = self.state.shape[1]
        share = _lanes_per_table(all_lanes, layout.columns, cores)

        def run_share(first_lane: int) -> None:
            own = self.state_and_params[:, first_lane : first_lane + share]
            rows, lanes = own.shape
            table = _aligned_zeros(layout.first_output + len(self.records), layout.columns)
            table[:rows] = own[:, -1:]  # spare columns copy a real lane
            table[:rows, :lanes] = own
            loop(table, first_lane, lanes)
            own[:] = table[:rows, :lanes]

        if all_lanes <= share:  # a thread takes longer to start than a live bar does to trade
            run_share(0)
        else:
            with ThreadPoolExecutor(cores) as pool:
                list(pool.map(run_share, range(0, all_lanes, share)))


def replay(
    step: Callable, state: Any, inputs: Any, params: Any, *, keep: Callable, rows: Any = None, row_count: int = 0
) -> tuple[Any, Any]:
    arguments, signature = flatten(state, inputs, params)
    traced = trace_step(step, signature, keep)
    if rows is None and arguments.lanes == 1 and not arguments.lane_inputs:
        table = _stack_words(arguments.state_and_params, (1,))
        records = replay_one_lane(traced, table, arguments.shared_inputs)
        return keep(state_from_words(table[: signature.state_size], like=state)), traced.records_from_words(records)

    if rows is None:
        row_count = arguments.bars
        rows = np.arange(row_count, dtype=np.int32)

    buffers = _LoopBuffers(arguments, traced.record_size, row_count)
    columns = 1 if arguments.lanes == 1 else TABLE_LANES
    layout = buffers.layout(columns, table_rows(arguments).records)
    address = _compile(traced.program, layout).address

    def loop(table: np.ndarray, first_lane: int, lanes: int) -> None:
        for first_bar in range(0, arguments.bars, BLOCK_BARS):
            block = buffers.shared_words(first_bar, min(first_bar + BLOCK_BARS, arguments.bars))
            replay_lanes(
                address, table, block, buffers.lane_inputs, rows, buffers.records, first_bar, first_lane, lanes
            )

    buffers.run_in_parallel(loop, layout)
    return keep(state_from_words(buffers.state, like=state)), traced.records_from_words(buffers.records)


def _head_arrays(head: Head, bars: int, lanes: int) -> tuple[np.ndarray, ...]:
    """The head's fields in NumPy, with a context for each lane."""
    if head.mixing.dtype != np.float32:
        raise TypeError(f"The numba back end needs a float32 head, not {head.mixing.dtype}.")
    hidden_size = len(head.scoring)
    context = np.asarray(head.context).reshape(bars, -1, hidden_size)
    context = np.broadcast_to(context, (bars, lanes, hidden_size))
    weights = (np.array(leaf, order="C") for leaf in (head.mixing, head.scoring, head.bias))
    return context, *weights


def act(observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, head: Head) -> tuple[Any, Any]:
    arguments, signature = flatten(state, inputs, params)
    head_arrays = _head_arrays(head, arguments.bars, arguments.lanes)
    traced = trace_step(step, signature, keep_all, len(head.bias))
    buffers = _LoopBuffers(arguments, traced.record_size, arguments.bars)

    first = table_rows(arguments, score_count=len(head.bias), feature_count=len(head.mixing))
    layout = buffers.layout(columns=1, first_record=first.records)
    observer = _compile(trace_observe(observe, signature), layout._replace(state_size=0, first_output=first.features))
    stepper = _compile(traced.program, layout)
    shared_inputs = buffers.shared_words(0, arguments.bars)

    def loop(table: np.ndarray, lane: int, _lanes: int) -> None:
        floats = table[:, 0].view(np.float32)
        features = floats[first.features : first.records]
        hidden = np.empty(len(head.scoring), np.float32)
        scores = floats[first.scores : first.features]
        act_in_lane(
            observer.address,
            stepper.address,
            table,
            shared_inputs,
            buffers.lane_inputs,
            head_arrays,
            (features, hidden, scores),
            buffers.records,
            lane,
        )

    buffers.run_in_parallel(loop, layout)
    return state_from_words(buffers.state, like=state), traced.records_from_words(buffers.records)
