"""Orbax, set up for one process that waits for no other host."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorstore
from orbax.checkpoint.type_handlers import ParamInfo

ZARR = {
    "driver": "zarr3",
    "store_data_equal_to_fill_value": True,  # Orbax takes an array of zeros with no bytes for a damaged one
    "metadata": {"codecs": [{"name": "zstd"}]},
}


def make_checkpointer() -> ocp.Checkpointer:
    """`orbax.checkpoint.v1` will not do: its `save` waits for every host, whichever are named as active."""
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    registry = ocp.type_handlers.create_type_handler_registry((np.ndarray, _OwnArrayHandler()))
    handler = ocp.PyTreeCheckpointHandler(use_zarr3=True, multiprocessing_options=alone, type_handler_registry=registry)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _create(place: tensorstore.KvStore, value: np.ndarray) -> tensorstore.Future:
    return tensorstore.open(ZARR, kvstore=place, create=True, dtype=value.dtype, shape=value.shape)


class _OwnArrayHandler(ocp.type_handlers.NumpyHandler):
    """Orbax's handler of NumPy arrays, with the same files, so that plain Orbax opens them. It differs in two ways.

    Orbax's writes only on host 0, since it takes an array to be the same on all hosts, and ours are one host's own.
    And at its first error it abandons the other arrays, each of which then prints a traceback.
    """

    async def serialize(self, values: Sequence[np.ndarray], infos: Sequence[ParamInfo], args: Any = None) -> list[Any]:
        folder = f"{infos[0].parent_dir}/ocdbt.process_{jax.process_index()}/"
        files = {"driver": "file", "path": folder, "file_io_sync": False}  # the caller syncs the whole checkpoint
        store = await tensorstore.KvStore.open({"driver": "ocdbt", "base": files})
        async with tensorstore.Transaction(atomic=True) as transaction:
            places = [store.with_transaction(transaction) / f"{info.name}/" for info in infos]
            # All are begun before any is waited for, since a wait costs more than a small array does.
            arrays = [_create(place, value) for place, value in zip(places, values, strict=True)]
            writes = [array.result().write(value) for array, value in zip(arrays, values, strict=True)]
            for write in writes:
                write.result()
        return []  # nothing is left to wait for

    async def deserialize(self, infos: Sequence[ParamInfo], args: Any = None) -> list[np.ndarray]:
        arrays: list[np.ndarray] = []
        for info in infos:
            arrays += await super().deserialize([info])
        return arrays
