"""The bars and the config, made ready for a learner; and from them a fold's first state and a state's policy."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.agents.agent import Agent, MarketData
from foxhunt_jax.agents.dqn.agent import DQN
from foxhunt_jax.agents.ppo import PPO
from foxhunt_jax.agents.update import Params
from foxhunt_jax.carry.boundary import cross_boundary
from foxhunt_jax.config import Config
from foxhunt_jax.env.exactness import check_exact
from foxhunt_jax.env.market import Bar, make_steps
from foxhunt_jax.env.rules import Rules, make_rules
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.terms import Terms, make_terms
from foxhunt_jax.features.feature_set import NAMES, Features, FeatureSet, make_feature_set
from foxhunt_jax.features.scaling import fit_scaler, standardize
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


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """What stays the same through all of a run's folds and seeds: its static settings and its data."""

    config: Config  # resolved: it holds the whole instrument, and how the bars were read
    extensions: Extensions
    backend: str  # never "auto"
    bars: Bars
    features: Features

    @cached_property
    def params(self) -> Params:
        """The config's numbers, as a learner's update traces them."""
        return make_params(self.config, self.extensions)

    @cached_property
    def steps(self) -> Bar:
        return make_steps(self.bars, self.terms.experience)

    @property
    def terms(self) -> Terms:
        """For a backtest of the learner's orders."""
        return Terms(resolve_instrument(self.config.instrument), self.config.experience.for_learner(), self.backend)

    @property
    def feature_names(self) -> tuple[str, ...]:
        """Of the user's own columns and functions."""
        return (*self.config.data.policy_columns, *self.extensions.features)

    @property
    def window(self) -> int:
        """How many bars the tower reads for each decision."""
        return self.params.agent.network.window

    @property
    def first_bar(self) -> int:
        """The first whose tower has a whole window of usable features."""
        return self.features.first_ready + self.window - 1


def make_problem(bars: Bars, config: Config, backend: str, extensions: Extensions = NO_EXTENSIONS) -> Problem:
    """Resolves the config, computes the features, and refuses whatever a learner could not train on."""
    terms = make_terms(bars, config, backend)
    data = bars.read_with.model_copy(update=config.data.model_dump(exclude_defaults=True))
    config = config.override({"instrument": terms.instrument.model_dump(), "data": data.model_dump()})
    count_updates(config)  # which refuses too many
    features = _feature_set(config, extensions).over(bars)
    bars = replace(bars, columns=bars.columns | features.computed)  # so that their hash covers what the functions gave
    problem = Problem(config=config, extensions=extensions, backend=terms.backend, bars=bars, features=features)
    _check_is_trainable(problem)
    return problem


def _check_is_trainable(problem: Problem) -> None:
    terms = problem.terms
    check_exact(problem.steps, terms.instrument, terms.experience.contract_limit, terms.experience.initial_capital)
    own_features = problem.features.values[:, len(NAMES) :]
    if np.abs(own_features).max(initial=0) > LARGEST_FEATURE:
        raise InputError(f"A column in data.feature_columns passes ±{LARGEST_FEATURE:g}. Rescale it.")
    x = np.zeros_like(problem.features.values[:1], np.float32)
    check_tower(problem.params.agent.network, _count_inputs(_blank_forecast(problem.config, x), x))


def count_updates(config: Config) -> int:
    """In each fold's training."""
    updates = math.ceil(config.train.total_steps / (config.learner.lanes * config.learner.rollout_bars))
    if updates > MOST_UPDATES:
        raise InputError(f"train.total_steps makes {updates:,} updates, and the most is {MOST_UPDATES:,}. Lower it.")
    return updates


def make_params(config: Config, extensions: Extensions = NO_EXTENSIONS) -> Params:
    rules = make_rules(resolve_instrument(config.instrument), config.experience.for_learner())
    with_own_tower = config.model_copy(update={"network": extensions.network(config.network)})
    return Params(
        agent=make_agent(with_own_tower),
        rules=rules,
        regime=config.regime,
        inventory=config.inventory,
        reward_term=extensions.reward_term,
    )


