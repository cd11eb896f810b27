"""What the benchmarks of commands and functions work on. Importing it loads no JAX, so that a first call is cold."""

import contextlib
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import foxhunt_jax as fx

DWELL = 30  # bars between changes of position, on average
SMALL_BARS = 10_000


def strategies(bars: int, count: int) -> np.ndarray:
    """Positions of −1, 0 or 1 contract, flat at the end."""
    rng = np.random.default_rng(0)
    positions = np.empty((count, bars), np.int8)
    for row in positions:
        draws = rng.integers(-1, 2, bars + 1)
        changes_so_far = np.cumsum(rng.random(bars) < 1 / DWELL)
        row[:] = draws[changes_so_far]
    positions[:, -2:] = 0
    return np.ascontiguousarray(positions.T)


def write_positions(path: str, bars: fx.Bars, count: int) -> None:
    """As CSV, with a row for every `DWELL` bars."""
    time = bars.time[::DWELL]
    names = ["position"] if count == 1 else [f"s{number}" for number in range(count)]
    positions = np.random.default_rng(0).integers(-1, 2, (len(time), count), np.int8)
    pd.DataFrame(positions, time.rename("timestamp"), names).to_csv(path)


def short_run(bars: fx.Bars, out: str, agent: str = "ppo") -> None:
    """The default profile's network, barely trained. Using a policy takes as long whatever it has learned."""
    settings = {"train.agent": agent, "train.folds": 1, "train.total_steps": 20_000, "train.checkpoints": 1}
    fx.train(bars[:40_000], fx.Config.load("default", settings), out=out, progress=False)


def _write_files(names: list[str], agents: list[str]) -> None:
    rows = pd.read_parquet("es", columns=["timestamp", "open", "high", "low", "close", "volume", "symbol"])
    rows[rows["timestamp"] < fx.load_bars("es").time[SMALL_BARS]].to_csv("small", index=False)
    for name in ("small", *names):
        write_positions(f"{name}_positions.csv", fx.load_bars(name), 1)
    for agent in agents:
        short_run(fx.load_bars("es"), agent, agent)


@contextlib.contextmanager
def in_a_scratch_folder(files: dict[str, str], agents: list[str]) -> Iterator[None]:
    """It holds `files` by their keys, the start of `es` as the CSV `small`, positions for each, and short runs."""
    targets = {name: Path(path).resolve() for name, path in files.items()}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, target in targets.items():
            Path(name).symlink_to(target)
        in_a_new_process(_write_files, list(files), agents)
        yield


def forget_compiled_code() -> None:
    """For the processes that start from now on."""
    os.environ["XDG_CACHE_HOME"] = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=Path.cwd())


def in_a_new_process(function: Callable, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def print_head(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
