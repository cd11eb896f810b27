"""A trained policy on bars that it has not seen: one continuous account, acting greedily."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array, PRNGKey

import foxhunt_kernels as kernels
from foxhunt_jax.agents.agent import MarketData, Schedule, Stretch
from foxhunt_jax.agents.update import Params, Scales, scales_of, stretch_from, update
from foxhunt_jax.carry.boundary import CarriedState, warm_up
from foxhunt_jax.env import money
from foxhunt_jax.env.limits import kelly_cap
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.orders import MARKET, NORMAL, Order
from foxhunt_jax.env.policy import Decision
from foxhunt_jax.env.resting.bracket import fresh_bracket
from foxhunt_jax.env.state import in_lanes
from foxhunt_jax.env.step import Ledger, open_ledger
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.backtest import replay_orders
from foxhunt_jax.evaluation.record.result import AccountHistory
from foxhunt_jax.policy.actor import Actor, Choice
from foxhunt_jax.policy.policy import Policy
from foxhunt_jax.training.fit import TrainState, past_boundary
from foxhunt_jax.training.problem import Problem


class Evaluation(NamedTuple):
    """A row for each step."""

    decisions: Decision
    scales: Scales


def blank_evaluation(steps: int) -> Evaluation:
    """The shapes of an evaluation, for a checkpoint to fill."""
    row = np.zeros(steps)
    decisions = Decision(Order(row, row, row), row, money.Money(row, row))
    return Evaluation(decisions, Scales(row, row, row, row))


def steps_after_boundary(problem: Problem, span: range) -> Bar:
    """One episode over the bars of `span`, under the size cap of a new account's warm-up."""
    steps = jax.tree.map(lambda field: field[span.start : span.stop - 1], problem.steps)
    steps = steps._replace(is_last=np.arange(1, len(span)) == len(span) - 1)
    return warm_up(steps, problem.terms.experience.contract_limit, problem.config.eval.warmup_bars)


def is_finite(tree: Any) -> bool:
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(jax.device_get(tree)))


# A score of NaN loses no comparison, so the first action would win, which is to go fully short. Hence these checks.


def check_finite_inputs(inputs: Array) -> None:
    if not is_finite(inputs):
        raise InputError("A standardised feature is not a number. Rescale the feature columns.")


def check_finite_weights(weights: Any) -> None:
    if not is_finite(weights):
        raise InputError(
            "The learner diverged: its weights are not finite, so it cannot trade. "
            "Lower the learning rate, and train into a new folder."
        )


def new_ledger(params: Params) -> Ledger:
    """The reported account, as one lane."""
    return in_lanes(open_ledger(params.rules.initial_capital, fresh_bracket(params.rules)), 1)


def _trade(problem: Problem, actor: Actor, ledger: Ledger, inputs: Array, steps: Bar) -> Decision:
    """Greedily. `inputs` is `[window − 1 + steps, inputs]`."""
    check_finite_inputs(inputs)
    check_finite_weights(actor.weights)
    # A head that XLA has to run stays on the device that it was trained on.
    backend = problem.backtest_backend if actor.weights.fits_in_kernel else problem.backend
    _, decisions = actor.trade(ledger, inputs, steps, backend)
    return jax.tree.map(lambda leaf: np.asarray(leaf)[:, 0], decisions)


def _inputs_for(problem: Problem, market: MarketData, span: range) -> Array:
    lookback = problem.window - 1
    return jax.lax.dynamic_slice_in_dim(market.inputs, span.start - lookback, lookback + len(span) - 1)


def trade_frozen(problem: Problem, actor: Actor, inputs: Array, span: range) -> Decision:
    """A new account through the bars of `span`."""
    return _trade(problem, actor, new_ledger(problem.params), inputs, steps_after_boundary(problem, span))


def _constant_scales(carried: CarriedState, steps: int) -> Scales:
    clamp, sigma = jax.device_get((carried.clamp, carried.popart.sigma))
    return jax.tree.map(lambda scale: np.full(steps, scale), scales_of(clamp, sigma))


def evaluate_frozen(problem: Problem, state: TrainState, market: MarketData, span: range) -> Evaluation:
    actor = Actor(state.learner.weights, problem.params.rules)
    decisions = trade_frozen(problem, actor, _inputs_for(problem, market, span), span)
    return Evaluation(decisions, _constant_scales(state.carried, len(span) - 1))


def evaluate_flat(problem: Problem, state: TrainState, span: range) -> Evaluation:
    """Of an account that never trades."""
    ledger = open_ledger(problem.params.rules.initial_capital)
    order = Order(np.int32(0), np.int32(MARKET), np.int32(NORMAL))
    decision = Decision(order, jax.jit(kelly_cap)(ledger.portfolio, problem.params.rules), ledger.capital)
    decisions = jax.tree.map(lambda leaf: np.full(len(span) - 1, leaf), decision)
    return Evaluation(decisions, _constant_scales(state.carried, len(span) - 1))


