import json
import shutil
import signal
import subprocess
import sys
import threading
import time

import jax
import numpy as np
import pytest

import foxhunt_jax as fx
from foxhunt_jax.training import checkpoints, folder, job
from tests.training.runs import SMOKETEST, assert_same_run, copy_of, ctrl_c_after, saved, train, upside_down_from


def test_a_finished_run_trains_nothing_again(run, smoke_bars, tmp_path):
    with ctrl_c_after(0):
        train(smoke_bars, run.config, out := copy_of(run, tmp_path))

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

    assert_same_run(*(train(smoke_bars, config, tmp_path / name).path for name in ("broken", "whole")))


def test_sigkill_inside_a_checkpoint_changes_no_bit(smoke_run, smoke_file, smoke_bars, tmp_path):
    command = [sys.executable, "-m", "foxhunt_jax", "train", smoke_file, "--out", tmp_path, *SMOKETEST.split()]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not any(tmp_path.glob("checkpoints/seed0-fold0/16*")):
            time.sleep(0.002)
        process.kill()

    assert process.returncode == -signal.SIGKILL
    assert not (tmp_path / "trades.csv").exists()
    assert_same_run(train(smoke_bars, smoke_run.config, tmp_path).path, smoke_run.path)


def largest_file(checkpoint):
    return max((path for path in checkpoint.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size)


def flip_bits(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 8] = bytes(byte ^ 1 for byte in data[len(data) // 2 :][:8])
    path.write_bytes(data)


@pytest.mark.parametrize("damage", [flip_bits, lambda path: path.write_bytes(b""), lambda path: path.unlink()])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(damage, tmp_path, caplog):
    for step in (1, 2):
        checkpoints.save(
            tmp_path, step, {"step": step, "weights": np.random.default_rng(0).integers(2**32, size=9999, dtype="u4")}
        )
    damage(largest_file(tmp_path / "2"))

    assert checkpoints.load_latest(tmp_path)["step"] == 1
    assert "is damaged" in caplog.text


def test_training_mends_a_damaged_newest_checkpoint(smoke_run, smoke_bars, tmp_path):
    flip_bits(largest_file((out := copy_of(smoke_run, tmp_path)) / "checkpoints/seed0-fold1/16"))

    assert_same_run(train(smoke_bars, smoke_run.config, out).path, smoke_run.path)


def test_a_fold_with_only_damaged_checkpoints_is_refused(smoke_run, smoke_bars, tmp_path):
    for checkpoint in ((out := copy_of(smoke_run, tmp_path)) / "checkpoints/seed0-fold0").glob("[0-9]*"):
        largest_file(checkpoint).unlink()

    with pytest.raises(fx.InputError, match=r"Every checkpoint in .*seed0-fold0 is damaged"):
        train(smoke_bars, smoke_run.config, out)


def test_a_save_that_ctrl_c_lands_in_is_finished(tmp_path, monkeypatch):
    def interrupted(*arguments, real=checkpoints.ocp.save, **options):
        time.sleep(0.1)  # until the caller waits
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        real(*arguments, **options)

    monkeypatch.setattr(checkpoints.ocp, "save", interrupted)
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)  # a background job ignores SIGINT itself
    with pytest.raises(KeyboardInterrupt):
        checkpoints.save(tmp_path, 1, {"step": 1})
    signal.signal(signal.SIGUSR1, before)

    assert checkpoints.load_latest(tmp_path)["step"] == 1


def test_a_full_disk_leaves_the_last_checkpoint_usable(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    checkpoints.save(tmp_path, 1, {"step": 1})
    monkeypatch.setattr(checkpoints.ocp, "save", full)

    with pytest.raises(fx.InputError, match="No space left"):
        checkpoints.save(tmp_path, 2, {"step": 2})
    assert checkpoints.load_latest(tmp_path)["step"] == 1


def test_another_config_is_refused_by_name_even_if_it_is_the_folders_own_edited(smoke_run, smoke_bars, tmp_path):
    edited = (out := copy_of(smoke_run, tmp_path)) / "config.toml"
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
    with folder.alone_in(tmp_path), pytest.raises(fx.InputError, match="Another command"):
        train(smoke_bars, smoke_config, tmp_path)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": folder.FORMAT + 1}))

    with pytest.raises(fx.InputError, match="Upgrade"):
        fx.Run(tmp_path)


def with_nan_weights(state):
    weights = jax.tree.map(lambda leaf: leaf * np.nan, state.learner.weights)
    return state._replace(learner=state.learner._replace(weights=weights))


def out_of_memory(_):
    raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")


@pytest.mark.parametrize(("fault", "message"), [(with_nan_weights, "diverged"), (out_of_memory, "out of memory")])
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
    shutil.rmtree((out := copy_of(smoke_run, tmp_path)) / "checkpoints/final/16")

    with pytest.raises(fx.InputError, match="not finished"):
        fx.Run(out).backtest(smoke_bars)
