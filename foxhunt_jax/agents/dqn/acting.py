"""DQN in the loop. Its head is too large for the rollout kernel, so XLA scores each bar and the kernel steps it."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from chex import Array, PRNGKey

import foxhunt_kernels as kernels
from foxhunt_jax.agents.dqn.heads import HeadNoise, Weights
from foxhunt_jax.agents.towers import run_tower
from foxhunt_jax.env import policy
from foxhunt_jax.env.actions import best_action, branch_slices, hold_mask
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.observation import observe
from foxhunt_jax.env.policy import Decision, Transition
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.state import Portfolio
from foxhunt_jax.env.step import Ledger

OVERRULING = 1e6  # beyond any score


class Exploration(NamedTuple):
    noise: HeadNoise  # [lanes], kept through the rollout
    offsets: Array  # f32[bars, lanes, choices], added to the scores


def random_offsets(key: PRNGKey, shape: tuple[int, ...], epsilon: Array | float) -> Array:
    """`[..., choices]`. With the chance ε they overrule a branch, whose best allowed choice is then a uniform one."""
    picking, ranking = jax.random.split(key)
    is_random, ranks = jax.random.bernoulli(picking, epsilon, (3, *shape[:-1], 1)), jax.random.uniform(ranking, shape)
    branches = zip(is_random, branch_slices(shape[-1]), strict=True)
    return OVERRULING * jnp.concatenate([overrules * ranks[..., branch] for overrules, branch in branches], axis=-1)


def _features(portfolios: Portfolio, bar: Bar, rules: Rules) -> Array:
    return jnp.stack(jnp.broadcast_arrays(*observe(portfolios, bar.previous_close, bar.level, rules)), axis=-1)


def _step_best(portfolio: Portfolio, inputs: tuple[Bar, Sequence[Array]], rules: Rules) -> tuple[Portfolio, Transition]:
    bar, scores = inputs
    return policy.step_action(portfolio, (best_action(scores, hold_mask(portfolio.account, rules)), bar), rules)


def _step_greedy(ledger: Ledger, inputs: tuple[Bar, Sequence[Array]], rules: Rules) -> tuple[Ledger, Decision]:
    return policy.step_greedy(ledger, inputs[0], rules, inputs[1])


def explore(
    weights: Weights,
    portfolios: Portfolio,
    tower: Array,
    steps: Bar,
    rules: Rules,
    exploration: Exploration,
    backend: str,
) -> tuple[Portfolio, Transition]:
    """`tower` and `steps` are `[bars, lanes]`."""

    def act(portfolios: Portfolio, row: tuple[Array, Bar, Array]) -> tuple[Portfolio, Transition]:
        tower_t, bar, offsets = row
        scores = weights.noisy_scores(tower_t, _features(portfolios, bar, rules), exploration.noise) + offsets
        return kernels.step_once(_step_best, portfolios, (bar, tuple(scores.T)), rules, backend=backend)

    return jax.lax.scan(act, portfolios, (tower, steps, exploration.offsets))


@partial(jax.jit, static_argnames="backend")
def decide(
    weights: Weights, ledger: Ledger, inputs: Array, steps: Bar, rules: Rules, backend: str
) -> tuple[Ledger, Decision]:
    def act(ledger: Ledger, row: tuple[Array, Bar]) -> tuple[Ledger, Decision]:
        tower_t, bar = row
        scores = weights.scores(tower_t[None], _features(ledger.portfolio, bar, rules))
        return kernels.step_once(_step_greedy, ledger, (bar, tuple(scores.T)), rules, backend=backend)

    with jax.default_matmul_precision("highest"):  # a GPU would otherwise round to TF32, and disagree with a CPU
        return jax.lax.scan(act, ledger, (run_tower(weights.tower, inputs), steps))
