"""`jax_triton.triton_call` for a machine with no GPU: the same kernel, run by Triton's interpreter."""

from unittest import mock

import jax
import numpy as np
import triton.language as tl
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle


def pointer(array):
    kind = tl.pointer_type(getattr(tl, {"bool": "int1"}.get(array.dtype.name, array.dtype.name)))
    return tl.tensor(TensorHandle(np.array([array.ctypes.data], np.uint64), kind), kind)


def widened(handle):
    """The interpreter holds bfloat16 as its bits, and would multiply those."""
    if handle.dtype.scalar != tl.bfloat16:
        return handle
    return TensorHandle((handle.data.astype(np.uint32) << 16).view(np.float32), tl.float32)


def dot(builder, a, b, *rest, create_dot=InterpreterBuilder.create_dot):
    return create_dot(builder, widened(a), widened(b), *rest)


def triton_call(*arrays, kernel, out_type, grid, num_warps, **constants):
    def run(*arrays):
        inputs = jax.tree.map(lambda array: np.array(array, order="C"), arrays)
        outputs = [np.full(out.shape, -12345, out.dtype) for out in out_type]
        with np.errstate(all="ignore"), mock.patch.object(InterpreterBuilder, "create_dot", dot):
            kernel[(grid,)](*jax.tree.map(pointer, (*inputs, *outputs)), **constants)
        return outputs

    return jax.pure_callback(run, out_type, *arrays)
