"""Training a search's trials on the first fold, alone or side by side, and trading its validation bars."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array

import foxhunt_kernels as kernels
from foxhunt_jax.agents.agent import Market
from foxhunt_jax.agents.update import Params
from foxhunt_jax.carry.popart import PopArt
from foxhunt_jax.env import money
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.state import in_lanes
from foxhunt_jax.env.step import open_ledger
from foxhunt_jax.evaluation import statistics
from foxhunt_jax.features.scaling import Scaler
from foxhunt_jax.forecast.protocol import Forecast
from foxhunt_jax.policy.actor import Actor
from foxhunt_jax.training import memory
from foxhunt_jax.training.evaluate import check_finite, steps_after_boundary
from foxhunt_jax.training.fit import Plan, TrainState, init_state, train_until
from foxhunt_jax.training.folds import Fold
from foxhunt_jax.training.job import MOST_SKIPPED_UPDATES, milestones
from foxhunt_jax.training.problem import Problem, begin, make_market, make_plan

# Trials share their episodes and their count of updates, so the market is gathered once and the loop has one bound.
_BY_TRIAL = TrainState(learner=0, forecast=None, carried=0, episodes=None, updates=None)  # type: ignore[arg-type]

Advance = Callable[..., tuple[TrainState, money.Money, Array]]  # trains on, then trades the validation bars


class Course(NamedTuple):
    """What every trial runs on. It holds no bar after the first fold's validation."""

    market: Market
    plan: Plan
    scaler: Scaler
    forecast: Forecast
    inputs: Array  # of the validation bars
    steps: Bar  # likewise


class Bench(NamedTuple):
    """A course, with what only the host needs of it."""

    course: Course
    problem: Problem
    stops: list[int]  # the updates done at each validation
    day_ends: np.ndarray  # the validation steps that end a trading day


def make_bench(problem: Problem, fold: Fold, length: int) -> Bench:
    """`problem` ends with the validation bars. Zeros fill its market to `length`, to share training's compilation."""
    config, span = problem.config, fold.validation
    state = begin(problem, plan := make_plan(config, fold.train, config.train.seed, 0))
    market, missing = jax.device_get(make_market(problem, state)), length - len(problem.bars)
    inputs = market.inputs[span.start + 1 - problem.params.agent.network.window : span.stop - 1]
    check_finite((), inputs)
    filled = jax.tree.map(lambda x: np.concatenate([x, np.zeros((missing, *x.shape[1:]), x.dtype)]), market)
    course = Course(filled, plan, state.carried.scaler, state.forecast, inputs, steps_after_boundary(problem, span))
    stops = [updates for updates, is_checkpoint in milestones(plan, config.train.checkpoints) if is_checkpoint]
    day_ends = np.flatnonzero(statistics.ends_day(problem.bars[span.start : span.stop])[1:])
    return Bench(jax.device_put(course), problem, stops, day_ends)


def daily_pnl(bench: Bench, trials: Sequence[Params], width: int) -> Iterator[np.ndarray]:
    """At each stop, `[trials, validation days]` in dollars. A trial that has diverged has NaN.

    The trials must differ only in traced values. Several are padded to `width`, so that all batches compile as one.
    """
    state, advance = _alone(bench, trials[0]) if len(trials) == 1 else _side_by_side(bench, trials, width)
    capital = money.to_units(trials[0].rules.initial_capital)
    for updates in bench.stops:
        state, equity, is_sound = advance(state, bench.course, np.int32(updates))
        closing = np.atleast_2d(money.to_units(jax.device_get(equity))[..., bench.day_ends, 0])
        pnl = np.diff(closing, prepend=capital) / money.UNITS_PER_DOLLAR
        yield np.where(np.reshape(is_sound, (-1, 1)), pnl, np.nan)[: len(trials)]


def _alone(bench: Bench, params: Params) -> tuple[TrainState, Advance]:
    (market, plan, *_), backend = bench.course, bench.problem.terms.backend
    state = _start(params, bench.course, bench.problem.config.experience.exposure_levels)
    arguments = params, state, market, plan, plan.updates, kernels.traceable(backend)
    memory.check_training_fits(params.agent, train_until, *arguments)
    return state, partial(_advance, params, backend=backend)


def _side_by_side(bench: Bench, trials: Sequence[Params], width: int) -> tuple[TrainState, Advance]:
    padded, course = [*trials, *[trials[0]] * (width - len(trials))], bench.course
    params = jax.device_put(jax.tree.map(lambda *leaves: np.stack(leaves), *padded))
    state = _start_together(params, course, bench.problem.config.experience.exposure_levels)
    arguments = params, state, course, np.int32(bench.stops[0])
    memory.check_training_fits(trials[0].agent, _advance_together, *arguments, trials=width)
    return state, partial(_advance_together, params)


def _start(params: Params, course: Course, levels: int) -> TrainState:
    return init_state(params, course.plan, course.scaler, course.forecast, course.inputs.shape[1], levels)


def _advance(
    params: Params, state: TrainState, course: Course, updates: Array, backend: str
) -> tuple[TrainState, money.Money, Array]:
    state, _ = train_until(params, state, course.market, course.plan, updates, kernels.traceable(backend))
    ledger = in_lanes(open_ledger(params.rules.initial_capital), 1)
    _, decisions = Actor(state.learner.weights, params.rules).trade(ledger, course.inputs, course.steps, backend)
    return state, decisions.value, _is_sound(state.learner, state.carried.popart)


@jax.jit
def _is_sound(learner: Any, popart: PopArt) -> Array:
    is_finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves((learner.weights, popart))])
    return is_finite.all() & (learner.optimizer.skipped_in_a_row < MOST_SKIPPED_UPDATES)


@partial(jax.jit, static_argnames="levels")
def _start_together(params: Params, course: Course, levels: int) -> TrainState:
    return jax.vmap(lambda each: _start(each, course, levels), out_axes=_BY_TRIAL)(params)


@jax.jit
def _advance_together(
    params: Params, state: TrainState, course: Course, updates: Array
) -> tuple[TrainState, money.Money, Array]:
    """On the `xla` loops, since the kernels hold one set of weights and have no rule for `vmap`."""
    advance = partial(_advance, course=course, updates=updates, backend="xla")
    return jax.vmap(advance, (0, _BY_TRIAL), (_BY_TRIAL, 0, 0))(params, state)
