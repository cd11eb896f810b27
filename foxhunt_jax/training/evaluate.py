"""A trained policy on bars that it has not seen: one continuous account, acting greedily."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array, PRNGKey

import foxhunt_kernels as kernels
from foxhunt_jax.agents.agent import Market, Schedule
from foxhunt_jax.agents.update import Params, Scales, scales_of, stretch_from, update
from foxhunt_jax.carry.boundary import Carried, warm_up
from foxhunt_jax.env import money
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.orders import MARKET, NORMAL, Order
from foxhunt_jax.env.policy import Decision
from foxhunt_jax.env.state import in_lanes
from foxhunt_jax.env.step import Ledger, open_ledger
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.backtest import replay_orders
from foxhunt_jax.evaluation.result import Backtest
from foxhunt_jax.policy.actor import Actor, Choice
from foxhunt_jax.policy.policy import Policy
from foxhunt_jax.training.fit import TrainState, past_boundary
from foxhunt_jax.training.problem import Problem

STANDARD_ERRORS = 2.0  # by which an earlier checkpoint must win on validation, to be kept over a later one


class Evaluation(NamedTuple):
    """A row for each step."""

    decisions: Decision
    scales: Scales


def blank_evaluation(steps: int) -> Evaluation:
    """The shapes of an evaluation, for a checkpoint to fill."""
    row = np.zeros(steps)
    return Evaluation(Decision(Order(row, row, row), row, money.Money(row, row)), Scales(row, row, row, row))


def steps_after_boundary(problem: Problem, span: range) -> Bar:
    steps = jax.tree.map(lambda field: field[span.start : span.stop - 1], problem.steps)
    steps = steps._replace(is_last=np.arange(1, len(span)) == len(span) - 1)
    return warm_up(steps, problem.terms.experience.contract_limit, problem.config.eval.warmup_bars)


def is_finite(tree: Any) -> bool:
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(jax.device_get(tree)))


def check_finite(weights: Any, inputs: Any = ()) -> None:
    """A score of NaN loses no comparison, so the first action would win, which is to go fully short."""
    if not is_finite(inputs):
        raise InputError("A standardised feature is not a number. Rescale the columns in data.feature_columns.")
    if not is_finite(weights):
        raise InputError(
            "The learner diverged: its weights are not finite, so it cannot trade. "
            "Lower the learning rate, and train into a new folder."
        )


def _decide(problem: Problem, weights: Any, ledger: Ledger, market: Market, first: int, steps: Bar) -> Decision:
    agent, rules = problem.params.agent, problem.params.rules
    inputs = jax.lax.dynamic_slice_in_dim(
        market.inputs, first + 1 - agent.network.window, len(steps.open) + agent.network.window - 1
    )
    check_finite(weights, inputs)
    _, decisions = Actor(weights, rules).trade(ledger, inputs, steps, problem.terms.backend)
    return jax.tree.map(lambda leaf: np.asarray(leaf)[:, 0], decisions)


def _open_ledger(params: Params) -> Ledger:
    return in_lanes(open_ledger(params.rules.initial_capital), 1)


def _steady(carried: Carried, steps: int) -> Scales:
    return jax.tree.map(lambda scale: np.full(steps, scale), scales_of(carried.clamp, carried.popart.sigma))


def evaluate_frozen(problem: Problem, state: TrainState, market: Market, span: range) -> Evaluation:
    ledger, steps = _open_ledger(problem.params), steps_after_boundary(problem, span)
    decisions = _decide(problem, state.learner.weights, ledger, market, span.start, steps)
    return Evaluation(decisions, _steady(state.carried, len(steps.open)))


@partial(jax.jit, static_argnames="backend")
def _walk_online(
    params: Params, learner: Any, carried: Carried, market: Market, first: Array, steps: Bar, key: PRNGKey, backend: str
) -> tuple[tuple[Any, Carried, Ledger], Evaluation]:
    """Each rollout's bars are traded first, and learned from after. `steps` is `[rollouts, bars]`."""
    agent, (rollouts, bars), lanes = params.agent, steps.open.shape, params.agent.learner.lanes

    def walk(carry: tuple[Any, Carried, Ledger], rollout: tuple[Array, Bar]) -> tuple[Any, Evaluation]:
        (learner, carried, ledger), (bar, steps) = carry, rollout
        inputs = market.inputs_at(bar, bars, agent.network.window)
        ledger, decisions = Actor(learner.weights, params.rules).trade(ledger, inputs, steps, backend)
        stretch = stretch_from(market, jnp.full(lanes, bar), bars, jnp.zeros(lanes, bool))
        stretch = stretch._replace(steps=stretch.steps._replace(size_cap=steps.size_cap[:, None].repeat(lanes, 1)))
        schedule = Schedule(np.float32(1), np.True_, carried.regime.boost)
        learner, carried, scales, _ = update(
            params, learner, carried, market, stretch, schedule, jax.random.fold_in(key, bar), backend
        )
        return (learner, carried, ledger), Evaluation(decisions, scales)

    return jax.lax.scan(walk, (learner, carried, _open_ledger(params)), (first + bars * jnp.arange(rollouts), steps))


