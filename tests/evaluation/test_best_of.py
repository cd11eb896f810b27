import json

import numpy as np
import pandas as pd

import foxhunt_jax as fx

MARKET = fx.named_market("signal", length=20_000)
BARS = fx.load_bars(MARKET.bars, "ES")


def test_the_winner_is_judged_as_the_best_of_all_and_its_name_stays_text(tmp_path):
    knowing = MARKET.reference["position"]
    positions = MARKET.reference[["timestamp"]].assign(**{"flat": 0, "=cmd()": knowing, "backward": -knowing})

    best = fx.best_of(BARS, positions, out=tmp_path)

    summary, table = json.loads((tmp_path / "eval_summary.json").read_text()), pd.read_csv(tmp_path / "sweep.csv")
    assert (best.winner, summary["evidence"]["trials"], best.overfitting_probability) == ("=cmd()", 3, 0)
    assert table["strategy"].tolist() == ["flat", "'=cmd()", "backward"]
    assert table["total_pnl_usd"][1] == summary["total_pnl_usd"] == fx.backtest(BARS, knowing).summary["total_pnl_usd"]


def test_the_luckiest_of_many_random_strategies_gets_no_edge():
    positions = np.random.default_rng(0).integers(-1, 2, (100, 300)).repeat(211, axis=0)[:20_000]
    free = fx.Config.load("plain", {"instrument.commission": 0, "instrument.slippage_ticks": 0})

    best = fx.best_of(fx.load_bars(fx.named_market("noise", length=20_000).bars, "ES"), positions, free)

    assert best.backtest.summary["total_pnl_usd"] > 0
    assert best.backtest.study.verdict.answer == "no_edge"
