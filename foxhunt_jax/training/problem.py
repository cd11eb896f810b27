"""The bars and the config, made ready for a learner."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from foxhunt_jax.agents.agent import Agent, Market
from foxhunt_jax.agents.dqn.agent import DQN
from foxhunt_jax.agents.ppo import PPO
from foxhunt_jax.agents.update import Params
from foxhunt_jax.carry.boundary import cross_boundary
from foxhunt_jax.config import Config
from foxhunt_jax.env.exactness import check_exact
from foxhunt_jax.env.market import Bar, make_steps
from foxhunt_jax.env.rules import Rules, make_rules
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.checks.leaks.columns import describe_column, leaking_columns
from foxhunt_jax.evaluation.terms import Terms, make_terms
from foxhunt_jax.features.feature_set import NAMES, Features, FeatureSet, make_feature_set
from foxhunt_jax.features.scaling import Scaler, fit_scaler, standardize
from foxhunt_jax.forecast.protocol import Forecast, Forecaster, network_inputs
from foxhunt_jax.forecast.sparse import fit_forecast
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.instrument import resolve_instrument
from foxhunt_jax.policy.actor import Actor
from foxhunt_jax.policy.policy import Policy
from foxhunt_jax.training.extensions import NO_EXTENSIONS, Extensions, check_tower
from foxhunt_jax.training.fit import Plan, TrainState, init_state

MOST_UPDATES = 2**31 - 2  # they are counted in int32
LARGEST_FEATURE = 1e30  # float32 must hold it, and its distance from a mean


class Problem(NamedTuple):
    bars: Bars
    config: Config
    terms: Terms
    params: Params
    features: Features
    steps: Bar
    extensions: Extensions

    @property
    def feature_names(self) -> tuple[str, ...]:
        """Of the user's own."""
        return (*self.config.data.feature_columns, *self.extensions.features)

    @property
    def first_bar(self) -> int:
        """The first whose tower has a whole window of usable features."""
        return self.features.first_ready + self.params.agent.network.window - 1