def evaluate_online(problem: Problem, state: TrainState, market: Market, span: range, key: PRNGKey) -> Evaluation:
    """Sampling lanes walk the same bars as the reported account, so that none can run ahead and leak the future."""
    params, steps, bars = problem.params, steps_after_boundary(problem, span), problem.config.learner.rollout_bars
    learned = (len(steps.open) - 1) // bars * bars  # nothing follows the last stretch, so it teaches nothing
    rollouts = jax.tree.map(lambda field: field[:learned].reshape(-1, bars), steps)
    carried, backend = past_boundary(params, state.carried), kernels.traceable(problem.terms.backend)
    (learner, carried, ledger), walked = _walk_online(
        params, state.learner, carried, market, np.int32(span.start), rollouts, key, backend
    )
    rest = jax.tree.map(lambda field: field[learned:], steps)
    decisions = _decide(problem, learner.weights, ledger, market, span.start + learned, rest)
    return jax.tree.map(np.append, walked, Evaluation(decisions, _steady(carried, len(rest.open))))


def trade_span(problem: Problem, policy: Policy, span: range) -> tuple[Ledger, Choice]:
    """A fresh account through the bars of `span`, exactly as it would trade them live. It stays open after the last."""
    steps = steps_after_boundary(problem, span)
    steps = steps._replace(is_last=np.zeros_like(steps.is_last))
    features = problem.features.values[span.start + 1 - policy.window : span.stop - 1]
    return policy.walk(open_ledger(jax.device_get(policy.actor.rules.initial_capital)), features, steps)


def pnl_by_step(problem: Problem, evaluation: Evaluation) -> np.ndarray:
    """Dollars made so far, after each step."""
    units = money.to_units(evaluation.decisions.value) - money.to_units(problem.params.rules.initial_capital)
    return units / money.UNITS_PER_DOLLAR


def is_clearly_better(pnl: np.ndarray, other_pnl: np.ndarray) -> bool:
    """Whether one running P&L beats another on the same bars by more than luck.

    The highest of several validation results is mostly the luckiest, so a later checkpoint wins unless this holds.
    """
    lead = np.diff(pnl - other_pnl, prepend=0)
    return bool(lead.sum() > STANDARD_ERRORS * np.sqrt(np.sum(lead**2)))


def to_backtest(problem: Problem, evaluation: Evaluation, span: range) -> Backtest:
    return backtest_of(problem, evaluation.decisions.order, span)


def backtest_of(problem: Problem, asked: Order, span: range) -> Backtest:
    """Replays the policy's orders, so that its trades are logged exactly as anyone's positions are."""
    after_the_last = Order(np.int32(0), np.int32(MARKET), np.int32(NORMAL))
    orders = jax.tree.map(np.append, asked, after_the_last)
    bars = problem.bars[span.start : span.stop]
    return replay_orders(bars, orders, steps_after_boundary(problem, span), problem.terms)
