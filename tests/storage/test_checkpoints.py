import errno
import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import chex
import numpy as np
import orbax.checkpoint as ocp
import pytest

import foxhunt_jax as fx
from foxhunt_jax.agents.optimizer import init_optimizer
from foxhunt_jax.storage import checkpoints, orbax_store
from tests.training.runs import no_file_over

ARRAYS = {
    "count": np.array(7, np.int32),
    "flags": np.array([True, False]),
    "zeros": np.zeros((2, 3), np.float32),
    "odd": np.array([np.nan, -0.0, np.inf]),
    **{f"noise{i}": np.random.default_rng(i).integers(2**32, size=999, dtype=np.uint32) for i in range(20)},
}


def as_bytes(arrays):
    return {name: (array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()}


def test_every_bit_comes_back_and_plain_orbax_opens_it(tmp_path):
    checkpoints.save(tmp_path, 3, ARRAYS)

    by_orbax = ocp.v1.load(tmp_path / "3")

    assert by_orbax.pop("sha256").shape == (32,)
    assert as_bytes(by_orbax) == as_bytes(checkpoints.load_latest(tmp_path)) == as_bytes(ARRAYS)


def test_an_empty_array_comes_back(tmp_path):
    tree = {"none": np.zeros((0, 4), np.float32), "some": np.ones(2, np.float32)}
    checkpoints.save(tmp_path, 1, {"state": tree})

    chex.assert_trees_all_equal(checkpoints.fill(tree, checkpoints.load_latest(tmp_path), "state"), tree, strict=True)


@pytest.mark.parametrize(("in_a_row", "last_finite"), [(0, True), (2, False)])
def test_an_earlier_releases_counts_of_skipped_updates_are_kept_for_every_learner(in_a_row, last_finite, tmp_path):
    fresh = init_optimizer(np.zeros(3, np.float32))
    old = {"optimizer": {"adam": fresh.adam, "skipped": np.int32(5), "skipped_in_a_row": np.int32(in_a_row)}}
    checkpoints.save(tmp_path, 1, {"state": old, "chosen": old})

    arrays = checkpoints.load_latest(tmp_path)

    for prefix in ("state-optimizer", "chosen-optimizer"):
        optimizer = checkpoints.fill(fresh, arrays, prefix)
        assert (optimizer.skipped, optimizer.skipped_in_a_row) == (5, in_a_row)
        assert optimizer.guard.last_finite == last_finite
        assert checkpoints.under(arrays, prefix).keys() == checkpoints.flatten(fresh).keys()
        chex.assert_trees_all_equal_dtypes(optimizer, fresh)


def test_a_relative_folder_with_odd_characters_is_taken(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    folder = Path("../my runs #1/50% é?")

    checkpoints.save(folder, 1, ARRAYS)

    assert as_bytes(checkpoints.load_latest(folder)) == as_bytes(ARRAYS)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["here", "my runs #1"]


def test_every_file_is_synced_before_the_checkpoint_is_named(tmp_path, monkeypatch):
    synced_before, synced_after = set(), set()

    def note(descriptor):
        (synced_after if (tmp_path / "1").exists() else synced_before).add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", note)
    checkpoints.save(tmp_path, 1, ARRAYS)

    assert synced_before >= {path.stat().st_ino for path in tmp_path.rglob("*")}
    assert synced_after == {tmp_path.stat().st_ino}


def test_only_the_two_newest_are_kept_and_a_killed_commands_draft_is_no_obstacle(tmp_path):
    (tmp_path / "3.draft/3").mkdir(parents=True)
    (tmp_path / "9.draft/9.orbax-checkpoint-tmp").mkdir(parents=True)

    for step in (3, 4, 5, 5):
        checkpoints.save(tmp_path, step, {"step": step})

    assert sorted(path.name for path in tmp_path.iterdir()) == ["4", "5"]


@pytest.mark.parametrize("room", [0, 300, 30_000])
def test_a_full_disk_gives_one_message_wherever_the_write_fails(room, tmp_path, capfd, caplog):
    checkpoints.save(tmp_path, 1, {"step": 1})

    with no_file_over(room), pytest.raises(fx.InputError, match=r"2 cannot be written: File too large\. The last one"):
        checkpoints.save(tmp_path, 2, ARRAYS)
    gc.collect()  # an abandoned write complains when it is collected

    assert [path.name for path in tmp_path.iterdir()] == ["1"]
    assert checkpoints.load_latest(tmp_path) == {"step": 1}
    assert (capfd.readouterr().err, caplog.text) == ("", "")


def test_damage_to_any_file_gives_the_right_arrays_or_the_checkpoint_before(tmp_path, capfd):
    checkpoints.save(tmp_path, 1, {"step": 1})
    checkpoints.save(tmp_path, 2, ARRAYS)

    for file in [path for path in (tmp_path / "2").rglob("*") if path.is_file()]:
        whole = file.read_bytes()
        file.write_bytes(whole[: len(whole) // 2])
        loaded = checkpoints.load_latest(tmp_path)
        file.write_bytes(whole)

        assert list(loaded) == ["step"] or as_bytes(loaded) == as_bytes(ARRAYS)
    assert capfd.readouterr().err == ""


def test_a_checkpoint_that_may_not_be_read_is_not_called_damaged(tmp_path, monkeypatch):
    def refused(_):
        raise ValueError(f"PERMISSION_DENIED: Failed to open file [os_error_code='{errno.EACCES}']")

    checkpoints.save(tmp_path, 1, ARRAYS)
    monkeypatch.setattr(orbax_store, "read", refused)

    with pytest.raises(fx.InputError, match="permission is denied"):
        checkpoints.load_latest(tmp_path)


def test_threads_save_and_load_side_by_side(tmp_path):
    def round_trip(number):
        checkpoints.save(tmp_path / str(number), 1, {"number": number})
        return checkpoints.load_latest(tmp_path / str(number))["number"]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(round_trip, range(8))) == list(range(8))


def test_orbax_is_imported_only_for_a_checkpoint_and_leaves_logging_to_the_user(tmp_path):
    program = """
import logging, pathlib, sys
import foxhunt_jax.cli.app, foxhunt_jax.readers.load
from foxhunt_jax.storage import checkpoints
assert "orbax" not in sys.modules
checkpoints.save(pathlib.Path(sys.argv[1]), 1, {"step": 1})
assert "orbax" in sys.modules and not logging.root.handlers
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
