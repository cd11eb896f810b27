"""DQN in the loop. Its head is too large for the rollout kernel, so XLA scores each bar and the kernel steps it."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from chex import Array, PRNGKey

import foxhunt_kernels as kernels
from foxhunt_jax.agents.dqn.categorical import HeadNoise
from foxhunt_jax.agents.dqn.heads import Weights
from foxhunt_jax.env import policy
from foxhunt_jax.env.actions import best_action, branch_slices, hold_mask
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.observation import PortfolioFeatures, observe
from foxhunt_jax.env.policy import Transition
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.state import Portfolio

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


def _step_best(portfolio: Portfolio, bar: Bar, rules: Rules, scores: Sequence[Array]) -> tuple[Portfolio, Transition]:
    return policy.step_action(portfolio, (best_action(scores, hold_mask(portfolio.account, rules)), bar), rules)


def _observe(portfolio: Portfolio, bar: Bar, rules: Rules) -> PortfolioFeatures:
    return observe(portfolio, bar.previous_close, bar.level, rules)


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

    def score(context: tuple[Array, Array], features: Array) -> Array:
        return weights.noisy_scores(context[0].T, features.T, exploration.noise) + context[1]

    network = kernels.Scorer(score, (tower.mT, exploration.offsets.mT), weights.categorical.choices)
    return kernels.steer(_observe, _step_best, portfolios, steps, rules, network, backend=backend)
