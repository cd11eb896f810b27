"""Whole commands, with no compiled code on disk and then again: python commands.py ES_BARS NQ_BARS"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import foxhunt_jax as fx

FEATURES = (
    "import foxhunt_jax as fx, foxhunt_jax.data.features as f; b = fx.load_bars('nq'); f.make_features(b, b.instrument)"
)
COMMANDS = [
    "--help",
    "inspect small.csv",
    "inspect nq",
    FEATURES,
    "demo --out out",
    "backtest small.csv --instrument ES --positions small_positions.csv --out out",
    "backtest es --positions es_positions.csv --out out",
    "train es --instrument ES --out run",
    "backtest es --run run --out out",
    "predict es --run run",
    "export run --out out.onnx",
    "tune small.csv --instrument ES --config smoketest --trials 4 --out out",
]


def write_inputs(es: Path, nq: Path) -> None:
    Path("es").symlink_to(es)
    Path("nq").symlink_to(nq)
    small, year = fx.named_market("signal", length=10_000), fx.load_bars(es).time[::30]
    small.bars.to_csv("small.csv", index=False)
    small.reference.to_csv("small_positions.csv", index=False)
    positions = np.random.default_rng(0).integers(-1, 2, len(year))
    pd.DataFrame({"timestamp": year, "position": positions}).to_csv("es_positions.csv", index=False)


def seconds_and_gigabytes(command: str, cache: str) -> tuple[float, float]:
    if "--out" in (words := command.split()):
        shutil.rmtree(words[words.index("--out") + 1], ignore_errors=True)
    arguments = ["-c", command] if command == FEATURES else ["-m", "foxhunt_jax", *words]
    environment, began = os.environ | {"XDG_CACHE_HOME": cache, "NUMBA_CACHE_DIR": cache}, time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise AssertionError(f"{command} failed")
    return time.perf_counter() - began, usage.ru_maxrss / 1e6


if __name__ == "__main__":
    files = [Path(name).resolve() for name in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_inputs(*files)
        print("| command | first, s | again, s | peak, GB |\n|---|---|---|---|")
        for command in COMMANDS:
            cache = tempfile.mkdtemp(dir=folder)
            (cold, peak), (warm, _) = (seconds_and_gigabytes(command, cache) for _ in range(2))
            print(f"| `{command}` | {cold:.1f} | {warm:.1f} | {peak:.1f} |", flush=True)
