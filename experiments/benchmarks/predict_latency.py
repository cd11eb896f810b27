"""The time that a warm `Policy` takes for a bar, with the default networks: python predict_latency.py ES_BARS"""

import sys
import time

import numpy as np
import pandas as pd
from inputs import in_a_scratch_folder, print_head, print_row

import foxhunt_jax as fx

AGENTS = ["ppo", "dqn"]
HISTORY_ROWS, WARM_UP, BARS = 2000, 100, 5000


def milliseconds(run: str, rows: pd.DataFrame) -> np.ndarray:
    policy, seconds = fx.Policy.start(run, rows[:HISTORY_ROWS]), []
    groups = rows[HISTORY_ROWS : HISTORY_ROWS + 4 * BARS].groupby("timestamp")
    for bars in [group.to_dict("records") for _, group in groups][: WARM_UP + BARS]:
        start = time.perf_counter()
        policy.update(bars, allow_gap=True)
        seconds.append(time.perf_counter() - start)
    return 1000 * np.array(seconds[WARM_UP:])


def main(es: str) -> None:
    with in_a_scratch_folder({"es": es}, AGENTS):
        print_head("agent", "median, ms a bar", "99th percentile")
        for agent in AGENTS:
            print_row(agent, *(f"{x:.2f}" for x in np.percentile(milliseconds(agent, pd.read_parquet("es")), [50, 99])))


if __name__ == "__main__":
    main(*sys.argv[1:])
