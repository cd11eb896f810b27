from pathlib import Path

import pytest

from tests.conftest import HAS_GPU

TRAIN = "train es.parquet --instrument ES --out out"
RUN = "backtest es.parquet --run run --out out"
REFUSALS = {
    "train missing.csv --instrument ES --out out": "missing.csv",
    "train no_close.csv --instrument ES --out out": "close",
    "train no_number.csv --instrument ES --out out": "oops",
    "train short.csv --instrument ES --out out": "too few for 3 folds",
    "train es.parquet --out out": "instrument",
    "train es.parquet --instrument ES --out short.csv": "cannot be written",
    "train es.parquet --instrument ES --out .": "not a run",
    f"{TRAIN} --set train.fold=2": "The nearest is train.folds",
    f"{TRAIN} --set train.folds=0": "The nearest valid value is 1",
    f"{TRAIN} --set learner.discount=nan": "learner.discount",
    f"{TRAIN} --set ppo.minibatches=7": "must divide",
    f"{TRAIN} --set data.feature_columns=signl": "nearest is 'signal'",
    f"{TRAIN} --config missing.toml": "missing.toml",
    f"{TRAIN} --backend cuda": "no such back end",
    f"{TRAIN} --set train.total_steps=1000000000000 --set learner.rollout_bars=1": "Lower it",
    f"{TRAIN} --devices-per-job 7": "cannot have 7 devices",
    f"{TRAIN} --coordinator localhost": "has no port",
    "tune es.parquet --instrument ES --out out --trials 0": "at least 1",
    "tune es.parquet --instrument ES --out run --trials 2": "results of `train`",
    "tune es.parquet --instrument ES --out out --trials 2 --set learner.episode_bars=32 --config smoketest": "half an",
    "backtest es.parquet --instrument ES --out out": "either --positions FILE or --run DIR",
    "backtest es.parquet --run . --out out": "not a run",
    "backtest es.parquet --run run --out run": "holds a training run",
    "backtest short.csv --run run --out out --end '2024-01-01 00:30Z'": "to warm up",
    f"{RUN} --instrument NQ": "the config is for ES",
    f"{RUN} --set data.resample=5min": "trained on bars of 60 s",
    f"{RUN} --set network.width=8": "network cannot differ",
    f"{RUN} --set eval.mode=online": "does not learn in a backtest",
} | ({} if HAS_GPU else {f"{TRAIN} --backend triton": "no NVIDIA GPU"})


@pytest.fixture
def bad_files(foxhunt, smoke_frame, smoke_run):
    short = smoke_frame[:200]
    short.to_csv("short.csv", index=False)
    short.drop(columns="close").to_csv("no_close.csv", index=False)
    short.assign(high=short["high"].astype(str).mask(short.index == 7, "oops")).to_csv("no_number.csv", index=False)
    Path("run").symlink_to(smoke_run.path)


@pytest.mark.parametrize("line", REFUSALS)
@pytest.mark.usefixtures("bad_files")
def test_bad_input_exits_2_with_one_message_and_writes_nothing(line, foxhunt):
    status, out, err = foxhunt(line)

    (message,) = (text for text in err.splitlines() if not text.startswith("Note: "))
    assert (status, out) == (2, "")
    assert message.startswith("Error: ") and REFUSALS[line] in message
    assert not Path("out").exists()
