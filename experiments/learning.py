"""How much of a known edge each agent earns out of sample, with default settings: python learning.py [ppo] [dqn]"""

import sys
import tempfile
import time

import pandas as pd

import foxhunt_jax as fx

MARKETS = ("signal", "reversion", "faint", "noise")
SEEDS = range(5)


def score(frame: pd.DataFrame, reference: pd.DataFrame, agent: str) -> dict[str, object]:
    """The run's P&L over that of the reference positions, on the same evaluation bars under the same settings."""
    config = fx.Config.load("default", {"train.agent": agent, "data.feature_columns": ["signal", "decoy"]})
    wall_start = time.perf_counter()
    cpu_start = time.process_time()
    with tempfile.TemporaryDirectory() as out:
        summary = fx.train(fx.load_bars(frame, "ES"), config, out=out, progress=False).summary
    times = {"seconds": time.perf_counter() - wall_start, "cpu_seconds": time.process_time() - cpu_start}
    windows = [fx.load_bars(frame, "ES", start=fold["eval_start"], end=fold["eval_end"]) for fold in summary["folds"]]
    reference_pnl = sum(fx.backtest(window, reference, config).summary["total_pnl_usd"] for window in windows)
    return {
        "score": summary["total_pnl_usd"] / reference_pnl if reference_pnl else float("nan"),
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
    by_agent_and_market = pd.DataFrame.from_dict(runs, orient="index").groupby(level=[0, 1])
    print(by_agent_and_market.agg(figures).round(4).to_string())
