import importlib.util
import os
import subprocess
import sys

import pytest

from tests.conftest import HAS_GPU


@pytest.mark.skipif(HAS_GPU, reason="the other tests compile the kernels for this GPU")
@pytest.mark.skipif(importlib.util.find_spec("jax_triton") is None, reason="needs the `kernels` dependency group")
def test_the_triton_kernels_compile_for_hopper(pytestconfig):
    """In a process of its own, since Triton either interprets or compiles from the moment that it is imported."""
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.kernels.compile_for_hopper"]

    run = subprocess.run(command, cwd=pytestconfig.rootpath, env=environment, capture_output=True, text=True)

    assert run.stdout.split() == ["step", "replay", "rollout", "greedy"], run.stderr
