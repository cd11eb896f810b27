"""Runs that a release wrote, less their reports. Every later release must open them, so never write them again."""

import json
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import foxhunt_jax as fx
from foxhunt_jax.training import checkpoints, folder

RUNS = sorted(path.parent for path in (Path(__file__).parents[1] / "stored").glob("*/*/run.json"))
stored_runs = pytest.mark.parametrize("path", RUNS, ids=lambda path: f"{path.parent.name}-{path.name}")


@stored_runs
def test_its_policy_places_the_orders_that_it_did(path):
    study = fx.Run(path).backtest(fx.load_bars(path.parent / "bars.parquet", "ES"))

    assert study.equity["request"].tolist() == pd.read_parquet(f"{path}_requests.parquet")["request"].tolist()


@stored_runs
def test_the_same_command_rebuilds_its_results_from_its_checkpoints(path, tmp_path):
    stored, bars = fx.Run(path), fx.load_bars(path.parent / "bars.parquet", "ES")

    again = fx.train(bars, stored.config, out=shutil.copytree(path, tmp_path / "run"), progress=False)

    assert again.summary["total_pnl_usd"] == stored.summary["total_pnl_usd"]
    for table in ("trades", "train_diag", "eval_diag"):
        pd.testing.assert_frame_equal(getattr(again, table), getattr(stored, table))


@pytest.fixture
def theirs(tmp_path):
    """Someone else's run, to tamper with."""
    return shutil.copytree(RUNS[0], tmp_path / "run")


def rewrite_config(run, change):
    manifest = json.loads((run / "run.json").read_text())
    change(manifest["config"])
    (run / "run.json").write_text(json.dumps(manifest))


def test_a_config_from_before_a_key_existed_takes_its_default(theirs):
    rewrite_config(theirs, lambda config: (config.pop("regime"), config["experience"].pop("cooldown_bars")))

    assert (fx.Run(theirs).config.regime.boost, fx.Run(theirs).config.experience.cooldown_bars) == (0.05, 10)


def test_numbers_that_are_no_longer_taken_open_as_the_nearest_that_are(theirs):
    rewrite_config(theirs, lambda config: config["learner"].update(discount=0.99999999, entropy_coefficient=1e-40))

    learner = fx.Run(theirs).config.learner

    assert (learner.discount, learner.entropy_coefficient) == (0.9999999, 1e-30)


def test_a_run_opens_by_any_spelling_of_its_path(theirs):
    assert fx.Run(theirs / ".." / "run").final_state.updates > 0


def test_going_on_with_a_first_releases_run_is_noted(theirs, caplog):
    folder.note_machine(theirs, "xla")

    assert "has run under Foxhunt 0.1.0, and this is xla" in caplog.text


def test_a_damaged_checkpoint_in_orbaxs_layout_is_passed_over_in_one_line(theirs, caplog, capfd):
    chunks = theirs.glob("checkpoints/final/*/state/ocdbt.process_0/d/*")
    max(chunks, key=lambda path: path.stat().st_size).write_bytes(b"")

    with pytest.raises(fx.InputError, match="Every checkpoint"):
        checkpoints.load_latest(theirs / "checkpoints/final")
    assert (len(caplog.text.splitlines()), capfd.readouterr().err) == (1, "")


class Trap:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    "write", [pickle.dump, lambda trap, file: np.savez(file, sha256=np.array([trap]))], ids=["whole", "array"]
)
def test_a_pickle_in_a_checkpoint_is_never_loaded(write, theirs, tmp_path):
    shutil.rmtree(final := theirs / "checkpoints/final")
    (final / "8").mkdir(parents=True)
    with (final / "8" / checkpoints.ARCHIVE).open("wb") as file:
        write(Trap(tmp_path / "ran"), file)

    with pytest.raises(fx.InputError, match="damaged"):
        fx.Run(theirs).backtest(fx.load_bars(RUNS[0].parent / "bars.parquet", "ES"))
    assert not (tmp_path / "ran").exists()


def test_no_module_that_a_run_names_is_imported(theirs, monkeypatch):
    (theirs / "planted.py").write_text("")
    monkeypatch.syspath_prepend(theirs)
    for metadata in theirs.glob("checkpoints/final/*/_CHECKPOINT_METADATA"):
        metadata.write_text(json.dumps({"item_handlers": {"state": "planted.Handler"}}))
    assert fx.Run(theirs).final_state.updates > 0

    rewrite_config(theirs, lambda config: config["network"].update(tower="planted.Tower", build="planted.Tower"))

    with pytest.raises(fx.InputError, match=r"network\.tower cannot be"):
        fx.Run(theirs).backtest(fx.load_bars(RUNS[0].parent / "bars.parquet", "ES"))
    assert "planted" not in sys.modules
