"""Named arrays into an Orbax checkpoint and out of it, from any thread."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from absl import logging as absl_logging

_one_at_a_time = threading.Lock()  # Orbax numbers its operations with one global counter


def write(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """Makes the checkpoint `path`, which must not exist. No array may be empty."""
    _run_to_completion(lambda checkpointer: checkpointer.save(path.resolve(), arrays))


def read(path: Path) -> dict[str, np.ndarray]:
    return _run_to_completion(lambda checkpointer: checkpointer.restore(path.resolve()))


def _run_to_completion(operation: Callable[[Any], Any]) -> Any:
    """Calls `operation` on a checkpointer, in a thread that is waited for, so that Ctrl-C leaves no thread writing."""
    with _one_at_a_time, _quiet_logging(), ThreadPoolExecutor(1) as pool:
        # Importing Orbax takes half a second, which a search or a look at a run's results need not pay.
        from foxhunt_jax.storage.orbax_checkpointer import make_checkpointer

        return pool.submit(operation, make_checkpointer()).result()


@contextlib.contextmanager
def _quiet_logging() -> Iterator[None]:
    """Orbax logs a traceback for each error that it also raises, and sets up the root logger if nobody has."""

    def drop(_: logging.LogRecord) -> bool:
        return False

    absl_logger = absl_logging.get_absl_logger()
    had_handlers = logging.root.hasHandlers()
    absl_logger.addFilter(drop)
    try:
        yield
    finally:
        absl_logger.removeFilter(drop)
        if not had_handlers:
            logging.root.handlers.clear()
