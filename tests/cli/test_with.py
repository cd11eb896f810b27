import json

import pytest

import foxhunt_jax as fx

SMOKETEST = "--instrument ES --config smoketest --set train.total_steps=2048"


@pytest.fixture
def files(foxhunt, smoke_frame):
    smoke_frame[:4000].drop(columns=["signal", "decoy"]).to_csv("es.csv", index=False)
    other = fx.named_market("noise", seed=1, length=4000).bars
    other.drop(columns=["signal", "decoy"]).to_csv("nq.csv", index=False)


@pytest.mark.usefixtures("files")
def test_inspect_says_how_a_joined_file_was_read(foxhunt):
    read_as = "4,000 bars of 1min, stamped at their open in UTC, each known once it has closed"

    joined = json.loads(foxhunt("inspect es.csv --with nq.csv --json").out)["joined"]

    assert joined == [{"files": "nq.csv", "read_as": read_as, "columns": ["nq.return", "nq.volume"]}]
    assert f"nq.csv: {read_as}" in foxhunt("inspect es.csv --with nq.csv").out


@pytest.mark.usefixtures("files")
def test_a_run_records_its_joined_columns_and_asks_for_them_again(foxhunt):
    assert foxhunt(f"train es.csv --with nq.csv {SMOKETEST} --out run").status == 0
    assert fx.Run("run").config.data.joined_columns == ("nq.return", "nq.volume")

    assert foxhunt("backtest es.csv --with nq.csv --run run --out again").status == 0
    for line in ("backtest es.csv --run run --out out", "train es.csv --config run/config.toml --out out"):
        status, _, err = foxhunt(line)
        assert status == 2
        assert "needs the joined columns nq.return, nq.volume" in err and "--with FILE,name=nq" in err

    status, _, err = foxhunt("backtest es.csv --with nq.csv --with nq.csv,name=ym --run run --out out")
    assert status == 2
    assert "run reads only nq.return, nq.volume" in err


@pytest.mark.usefixtures("files")
def test_a_search_hands_its_joined_columns_on(foxhunt):
    assert foxhunt(f"tune es.csv --with nq.csv,columns=return {SMOKETEST} --trials 1 --out search").status == 0
    assert fx.Config.load("search/best.toml").data.joined_columns == ("nq.return",)
