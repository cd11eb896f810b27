"""`foxhunt update` and `foxhunt revert`, as a user types them."""

import shutil

import pandas as pd
import pytest

from tests.deploy import portfolios
from tests.training.runs import following


@pytest.fixture
def later(smoke_run, smoke_frame, tmp_path):
    """Writes a copy of the run, and a file of the 30 bars that follow its last."""
    shutil.copytree(smoke_run.path, tmp_path / "run")
    rows = following(smoke_frame, 30)
    rows.to_csv(tmp_path / "later.csv", index=False)
    return rows


def test_update_then_revert(foxhunt, later):
    fill = later[:1].assign(quantity=2, price=later["open"] + 0.75)
    fill[["timestamp", "quantity", "price"]].to_csv("fills.csv", index=False)
    status, out, _ = foxhunt("update later.csv --run run --fills fills.csv")
    assert status == 0
    assert "that the policies had never seen" in out
    assert "was $75.00, against $25.00 assumed" in out
    assert "Policy 1 trades on its forecast" in out and "It expects the price to go up with signal" in out
    assert "Policy 1 stands" in out

    status, again, _ = foxhunt("update es.parquet later.csv --run run")
    assert (status, again) == (0, out)
    assert "Policy 0 stands" in foxhunt("revert run").out
    assert "Policy 1 stands" in foxhunt("revert run --to 1").out


def test_refusals_change_nothing(foxhunt, later, smoke_frame, tmp_path):
    rewritten = smoke_frame.copy()
    rewritten.loc[[777, 900], "high"] += 0.25
    pd.concat([rewritten, later]).to_parquet("rewritten.parquet")
    refusals = {
        "update rewritten.parquet --run run": f"the bar at {smoke_frame['timestamp'][777]} has another high",
        "update later.csv --run run --set experience.max_position=1": "An update keeps the run's config",
        "update later.csv --run run --fills later.csv": "has no quantity column",
        "revert run": "has never been updated",
    }
    for line, message in refusals.items():
        status, _, err = foxhunt(line)
        assert (status, message in err) == (2, True), err
    assert not (tmp_path / "run" / "updates").exists()


def test_a_portfolios_update_names_the_features_of_the_new_policy(foxhunt, tmp_path_factory, tmp_path):
    shutil.copytree(portfolios.trained_run(tmp_path_factory.getbasetemp()).path, tmp_path / "run")
    portfolios.bars_until(portfolios.LAST_TRAINED + 5).to_parquet("bars.parquet")
    portfolios.TABLES.fx.to_parquet("fx.parquet")

    status, out, _ = foxhunt("update bars.parquet --fx fx.parquet --run run")

    assert status == 0
    assert "Policy 1 trades on a signal that it computes from these features: classic_rule, return, trend," in out
