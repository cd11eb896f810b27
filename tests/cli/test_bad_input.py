from pathlib import Path

import pytest

from tests.conftest import HAS_GPU

TRAIN = "train es.parquet --instrument ES --out out"
RUN = "backtest es.parquet --run run --out out"
ODD_COLUMNS = "train odd.csv --instrument ES --out out"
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
    f"{TRAIN} --set data.forecast_column=signl": "nearest is 'signal'. Correct data.forecast_column",
    f"{ODD_COLUMNS} --set data.feature_columns=word": "A column that data.feature_columns names must hold numbers",
    f"{ODD_COLUMNS} --set data.forecast_column=word": "A column that data.forecast_column names must hold numbers",
    f"{ODD_COLUMNS} --set data.feature_columns=blank": "'blank' is empty in all of the bars",
    f"{ODD_COLUMNS} --set data.forecast_column=blank": "take it out of data.forecast_column",
    f"{TRAIN} --with missing.csv": "missing.csv does not exist",
    f"{TRAIN} --with old.csv": "old.csv does not overlap the bars",
    f"{TRAIN} --with words.csv": "words.csv has no column of numbers",
    f"{TRAIN} --with short.csv": "short.csv ends early",
    f"{TRAIN} --with es.parquet --with es.parquet": "which the bars have already",
    f"{TRAIN} --with es.parquet,dealy=1d": "The nearest is delay",
    f"{TRAIN} --with es.parquet,delay=soon": "not a span of time",
    f"{TRAIN} --with es.parquet,columns=retrun": "the nearest is 'return'",
    f"{RUN} --with es.parquet": "run reads no joined column",
    "backtest es.parquet --positions short.csv --with es.parquet --out out": "--positions reads none",
    "compare run --out out": "at least two folders",
    "compare run ./run --out out": "given twice",
    "compare run missing --out out": "missing does not exist",
    "compare run short.csv --out out": "short.csv is not a folder",
    "compare run . --out out": "neither a run nor a backtest",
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
    short.assign(word="up", blank=None).to_csv("odd.csv", index=False)
    Path("old.csv").write_text("date,vix\n2019-01-02,23.2\n2019-01-03,25.5\n")
    Path("words.csv").write_text("date,mood\n2024-01-02,calm\n2024-01-03,wild\n")
    Path("run").symlink_to(smoke_run.path)


@pytest.mark.parametrize("line", REFUSALS)
@pytest.mark.usefixtures("bad_files")
def test_bad_input_exits_2_with_one_message_and_writes_nothing(line, foxhunt):
    status, out, err = foxhunt(line)

    (message,) = (text for text in err.splitlines() if not text.startswith("Note: "))
    assert (status, out) == (2, "")
    assert message.startswith("Error: ") and REFUSALS[line] in message
    assert not Path("out").exists()
