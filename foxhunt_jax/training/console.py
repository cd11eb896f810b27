"""What a long job tells its user: how far it is, and that it does not fit."""

import contextlib
from collections.abc import Iterator

import jax
import rich.progress
from rich.console import Console

from foxhunt_jax.config import Config
from foxhunt_jax.errors import InputError


def progress_bars(is_shown: bool) -> rich.progress.Progress:
    columns = *rich.progress.Progress.get_default_columns(), rich.progress.TimeElapsedColumn()
    return rich.progress.Progress(*columns, console=Console(stderr=True), disable=not is_shown)


@contextlib.contextmanager
def within_memory(config: Config, cure: str = "lower learner.lanes") -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, MemoryError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise InputError(
            f"The device ran out of memory with {config.learner.lanes:,} lanes × {config.learner.rollout_bars} bars "
            f"and a width of {config.network.width}. The work that was saved is intact. Free the device and run the "
            f"same command again, or {cure}."
        ) from None
