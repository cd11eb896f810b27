"""How every benchmark is timed and printed."""

import os
import statistics
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import jax


class Row(NamedTuple):
    work: str
    against: str
    steps: int
    ours: float  # seconds
    theirs: float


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
    return min(map(seconds, jobs))


def print_table(rows: Iterable[Row]) -> None:
    print(f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores, jax {jax.__version__}\n")
    print("| work | against | theirs, M steps/s | ours | ratio |\n|---|---|---|---|---|")
    for work, against, steps, ours, theirs in rows:
        rates = " | ".join(f"{steps / taken / 1e6:,.4g}" for taken in (theirs, ours))
        print(f"| {work} | {against} | {rates} | {theirs / ours:.1f}× |", flush=True)
