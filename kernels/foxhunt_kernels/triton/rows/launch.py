"""Builds a kernel around a row's function, and launches it with one program for each tile of rows.

Each program writes its own sums, and XLA adds them up. Atomic additions would come in a different order every time.
"""

import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import jax_triton
import triton
from jax.flatten_util import ravel_pytree

from foxhunt_kernels.memo import computed_once
from foxhunt_kernels.triton.codegen import jit_from_lines
from foxhunt_kernels.triton.rows import blocks
from foxhunt_kernels.triton.rows.translate import Translator
from foxhunt_kernels.triton.rows.values import Matrix, Outer, Value, Vector, padded, squeezed, without_spare_rows

WARPS = 4
SMALL_TILE = 16  # rows
LARGE_TILE = 64  # which four warps take in one instruction of the tensor cores
FEW_ROWS = 2048  # up to which every small tile has a multiprocessor to itself
LARGEST_SUM = 32 * 32  # numbers in a matrix that each tile sums for itself
ALIGNMENT = 16  # arrays that begin at a multiple of this are loaded and stored several numbers at a time

Outputs = dict[str, jax.Array]


class _Kernel:
    """A kernel in the making. Each of its programs takes the `count` rows from `start`."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.tile = SMALL_TILE if rows <= FEW_ROWS else LARGE_TILE
        self.tiles = triton.cdiv(rows, self.tile)
        self.translator = Translator(self._load_constant)
        self.inputs: dict[str, jax.Array] = {}
        self.outputs: dict[str, jax.ShapeDtypeStruct] = {}
        self.stores: list[tuple[int, str]] = []  # each with the line that it can follow
        self.summed = 0  # numbers in a tile's sums, which lie end to end

    def load_weights(self, weights: Any) -> list[Value]:
        """From one vector, so that an optimiser which keeps them as one has nothing to copy."""
        leaves = jax.tree.leaves(weights)
        aligned = [jnp.pad(leaf.ravel(), (0, -leaf.size % ALIGNMENT)) for leaf in leaves]
        whole = self._input(ravel_pytree(weights)[0])
        halved = self._input(jnp.concatenate(aligned).astype(jnp.bfloat16))
        values: list[Value] = []
        for leaf, offset, aligned_offset in zip(leaves, _offsets(leaves), _offsets(aligned), strict=True):
            value = _shared(f"{whole} + {offset}", leaf.shape)
            if isinstance(value, Matrix):
                value = value._replace(in_bfloat16=_shared(f"{halved} + {aligned_offset}", leaf.shape).code)
            values.append(value)
        return values

    def load_rows(self, batches: Any, batch: jax.Array | int) -> list[Value]:
        start_in_batch = f"(tl.load({self._input(batch)}).to(tl.int64) * {self.rows} + start)"
        values: list[Value] = []
        for leaf in jax.tree.leaves(batches):
            (size,) = squeezed(leaf.shape[2:]) or (1,)
            pointer = f"{self._input(leaf)} + {start_in_batch if len(leaf) > 1 else 'start'} * {size}"
            if size == 1:
                load = f"blocks.load_vector({pointer}, count, {self.tile})"
            else:
                load = f"blocks.load_matrix({pointer}, count, {size}, {self.tile}, {padded(size)})"
            code = f"{load}.to(tl.float32)" if leaf.dtype == jnp.bfloat16 else load
            values.append(self.translator.vector(code, size, per_row=True))
        return values

    def store_sum(self, value: Value, kind: jax.ShapeDtypeStruct) -> Callable[[Outputs], jax.Array]:
        """Returns the function that finishes the sum of `value` over all rows, from the kernel's outputs."""
        if isinstance(value, Outer) and value.left.size * value.right.size > LARGEST_SUM:
            # A large weight's gradient has more numbers than the tile's rows of the two vectors that make it.
            product = value.product
            left = self.store_rows(value.left, product.dtype)
            right = self.store_rows(value.right, product.dtype)
            return lambda outputs: product.in_xla(outputs[left].T, outputs[right])
        start = self.summed
        self.summed += kind.size
        self.stores.append(_store_sum(value, f"sums + tile * SUMS + {start}"))
        return lambda outputs: outputs["sums"][start : start + kind.size]

    def store_rows(self, vector: Value, dtype: Any) -> str:
        """Returns the name of an output of `[rows, size]`."""
        if not isinstance(vector, Vector) or not vector.per_row:
            raise NotImplementedError("A kernel keeps only a row's own scalars and vectors.")
        output = f"rows_{vector.code}_{jnp.dtype(dtype).name}"
        if output in self.outputs:  # layers that read the same input
            return output
        self.outputs[output] = jax.ShapeDtypeStruct((self.rows, vector.size), dtype)
        if vector.size == 1:
            store = f"blocks.store_vector({output} + start, {vector.code}, count)"
        else:
            store = f"blocks.store_matrix({output} + start * {vector.size}, {vector.code}, count, {vector.size})"
        self.stores.append((vector.line, store))
        return output

    def launch(self) -> Outputs:
        body = list(self.translator.lines)
        for line, store in sorted(self.stores, reverse=True):  # as early as can be, which frees their registers
            body.insert(line, store)
        words = set(re.findall(r"\w+", " ".join(body)))
        inputs = {name: array for name, array in self.inputs.items() if name in words}  # or XLA would compute the rest
        stride = max(triton.cdiv(self.summed, ALIGNMENT), 1) * ALIGNMENT
        kinds = self.outputs | {"sums": jax.ShapeDtypeStruct((self.tiles, stride), jnp.float32)}
        kernel = _jit((*inputs, *kinds), (f"SUMS: tl.constexpr = {stride}", *self._preamble(), *body))
        arrays = jax_triton.triton_call(
            *inputs.values(), kernel=kernel, out_type=list(kinds.values()), grid=self.tiles, num_warps=WARPS
        )
        outputs = dict(zip(kinds, arrays, strict=True))
        return outputs | {"sums": outputs["sums"].sum(axis=0)}

    def _preamble(self) -> list[str]:
        lines = ["tile = tl.program_id(0).to(tl.int64)", f"start = tile * {self.tile}"]
        if self.rows % self.tile == 0:  # then the compiler drops the masks
            return [*lines, f"count = {self.tile}", f"is_row = tl.full(({self.tile},), 1, tl.int1)"]
        count = f"tl.minimum({self.rows} - start, {self.tile})"
        return [*lines, f"count = {count}", f"is_row = tl.arange(0, {self.tile}) < count"]

    def _input(self, array: Any) -> str:
        name = f"input{len(self.inputs)}"
        self.inputs[name] = jnp.asarray(array)
        return name

    def _load_constant(self, array: Any) -> Value:
        return _shared(self._input(array), jnp.shape(array))


