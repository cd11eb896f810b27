"""`jax_triton.triton_call` for a machine with no GPU: the same kernel, run by Triton's interpreter."""

import jax
import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle


def pointer(array):
    kind = tl.pointer_type(getattr(tl, {"bool": "int1"}.get(array.dtype.name, array.dtype.name)))
    return tl.tensor(TensorHandle(np.array([array.ctypes.data], np.uint64), kind), kind)


def triton_call(*arrays, kernel, out_type, grid, num_warps, **constants):
    def run(*arrays):
        inputs = jax.tree.map(lambda array: np.array(array, order="C"), arrays)
        outputs = [np.full(out.shape, -12345, out.dtype) for out in out_type]
        with np.errstate(all="ignore"):
            kernel[(grid,)](*jax.tree.map(pointer, (*inputs, *outputs)), **constants)
        return outputs

    return jax.pure_callback(run, out_type, *arrays)
