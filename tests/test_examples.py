import re
import runpy
import sys
from pathlib import Path

import pytest

import foxhunt_jax as fx
from tests.deploy.markets import two_contracts, untrained_run


@pytest.fixture
def example(monkeypatch, capsys):
    def printed(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(Path(__file__).parents[1] / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return printed


def dollars(printed):
    return [int(amount) for amount in re.findall(r"(-?\d+) dollars", printed)]


def test_the_replayed_feed_ends_with_the_policy_knowing_the_brokers_position(example, tmp_path):
    (rows := two_contracts()).to_parquet(tmp_path / "es.parquet")
    printed = example("replayed_feed.py", untrained_run(tmp_path / "run", rows).path, tmp_path / "es.parquet")
    assert re.search(r"holds (-?\d)\..*2024-03-13 22:00:00 UTC.*from \1\. Equity: \$(?!250,000)", printed, re.DOTALL)


def test_a_learner_of_ones_own_finds_the_edge(example):
    assert dollars(example("own_learner.py"))[0] > 5000


def test_a_run_trains_and_trades_with_parts_of_ones_own(example, tmp_path):
    assert "in the bar that opens at 2024-01-14 21:20:00 UTC" in example("own_parts.py", tmp_path)
    assert fx.Run(tmp_path).summary["total_pnl_usd"] > 0


def test_stable_baselines_trains_on_one_account_and_finds_the_edge_on_many(example):
    pytest.importorskip("stable_baselines3")
    _, on_many, reference = dollars(example("stable_baselines.py"))
    assert reference == 4880
    assert on_many > reference / 2