class _OnlineState(NamedTuple):
    learner: Any
    carried: CarriedState
    ledger: Ledger


def _stretch_in_every_lane(market: MarketData, first: Array, size_cap: Array, lanes: int) -> Stretch:
    """The reported account's bars and size caps, for the lanes that the learner samples in."""
    stretch = stretch_from(market, jnp.full(lanes, first), len(size_cap), jnp.zeros(lanes, bool))
    steps = stretch.steps._replace(size_cap=size_cap[:, None].repeat(lanes, 1))
    return stretch._replace(steps=steps)


@partial(jax.jit, static_argnames="backend")
def _trade_and_learn(
    params: Params,
    learner: Any,
    carried: CarriedState,
    market: MarketData,
    first: Array,
    steps: Bar,
    key: PRNGKey,
    backend: str,
) -> tuple[_OnlineState, Evaluation]:
    """Each rollout's bars are traded first, and learned from after. `steps` is `[rollouts, bars]`."""
    rollouts, bars = steps.open.shape

    def one_rollout(state: _OnlineState, rollout: tuple[Array, Bar]) -> tuple[_OnlineState, Evaluation]:
        bar, steps = rollout
        inputs = market.inputs_at(bar, bars, params.agent.network.window)
        ledger, decisions = Actor(state.learner.weights, params.rules).trade(state.ledger, inputs, steps, backend)
        stretch = _stretch_in_every_lane(market, bar, steps.size_cap, params.agent.learner.lanes)
        schedule = Schedule(progress=np.float32(1), is_online=np.True_, boost=state.carried.regime.boost)
        learner, carried, scales, _ = update(
            params, state.learner, state.carried, market, stretch, schedule, jax.random.fold_in(key, bar), backend
        )
        return _OnlineState(learner, carried, ledger), Evaluation(decisions, scales)

    first_bars = first + bars * jnp.arange(rollouts)
    return jax.lax.scan(one_rollout, _OnlineState(learner, carried, new_ledger(params)), (first_bars, steps))


def evaluate_online(problem: Problem, state: TrainState, market: MarketData, span: range, key: PRNGKey) -> Evaluation:
    """Sampling lanes walk the same bars as the reported account, so that none can run ahead and leak the future."""
    steps = steps_after_boundary(problem, span)
    bars = problem.config.learner.rollout_bars
    learned = (len(steps.open) - 1) // bars * bars  # nothing follows the last rollout, so it is only traded
    rollouts = jax.tree.map(lambda field: field[:learned].reshape(-1, bars), steps)
    rest = jax.tree.map(lambda field: field[learned:], steps)

    carried = past_boundary(problem.params, state.carried)
    backend = kernels.traceable(problem.backend)
    online, while_learning = _trade_and_learn(
        problem.params, state.learner, carried, market, np.int32(span.start), rollouts, key, backend
    )
    actor = Actor(online.learner.weights, problem.params.rules)
    decisions = _trade(problem, actor, online.ledger, _inputs_for(problem, market, span[learned:]), rest)
    after_learning = Evaluation(decisions, _constant_scales(online.carried, len(rest.open)))
    return jax.tree.map(np.append, while_learning, after_learning)


def trade_span(problem: Problem, policy: Policy, span: range) -> tuple[Ledger, Choice]:
    """A fresh account through the bars of `span`, exactly as it would trade them live. It stays open after the last."""
    steps = steps_after_boundary(problem, span)
    steps = steps._replace(is_last=np.zeros_like(steps.is_last))
    inputs = policy.encoder.read(problem.features.values[: span.stop - 1]).inputs[span.start + 1 - policy.window :]
    ledger = open_ledger(jax.device_get(policy.actor.rules.initial_capital), fresh_bracket(policy.actor.rules))
    return policy.walk(ledger, inputs, steps)


def pnl_by_step(problem: Problem, decisions: Decision) -> np.ndarray:
    """Dollars made so far, after each step."""
    units = money.to_units(decisions.value) - money.to_units(problem.params.rules.initial_capital)
    return units / money.UNITS_PER_DOLLAR


def backtest_of(problem: Problem, asked: Order, span: range) -> AccountHistory:
    """Replays the policy's orders, so that its trades are logged exactly as anyone's positions are."""
    at_last_bar = Order(np.int32(0), np.int32(MARKET), np.int32(NORMAL))  # which has no bar to fill in
    orders = jax.tree.map(np.append, asked, at_last_bar)
    bars = problem.bars[span.start : span.stop]
    return replay_orders(bars, orders, steps_after_boundary(problem, span), problem.terms)
