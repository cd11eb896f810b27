import os
import subprocess
import sys

import pytest

from foxhunt_jax import backend

COMPILE = """
import jax
from foxhunt_jax.backend import prepare_backend

prepare_backend("xla")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
print(jax.jit(jax.lax.neg)(-7))
"""


def compile_with(cache_home):
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    environment["XDG_CACHE_HOME"] = str(cache_home)
    done = subprocess.run([sys.executable, "-c", COMPILE], env=environment, capture_output=True, text=True, check=True)
    assert done.stdout == "7\n"
    return done.stderr


def test_compiled_code_that_a_kill_cut_short_is_written_again(tmp_path):
    compile_with(tmp_path)
    (entry,), (stamp,) = (list(tmp_path.glob(f"foxhunt/*-{kind}")) for kind in ("cache", "atime"))
    entry.write_bytes(entry.read_bytes()[:100])
    stamp.unlink()

    assert "compilation cache" not in compile_with(tmp_path)
    assert entry.stat().st_size > 100


def test_a_cache_that_cannot_be_written_costs_one_note(tmp_path):
    (tmp_path / "file").touch()

    printed = compile_with(tmp_path / "file")

    assert printed.count("XDG_CACHE_HOME") == 1 and "compilation cache" not in printed


@pytest.mark.parametrize(("platforms", "notes"), [("", 1), ("cuda,cpu", 1), ("cpu", 0)])
def test_a_machine_with_a_gpu_and_no_extra_is_told_once(platforms, notes, monkeypatch, caplog):
    monkeypatch.setattr("foxhunt_kernels.backends.has_nvidia_gpu", lambda: False)
    monkeypatch.setattr("shutil.which", lambda name: f"/usr/bin/{name}")
    monkeypatch.setenv("JAX_PLATFORMS", platforms)
    backend._note_an_idle_gpu.cache_clear()

    assert [backend.prepare_backend("auto") for _ in range(2)] == ["numba", "numba"]
    assert caplog.text.count("cuda12 or cuda13 extra") == notes
