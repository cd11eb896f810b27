"""DQN in a rollout. Its head is too large for the rollout kernel, so XLA scores each bar and the kernel steps it."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from chex import Array, PRNGKey

import foxhunt_kernels as kernels
from foxhunt_jax.agents.dqn.categorical import HeadNoise
from foxhunt_jax.agents.dqn.heads import QNetwork
from foxhunt_jax.env import policy
from foxhunt_jax.env.actions import best_action, branch_slices, hold_mask
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.observation import PortfolioFeatures
from foxhunt_jax.env.policy import Lane, Transition
from foxhunt_jax.env.rules import Rules

RANDOM_OFFSET_SCALE = 1e6  # far above any score, so that the offsets alone decide


class Exploration(NamedTuple):
    noise: HeadNoise  # one draw for each lane, kept through the rollout
    offsets: Array  # f32[bars, lanes, choices], added to the scores


def epsilon_greedy_offsets(key: PRNGKey, shape: tuple[int, ...], epsilon: Array | float) -> Array:
    """Offsets to the scores, `[..., choices]`.

    With probability ε a branch gets large random ones, which make its best allowed choice a uniformly random one.
    """
    branch_key, rank_key = jax.random.split(key)
    branches = branch_slices(shape[-1])
    is_random = jax.random.bernoulli(branch_key, epsilon, (len(branches), *shape[:-1], 1))
    ranks = jax.random.uniform(rank_key, shape)
    offsets = [is_on * ranks[..., branch] for is_on, branch in zip(is_random, branches, strict=True)]
    return RANDOM_OFFSET_SCALE * jnp.concatenate(offsets, axis=-1)


def explore(
    weights: QNetwork,
    lanes: Lane,
    tower_output: Array,
    steps: Bar,
    rules: Rules,
    exploration: Exploration,
    backend: str,
) -> tuple[Lane, Transition]:
    """Acts through one rollout. `tower_output` is `[bars, lanes, width]` and `steps` is `[bars, lanes]`."""

    def score(context_t: tuple[Array, Array], features_t: Array) -> Array:
        """Every array here has the lanes last."""
        tower_output_t, offsets_t = context_t
        return weights.noisy_scores(tower_output_t.T, features_t.T, exploration.noise) + offsets_t

    context = (tower_output.mT, exploration.offsets.mT)
    scorer = kernels.Scorer(score, context, weights.categorical.choices)
    return kernels.steer(observe, step_best, lanes, steps, rules, scorer, backend=backend)


def observe(lane: Lane, bar: Bar, rules: Rules) -> PortfolioFeatures:
    return lane.observe(bar.previous_close, bar.level, rules)


def step_best(lane: Lane, bar: Bar, rules: Rules, scores: Sequence[Array]) -> tuple[Lane, Transition]:
    action = best_action(scores, hold_mask(lane.portfolio.account, rules))
    return policy.step_action(lane, (action, bar), rules)
