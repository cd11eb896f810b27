"""Runs that a release wrote, less their reports. Every later release must open them, so never write them again."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import foxhunt_jax as fx

RUNS = sorted(path.parent for path in (Path(__file__).parents[1] / "stored").glob("*/*/run.json"))
stored_runs = pytest.mark.parametrize("path", RUNS, ids=lambda path: f"{path.parent.name}-{path.name}")


@stored_runs
def test_its_policy_places_the_orders_that_it_did(path):
    study = fx.Run(path).backtest(fx.load_bars(path.parent / "bars.parquet", "ES"))

    assert study.equity["request"].tolist() == pd.read_parquet(f"{path}_requests.parquet")["request"].tolist()


@stored_runs
def test_the_same_command_rebuilds_its_results_from_its_checkpoints(path, tmp_path):
    stored, bars = fx.Run(path), fx.load_bars(path.parent / "bars.parquet", "ES")

    again = fx.train(bars, stored.config, out=shutil.copytree(path, tmp_path / "run"), progress=False)

    assert again.summary["total_pnl_usd"] == stored.summary["total_pnl_usd"]
    for table in ("trades", "train_diag", "eval_diag"):
        pd.testing.assert_frame_equal(getattr(again, table), getattr(stored, table))
