"""How every benchmark is timed and printed."""

import os
import statistics
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import jax


class Row(NamedTuple):
    """One line of the table: the same work, timed two ways."""

    work: str
    against: str  # what ours is compared with
    steps: int
    ours: float  # seconds
    theirs: float  # seconds


def compiled(function: Any, *arguments: Any, **static: Any) -> Callable[[], Any]:
    """A jitted function's call, compiled now."""
    return partial(function.lower(*arguments, **static).compile(), *arguments)


def seconds(job: Callable[[], Any], repeats: int = 5) -> float:
    """The median of `repeats` runs, after one that compiles."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        jax.block_until_ready(job())
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def fastest(*jobs: Callable[[], Any]) -> float:
    """The `seconds` of the quickest job."""
    return min(map(seconds, jobs))


def print_table(rows: Iterable[Row]) -> None:
    print(f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores, jax {jax.__version__}\n")
    print("| work | against | theirs, M steps/s | ours | ratio |")
    print("|---|---|---|---|---|")
    for row in rows:
        their_rate = row.steps / row.theirs / 1e6
        our_rate = row.steps / row.ours / 1e6
        ratio = row.theirs / row.ours
        print(f"| {row.work} | {row.against} | {their_rate:,.4g} | {our_rate:,.4g} | {ratio:.1f}× |", flush=True)
