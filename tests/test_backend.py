import os
import subprocess
import sys

import jax
import numpy as np
import pytest

import foxhunt_jax as fx
from foxhunt_jax import backend
from foxhunt_jax.training.problem import make_problem

COMPILE = """
import jax
from foxhunt_jax.backend import prepare_backend

prepare_backend("xla")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
print(jax.jit(jax.lax.neg)(-7))
"""

COMPILE_WITH_JAX_ALONE = """
import pathlib, sys
import filelock, jax

folder = pathlib.Path(sys.argv[1])
acquire = filelock.FileLock.acquire

def print_and_acquire(lock, *arguments, **options):
    print(pathlib.Path(lock.lock_file).relative_to(folder))
    return acquire(lock, *arguments, **options)

filelock.FileLock.acquire = print_and_acquire
jax.config.update("jax_compilation_cache_dir", str(folder))
jax.config.update("jax_compilation_cache_max_size", 2**20)
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.jit(jax.lax.neg)(-7)
"""


def compile_with(cache_home):
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    environment["XDG_CACHE_HOME"] = str(cache_home)
    done = subprocess.run([sys.executable, "-c", COMPILE], env=environment, capture_output=True, text=True, check=True)
    assert done.stdout == "7\n"
    return done.stderr


def test_jax_names_its_cache_files_as_we_expect(tmp_path):
    command = [sys.executable, "-c", COMPILE_WITH_JAX_ALONE, str(tmp_path)]
    locks = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    names = {path.name for path in tmp_path.iterdir()} - set(locks)
    suffixes = sorted(name[name.rfind("-") :] for name in names)

    advice = f"JAX {jax.__version__} lays its cache out differently. Update foxhunt_jax/backend.py."
    assert set(locks) == {backend.JAX_LOCK_FILE}, advice
    assert suffixes == [backend.JAX_ACCESS_TIME_SUFFIX, backend.JAX_ENTRY_SUFFIX], advice


def test_only_an_entry_with_no_access_time_is_removed(tmp_path):
    kept = {"whole-cache", "whole-atime", "notes.txt"}
    for name in (*kept, "incomplete-cache"):
        (tmp_path / name).touch()

    backend._remove_incomplete_entries(tmp_path)

    assert {path.name for path in tmp_path.iterdir()} - {backend.JAX_LOCK_FILE} == kept


def test_compiled_code_that_a_kill_cut_short_is_written_again(tmp_path):
    compile_with(tmp_path)
    (entry,) = tmp_path.glob("foxhunt/*-cache")
    (access_time,) = tmp_path.glob("foxhunt/*-atime")
    entry.write_bytes(entry.read_bytes()[:100])
    access_time.unlink()

    assert "compilation cache" not in compile_with(tmp_path)
    assert entry.stat().st_size > 100


def test_a_cache_that_cannot_be_written_costs_one_warning(tmp_path):
    (tmp_path / "file").touch()

    printed = compile_with(tmp_path / "file")

    assert printed.count("XDG_CACHE_HOME") == 1
    assert "compilation cache" not in printed


@pytest.mark.parametrize(("platforms", "warnings"), [("", 1), ("cuda,cpu", 1), ("cpu", 0)])
def test_a_machine_with_a_gpu_and_no_extra_is_told_once(platforms, warnings, monkeypatch, caplog):
    monkeypatch.setattr("foxhunt_kernels.backends.has_nvidia_gpu", lambda: False)
    monkeypatch.setattr("shutil.which", lambda name: f"/usr/bin/{name}")
    monkeypatch.setenv("JAX_PLATFORMS", platforms)
    backend._warn_of_unused_gpu.cache_clear()

    assert [backend.prepare_backend("auto") for _ in range(2)] == ["numba", "numba"]
    assert caplog.text.count("cuda12 or cuda13 extra") == warnings


def test_beside_a_gpu_auto_trains_on_it_and_backtests_on_the_cpu(smoke_bars, smoke_config, monkeypatch):
    monkeypatch.setattr("foxhunt_kernels.backends._why_unavailable", lambda name: None)

    automatic = make_problem(smoke_bars, smoke_config, "auto")
    chosen = make_problem(smoke_bars, smoke_config, "triton")

    assert (automatic.backend, automatic.terms.backend) == ("triton", "numba")
    assert (chosen.backend, chosen.terms.backend) == ("triton", "triton")
    assert fx.backtest(smoke_bars, np.ones(len(smoke_bars), int)).backend == "numba"
