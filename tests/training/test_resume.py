import json
import random
import shutil
import sys

import jax
import numpy as np
import pytest

import foxhunt_jax as fx
from experiments import kills
from experiments.kills import Trigger
from foxhunt_jax.storage import checkpoints, folder, orbax_store
from foxhunt_jax.training import job
from tests.conftest import HAS_GPU
from tests.training.runs import (
    SMOKETEST,
    assert_same_run,
    copy_of,
    ctrl_c_after,
    no_file_over,
    saved,
    train,
    upside_down_from,
)

pytestmark = pytest.mark.usefixtures("one_job_at_a_time")


def test_a_finished_run_trains_nothing_again(run, smoke_bars, tmp_path):
    out = copy_of(run, tmp_path)

    with ctrl_c_after(0):
        train(smoke_bars, run.config, out)

    assert_same_run(out, run.path)


def test_ctrl_c_loses_no_work_and_changes_no_bit(run, smoke_bars, tmp_path):
    for chunks in (3, 8, 9):  # before the first checkpoint, between two, and in the next fold
        with ctrl_c_after(chunks), pytest.raises(KeyboardInterrupt):
            train(smoke_bars, run.config, tmp_path)
    with ctrl_c_after(3 * 16 - 20):
        train(smoke_bars, run.config, tmp_path)

    assert_same_run(tmp_path, run.path)


def test_a_warm_started_run_resumes_to_the_same_bits(smoke_bars, smoke_config, tmp_path):
    config = smoke_config.override({"train.warm_start": True})
    with ctrl_c_after(16), pytest.raises(KeyboardInterrupt):
        train(smoke_bars, config, tmp_path / "broken")

    resumed = train(smoke_bars, config, tmp_path / "broken")
    unbroken = train(smoke_bars, config, tmp_path / "whole")

    assert_same_run(resumed.path, unbroken.path)


@pytest.mark.skipif(HAS_GPU, reason="only a CPU repeats every bit")
def test_sigkill_in_a_checkpoint_in_training_and_among_the_results_changes_no_bit(smoke_run, smoke_file, tmp_path):
    command = [sys.executable, "-m", "foxhunt_jax", "train", str(smoke_file), *SMOKETEST.split()]
    triggers = [
        Trigger("checkpoints/*/8*", 1, 0),
        Trigger("train_diag.jsonl", 4, 0.01),
        Trigger("*eval_diag.jsonl*", 1, 0),
    ]

    phases = list(kills.kill_and_resume(command, tmp_path, triggers, random.Random(0)))

    assert len(phases) == 3
    assert_same_run(tmp_path, smoke_run.path)


