"""One update of any agent: act through a rollout, normalise its rewards, and learn from them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from chex import Array, PRNGKey

from foxhunt_jax.agents.agent import Agent, Market, Rollout, Schedule, Stretch
from foxhunt_jax.carry.boundary import Carried
from foxhunt_jax.carry.clamp import Clamp, clamp_rewards, update_clamp
from foxhunt_jax.carry.config import InventoryConfig, RegimeConfig
from foxhunt_jax.carry.regime import update_inventory, update_regime
from foxhunt_jax.env import money
from foxhunt_jax.env.actions import hold_mask
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.observation import observe
from foxhunt_jax.env.orders import LIMIT
from foxhunt_jax.env.policy import Transition
from foxhunt_jax.env.rules import Rules


@jax.tree_util.register_static
@dataclass(frozen=True)
class RewardTerm:
    """The user's own, for one step of one lane."""

    dollars: Callable[[Transition, Bar], Array]


class Params(NamedTuple):
    """All the settings of an update. Their numbers are traced."""

    agent: Agent
    rules: Rules
    regime: RegimeConfig
    inventory: InventoryConfig
    reward_term: RewardTerm | None = None


class Scales(NamedTuple):
    """The normaliser, after each step."""

    popart_sigma: Array
    clamp_cap_pos: Array
    clamp_cap_neg: Array
    clip_rate: Array


def scales_of(clamp: Clamp, sigma: Array) -> Scales:
    return Scales(sigma, clamp.cap[..., 0], clamp.cap[..., 1], clamp.gauge.clip_rate_ema)


def stretch_from(market: Market, first: Array, bars: int, ends_episode: Array) -> Stretch:
    steps = jax.tree.map(lambda field: field[first + jnp.arange(bars)[:, None]], market.steps)
    return Stretch(first, steps._replace(is_last=(jnp.arange(bars) == bars - 1)[:, None] & ends_episode))


def luck(transition: Transition, bar: Bar, expected: Array) -> Array:
    """The part of a step's P&L, in ticks, that is the price's surprise times a position fixed before it.

    Whether a limit order fills depends on the bar's own path, so the contracts that it trades keep their luck. That
    keeps its adverse selection in the reward.
    """
    committed = jnp.where(transition.action.order_type == LIMIT, transition.position_before, transition.position)
    gap, body = bar.open - bar.previous_close - expected[..., 0], bar.close - bar.open - expected[..., 1]
    return transition.position_before * gap + committed * body


def _shaped(
    params: Params, carried: Carried, market: Market, stretch: Stretch, steps: Transition, schedule: Schedule
) -> Array:
    """The learner's rewards, before the clamp. Online bars were not fitted by the forecast, so they keep their luck."""
    rules, config = params.rules, params.agent.learner
    tick_value = money.approximate_dollars(rules.tick_value)
    expected = market.expected[stretch.first + jnp.arange(len(steps.reward))[:, None]]
    trust = jnp.where(schedule.is_online | rules.pays_per_trade, 0, config.forecast_weight)
    # A policy that pays full costs from its first random steps learns to stay flat before it finds a small edge.
    waived = jnp.maximum(1 - schedule.progress / config.cost_ramp, 0)
    cost = money.approximate_dollars(rules.commission) + rules.slippage_ticks * tick_value
    return (
        steps.reward
        - trust * tick_value * luck(steps, stretch.steps, expected)
        + waived * cost * jnp.abs(steps.position - steps.position_before)
        - carried.inventory.beta * (steps.position / rules.max_position) ** 2
    )


def update(
    params: Params,
    learner: Any,
    carried: Carried,
    market: Market,
    stretch: Stretch,
    schedule: Schedule,
    key: PRNGKey,
    backend: str,
) -> tuple[Any, Carried, Scales, dict[str, Array]]:
    agent, rules, bars = params.agent, params.rules, len(stretch.steps.open)
    acting, learning = jax.random.split(key)
    portfolios, steps = agent.explore(learner, carried.portfolios, market, stretch, rules, schedule, acting, backend)

    # The scale follows the realised rewards, since those are what an online learner will meet past the boundary.
    clamp, clamps = update_clamp(carried.clamp, steps.reward, agent.normalizer, backend)
    shaped = _shaped(params, carried, market, stretch, steps, schedule)
    if params.reward_term is not None:
        shaped += jax.vmap(jax.vmap(params.reward_term.dollars))(steps, stretch.steps)
    rewards = clamp_rewards(clamps.cap, shaped)
    last = stretch.steps.close[-1], market.steps.level.at[stretch.first + bars].get(mode="clip")
    final = jax.vmap(observe, (0, 0, 0, None))(portfolios, *last, rules), hold_mask(portfolios.account, rules)
    rollout = Rollout(stretch, steps, rewards, clamps.gauge.envelope, *final)
    lesson = agent.learn(learner, carried.popart, market, rollout, schedule, learning, backend)

    carried = carried._replace(
        clamp=clamp,
        popart=lesson.popart,
        regime=update_regime(carried.regime, portfolios, bars, params.regime),
        inventory=update_inventory(carried.inventory, portfolios, bars, params.inventory),
        portfolios=portfolios,
    )
    metrics = lesson.metrics | {
        "reward_usd": steps.reward.mean(),
        "clipped_usd": jnp.abs(shaped - rewards).mean(),
        "fills_per_bar": jnp.mean(steps.position != steps.position_before),
        "exploration_boost": schedule.boost,
    }
    return lesson.learner, carried, scales_of(clamps, lesson.sigma), metrics
