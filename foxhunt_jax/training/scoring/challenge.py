"""Training to pass a challenge: the appetites that a network learns at, what each earns, and the policy's attempts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.agents.agent import MarketData
from foxhunt_jax.agents.appetite import APPETITE_INPUTS, APPETITES, appetite_ladder, random_appetites
from foxhunt_jax.env.challenge.attempt import open_attempt
from foxhunt_jax.env.challenge.rules import make_challenge_rules
from foxhunt_jax.env.state import in_lanes
from foxhunt_jax.evaluation.challenge.outcomes import Attempts
from foxhunt_jax.policy.challenge.attempts import Row, trade_attempts
from foxhunt_jax.policy.challenge.plan import Frontier, seconds_into_day
from foxhunt_jax.policy.policy import Policy
from foxhunt_jax.policy.stepwise import rows_of
from foxhunt_jax.training.fit import TrainState
from foxhunt_jax.training.problem import Problem, make_policy
from foxhunt_jax.training.scoring.validation import validate

FRONTIER_BARS = 2**16  # the most that each appetite is measured on. Its mean has no noise of the price in it.


class Stage(NamedTuple):
    """A policy, and the bars at whose closes it decides."""

    policy: Policy
    span: range


def with_random_appetites(problem: Problem, market: MarketData, train: range, seed: int) -> MarketData:
    """The market that a network is trained and validated on."""
    expected = np.asarray(market.expected)
    terms = problem.terms
    ladder = appetite_ladder(expected[train.start : train.stop], terms.instrument.tick_value, terms.experience)
    appetites = random_appetites(np.random.default_rng(seed), len(expected))
    return at_appetite(market, appetites)._replace(appetite=jax.device_put(rows_of(ladder, appetites)))


def at_appetite(market: MarketData, appetite: NDArray | int) -> MarketData:
    """One for all bars, or one for each."""
    return market._replace(inputs=jnp.asarray(market.inputs).at[:, -1].set(APPETITE_INPUTS[appetite]))


def as_evaluated(problem: Problem, state: TrainState, market: MarketData) -> MarketData:
    """The account that is reported runs on past any target, so it keeps the appetite with which an attempt opens."""
    appetite = make_policy(problem.config, problem.extensions, state, problem.params.rules).encoder.appetite
    return market if appetite is None else at_appetite(market, appetite)


def measure_frontier(problem: Problem, state: TrainState, market: MarketData, train: range) -> Frontier:
    """Trades the last training bars greedily at each appetite, in an account that no breach stops."""
    span = train[-FRONTIER_BARS:]
    unstopped = replace(problem, config=problem.config.override({"experience.on_breach": "restart"}))
    results = [validate(unstopped, state, at_appetite(market, appetite), span) for appetite in range(APPETITES)]

    bars = problem.bars[span.start + 1 : span.stop]
    _, bars_by_day = np.unique(bars.trading_day, return_counts=True)
    bars_a_day = np.median(bars_by_day)
    may_hold = problem.steps.size_cap[span.start : span.stop - 1] > 0
    seconds = seconds_into_day(bars.second_of_day, bars.instrument)
    moves = np.diff(problem.bars.close[span.start : span.stop].astype(np.float64))
    return Frontier(
        mean=np.array([bars_a_day * result.expected.mean() for result in results], np.float32),
        variance=np.array([bars_a_day * result.pnl.var() for result in results], np.float32),
        days_traded=np.array([len(np.unique(bars.trading_day[result.pnl != 0])) for result in results], np.float32),
        bar_deviation=np.float32(problem.terms.instrument.tick_value * max(moves.std(), 1)),
        day_span=np.array([seconds.min(), seconds[may_hold].max(initial=seconds.min())], np.float32),
    )


def make_stage(problem: Problem, state: TrainState, is_flat: bool, span: range) -> Stage:
    policy = make_policy(problem.config, problem.extensions, state, problem.params.rules)
    if is_flat:
        policy = policy.preferring_flat()
    return Stage(policy, span)


def policy_attempts(problem: Problem, stages: Sequence[Stage]) -> Attempts:
    """One from the first step of each trading day. Each stage follows the last, and takes over its open attempts."""
    terms = problem.terms
    steps = problem.steps._replace(is_last=np.zeros_like(problem.steps.is_last))
    numbers = np.arange(len(steps.is_last), dtype=np.int32)
    traded = numbers[stages[0].span.start : stages[-1].span.stop]
    first_steps = traded[steps.starts_day[traded] | (traded == traded[0])]
    seconds = seconds_into_day(problem.bars.second_of_day[1:], terms.instrument)

    rules = make_challenge_rules(terms.instrument, terms.experience, problem.config.challenge)
    attempts = in_lanes(open_attempt(rules), len(first_steps))
    for policy, span in stages:
        assert policy.plan is not None
        rows = rows_of(Row(steps, policy.plan.day_left(seconds), numbers), slice(span.start, span.stop))
        inputs = policy.encoder.read(problem.features.values[: span.stop]).inputs[span.start + 1 - policy.window :]
        attempts = trade_attempts(policy, attempts, first_steps, inputs, rows, rules, problem.backend)
    return Attempts(problem.bars.trading_day[first_steps + 1], attempts.status, attempts.days)
