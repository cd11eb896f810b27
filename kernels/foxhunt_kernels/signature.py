"""The flat calling convention that the kernels share."""

import functools
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import jax
import numpy as np

from foxhunt_kernels.program import Program, freeze_unread_state, trace

_SCALAR_TYPES = {"b": "bool", "i": "int32", "u": "int32"}


class Arguments(NamedTuple):
    """The leaves of a loop's arguments, grouped by how a kernel loads them. Programs take them in this order."""

    state: tuple[Any, ...]  # [lanes]
    shared_params: tuple[Any, ...]  # []
    lane_params: tuple[Any, ...]  # [lanes]
    shared_inputs: tuple[Any, ...]  # [bars]
    lane_inputs: tuple[Any, ...]  # [bars, lanes]

    @property
    def lanes(self) -> int:
        return int(self.state[0].shape[0])

    @property
    def bars(self) -> int:
        return int((self.shared_inputs + self.lane_inputs)[0].shape[0])


class Signature(NamedTuple):
    """All that a compiled kernel depends on."""

    structure: Any  # of (state, inputs, params)
    groups: tuple[int, ...]  # for each leaf, its field of `Arguments`
    dtypes: tuple[str, ...]  # in the order of `Arguments`

    def unflatten(self, values: Sequence[Any]) -> Any:
        order = np.argsort(self.groups, kind="stable")
        return jax.tree.unflatten(self.structure, [values[i] for i in np.argsort(order)])


class Traced(NamedTuple):
    """A step function's program: its outputs are the new state's leaves, then those of what it records."""

    program: Program
    recorded: Any  # the structure of what it records

    def records_from(self, words: Any) -> Any:
        """The records as a tree, from the 32-bit words that a kernel wrote."""
        values = self.program.outputs[len(self.program.outputs) - self.recorded.num_leaves :]
        return self.recorded.unflatten(from_words(words[i], value.dtype) for i, value in enumerate(values))


def to_words(leaf: Any) -> Any:
    return leaf.view("int32") if leaf.dtype == np.float32 else leaf.astype("int32")


def from_words(words: Any, dtype: str) -> Any:
    return words != 0 if dtype == "bool" else words.view(dtype)


def scalar_type(leaf: Any) -> str:
    """What a step function sees: integers of any width arrive as int32."""
    return _SCALAR_TYPES.get(leaf.dtype.kind, "float32")


def flatten(state: Any, inputs: Any, params: Any) -> tuple[Arguments, Signature]:
    leaves, structure = jax.tree.flatten((state, inputs, params))
    groups = (
        *(0 for _ in jax.tree.leaves(state)),
        *(2 + leaf.ndim for leaf in jax.tree.leaves(inputs)),
        *(1 + leaf.ndim for leaf in jax.tree.leaves(params)),
    )
    grouped: list[list[Any]] = [[] for _ in Arguments._fields]
    for leaf, group in zip(leaves, groups, strict=True):
        grouped[group].append(leaf)
    return Arguments(*map(tuple, grouped)), Signature(structure, groups, tuple(map(scalar_type, chain(*grouped))))


@functools.cache
def trace_step(step: Callable, signature: Signature, keep: Callable, scores: int = 0) -> Traced:
    """`step(state, inputs, params)`, or with `scores` of them `step(state, inputs, params, scores)`."""
    count, carried, recorded = len(signature.dtypes), signature.groups.count(0), []

    def flat_step(*values: Any) -> list[Any]:
        state, record = step(*signature.unflatten(values[:count]), *([values[count:]] if scores else []))
        recorded.append(jax.tree.structure(record))
        return jax.tree.leaves((state, record))

    program = trace(flat_step, signature.dtypes + ("float32",) * scores)
    wanted = jax.tree.leaves(keep(signature.unflatten(range(count))[0]))
    return Traced(freeze_unread_state(program, carried, wanted), recorded[0])


@functools.cache
def trace_observe(observe: Callable, signature: Signature) -> Program:
    return trace(lambda *values: jax.tree.leaves(observe(*signature.unflatten(values))), signature.dtypes)
