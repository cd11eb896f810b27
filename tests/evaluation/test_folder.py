"""Backtests into one folder, and the config files that they are given."""

import json

import numpy as np
import pandas as pd
import pytest

import foxhunt_jax as fx
from foxhunt_jax.evaluation.sweep import sweep_daily_pnl
from tests.evaluation.accounts import bars_of, market, plain

BARS, REFERENCE = market("signal", 3000)


def trials_after(positions, out, overrides=None):
    result = fx.backtest(BARS, positions, plain(overrides), out=out)
    written = json.loads((out / "eval_summary.json").read_text())
    assert written == result.study.summary
    return written["evidence"]["trials"]


def test_other_positions_count_as_trials_and_the_same_ones_again_do_not(tmp_path):
    tries = [REFERENCE, -REFERENCE, REFERENCE, np.roll(REFERENCE, 1)]

    assert [trials_after(positions, tmp_path) for positions in tries] == [1, 2, 2, 3]
    assert "3 strategies have been backtested into this folder" in (tmp_path / "report.html").read_text()


def test_other_limits_make_another_trial_and_other_costs_do_not(tmp_path):
    changes = [{}, {"instrument.commission": 1}, {"experience.min_hold_bars": 20}]

    assert [trials_after(REFERENCE, tmp_path, change) for change in changes] == [1, 1, 2]


def test_declared_trials_and_contests_stay_counted(tmp_path):
    assert trials_after(REFERENCE, tmp_path, {"eval.trials": 50}) == 50

    columns = np.column_stack([REFERENCE, -REFERENCE, 0 * REFERENCE])
    results = [fx.best_of(BARS, columns, plain(), out=tmp_path) for _ in range(2)]

    assert [best.backtest.study.evidence.trials for best in results] == [53, 53]
    assert trials_after(-REFERENCE, tmp_path) == 54


def test_a_folder_with_no_record_of_its_tries_counts_the_result_in_it(tmp_path):
    trials_after(REFERENCE, tmp_path, {"eval.trials": 7})
    (tmp_path / "trials.json").unlink()

    assert trials_after(-REFERENCE, tmp_path) == 8


def test_a_backtest_that_fails_while_writing_leaves_every_file_as_it_was(tmp_path, monkeypatch):
    fx.best_of(BARS, np.column_stack([REFERENCE, -REFERENCE]), plain(), out=tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def run_out_of_space(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_parquet", run_out_of_space)
    with pytest.raises(fx.InputError, match=r"equity\.parquet cannot be written: No space left"):
        fx.backtest(BARS, -REFERENCE, plain(), out=tmp_path)

    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("load", [str, fx.Config.load, lambda file: fx.Config.load(file).override({"eval.trials": 2})])
def test_a_file_of_costs_switches_on_no_limit(tmp_path, load):
    (file := tmp_path / "costs.toml").write_text("[instrument]\ncommission = 1\nslippage_ticks = 0\n")
    bars, positions, pnl = bars_of([100, 101, 103, 102]), np.array([10, -10, 0, 0]), 500 - 1000 - 40

    assert fx.backtest(bars, positions, load(file)).summary["total_pnl_usd"] == pnl
    assert fx.sweep(bars, positions, load(file))["total_pnl_usd"].item() == pnl
    assert sweep_daily_pnl(bars, positions, load(file)).to_numpy().sum() == pnl
    assert fx.best_of(bars, positions, load(file)).backtest.summary["total_pnl_usd"] == pnl


def test_the_default_profile_still_brings_its_limits():
    result = fx.backtest(bars_of([100, 101, 103, 102]), [10, -10, 0, 0], fx.Config.load("default"))

    assert result.equity["position"].tolist() == [0, 4, 4, 0]
