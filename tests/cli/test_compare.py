import json
from pathlib import Path

import pytest

import foxhunt_jax as fx


@pytest.fixture
def backtests(foxhunt):
    reference = fx.named_market("signal", length=20_000).reference
    reference.to_csv("good.csv", index=False)
    reference.assign(position=-reference["position"]).to_csv("bad.csv", index=False)
    options = "--instrument ES --set eval.null_shifts=99"
    foxhunt(f"backtest es.parquet {options} --positions good.csv --out [good]")
    foxhunt(f"backtest es.parquet {options} --positions bad.csv --set instrument.commission=1 --out bad")


@pytest.mark.usefixtures("backtests")
def test_compare_prints_the_test_the_figures_and_the_config_and_writes_a_page(foxhunt):
    status, out, _ = foxhunt("compare bad [good] --out page.html")
    summary = json.loads(foxhunt("compare bad [good] --json").out)

    lines = [line.split() for line in out.splitlines()]
    assert status == 0 and out.startswith("[good] is ahead, and shows an edge")
    assert ["Folder", "bad", "[good]"] in lines and ["instrument.commission", "1.0", "2.25"] in lines
    assert Path("page.html").exists()
    assert (summary["best"], summary["is_better"], summary["is_edge"], summary["trials"]) == ("[good]", True, True, 2)
