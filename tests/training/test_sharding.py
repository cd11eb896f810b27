"""JAX fixes its devices and hosts as it starts, so each layout runs in processes of its own."""

import os
import socket
import subprocess
import sys
import threading

import chex
import pandas as pd
import pytest

import foxhunt_jax as fx
from foxhunt_jax.storage import checkpoints, folder
from foxhunt_jax.training import sharding, walk_forward
from foxhunt_jax.training.job import Job
from tests.conftest import HAS_GPU, IS_SLOW
from tests.training.runs import SMOKETEST, assert_same_run, copy_of, ctrl_c_after, saved, train

on_a_cpu = pytest.mark.skipif(HAS_GPU, reason="compares with a run on one CPU device")
slow = pytest.mark.skipif(not IS_SLOW, reason="compiles training for each device")


def start(bars_file, out, options="", devices=1, **variables):
    command = [sys.executable, "-m", "foxhunt_jax", "train", bars_file, "--out", out, *f"{SMOKETEST} {options}".split()]
    env = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)} | variables
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(*processes):
    try:
        outputs = [process.communicate(timeout=600) for process in processes]
    finally:
        for process in processes:
            process.kill()
    return [(process.returncode, *output) for process, output in zip(processes, outputs, strict=True)]


def on_two_hosts(bars_file, out):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    options = (f"--coordinator {address} --processes 2 --process-id {host}" for host in range(2))
    return finish(*[start(bars_file, out, each, JAX_COORDINATOR_BIND_ADDRESS=address) for each in options])


def weights_by_job(run_path):
    return {job: checkpoints.under(arrays, "state-learner-weights") for job, arrays in saved(run_path).items()}


def begin_on_one_device(bars, config, out, chunks):
    with ctrl_c_after(chunks), pytest.raises(KeyboardInterrupt):
        train(bars, config, out)


@on_a_cpu
@slow
def test_jobs_on_two_devices_finish_one_devices_run_to_the_same_bits(smoke_run, smoke_file, smoke_bars, tmp_path):
    begin_on_one_device(smoke_bars, smoke_run.config, tmp_path, chunks=19)

    ((status, _, err),) = finish(start(smoke_file, tmp_path, devices=2))

    assert status == 0, err
    assert_same_run(tmp_path, smoke_run.path)


@on_a_cpu
def test_two_hosts_finish_one_hosts_run_to_the_same_bits_and_back(smoke_run, smoke_file, smoke_bars, tmp_path):
    begin_on_one_device(smoke_bars, smoke_run.config, tmp_path, chunks=19)

    (lead, report, err), (other, nothing, _) = on_two_hosts(smoke_file, tmp_path)

    assert (lead, other, "report.html" in report, nothing) == (0, 0, True, ""), err
    assert_same_run(tmp_path, smoke_run.path)
    (tmp_path / "checkpoints/final/16/manifest.ocdbt").unlink()
    assert_same_run(train(smoke_bars, smoke_run.config, tmp_path).path, smoke_run.path)


@slow
def test_a_refusal_on_one_host_stops_both(smoke_run, smoke_file, tmp_path):
    out = copy_of(smoke_run, tmp_path)

    with folder.alone_with(out, out / ".lock"):
        results = on_two_hosts(smoke_file, out)

    assert [(status, "Another command" in err) for status, _, err in results] == [(2, True)] * 2


@on_a_cpu
@slow
@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_lanes_on_two_devices_finish_one_devices_run_to_rounding(agent, smoke_config, smoke_file, smoke_bars, tmp_path):
    # Two updates. Sums over lanes are taken in another order, and over dozens that grows as any last-bit change does.
    settings = [f"train.agent={agent}", "train.total_steps=2048"]
    config = smoke_config.override(settings)
    out = tmp_path / "two"
    whole = train(smoke_bars, config, tmp_path / "one")
    begin_on_one_device(smoke_bars, config, out, chunks=1)

    ((status, _, err),) = finish(start(smoke_file, out, " --set ".join(["--devices-per-job 2", *settings]), devices=2))

    assert status == 0, err
    pd.testing.assert_frame_equal(fx.Run(out).equity, whole.equity, check_exact=True)
    chex.assert_trees_all_close(weights_by_job(out), weights_by_job(whole.path), rtol=0, atol=1e-5)


@on_a_cpu
@slow
def test_each_of_two_devices_does_about_half_of_an_updates_arithmetic():
    command = [sys.executable, "-m", "tests.training.divided_flops"]
    assert float(subprocess.check_output(command, env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"})) < 0.55


def test_jobs_in_threads_stop_together_and_resume_to_the_same_bits(smoke_run, smoke_bars, tmp_path, monkeypatch):
    monkeypatch.setattr(sharding, "device_groups", lambda *_, real=sharding.device_groups: real(1, 1)[:1] * 2)

    begin_on_one_device(smoke_bars, smoke_run.config, tmp_path, chunks=11)

    assert not any(tmp_path.glob("checkpoints/*/16"))
    assert_same_run(train(smoke_bars, smoke_run.config, tmp_path).path, smoke_run.path)


def test_each_task_runs_once_and_no_group_has_two_at_a_time():
    groups = [[None, "a"], [None, "b"]]
    busy = set()
    done = []
    both = threading.Barrier(2, timeout=60)

    def work(task, group):
        assert group[1] not in busy
        busy.add(group[1])
        both.wait()
        done.append(task)
        busy.remove(group[1])

    sharding.share_out(range(6), groups, work, threading.Event())
    assert sorted(done) == list(range(6))


def test_warm_starts_keep_a_seeds_folds_together():
    jobs = [Job(seed, number, None) for seed in (0, 1) for number in (0, 1)]

    assert walk_forward._chains(jobs, is_warm=True) == [jobs[:2], jobs[2:]]
    assert walk_forward._chains(jobs, is_warm=False) == [[job] for job in jobs]


def test_a_kernel_is_refused_for_divided_lanes():
    assert sharding.backend_for("auto", ["a", "b"]) == "xla"
    with pytest.raises(fx.InputError, match="cannot divide"):
        sharding.backend_for("triton", ["a", "b"])
