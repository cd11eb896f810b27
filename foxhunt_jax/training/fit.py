"""Training on a range of bars, as pure functions of one state tree, which is also the checkpoint."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array, PRNGKey

from foxhunt_jax.agents.agent import Market, Schedule
from foxhunt_jax.agents.config import LearnerConfig
from foxhunt_jax.agents.update import Params, stretch_from, update
from foxhunt_jax.carry.boundary import Carried, cross_boundary
from foxhunt_jax.carry.clamp import init_clamp
from foxhunt_jax.carry.popart import init_popart
from foxhunt_jax.carry.regime import init_inventory, init_regime
from foxhunt_jax.env.state import fresh_portfolio, in_lanes
from foxhunt_jax.features.scaling import Scaler
from foxhunt_jax.forecast.protocol import Forecast
from foxhunt_jax.roles import Learned, Predictive


class Plan(NamedTuple):
    """One fold's training, as traced numbers, so that every fold and seed shares one compilation."""

    key: PRNGKey
    first: Array  # i32[], the first training bar
    last: Array  # i32[], the last
    updates: Array  # i32[], in all


class Episodes(NamedTuple):
    bar: Array  # i32[lanes], of each lane's next decision
    rollouts_left: Array  # i32[lanes]


class TrainState(NamedTuple):
    learner: Learned[Any]
    forecast: Predictive[Forecast]
    carried: Carried
    episodes: Predictive[Episodes]
    updates: Predictive[Array]  # i32[], done in this fold


def fresh_carried(params: Params, scaler: Scaler) -> Carried:
    portfolios = in_lanes(fresh_portfolio(params.rules.initial_capital), params.agent.learner.lanes)
    clamp, inventory = init_clamp(params.agent.normalizer), init_inventory(params.inventory)
    return Carried(scaler, clamp, init_popart(), init_regime(), inventory, portfolios)


def past_boundary(params: Params, carried: Carried) -> Carried:
    return cross_boundary(carried, fresh_carried(params, carried.scaler))


def _draw_episodes(key: PRNGKey, plan: Plan, config: LearnerConfig) -> Episodes:
    """Whole episodes at random training bars, as long as the bars allow."""
    rollouts = jnp.minimum(config.episode_bars, plan.last - plan.first) // config.rollout_bars
    stretches = config.lanes // config.lanes_per_stretch
    bar = jax.random.randint(key, (stretches,), plan.first, plan.last - rollouts * config.rollout_bars + 1)
    return Episodes(bar.repeat(config.lanes_per_stretch), jnp.full(config.lanes, rollouts))


@partial(jax.jit, static_argnames=("inputs", "exposure_levels"))
def init_state(
    params: Params, plan: Plan, scaler: Scaler, forecast: Forecast, inputs: int, exposure_levels: int
) -> TrainState:
    weights, starts = jax.random.split(jax.random.fold_in(plan.key, 0))
    learner = params.agent.init(weights, inputs, exposure_levels)
    bar, rollouts = _draw_episodes(starts, plan, params.agent.learner)
    # The first episodes are cut to all lengths, so that the lanes never all start afresh together.
    episodes = Episodes(bar, 1 + jnp.arange(len(bar)) // params.agent.learner.lanes_per_stretch % rollouts)
    return TrainState(learner, forecast, fresh_carried(params, scaler), episodes, np.int32(0))


def _train_once(params: Params, state: TrainState, market: Market, plan: Plan, backend: str) -> tuple[TrainState, Any]:
    config, (bar, rollouts_left) = params.agent.learner, state.episodes
    updating, drawing = jax.random.split(jax.random.fold_in(plan.key, state.updates + 1))
    ends = rollouts_left == 1
    stretch = stretch_from(market, bar, config.rollout_bars, ends)
    schedule = Schedule(state.updates / plan.updates, np.False_, state.carried.regime.boost)
    learner, carried, scales, metrics = update(
        params, state.learner, state.carried, market, stretch, schedule, updating, backend
    )
    going_on = Episodes(bar + config.rollout_bars, rollouts_left - 1)
    episodes = jax.tree.map(partial(jnp.where, ends), _draw_episodes(drawing, plan, config), going_on)
    metrics |= jax.tree.map(jnp.mean, scales._asdict())
    return TrainState(learner, state.forecast, carried, episodes, state.updates + 1), metrics


@partial(jax.jit, static_argnames="backend")
def train_until(
    params: Params, state: TrainState, market: Market, plan: Plan, updates: Array, backend: str
) -> tuple[TrainState, dict[str, Array]]:
    """Trains until `updates` are done, and gives the mean of each metric on the way."""
    train_once = jax.jit(partial(_train_once, backend=backend))  # so that finding its shapes does not trace it twice

    def accumulate(_: Array, carry: tuple[TrainState, Any]) -> tuple[TrainState, Any]:
        state, metrics = train_once(params, carry[0], market, plan)
        return state, jax.tree.map(jnp.add, carry[1], metrics)

    zeros = jax.tree.map(jnp.zeros_like, train_once.eval_shape(params, state, market, plan)[1])
    trained, sums = jax.lax.fori_loop(state.updates, updates, accumulate, (state, zeros))
    return trained, jax.tree.map(lambda total: total / (updates - state.updates), sums)
