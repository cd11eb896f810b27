"""Twelve backtests whose results come from a separate implementation of the rule, in exact arithmetic."""

import json
from pathlib import Path

import pandas as pd
import pytest

import foxhunt_jax as fx
from tests.conftest import IS_SLOW

CASES = sorted((Path(__file__).parents[1] / "cases").iterdir())
SHORTEST = ("costs_only", "min_hold")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case_is_right_to_the_hundredth_of_a_cent(case, backend, is_interpreted):
    if is_interpreted and not IS_SLOW and case.name not in SHORTEST:
        pytest.skip("long for Triton's interpreter; set FOXHUNT_TEST_SLOW=1")
    config = fx.Config.load(case / "config.toml")
    result = fx.backtest(
        fx.load_bars(case / "bars.csv", config.instrument), case / "positions.csv", config, backend=backend
    )

    expected = json.loads((case / "expected.json").read_text())
    assert {key: result.summary[key] for key in expected} == expected
    trades = pd.read_csv(case / "expected_trades.csv", parse_dates=["exit_time"])
    assert result.trades[trades.columns].to_dict("list") == trades.to_dict("list")
