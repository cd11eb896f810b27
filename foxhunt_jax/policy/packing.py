"""A tree of small numbers as one array, since a compiled call costs microseconds for each array that it passes."""

from types import ModuleType
from typing import Any, TypeVar

import jax
import numpy as np

T = TypeVar("T")


def pack(tree: Any, numpy: ModuleType = np) -> Any:
    """`i32[leaves, ...]`, with each float32 as its bits. Under a trace, `numpy` is `jax.numpy`."""
    return numpy.array([x.view(np.int32) if x.dtype == np.float32 else x for x in jax.tree.leaves(tree)], np.int32)


def unpack(packed: Any, like: T) -> T:
    leaves, tree = jax.tree.flatten(like)
    rows = zip(packed, (leaf.dtype for leaf in leaves), strict=True)
    typed = [x if kind == np.int32 else x.view(kind) if kind == np.float32 else x != 0 for x, kind in rows]
    return jax.tree.unflatten(tree, typed)
