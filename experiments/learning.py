"""How much of a known edge a learner earns out of sample: python learning.py [MARKET...] [section.key=value...]

With no market named it runs them all. Settings go over the defaults, as in `train.agent=dqn`.
"""

import sys
import tempfile
import time
from collections.abc import Sequence

import pandas as pd
from markets import KINDS, market

import foxhunt_jax as fx
from foxhunt_jax.market.synthetic import MARKETS, REFERENCE_CONTRACTS

SEEDS = range(5)


def score(frame: pd.DataFrame, reference: pd.DataFrame, settings: Sequence[str] = ()) -> dict[str, object]:
    """The run's P&L over that of the reference positions, on the same evaluation bars under the same settings."""
    given = {"data.feature_columns": list(frame.columns[6:]), "experience.max_position": REFERENCE_CONTRACTS}
    config = fx.Config.load("default", given).override(settings)
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as out:
        run = fx.train(fx.load_bars(frame, "ES"), config, out=out, progress=False)
        seconds = time.perf_counter() - began
        summary, config, explanation = run.summary, run.config, run.explain()
    windows = [fx.load_bars(frame, "ES", start=fold["eval_start"], end=fold["eval_end"]) for fold in summary["folds"]]
    reference_pnl = sum(fx.backtest(window, reference, config).summary["total_pnl_usd"] for window in windows)
    return {
        "score": summary["total_pnl_usd"] / (reference_pnl or float("nan")),
        "thresholds": summary["baselines"]["forecast_thresholds"] / (reference_pnl or float("nan")),
        "exposure": summary["exposure"],
        "edge": summary["verdict"] == "edge",
        "first_feature": explanation.groupby("feature")["pnl_lost_usd"].sum().idxmax(),
        "seconds": seconds,
    }


if __name__ == "__main__":
    settings = [word for word in sys.argv[1:] if "=" in word]
    names = [word for word in sys.argv[1:] if "=" not in word] or [*MARKETS, *KINDS]
    runs = {(name, seed): score(*market(name, seed), settings) for name in names for seed in SEEDS}
    figures = {"score": ["median", "min"], "thresholds": "median", "exposure": "median", "edge": "sum"}
    by_market = pd.DataFrame.from_dict(runs, orient="index").groupby(level=0, sort=False)
    print(by_market.agg(figures | {"first_feature": set, "seconds": "median"}).round(3).to_string())