def _offsets(leaves: Sequence[Any]) -> list[int]:
    """Where each begins when they lie end to end."""
    return list(itertools.accumulate((leaf.size for leaf in leaves[:-1]), initial=0))


def _shared(pointer: str, shape: tuple[int, ...]) -> Vector | Matrix:
    """An array that is the same for all rows."""
    match squeezed(shape):
        case ():
            return Vector(f"tl.load({pointer})", 1, per_row=False)
        case (size,):
            return Vector(f"blocks.load_vector({pointer}, {size}, {padded(size)})", size, per_row=False)
        case (rows, columns):
            load = f"blocks.load_matrix({pointer}, {rows}, {columns}, {padded(rows)}, {padded(columns)})"
            return Matrix(load, (rows, columns))
    raise NotImplementedError(f"No kernel over rows has an array of {shape}.")


def _store_sum(value: Value, pointer: str) -> tuple[int, str]:
    """The line that it can follow, and the store of `value` summed over the tile's rows."""
    if isinstance(value, Vector):
        total = f"tl.sum({without_spare_rows(value).code}, 0)"
        if value.size == 1:
            return value.line, f"tl.store({pointer}, {total})"
        return value.line, f"blocks.store_vector({pointer}, {total}, {value.size})"
    matrix = value.summed if isinstance(value, Outer) else value
    total = matrix.code if matrix.is_sum else f"count * {matrix.code}"
    return matrix.line, f"blocks.store_matrix({pointer}, {total}, {matrix.shape[0]}, {matrix.shape[1]})"


@computed_once
def _jit(parameters: tuple[str, ...], lines: tuple[str, ...]) -> Any:
    return jit_from_lines("rows", parameters, lines, blocks=blocks)


def over_rows(function: Callable, weights: Any, batches: Any, batch: jax.Array | int) -> tuple[Any, Any]:
    row = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[2:], leaf.dtype), batches)
    jaxpr, (averaged, kept) = jax.make_jaxpr(function, return_shape=True)(weights, row)
    averaged_kinds, averaged_structure = jax.tree.flatten(averaged)
    kept_kinds, kept_structure = jax.tree.flatten(kept)

    kernel = _Kernel(rows=jax.tree.leaves(batches)[0].shape[1])
    values = kernel.translator.inline(jaxpr, kernel.load_weights(weights) + kernel.load_rows(batches, batch))
    averaged_values, kept_values = values[: len(averaged_kinds)], values[len(averaged_kinds) :]
    sums = [kernel.store_sum(value, kind) for value, kind in zip(averaged_values, averaged_kinds, strict=True)]
    names = [kernel.store_rows(value, kind.dtype) for value, kind in zip(kept_values, kept_kinds, strict=True)]
    outputs = kernel.launch()

    means = [total(outputs).reshape(kind.shape) / kernel.rows for total, kind in zip(sums, averaged_kinds, strict=True)]
    rows = [outputs[name].reshape(-1, *kind.shape) for name, kind in zip(names, kept_kinds, strict=True)]
    return jax.tree.unflatten(averaged_structure, means), jax.tree.unflatten(kept_structure, rows)
