import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import foxhunt_jax as fx
from tests.conftest import IS_SLOW
from tests.training.runs import SMOKETEST, assert_same_run, ctrl_c_after


def summary_in(folder):
    return json.loads(Path(folder, "eval_summary.json").read_text())


def test_a_command_that_has_loaded_triton_ends_with_no_report_of_leaks():
    pytest.importorskip("triton")
    command = [sys.executable, "-c", "import triton; from foxhunt_jax.cli.app import main; main()", "--help"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stderr == ""


def test_help_names_the_commands_without_importing_jax():
    command = [sys.executable, "-X", "importtime", "-m", "foxhunt_jax", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)

    assert all(name in done.stdout for name in ("demo", "inspect", "train", "backtest", "tune"))
    assert "jaxlib" not in done.stderr


def test_inspect_prints_json(foxhunt):
    status, out, _ = foxhunt("inspect es.parquet --json")
    assert (status, json.loads(out)["bars"], json.loads(out)["bar_seconds"]) == (0, 20_000, 60)


def test_train_stops_at_ctrl_c_and_the_command_that_it_prints_finishes_the_run(foxhunt, smoke_run):
    with ctrl_c_after(20):
        stopped = foxhunt(f"train es.parquet --out run {SMOKETEST}")
    resumed = foxhunt(stopped.err.splitlines()[-1].strip().removeprefix("foxhunt"))

    assert (stopped.status, resumed.status) == (130, 0)
    assert "run/report.html" in resumed.out
    assert_same_run(Path("run"), smoke_run.path)


def test_tune_names_its_best_values_and_the_config_to_train_with(foxhunt):
    space = "'tune.space=[{key=\"learner.discount\", choices=[0.9]}]'"

    status, out, _ = foxhunt(f"tune es.parquet --trials 2 --out search {SMOKETEST} --set {space}")

    assert (status, fx.Config.load("search/best.toml").learner.discount) == (0, 0.9)
    assert "learner.discount = 0.9" in out and "--config search/best.toml" in out


def test_backtest_trades_a_file_of_positions(foxhunt, smoke_frame):
    smoke_frame[:1].assign(position=1)[["timestamp", "position"]].to_csv("long.csv", index=False)

    status, *_ = foxhunt("backtest es.parquet --instrument ES --positions long.csv --out out")

    move = smoke_frame["close"].iloc[-1] - smoke_frame["open"][1]
    assert (status, summary_in("out")["total_pnl_usd"]) == (0, 50 * move - 2 * (12.5 + 2.25))


def test_a_backtest_of_a_run_on_its_own_bars_says_so_and_gives_no_verdict(foxhunt, smoke_run):
    status, out, _ = foxhunt(f"backtest es.parquet --run {smoke_run.path} --out out")

    summary = summary_in("out")
    assert (status, summary["verdict"]) == (0, None)
    assert summary["in_sample"].startswith("All of these") and "in sample" in out
    assert pd.read_csv("out/trades.csv")["pnl_usd"].sum() == summary["total_pnl_usd"] > 0


@pytest.mark.parametrize(("days", "has_verdict"), [(100, True), (10, False), (-100, False)])
def test_only_bars_after_a_runs_last_get_a_verdict(days, has_verdict, foxhunt, smoke_run):
    other = fx.named_market("signal", seed=1, length=20_000).bars
    other.assign(timestamp=other["timestamp"] + pd.Timedelta(days=days)).to_parquet("other.parquet")

    status, *_ = foxhunt(f"backtest other.parquet --run {smoke_run.path} --out out")

    summary = summary_in("out")
    assert (status, summary["verdict"] is not None, summary["in_sample"] is None) == (0, has_verdict, has_verdict)


def test_a_backtest_of_a_run_takes_other_costs(foxhunt, smoke_run):
    foxhunt(f"backtest es.parquet --run {smoke_run.path} --out out --set instrument.commission=7")

    trades = pd.read_csv("out/trades.csv")
    assert trades["commission_usd"].sum() == 7 * trades["contracts_traded"].sum() > 0


def test_a_file_beside_a_run_changes_its_own_keys_alone_and_says_which(foxhunt, smoke_run):
    Path("mine.toml").write_text("[instrument]\ncommission = 7")

    _, _, notes = foxhunt(f"backtest es.parquet --run {smoke_run.path} --config mine.toml --out out")

    assert fx.Config.load("out/config.toml") == smoke_run.config.override({"instrument.commission": 7})
    assert "instrument.commission was 2.25 and is now 7.0.\n" in notes


@pytest.mark.parametrize("hours", ["08:30-15:00", "08:30-14:59", "08:30-11:00,12:00-15:10", "all"])
def test_trading_hours_are_flat_overnight_though_the_bars_never_leave_them(hours, foxhunt, smoke_frame, caplog):
    day = smoke_frame.set_index("timestamp").tz_convert("America/Chicago").between_time("08:30", "14:59")
    day.reset_index().to_parquet("day.parquet")
    day.assign(position=1)[["position"]].to_csv("long.csv")

    foxhunt(f"backtest day.parquet --instrument ES --positions long.csv --out x --set experience.trading_hours={hours}")

    assert "trading_hours" not in caplog.text
    assert (len(pd.read_csv("x/trades.csv")) > 1) == (hours != "all")


@pytest.mark.skipif(not IS_SLOW, reason="compiles training for another shape")
def test_the_demo_finds_its_edge(foxhunt):
    assert (foxhunt("demo").status, summary_in("runs/demo")["verdict"]) == (0, "edge")


def test_a_backtest_of_several_strategies_names_the_best(foxhunt):
    Path("many.csv").write_text("timestamp,long,short\n2024-01-01 00:00Z,1,-1\n")

    status, out, _ = foxhunt("backtest es.parquet --positions many.csv --instrument ES --out many")

    table = pd.read_csv("many/sweep.csv", index_col="strategy")["total_pnl_usd"]
    assert (status, summary_in("many")["total_pnl_usd"], table.sum()) == (0, table.max(), -59)
    assert f"The best of 2 strategies is {table.idxmax()!r}" in out
