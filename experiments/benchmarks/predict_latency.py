"""The time that a warm `Policy` takes for a bar: python experiments/benchmarks/predict_latency.py RUN BARS.parquet"""

import sys
import time

import numpy as np
import pandas as pd

import foxhunt_jax as fx

HISTORY_ROWS, WARM_UP, BARS = 2000, 100, 5000


def main(run: str, path: str) -> None:
    rows, seconds = pd.read_parquet(path), []
    policy = fx.Policy.start(run, rows[:HISTORY_ROWS])
    groups = rows[HISTORY_ROWS : HISTORY_ROWS + 4 * BARS].groupby("timestamp")
    for bars in [group.to_dict("records") for _, group in groups][: WARM_UP + BARS]:
        start = time.perf_counter()
        policy.update(bars, allow_gap=True)
        seconds.append(time.perf_counter() - start)
    median, slow = 1000 * np.percentile(seconds[WARM_UP:], [50, 99])
    print(f"{median:.2f} ms a bar at the median, and {slow:.2f} ms at the 99th percentile")


if __name__ == "__main__":
    main(*sys.argv[1:])