def make_agent(config: Config) -> Agent:
    if config.train.agent == "dqn":
        config.dqn.check_fits(config.learner)
        return DQN(config.network, config.learner, config.normalizer, config.dqn)
    if (stretches := config.learner.lanes // config.learner.lanes_per_stretch) % config.ppo.minibatches:
        valid = math.gcd(stretches, config.ppo.minibatches)
        raise InputError(
            f"ppo.minibatches must divide the {stretches} stretches that learner.lanes makes. Try {valid}."
        )
    return PPO(config.network, config.learner, config.normalizer, config.ppo)


def make_forecaster(config: Config) -> Forecaster:
    """The one place where the model of coming moves is chosen."""
    return fit_forecast


def feature_set_of(config: Config, extensions: Extensions) -> FeatureSet:
    return make_feature_set(resolve_instrument(config.instrument), config.data.feature_columns, extensions.features)


def make_policy(config: Config, extensions: Extensions, state: TrainState, rules: Rules) -> Policy:
    scaler, forecast = jax.device_get((state.carried.scaler, state.forecast))
    window = extensions.network(config.network).window
    return Policy(feature_set_of(config, extensions), scaler, forecast, Actor(state.learner.weights, rules), window)


def policy_of(problem: Problem, state: TrainState) -> Policy:
    return make_policy(problem.config, problem.extensions, state, problem.params.rules)


def _blank_forecast(config: Config, features: int) -> Forecast:
    return make_forecaster(config)(np.zeros((1, features), np.float32), np.zeros((1, 2)))


def count_inputs(config: Config, features: int) -> int:
    """That the network reads of each bar."""
    return network_inputs(_blank_forecast(config, features), np.zeros((1, features), np.float32)).shape[1]


def check_read_with(bars: Bars, config: Config) -> None:
    """Refuses a config that chooses other bars than these, such as one that holds the last months back."""
    for key in ("start", "end", "resample"):
        if (value := getattr(config.data, key)) not in (None, getattr(bars.read_with, key)):
            raise InputError(
                f"data.{key} is {value!r}, but the bars were not loaded that way. "
                "Load them with fx.load_bars(..., config=config.data)."
            )


def make_problem(bars: Bars, config: Config, backend: str, extensions: Extensions = NO_EXTENSIONS) -> Problem:
    """The config comes back resolved: it holds the whole instrument, and how the bars were read."""
    terms = make_terms(bars, config, backend)._replace(experience=config.experience.for_learner())
    data = bars.read_with.model_copy(update=config.data.model_dump(exclude_defaults=True))
    config = config.override({"instrument": terms.instrument.model_dump(), "data": data.model_dump()})
    count_updates(config)
    steps = make_steps(bars, terms.experience)
    check_exact(steps, terms.instrument, terms.experience.contract_limit, terms.experience.initial_capital)
    params = make_params(config, extensions)
    features = feature_set_of(config, extensions).over(bars)
    bars = replace(bars, columns=bars.columns | features.computed)  # so that their hash covers what the functions gave
    if np.abs(features.values[:, len(NAMES) :]).max(initial=0) > LARGEST_FEATURE:
        raise InputError(f"A column in data.feature_columns passes ±{LARGEST_FEATURE:g}. Rescale it.")
    check_tower(params.agent.network, count_inputs(config, features.values.shape[1]))
    return Problem(bars, config, terms, params, features, steps, extensions)


def feature_leaks(problem: Problem) -> Iterator[str]:
    """A sentence for each of the user's features that looks ahead."""
    ready = problem.features.first_ready
    columns = dict(zip(problem.feature_names, problem.features.values[ready:, len(NAMES) :].T, strict=True))
    for name, leak in leaking_columns(problem.bars[ready:], columns, problem.config.eval.vouched_columns):
        yield describe_column(name, leak)


def check_no_leaks(problem: Problem) -> None:
    if sentence := next(feature_leaks(problem), None):
        raise InputError(sentence)


def make_params(config: Config, extensions: Extensions = NO_EXTENSIONS) -> Params:
    rules = make_rules(resolve_instrument(config.instrument), config.experience.for_learner())
    agent = make_agent(config.model_copy(update={"network": extensions.network(config.network)}))
    return Params(agent, rules, config.regime, config.inventory, extensions.reward_term)


def blank_state(config: Config, extensions: Extensions = NO_EXTENSIONS) -> TrainState:
    """The shapes of a state, for a checkpoint to fill."""
    features = len(NAMES) + len(config.data.feature_columns) + len(extensions.features)
    scaler = fit_scaler(np.zeros((1, features), np.float32))
    plan = make_plan(config, range(1), 0, 0)
    sizes = count_inputs(config, features), config.experience.exposure_levels
    return init_state.eval_shape(
        make_params(config, extensions), plan, scaler, _blank_forecast(config, features), *sizes
    )


def count_updates(config: Config) -> int:
    updates = math.ceil(config.train.total_steps / (config.learner.lanes * config.learner.rollout_bars))
    if updates > MOST_UPDATES:
        raise InputError(f"train.total_steps makes {updates:,} updates, and the most is {MOST_UPDATES:,}. Lower it.")
    return updates


def make_plan(config: Config, train: range, seed: int, fold: int) -> Plan:
    key = jax.random.fold_in(jax.random.key(seed), fold)
    return Plan(key, np.int32(train[0]), np.int32(train[-1]), np.int32(count_updates(config)))


def begin(problem: Problem, plan: Plan, previous: TrainState | None = None) -> TrainState:
    """A fold's first state, fitted on its training bars alone. With `previous`, a warm start across the boundary."""
    rows, steps = slice(int(plan.first), int(plan.last)), problem.steps
    scaler: Scaler = fit_scaler(problem.features.values[rows]) if previous is None else previous.carried.scaler
    moves = np.column_stack([(steps.open - steps.previous_close)[rows], (steps.close - steps.open)[rows]])
    x = standardize(scaler, problem.features.values[rows])
    forecast = make_forecaster(problem.config)(x, moves / problem.features.volatility[rows, None])
    sizes = count_inputs(problem.config, x.shape[1]), problem.config.experience.exposure_levels
    fresh = init_state(problem.params, plan, scaler, forecast, *sizes)
    return fresh if previous is None else cross_boundary(previous, fresh)


def make_market(problem: Problem, state: TrainState) -> Market:
    """All the bars, as this state's policy sees them."""
    policy = policy_of(problem, state)
    inputs = policy.inputs(problem.features.values)
    standardized = inputs[:, : problem.features.values.shape[1]]
    expected = policy.forecast.moves(standardized) * problem.features.volatility[:, None].astype(np.float32)
    return jax.device_put(Market(inputs, problem.steps, expected))