def largest_file(checkpoint):
    return max((path for path in checkpoint.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size)


def flip_bits(path):
    data = bytearray(path.read_bytes())
    middle = slice(len(data) // 2, len(data) // 2 + 8)
    data[middle] = bytes(byte ^ 1 for byte in data[middle])
    path.write_bytes(data)


@pytest.mark.parametrize("damage", [flip_bits, lambda path: path.write_bytes(b""), lambda path: path.unlink()])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(damage, tmp_path, caplog):
    weights = np.random.default_rng(0).integers(2**32, size=9999, dtype="u4")
    for step in (1, 2):
        checkpoints.save(tmp_path, step, {"step": step, "weights": weights})
    damage(largest_file(tmp_path / "2"))

    assert checkpoints.load_latest(tmp_path)["step"] == 1
    assert "is damaged" in caplog.text


def test_training_mends_a_damaged_newest_checkpoint(smoke_run, smoke_bars, tmp_path):
    out = copy_of(smoke_run, tmp_path)
    flip_bits(largest_file(out / "checkpoints/seed0-fold1/16"))

    assert_same_run(train(smoke_bars, smoke_run.config, out).path, smoke_run.path)


def test_a_fold_with_only_damaged_checkpoints_is_refused(smoke_run, smoke_bars, tmp_path):
    out = copy_of(smoke_run, tmp_path)
    for checkpoint in (out / "checkpoints/seed0-fold0").glob("[0-9]*"):
        largest_file(checkpoint).unlink()

    with pytest.raises(fx.InputError, match=r"Every checkpoint in .*seed0-fold0 is damaged"):
        train(smoke_bars, smoke_run.config, out)


def test_a_save_that_ctrl_c_lands_in_is_made_again(smoke_run, smoke_bars, tmp_path, monkeypatch):
    def interrupted_once(path, _):
        monkeypatch.undo()
        (path / "half").mkdir(parents=True)
        raise KeyboardInterrupt

    monkeypatch.setattr(orbax_store, "write", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        train(smoke_bars, smoke_run.config, tmp_path)

    assert [path.name for path in tmp_path.glob("checkpoints/*/*")] == ["8"]
    assert len(saved(tmp_path)["seed0-fold0"]["log-steps"]) == 8


def test_a_full_disk_gives_one_message_and_leaves_the_last_checkpoint_usable(smoke_run, smoke_bars, tmp_path, capfd):
    with ctrl_c_after(9), pytest.raises(KeyboardInterrupt):
        train(smoke_bars, smoke_run.config, tmp_path)

    # First the log has no room for a whole row, and then a checkpoint has none.
    for room, name in [((tmp_path / "train_diag.jsonl").stat().st_size + 9, "train_diag.jsonl"), (12_000, "fold0/16")]:
        with no_file_over(room), pytest.raises(fx.InputError, match=f"{name} cannot be written: File too large"):
            train(smoke_bars, smoke_run.config, tmp_path)

    assert [path.name for path in sorted(tmp_path.glob("checkpoints/*/*"))] == ["8", "9"]
    assert fx.Run(tmp_path).train_diag.equals(smoke_run.train_diag[:15])
    assert capfd.readouterr().err == ""
    assert_same_run(train(smoke_bars, smoke_run.config, tmp_path).path, smoke_run.path)


def test_the_training_log_can_be_followed_and_a_crash_doubles_no_row(smoke_run, smoke_bars, tmp_path):
    for chunks, rows in [(11, 11), (10, 18)]:
        with ctrl_c_after(chunks), pytest.raises(KeyboardInterrupt):
            train(smoke_bars, smoke_run.config, tmp_path)
        shutil.rmtree(tmp_path / "checkpoints/seed0-fold0/11", ignore_errors=True)  # a crash would not have saved it

        assert lines_of(tmp_path) == lines_of(smoke_run.path)[:rows]


def lines_of(run_path):
    return (run_path / "train_diag.jsonl").read_text().splitlines()


def test_going_on_with_another_back_end_is_noted_and_recorded(smoke_run, smoke_bars, tmp_path, caplog):
    out = copy_of(smoke_run, tmp_path)
    train(smoke_bars, smoke_run.config, out)
    assert caplog.text == ""

    folder.note_machine(out, "xla")

    first, second = folder.read_manifest(out)["ran_on"]
    assert (first.split()[0], second.split()[0]) == (smoke_run.summary["backend"], "xla")
    assert f"has run under {first}, and this is {second}" in caplog.text


def test_resuming_clears_a_killed_commands_drafts_and_keeps_the_users_files(smoke_run, smoke_bars, tmp_path):
    out = copy_of(smoke_run, tmp_path)
    for name in (".trades.csv.123", ".notes.txt.1", "config.toml"):
        (out / name).write_text("# mine")

    train(smoke_bars, smoke_run.config, out)

    assert not (out / ".trades.csv.123").exists()
    assert (out / ".notes.txt.1").read_text() == (out / "config.toml").read_text() == "# mine"


def test_another_config_is_refused_by_name_even_if_it_is_the_folders_own_edited(smoke_run, smoke_bars, tmp_path):
    out = copy_of(smoke_run, tmp_path)
    edited = out / "config.toml"
    edited.write_text(edited.read_text().replace("min_hold_bars = 3", "min_hold_bars = 4"))

    with pytest.raises(fx.InputError, match=r"another config: experience\.min_hold_bars was 3 and is now 4\."):
        train(smoke_bars, edited, out)


def test_other_bars_are_refused(smoke_run, smoke_frame, tmp_path):
    with pytest.raises(fx.InputError, match="other bars: sha256 was"):
        train(upside_down_from(smoke_frame, 19_999), smoke_run.config, copy_of(smoke_run, tmp_path))


@pytest.mark.parametrize("name", ["notes.txt", "config.toml", "run.json"])
def test_a_folder_that_holds_something_else_is_left_as_it_is(name, smoke_bars, smoke_config, tmp_path):
    (tmp_path / name).write_text('{"format": 1}')

    with pytest.raises(fx.InputError, match="not a run"):
        train(smoke_bars, smoke_config, tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: '{"format": 1}'}


def test_a_second_command_on_a_folder_is_refused(smoke_bars, smoke_config, tmp_path):
    with folder.alone_with(tmp_path, tmp_path / ".lock"), pytest.raises(fx.InputError, match="Another command"):
        train(smoke_bars, smoke_config, tmp_path)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": folder.FORMAT + 1}))

    with pytest.raises(fx.InputError, match="Upgrade"):
        fx.Run(tmp_path)


def with_nan_weights(state):
    weights = jax.tree.map(lambda leaf: leaf * np.nan, state.learner.weights)
    return state._replace(learner=state.learner._replace(weights=weights))


def with_endless_variance(state):
    popart = state.carried.popart._replace(variance=np.float32(np.inf))
    return state._replace(carried=state.carried._replace(popart=popart))


def out_of_memory(_):
    raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")


@pytest.mark.parametrize(
    ("fault", "message"),
    [(with_nan_weights, "diverged"), (with_endless_variance, "scale of its returns"), (out_of_memory, "out of memory")],
)
def test_a_fault_stops_training_before_it_is_saved(fault, message, smoke_run, smoke_bars, tmp_path, monkeypatch):
    def faulty(params, state, *rest, real=job.train_until):
        return real(params, fault(state) if state.updates > 30 else state, *rest)

    monkeypatch.setattr(job, "train_until", faulty)

    with pytest.raises(fx.InputError, match=message):
        train(smoke_bars, smoke_run.config, tmp_path)
    earlier = shutil.copytree(smoke_run.path / "checkpoints/seed0-fold0/8", tmp_path / "earlier/8").parent
    np.testing.assert_equal(saved(tmp_path), {"seed0-fold0": checkpoints.load_latest(earlier)})


def test_a_run_whose_weights_are_not_finite_never_trades(smoke_run, smoke_bars, tmp_path):
    out = copy_of(smoke_run, tmp_path)
    checkpoints.save(out / "checkpoints/final", 16, {"state": with_nan_weights(smoke_run.final_state)})

    with pytest.raises(fx.InputError, match="not finite"):
        fx.Run(out).backtest(smoke_bars)


def test_an_unfinished_run_has_no_policy(smoke_run, smoke_bars, tmp_path):
    out = copy_of(smoke_run, tmp_path)
    shutil.rmtree(out / "checkpoints/final/16")

    with pytest.raises(fx.InputError, match="not finished"):
        fx.Run(out).backtest(smoke_bars)
