"""Refusing a job that is too large, with its size.

A GPU refuses an allocation that it cannot make. A host's system grants it and kills the process later, so work on the
host is measured first.
"""

import contextlib
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import psutil

from foxhunt_jax.agents.agent import Agent
from foxhunt_jax.agents.dqn.agent import DQN
from foxhunt_jax.errors import InputError

STATES_HELD = 4  # the present one, the next, the one that validation prefers, and the previous fold's
BYTES_PER_EVALUATED_BAR = 200  # of each seed, while the results are written; measured
FEATURE_COPIES = 4  # while a job scales them, and runs its tower over an evaluation window
SMALL_UPDATE_BYTES = 2**28
CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")  # under cgroup v2 and v1

_compiling = threading.Lock()  # or jobs that start together would each compile the same program
_training_large = threading.Lock()


def free_bytes() -> int:
    """What this process may still take, on the machine and within its container's limit."""
    taken = psutil.Process().memory_info().rss
    within_limits = [limit - taken for limit in _container_limits()]
    return min([psutil.virtual_memory().available, *within_limits])


def _container_limits() -> list[int]:
    paths = [Path("/sys/fs/cgroup", name) for name in CONTAINER_LIMITS]
    limits = [path.read_text().strip() for path in paths if path.exists()]
    return [int(limit) for limit in limits if limit.isdigit()]  # "max" means that there is none


def check_results_fit(seeds: int, bars: int) -> None:
    """Before any training, which would be for nothing."""
    size = seeds * bars * BYTES_PER_EVALUATED_BAR
    _check(size, f"A report of {seeds:,} seeds × {bars:,} bars", "Lower train.seeds.")


def check_state_fits(agent: Agent, state: Any, trials: int = 1) -> None:
    """`state` has only shapes, so this takes no time."""
    size = STATES_HELD * trials * _bytes_of(state)
    _check(size, f"The state of {_describe(agent, trials)}", f"Lower {_keys(agent, trials)}.")


def jobs_that_fit(features: Any, state: Any) -> int:
    """How many jobs with small updates half of the free memory holds, and at least one."""
    job_bytes = FEATURE_COPIES * _bytes_of(features) + STATES_HELD * _bytes_of(state) + SMALL_UPDATE_BYTES
    return max(min([free_bytes(), *_free_on_accelerators()]) // (2 * job_bytes), 1)


def _free_on_accelerators() -> list[int]:
    statistics = [device.memory_stats() for device in jax.local_devices() if device.platform != "cpu"]
    return [each["bytes_limit"] - each["bytes_in_use"] for each in statistics if each]


def _bytes_of(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def training_bytes(program: Any, *arguments: Any) -> int:
    """As XLA counts for the jitted `program`, whose compilation the next call reuses."""
    with _compiling:
        sizes = program.lower(*arguments).compile().memory_analysis()
    return sizes.temp_size_in_bytes + (STATES_HELD - 1) * sizes.output_size_in_bytes


def _check_training(size: int, agent: Agent, trials: int) -> None:
    if jax.default_backend() == "cpu":
        _check(size, f"Training {_describe(agent, trials)}", f"Lower {_keys(agent, trials)}, and give a new --out.")


def check_training_fits(agent: Agent, program: Any, *arguments: Any, trials: int = 1) -> None:
    _check_training(training_bytes(program, *arguments), agent, trials)


@contextlib.contextmanager
def room_to_train(agent: Agent, program: Any, *arguments: Any) -> Iterator[None]:
    """Threads whose updates are larger than `jobs_that_fit` allowed for take turns."""
    size = training_bytes(program, *arguments)
    turn = _training_large if size > SMALL_UPDATE_BYTES else contextlib.nullcontext()
    with turn:
        _check_training(size, agent, trials=1)
        yield


@contextlib.contextmanager
def within_memory(agent: Agent, trials: int = 1) -> Iterator[None]:
    """Turns a failed allocation into an error that names the keys to lower."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, MemoryError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        asked = re.search(r"allocat\w* ([\d.]+ ?(?:bytes|[KMGT]i?B))", str(error))
        when = f" when asked for {asked[1]}" if asked else ""
        raise InputError(
            f"The device ran out of memory{when}, with {_describe(agent, trials)}. The work that was saved is intact. "
            f"Free the device and run the same command again, or lower {_keys(agent, trials)} and give a new --out."
        ) from None


def _check(size: int, what: str, cure: str) -> None:
    free = free_bytes()
    if size > free:
        raise InputError(f"{what} needs {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB are free. {cure}")


def _describe(agent: Agent, trials: int) -> str:
    text = f"{agent.learner.lanes:,} lanes × {agent.learner.rollout_bars} bars at a width of {agent.network.width:,}"
    if isinstance(agent, DQN):
        text += f" with batches of {agent.config.batch_size:,} from a replay of {agent.config.capacity:,}"
    return text if trials == 1 else f"{trials:,} trials of {text}"


def _keys(agent: Agent, trials: int) -> str:
    """Those that the memory grows with."""
    keys = []
    if trials > 1:
        keys.append("tune.side_by_side")
    if isinstance(agent, DQN):
        keys += ["dqn.capacity", "dqn.batch_size"]
    return ", ".join([*keys, "learner.lanes or network.width"])
