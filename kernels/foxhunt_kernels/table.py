"""A loop's arguments as tables of 32-bit words, with a row for each value and a column for each lane.

A kernel call then takes XLA a few arrays, where separate ones would take it a copy for every field.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from foxhunt_kernels.tracing.signature import FlatArguments, scalar_type, to_words


class TableRows(NamedTuple):
    """The first row of each part of a table. The state is at the top, and the params follow it."""

    inputs: int
    scores: int
    features: int
    records: int


def table_rows(arguments: FlatArguments, score_count: int = 0, feature_count: int = 0) -> TableRows:
    inputs = len(arguments.state_and_params)
    scores = inputs + len(arguments.shared_inputs) + len(arguments.lane_inputs)
    features = scores + score_count
    return TableRows(inputs=inputs, scores=scores, features=features, records=features + feature_count)


def _stack_words(leaves: Sequence[Any], shape: tuple[int, ...], axis: int) -> jax.Array:
    words = [jnp.broadcast_to(to_words(jnp.asarray(leaf, scalar_type(leaf))), shape) for leaf in leaves]
    return jnp.stack(words, axis)


def held_words(arguments: FlatArguments) -> jax.Array:
    """`[state and params, lanes]`."""
    return _stack_words(arguments.state_and_params, (arguments.lanes,), axis=0)


def input_words(arguments: FlatArguments) -> jax.Array:
    """`[bars, inputs, lanes]`."""
    shared = [leaf[:, None] for leaf in arguments.shared_inputs]
    return _stack_words([*shared, *arguments.lane_inputs], (arguments.bars, arguments.lanes), axis=1)
