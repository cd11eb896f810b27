import importlib.util
import os
import subprocess
import sys

import jax
import pytest

import foxhunt_kernels as kernels
from tests.conftest import HAS_GPU
from tests.kernels.fleet import LANES, ledger_step, make_fleet


def test_the_pallas_kernel_lowers_for_a_gpu():
    fleet = make_fleet(40, LANES)
    replay = jax.jit(lambda *arguments: kernels.replay(ledger_step, *arguments, backend="pallas"))

    traced = replay.trace(fleet.ledgers, (fleet.orders, fleet.steps), fleet.rules)

    assert "mosaic_gpu" in traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.skipif(HAS_GPU, reason="the other tests compile the kernels for this GPU")
@pytest.mark.skipif(importlib.util.find_spec("jax_triton") is None, reason="needs the `kernels` dependency group")
def test_the_triton_kernels_compile_for_hopper(pytestconfig):
    """In a process of its own, since Triton either interprets or compiles from the moment that it is imported."""
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.kernels.compile_for_hopper"]

    run = subprocess.run(command, cwd=pytestconfig.rootpath, env=environment, capture_output=True, text=True)

    assert run.stdout.split() == ["replay", "speculative_replay", "steer", "rollout", "greedy", "gradients"], run.stderr
