"""Compiles each Triton kernel for sm_90, which needs no GPU, and prints its name. Run it as a module."""

import functools

import jax
import jax_triton
import numpy as np

import foxhunt_kernels as kernels
from foxhunt_jax.env import policy
from foxhunt_kernels import triton_loops, xla_loops
from tests.kernels.fleet import LANES, SCORES, ledger_step, make_fleet, random_head

BARS = 40


def steer(observe, step, state, inputs, params, head, backend):
    return kernels.steer(observe, step, state, inputs, params, xla_loops.as_policy(head), backend=backend)


def jobs():
    fleet = make_fleet(BARS, LANES)
    ledgers, steps, rules, noise = fleet.ledgers, fleet.steps, fleet.rules, np.zeros((SCORES, BARS, LANES), "f4")
    first_bar = jax.tree.map(lambda leaf: leaf[0], (fleet.orders, steps))
    rollout, greedy = (policy.observe_lane, policy.step_sampled), (policy.observe_ledger, policy.step_greedy)
    wide, narrow = random_head(BARS, "float32", per_lane=False), random_head(BARS, "bfloat16", per_lane=True)
    yield "step", kernels.step_once, (ledger_step,), (ledgers, first_bar, rules)
    yield "replay", kernels.replay, (ledger_step,), (ledgers, (fleet.orders, steps), rules)
    yield "steer", steer, greedy, (ledgers, steps, rules, wide)
    yield "rollout", kernels.act, rollout, (fleet.portfolios, (steps, tuple(noise)), rules, narrow)
    yield "greedy", kernels.act, greedy, (ledgers, steps, rules, wide)


if __name__ == "__main__":
    jax_triton.triton_call = functools.partial(jax_triton.triton_call, compute_capability=90)
    for name, loop, functions, arguments in jobs():
        triton_loops.LEAST_HOPEFUL_STEPS = 0 if name == "replay" else 2**30  # it doubles the time to compile
        traced = jax.jit(functools.partial(loop, *functions, backend="triton")).trace(*arguments)
        if "triton_kernel_call" in traced.lower(lowering_platforms=("cuda",)).as_text():
            print(name)
