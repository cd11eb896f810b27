import dataclasses
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from rich.console import Console

import foxhunt_jax as fx
from foxhunt_jax.cli.summary_view import show
from foxhunt_jax.evaluation.study import Study
from foxhunt_jax.storage import files
from tests.evaluation.accounts import FREE, bars_of, plain, walk_forward

FILES = {"eval_summary.json", "trades.csv", "equity.parquet", "report.html"}


@pytest.fixture(scope="module")
def study():
    """One contract loses $100 in the first fold and $200 in the second. The other seed holds two."""
    config = plain(FREE | {"experience.initial_capital": 1000})
    return walk_forward(bars_of([100, 99, 98, 150, 148, 146]), [[1] * 6, [2] * 6], config)


@pytest.fixture(scope="module")
def backtest():
    return fx.backtest(bars_of([100, 101]), np.array([1, 1]), plain())


def test_dollars_add_up_over_folds_and_are_averaged_over_seeds(study):
    summary = study.summary
    assert [seed["total_pnl_usd"] for seed in summary["seeds"]] == [-300, -600]
    assert [fold["total_pnl_usd"] for fold in summary["folds"]] == [-150, -300]
    assert (summary["total_pnl_usd"], summary["n_trades"]) == (-450, 2)
    assert summary["spread"]["seed_pnl_usd"] == approx({"min": -600, "max": -300, "std": 212.132034})


def test_a_drawdown_runs_on_through_a_fold_boundary(study):
    assert study.summary["seeds"][0]["max_drawdown"] == approx(1 - 0.9 * 0.8)


def test_a_day_that_two_folds_share_is_one_day(study):
    assert list(study.tracks[0].daily_pnl) == [-300]


def test_a_missing_segment_is_refused(study):
    with pytest.raises(ValueError, match="one segment for each fold and seed"):
        Study(study.segments[1:], study.config)


def test_a_saved_study_is_strict_json_with_every_trade(study, tmp_path):
    study.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == FILES
    assert json.loads((tmp_path / "eval_summary.json").read_text(), parse_constant=pytest.fail) == study.summary
    trades = pd.read_csv(tmp_path / "trades.csv")
    assert trades[["fold", "seed", "pnl_usd"]].values.tolist() == [
        [0, 0, -100],
        [0, 1, -200],
        [1, 0, -200],
        [1, 1, -400],
    ]
    assert len(pd.read_parquet(tmp_path / "equity.parquet")) == 12


def test_a_backtest_saves_its_resolved_config_and_may_replace_itself(backtest, tmp_path):
    backtest.save(tmp_path)
    backtest.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == FILES | {"config.toml", "trials.json", ".lock"}
    assert fx.Config.load(tmp_path / "config.toml").instrument.commission == 2.25
    assert "fold" not in pd.read_csv(tmp_path / "trades.csv")


@pytest.mark.parametrize("name", ["train_diag.jsonl", "trades.csv", "config.toml", "notes.txt"])
def test_a_backtest_refuses_a_folder_of_other_files(backtest, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(fx.InputError, match="new or empty folder"):
        backtest.save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_failed_write_leaves_the_old_file_whole(tmp_path):
    def run_out_of_space(draft):
        draft.write_text("ha")
        raise OSError(28, "No space left on device")

    files.write_text(tmp_path / "a", "whole")
    with pytest.raises(fx.InputError, match="No space left"):
        files.write_atomically(tmp_path / "a", run_out_of_space)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_names_that_look_like_formulas_stay_text_in_csv(tmp_path):
    bars = bars_of([100, 100, 100])
    table = fx.sweep(bars, pd.DataFrame({"=cmd()": [1, 1, 1], "@sum": [0, 0, 0], "<script>": [0, 0, 0]}))
    files.write_csv(tmp_path / "sweep.csv", table[["total_pnl_usd"]].rename(columns={"total_pnl_usd": "+pnl"}))
    assert (tmp_path / "sweep.csv").read_text().split() == [
        "strategy,'+pnl",
        "'=cmd(),-29.5",
        "'@sum,0.0",
        "<script>,0.0",
    ]


def test_the_terminal_names_the_back_end_and_shows_brackets_as_typed(study):
    console = Console(file=io.StringIO(), width=100)
    show(dataclasses.replace(study, in_sample="Trained on [red]bars[/blue].csv."), console)
    text = console.file.getvalue()
    assert text.startswith("No verdict: in sample")
    assert "[red]bars[/blue].csv" in text
    assert study.summary["backend"] in text


def test_a_notebook_gets_tables_and_a_plot(study, backtest):
    assert "<td>−$450.00</td>" in study._repr_html_()
    assert "<td>$20.50</td>" in backtest._repr_html_()
    assert backtest.plot().data[-1].y[-1] == 20.5


def test_backtests_and_sweeps_import_neither_the_report_nor_plotly():
    code = "import sys, foxhunt_jax as fx; fx.backtest, fx.sweep; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"plotly", "foxhunt_jax.evaluation.report", "scipy.signal", "orbax"} & set(modules)
