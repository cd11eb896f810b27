"""Bars per trade under each minimum hold, for a random and a trained policy: python churn.py PLOT.png"""

import sys
import tempfile

import numpy as np
import pandas as pd

import foxhunt_jax as fx

HOLDS = (0, 3, 5, 10)
FREE = {"instrument.commission": 0, "instrument.slippage_ticks": 0}


def bars_per_trade(bars: int, summary: dict) -> float:
    return bars / summary["n_trades"] if summary["n_trades"] else np.nan


def random_policy(bars: fx.Bars, hold: int) -> float:
    """Any of the nine exposures at every bar, with no limit but the hold, and no costs so that it never goes broke."""
    config = fx.Config.load("plain", FREE | {"experience.min_hold_bars": hold, "experience.initial_capital": 10**8})
    requests = np.random.default_rng(0).integers(-4, 5, len(bars))
    return bars_per_trade(len(bars), fx.backtest(bars, requests, config).summary)


def trained_policy(bars: fx.Bars, hold: int, costs: dict) -> float:
    settings = {
        "experience.min_hold_bars": hold,
        "train.folds": 1,
        "train.total_steps": 1_000_000,
        "train.checkpoints": 2,
    }
    with tempfile.TemporaryDirectory() as out:
        run = fx.train(bars, fx.Config.load("default", settings | costs), out=out, progress=False)
        return bars_per_trade(len(run.equity), run.summary)


if __name__ == "__main__":
    es = fx.load_bars(fx.named_market("signal").bars, "ES", feature_columns=["signal"])
    columns = {
        "random": [random_policy(es, hold) for hold in HOLDS],
        "PPO, no costs": [trained_policy(es, hold, FREE) for hold in HOLDS],
        "PPO, real costs": [trained_policy(es, hold, {}) for hold in HOLDS],
    }
    table = pd.DataFrame(columns, pd.Index(HOLDS, name="minimum hold, in bars"))
    print(table.round(1).to_string(na_rep="no trades"))
    axes = table.dropna(axis=1, how="all").plot.bar(rot=0, logy=True, ylabel="bars a trade", figsize=(6, 3))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    axes.figure.savefig(sys.argv[1], bbox_inches="tight")