def make_agent(config: Config) -> Agent:
    if config.train.agent == "dqn":
        config.dqn.check_fits(config.learner)
        return DQN(config.network, config.learner, config.normalizer, config.dqn)
    stretches = config.learner.lanes // config.learner.lanes_per_stretch
    if stretches % config.ppo.minibatches:
        valid = math.gcd(stretches, config.ppo.minibatches)
        raise InputError(
            f"ppo.minibatches must divide the {stretches} stretches that learner.lanes makes. Try {valid}."
        )
    return PPO(config.network, config.learner, config.normalizer, config.ppo)


def make_forecaster(config: Config) -> Forecaster:
    """The one place where the model of coming moves is chosen."""
    return fit_forecast


def _feature_set(config: Config, extensions: Extensions) -> FeatureSet:
    return make_feature_set(resolve_instrument(config.instrument), config.data.policy_columns, extensions.features)


def make_plan(config: Config, train: range, seed: int, fold: int) -> Plan:
    return Plan(
        key=jax.random.fold_in(jax.random.key(seed), fold),
        first=np.int32(train[0]),
        last=np.int32(train[-1]),
        updates=np.int32(count_updates(config)),
    )


def begin(problem: Problem, plan: Plan, previous: TrainState | None = None) -> TrainState:
    """A fold's first state, fitted on its training bars alone. With `previous`, a warm start across the boundary."""
    rows = slice(int(plan.first), int(plan.last))
    features = problem.features.values[rows]
    scaler = fit_scaler(features) if previous is None else previous.carried.scaler
    x = standardize(scaler, features)
    forecast = make_forecaster(problem.config)(x, _next_moves(problem, rows))
    exposure_levels = problem.config.experience.exposure_levels
    fresh = init_state(problem.params, plan, scaler, forecast, _count_inputs(forecast, x), exposure_levels)
    return fresh if previous is None else cross_boundary(previous, fresh)


def _next_moves(problem: Problem, rows: slice) -> NDArray[np.float64]:
    """The gap and the body of the bar after each of `rows`, in volatilities."""
    steps = problem.steps
    gap = steps.open[rows] - steps.previous_close[rows]
    body = steps.close[rows] - steps.open[rows]
    return np.column_stack([gap, body]) / problem.features.volatility[rows, None]


def blank_state(config: Config, extensions: Extensions = NO_EXTENSIONS) -> TrainState:
    """The shapes of a state, for a checkpoint to fill."""
    x = np.zeros((1, len(_feature_set(config, extensions).names)), np.float32)
    forecast = _blank_forecast(config, x)
    params = make_params(config, extensions)
    plan = make_plan(config, train=range(1), seed=0, fold=0)
    inputs = _count_inputs(forecast, x)
    return init_state.eval_shape(params, plan, fit_scaler(x), forecast, inputs, config.experience.exposure_levels)


def _blank_forecast(config: Config, x: NDArray[np.float32]) -> Forecast:
    """Fitted on moves of zero, only for its shapes."""
    return make_forecaster(config)(x, np.zeros((len(x), 2)))


def _count_inputs(forecast: Forecast, x: NDArray[np.float32]) -> int:
    """That the network reads of each bar."""
    return network_inputs(forecast, x[:1]).shape[1]


def make_policy(config: Config, extensions: Extensions, state: TrainState, rules: Rules) -> Policy:
    return Policy(
        features=_feature_set(config, extensions),
        scaler=jax.device_get(state.carried.scaler),
        forecast=jax.device_get(state.forecast),
        actor=Actor(state.learner.weights, rules),
        window=extensions.network(config.network).window,
    )


def make_market(problem: Problem, state: TrainState) -> MarketData:
    """All the bars, as this state's policy sees them."""
    policy = make_policy(problem.config, problem.extensions, state, problem.params.rules)
    features = problem.features
    inputs = policy.inputs(features.values)
    standardized = inputs[:, : features.values.shape[1]]
    expected_ticks = policy.forecast.moves(standardized) * features.volatility[:, None].astype(np.float32)
    return jax.device_put(MarketData(inputs, problem.steps, expected_ticks))
