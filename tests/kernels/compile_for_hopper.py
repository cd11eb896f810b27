"""Compiles each Triton kernel for sm_90, which needs no GPU, and prints its name. Run it as a module."""

import functools

import jax
import jax_triton
import numpy as np

import foxhunt_kernels as kernels
from foxhunt_jax.agents.config import NetworkConfig
from foxhunt_jax.env import policy
from foxhunt_kernels.triton import loops as triton_loops
from tests.agents.ppo_gradients import by_kernel, make_case
from tests.kernels.fleet import LANES, SCORES, ledger_step, make_fleet, random_head, steer_with_head

BARS = 40


def jobs():
    """For each kernel: its name, its loop with the step functions bound, and the loop's other arguments."""
    fleet = make_fleet(BARS, LANES)
    noise = tuple(np.zeros((SCORES, BARS, LANES), np.float32))
    float32_head = random_head(BARS, "float32", per_lane=False)
    bfloat16_head = random_head(BARS, "bfloat16", per_lane=True)

    replay = functools.partial(kernels.replay, ledger_step)
    steer = functools.partial(steer_with_head, policy.observe_ledger, policy.step_greedy)
    rollout = functools.partial(kernels.act, policy.observe_lane, policy.step_sampled)
    greedy = functools.partial(kernels.act, policy.observe_ledger, policy.step_greedy)

    yield "replay", replay, (fleet.ledgers, (fleet.orders, fleet.steps), fleet.rules)
    # Shorter than the first, or JAX would reuse its trace.
    shorter = jax.tree.map(lambda leaf: leaf[1:], (fleet.orders, fleet.steps))
    yield "speculative_replay", replay, (fleet.ledgers, shorter, fleet.rules)
    yield "steer", steer, (fleet.ledgers, fleet.steps, fleet.rules, float32_head)
    yield "rollout", rollout, (fleet.lanes, (fleet.steps, noise), fleet.rules, bfloat16_head)
    yield "greedy", greedy, (fleet.ledgers, fleet.steps, fleet.rules, float32_head)


def print_if_compiled(name, jitted, arguments):
    if "triton_kernel_call" in jitted.trace(*arguments).lower(lowering_platforms=("cuda",)).as_text():
        print(name)


if __name__ == "__main__":
    jax_triton.triton_call = functools.partial(jax_triton.triton_call, compute_capability=90)
    for name, loop, arguments in jobs():
        # Speculation doubles the time to compile, so only one job has it.
        triton_loops.MIN_SPECULATIVE_STEPS = 0 if name == "speculative_replay" else 2**30
        print_if_compiled(name, jax.jit(functools.partial(loop, backend="triton")), arguments)
    print_if_compiled("gradients", by_kernel, make_case(NetworkConfig(), lanes=1, bars=8))
