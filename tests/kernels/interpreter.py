"""`jax_triton.triton_call` for a machine with no GPU: the same kernel, run by Triton's interpreter.

The interpreter's classes are private to Triton, and this is the only file that uses them.
"""

from unittest import mock

import jax
import numpy as np
import triton.language as tl
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

# What the inline PTX means, since the interpreter cannot run it.
PTX_SUBSTITUTES = {
    "divide": lambda dividend, divisor: dividend / divisor,
    "relu_in_bfloat16": lambda x: tl.maximum(x, 0.0).to(tl.bfloat16),
    "prefetch": lambda pointers: None,
    "load_word": lambda pointers: tl.load(pointers),
    "store_word": lambda pointers, words: tl.store(pointers, words),
}


def pointer(array):
    element = tl.int1 if array.dtype == bool else getattr(tl, array.dtype.name)
    kind = tl.pointer_type(element)
    return tl.tensor(TensorHandle(np.array([array.ctypes.data], np.uint64), kind), kind)


def widened(handle):
    """The interpreter holds bfloat16 as its bits, and would multiply those."""
    if handle.dtype.scalar != tl.bfloat16:
        return handle
    return TensorHandle((handle.data.astype(np.uint32) << 16).view(np.float32), tl.float32)


def dot(builder, a, b, *rest, create_dot=InterpreterBuilder.create_dot):
    return create_dot(builder, widened(a), widened(b), *rest)


def triton_call(*arguments, kernel, out_type, grid, num_warps, **constants):
    refs = [leaf for leaf in jax.tree.leaves(arguments) if isinstance(leaf, jax.Ref)]  # which come first

    def run(*arrays):
        inputs = jax.tree.map(lambda array: np.array(array, order="C"), arrays)
        # Filled, so that a word that is never written shows.
        outputs = jax.tree.map(lambda kind: np.full(kind.shape, -12345, kind.dtype), out_type)
        with np.errstate(all="ignore"), mock.patch.object(InterpreterBuilder, "create_dot", dot):
            kernel[(grid,)](*jax.tree.map(pointer, (*inputs, *jax.tree.leaves(outputs))), **constants)
        return jax.tree.leaves(inputs)[: len(refs)], outputs

    arrays = jax.tree.map(lambda leaf: leaf[...], arguments)
    after, outputs = jax.pure_callback(run, (jax.tree.leaves(arrays)[: len(refs)], out_type), *arrays)
    for ref, field in zip(refs, after, strict=True):
        ref[...] = field
    return outputs
