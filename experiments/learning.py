"""How much of a known edge a learner earns out of sample: python learning.py [MARKET...] [section.key=value...]

With no market named it runs them all. Settings go over the defaults, as in `train.agent=dqn`. A market's name can also
be a file of ES bars, which are then mirrored at random so that they hold no edge.
"""

import sys
import tempfile
import time
from collections.abc import Sequence

import numpy as np
import pandas as pd
from markets import KINDS, market

import foxhunt_jax as fx
from foxhunt_jax.market.synthetic import MARKETS, REFERENCE_CONTRACTS, SyntheticMarket

SEEDS = range(5)


# Markets whose costs or limits reward more than a good forecast, with the settings that make them so.
CONSTRAINED = {
    "wide_spread": ("signal", ["instrument.slippage_ticks=6", "experience.order_types=market,limit"]),
    "short_hours": ("signal", ["instrument.slippage_ticks=3", "experience.trading_hours=08:30-09:30"]),
}


def mirrored(file: str, seed: int) -> SyntheticMarket:
    """Each bar is turned upside down or not, by a coin. Volatility, volume and hours stay real."""
    bars = fx.load_bars(file, "ES").to_frame(rolls=False)
    last_close = bars["close"].shift().fillna(bars["open"])
    moves = bars[["open", "high", "low", "close"]].sub(last_close, axis=0)
    is_turned = np.random.default_rng(seed).random((len(bars), 1)) < 0.5
    moves[:] = np.where(is_turned, -moves[["open", "low", "high", "close"]], moves)
    start = last_close.iloc[0] + moves["close"].cumsum().shift(fill_value=0)
    frame = moves.add(start, axis=0).assign(volume=bars["volume"]).rename_axis("timestamp").reset_index()
    return SyntheticMarket(frame, frame[["timestamp"]].assign(position=0))


def score_named(name: str, seed: int, settings: Sequence[str] = ()) -> dict[str, object]:
    if name in CONSTRAINED:
        name, constraints = CONSTRAINED[name]
        settings = [*constraints, *settings]
    return score(*(market(name, seed) if name in (*MARKETS, *KINDS) else mirrored(name, seed)), settings)


def _largest(totals: pd.Series) -> str | None:
    return totals.idxmax() if len(totals) else None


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
        "pnl_usd": summary["total_pnl_usd"],
        "thresholds_usd": summary["baselines"]["forecast_thresholds"],
        "exposure": summary["exposure"],
        "edge": summary["verdict"] == "edge",
        "first_feature": explanation[explanation["found"] != ""]
        .groupby("feature")["pnl_lost_usd"]
        .sum()
        .pipe(_largest),
        "seconds": seconds,
    }


if __name__ == "__main__":
    settings = [word for word in sys.argv[1:] if "=" in word]
    names = [word for word in sys.argv[1:] if "=" not in word] or [*MARKETS, *KINDS, *CONSTRAINED]
    runs = {(name, seed): score_named(name, seed, settings) for name in names for seed in SEEDS}
    figures = {"pnl_usd": "median", "thresholds_usd": "median"}
    figures |= {"score": ["median", "min"], "thresholds": "median", "exposure": "median", "edge": "sum"}
    by_market = pd.DataFrame.from_dict(runs, orient="index").groupby(level=0, sort=False)
    print(by_market.agg(figures | {"first_feature": set, "seconds": "median"}).round(3).to_string())
