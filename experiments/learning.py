"""How much of a known edge each agent earns out of sample, with default settings: python learning.py [ppo] [dqn]"""

import sys
import tempfile
import time

import pandas as pd

import foxhunt_jax as fx

MARKETS, SEEDS = ("signal", "reversion", "faint", "noise"), range(5)


def score(frame: pd.DataFrame, reference: pd.DataFrame, agent: str) -> dict[str, object]:
    """The run's P&L over that of the reference positions, on the same evaluation bars under the same settings."""
    config = fx.Config.load("default", {"train.agent": agent, "data.feature_columns": ["signal", "decoy"]})
    began = time.perf_counter(), time.process_time()
    with tempfile.TemporaryDirectory() as out:
        summary = fx.train(fx.load_bars(frame, "ES"), config, out=out, progress=False).summary
    times = {"seconds": time.perf_counter() - began[0], "cpu_seconds": time.process_time() - began[1]}
    windows = [fx.load_bars(frame, "ES", start=fold["eval_start"], end=fold["eval_end"]) for fold in summary["folds"]]
    possible = sum(fx.backtest(window, reference, config).summary["total_pnl_usd"] for window in windows)
    return {
        "score": summary["total_pnl_usd"] / possible if possible else float("nan"),
        "trades_a_bar": summary["n_trades"] / sum(map(len, windows)),
        "edge": summary["verdict"] == "edge",
        **times,
    }


if __name__ == "__main__":
    runs = {
        (agent, name, seed): score(*fx.named_market(name, seed), agent)
        for agent in sys.argv[1:] or ("ppo", "dqn")
        for name in MARKETS
        for seed in SEEDS
    }
    figures = {"score": ["median", "min"], "trades_a_bar": "max", "edge": "sum", "seconds": "median"}
    print(pd.DataFrame.from_dict(runs, orient="index").groupby(level=[0, 1]).agg(figures).round(4).to_string())
