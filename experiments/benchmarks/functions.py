"""Each public function, cold and warm, on 10,000 bars and on all: python functions.py ES_BARS [--learning]

Cold is the first call in a process that has only loaded the bars, with no compiled code on disk. Warm is the next.
With --learning it times the functions that train, and else all the others but `join_hosts`, which only waits.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from inputs import forget_compiled_code, in_a_new_process, in_a_scratch_folder, print_head, print_row, strategies

import foxhunt_jax as fx


class Given(NamedTuple):
    file: str
    bars: fx.Bars
    positions: np.ndarray  # of 100 strategies

    @property
    def out(self) -> str:
        return tempfile.mkdtemp(dir=Path.cwd())


Jobs = dict[str, Callable[[Given], object]]
LEARNING: Jobs = {
    "train, smoketest": lambda x: fx.train(x.bars, "smoketest", out=x.out, progress=False),
    "tune, smoketest, 4 trials": lambda x: fx.tune(x.bars, "smoketest", trials=4, out=x.out, progress=False),
    "demo": lambda x: fx.demo(x.out, progress=False),
}
OTHERS: Jobs = {
    "Config.load": lambda x: fx.Config.load("production"),
    "named_market": lambda x: fx.named_market("signal", length=len(x.bars)),
    "inspect_bars": lambda x: fx.inspect_bars(x.file),
    "load_bars": lambda x: fx.load_bars(x.file),
    "backtest": lambda x: fx.backtest(x.bars, x.positions[:, 0]).summary,
    "backtest, with its report": lambda x: fx.backtest(x.bars, x.positions[:, 0], out=x.out),
    "sweep, 100 strategies": lambda x: fx.sweep(x.bars, x.positions),
    "best_of, 100 strategies": lambda x: fx.best_of(x.bars, x.positions),
    "Run.backtest": lambda x: fx.Run("ppo").backtest(x.bars),
    "Policy.start": lambda x: fx.Policy.start("ppo", x.file),
    "predict": lambda x: fx.predict(x.file, "ppo"),
    "export": lambda x: fx.export("ppo", "ppo.onnx"),
}
TAKE_NO_BARS = ("demo", "Config.load", "export")


def cold_and_warm(name: str, file: str) -> list[str]:
    bars = fx.load_bars(file)
    given = Given(file, bars, strategies(len(bars), 100))
    job = (LEARNING | OTHERS)[name]
    seconds = []
    for _ in range(2):
        began = time.perf_counter()
        job(given)
        seconds.append(time.perf_counter() - began)
    return [f"{taken:.3f}" for taken in seconds]


def from_a_cold_start(name: str, file: str) -> list[str]:
    forget_compiled_code()
    return in_a_new_process(cold_and_warm, name, file)


def main(es: str, *options: str) -> None:
    is_learning = "--learning" in options
    jobs = LEARNING if is_learning else OTHERS
    agents = [] if is_learning else ["ppo"]
    with in_a_scratch_folder({"es": es}, agents):
        print_head("function", "small: cold, s", "warm", "large: cold", "warm")
        for name in jobs:
            small = from_a_cold_start(name, "small")
            large = ["", ""] if name in TAKE_NO_BARS else from_a_cold_start(name, "es")
            print_row(name, *small, *large)


if __name__ == "__main__":
    main(*sys.argv[1:])
