"""Time against bars, and a sweep's memory against strategies: python growth.py ES_BARS NQ_BARS

It exits with 1 if ten times the bars take over 12 times as long, or if memory grows with bars × strategies.
"""

import sys
import timeit
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from inputs import in_a_scratch_folder, print_head, print_row, short_run, strategies, write_positions

import foxhunt_jax as fx

MOST_SLOWDOWN = 12
SWEPT_BARS = 100_000
FEW = 1000  # strategies
MANY = 3000
MOST_BYTES = 0.1  # for each further bar of a strategy; any copy of the positions would take 1 or more
Layout = Callable[[np.ndarray, fx.Bars], object]


def as_a_file(positions: np.ndarray, bars: fx.Bars) -> str:
    write_positions("columns.csv", bars, positions.shape[1])
    return "columns.csv"


LAYOUTS: dict[str, Layout] = {
    "int8": lambda x, _: x,
    "int64, by columns": lambda x, _: x.astype(np.int64, order="F"),
    "bool": lambda x, _: x > 0,
    "float64": lambda x, _: x.astype(np.float64),
    "float32, by columns": lambda x, _: x.astype(np.float32, order="F"),
    "a DataFrame": lambda x, bars: pd.DataFrame(x.astype(np.float32), bars.time),
    "a DataFrame of two types": lambda x, bars: pd.DataFrame(x, bars.time).astype({0: np.float32}),
    "a DataFrame with a timestamp column": lambda x, bars: pd.DataFrame(x).assign(timestamp=bars.time),
    "a CSV file, as `backtest --positions` reads it": as_a_file,
}


def jobs(file: str) -> dict[str, Callable[[], object]]:
    bars = fx.load_bars(file)
    run = fx.Run("run")
    positions = strategies(len(bars), 64)
    one = positions[:, 0].copy()
    return {
        "`load_bars`": partial(fx.load_bars, file),
        "`backtest`": lambda: fx.backtest(bars, one).summary,
        "`sweep`, 64 strategies": partial(fx.sweep, bars, positions),
        "`backtest`, with its verdict and report": partial(fx.backtest, bars, one, out="out"),
        "`Run.backtest`, with its report": partial(run.backtest, bars, out="out"),
        "`predict`": partial(fx.predict, file, run),
    }


def warm_seconds(job: Callable[[], object]) -> float:
    """The lesser of two runs, so that compiling is left out."""
    return min(timeit.repeat(job, number=1, repeat=2))


def check_times() -> Iterator[bool]:
    rows = pd.read_parquet("nq")
    time = fx.load_bars("nq").time
    rows[rows["timestamp"] < time[len(time) // 10]].to_parquet("tenth")
    short_run(fx.load_bars("tenth"), "run")
    print_head("work", f"{len(time) // 10:,} bars, s", f"{len(time):,} bars, s", "ratio")
    short = jobs("tenth")
    long = jobs("nq")
    for name in short:
        less = warm_seconds(short[name])
        more = warm_seconds(long[name])
        print_row(name, f"{less:.3f}", f"{more:.3f}", f"{more / less:.1f}")
        yield more <= MOST_SLOWDOWN * less


def peak_bytes(bars: fx.Bars, positions: object) -> int:
    """Of NumPy's arrays and Python's objects. Arrow's table of a file's own cells is input, and is not counted."""
    tracemalloc.start()
    fx.sweep(bars, positions)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def check_memory() -> Iterator[bool]:
    bars = fx.load_bars("es")[:SWEPT_BARS]
    positions = strategies(SWEPT_BARS, MANY)
    print_head(f"`sweep` of {SWEPT_BARS:,} bars, from", f"{FEW:,} strategies, MB", f"{MANY:,}", "bytes a further cell")
    for name, layout in LAYOUTS.items():
        fx.sweep(bars[:100], layout(positions[:100, :50], bars[:100]))  # compiles
        less = peak_bytes(bars, layout(positions[:, :FEW].copy(), bars))
        more = peak_bytes(bars, layout(positions[:, :MANY].copy(), bars))
        per_cell = (more - less) / (SWEPT_BARS * (MANY - FEW))
        print_row(name, f"{less / 1e6:.0f}", f"{more / 1e6:.0f}", f"{per_cell:z.2f}")
        yield per_cell <= MOST_BYTES


def main(es: str, nq: str) -> None:
    with in_a_scratch_folder({"es": es, "nq": nq}, []):
        passed = list(check_times())
        print()
        passed += check_memory()
    sys.exit(not all(passed))


if __name__ == "__main__":
    main(*sys.argv[1:])
