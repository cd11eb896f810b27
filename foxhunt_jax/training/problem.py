"""The bars and the config, made ready for a learner; and from them a fold's first state and a state's policy."""

import json
import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter

import jax
import numpy as np
from numpy.typing import NDArray

import foxhunt_kernels as kernels
from foxhunt_jax.agents.agent import Agent, MarketData
from foxhunt_jax.agents.dqn.agent import DQN
from foxhunt_jax.agents.ppo import PPO
from foxhunt_jax.agents.update import Params
from foxhunt_jax.backend import backtest_backend
from foxhunt_jax.carry.boundary import cross_boundary
from foxhunt_jax.config import Config
from foxhunt_jax.env.challenge.rules import challenge_steps
from foxhunt_jax.env.config import ExperienceConfig
from foxhunt_jax.env.exactness import check_exact
from foxhunt_jax.env.market import Bar, make_steps, with_what_they_read
from foxhunt_jax.env.rules import Rules, make_rules
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.terms import Terms, make_terms
from foxhunt_jax.features.feature_set import Features, FeatureSet, make_feature_set
from foxhunt_jax.features.scaling import Scaler, fit_scaler, standardize_many
from foxhunt_jax.forecast.fit import choose_forecast
from foxhunt_jax.forecast.protocol import Forecast, Forecaster, Sample
from foxhunt_jax.forecast.space import make_search_space
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.instrument import resolve_instrument
from foxhunt_jax.policy.actor import Actor
from foxhunt_jax.policy.challenge.plan import BLANK_FRONTIER, plan_challenge
from foxhunt_jax.policy.inputs import Encoder, features_to_pass_on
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
    backend: str  # for training; never "auto"
    backtest_backend: str
    bars: Bars
    feature_set: FeatureSet
    features: Features
    variants: tuple[ExperienceConfig, ...] = ()  # under which a search trades the same bars

    @cached_property
    def params(self) -> Params:
        """The config's numbers, as a learner's update traces them."""
        return make_params(self.config, self.extensions)

    @cached_property
    def steps(self) -> Bar:
        if self.config.train.objective == "pass":
            steps = challenge_steps(self.bars, self.terms.experience, self.config.challenge)
        else:
            steps = make_steps(self.bars, self.terms.experience)
        return with_what_they_read(steps, self.bars, self.variants)

    @property
    def terms(self) -> Terms:
        """For a backtest of the learner's orders."""
        instrument = resolve_instrument(self.config.instrument)
        return Terms(instrument, self.config.experience.for_learner(), self.backtest_backend)

    @property
    def own_features(self) -> dict[str, NDArray[np.float64]]:
        """The user's columns and functions by name, from the first bar at which all have a value."""
        ready = self.features.values[self.features.first_ready :]
        return {self.feature_set.names[feature]: ready[:, feature] for feature in self.feature_set.own}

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
    if bars.calendar and bars.calendar.closures is None:  # a live feed may be too short to show that it never shuts
        data = data.model_copy(update={"trading_days": "clock"})
    config = config.override({"instrument": terms.instrument.model_dump(), "data": data.model_dump()})
    count_updates(config)  # which refuses too many
    check_objective(config)
    feature_set = _feature_set(config, extensions)
    features = feature_set.over(bars)
    bars = replace(bars, columns=bars.columns | features.computed)  # so that their hash covers what the functions gave
    problem = Problem(
        config=config,
        extensions=extensions,
        backend=terms.backend,
        backtest_backend=backtest_backend(backend),
        bars=bars,
        feature_set=feature_set,
        features=features,
    )
    _check_is_trainable(problem)
    return problem


def _check_is_trainable(problem: Problem) -> None:
    terms = problem.terms
    check_exact(problem.steps, terms.instrument, terms.experience.contract_limit, terms.experience.initial_capital)
    own = problem.feature_set.own
    own_features = problem.features.values[:, own.start : own.stop]
    if max(own_features.max(initial=0), -own_features.min(initial=0)) > LARGEST_FEATURE:
        raise InputError(f"A feature column passes ±{LARGEST_FEATURE:g}. Rescale it.")
    check_tower(problem.params.agent.network, _count_inputs(_blank_encoder(problem.config, problem.feature_set)))


def check_objective(config: Config) -> None:
    """Refuses the settings under which a policy cannot be trained to pass."""
    if config.train.objective != "pass":
        return
    if not config.challenge.is_on:
        raise InputError(
            'train.objective is "pass", and there is no challenge to pass. Give challenge.profit_target_usd and '
            "challenge.drawdown_usd, or start from --config challenge-intraday."
        )
    # Only the forecast tells what an appetite earns apart from its luck, and a plan cannot follow a changing network.
    for key, needed in {"learner.forecast_weight": 1, "experience.reward": "dense", "eval.mode": "frozen"}.items():
        if attrgetter(key)(config) != needed:
            raise InputError(f'train.objective = "pass" needs {key} = {json.dumps(needed)}. Leave that key out.')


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


def make_forecaster(config: Config, features: FeatureSet) -> Forecaster:
    """The one place where the model of coming moves is chosen."""
    space = make_search_space(features, config.data.forecast_column)
    return partial(choose_forecast, space=space, config=config.forecast)


def _feature_set(config: Config, extensions: Extensions) -> FeatureSet:
    instrument = resolve_instrument(config.instrument)
    columns = config.data.policy_columns
    return make_feature_set(instrument, columns, extensions.features, config.forecast.extended_features)


def make_plan(config: Config, train: range, seed: int, fold: int) -> Plan:
    return Plan(
        key=jax.random.fold_in(jax.random.key(seed), fold),
        first=np.int32(train[0]),
        last=np.int32(train[-1]),
        updates=np.int32(count_updates(config)),
    )


def begin(problem: Problem, plan: Plan, previous: TrainState | None = None, validation: range = range(0)) -> TrainState:
    """A fold's first state, fitted on its training bars. With `previous`, a warm start across the boundary."""
    train = range(int(plan.first), int(plan.last) + 1)
    features = problem.features.values[train.start : train.stop]
    scaler = fit_scaler(features) if previous is None else previous.carried.scaler
    fit = make_forecaster(problem.config, problem.feature_set)
    forecast = fit(_sample(problem, scaler, train), _sample(problem, scaler, validation) if validation else None)

    inputs = _count_inputs(_encoder(problem.config, problem.feature_set, scaler, forecast))
    fresh = init_state(problem.params, plan, scaler, forecast, inputs, problem.config.experience.exposure_levels)
    fresh = _with_blank_frontier(fresh, problem.config)
    return fresh if previous is None else cross_boundary(previous, fresh)


def _sample(problem: Problem, scaler: Scaler, span: range) -> Sample:
    """Its last move ends at the open of the span's last bar."""
    rows = slice(span.start, span.stop - 2)
    moves = np.diff(problem.bars.open[span.start + 1 : span.stop]) / problem.features.volatility[rows]
    return Sample(standardize_many(scaler, problem.features.values[rows]), moves)


@kernels.kept_on_disk  # tracing a new state takes most of a second, at every opening of a run
def blank_state(config: Config, extensions: Extensions = NO_EXTENSIONS) -> TrainState:
    """The shapes of a state, for a checkpoint to fill."""
    encoder = _blank_encoder(config, _feature_set(config, extensions))
    params = make_params(config, extensions)
    plan = make_plan(config, train=range(1), seed=0, fold=0)
    sizes = (_count_inputs(encoder), config.experience.exposure_levels)
    return _with_blank_frontier(init_state.eval_shape(params, plan, encoder.scaler, encoder.forecast, *sizes), config)


def stand_in_state(problem: Problem) -> TrainState:
    """Of the right shapes, and with nothing fitted. It is only to compile for."""
    encoder = _blank_encoder(problem.config, problem.feature_set)
    shapes = blank_state(problem.config, problem.extensions)
    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    return zeros._replace(forecast=encoder.forecast, carried=zeros.carried._replace(scaler=encoder.scaler))


def _with_blank_frontier(state: TrainState, config: Config) -> TrainState:
    return state._replace(frontier=BLANK_FRONTIER if config.train.objective == "pass" else None)


def _encoder(config: Config, features: FeatureSet, scaler: Scaler, forecast: Forecast) -> Encoder:
    passed_on = features_to_pass_on(features, config.network.inputs)
    appetite = 0 if config.train.objective == "pass" else None
    return Encoder(jax.device_get(scaler), jax.device_get(forecast), passed_on, appetite)


def _blank_encoder(config: Config, features: FeatureSet) -> Encoder:
    """Fitted on one bar of zeros, only for its shapes."""
    x = np.zeros((1, len(features.names)), np.float32)
    return _encoder(config, features, fit_scaler(x), make_forecaster(config, features)(Sample(x, np.zeros(1))))


def _count_inputs(encoder: Encoder) -> int:
    """That the network reads of each bar."""
    return encoder.read(np.zeros((1, len(encoder.scaler.spread)))).inputs.shape[1]


def make_policy(config: Config, extensions: Extensions, state: TrainState, rules: Rules) -> Policy:
    features = _feature_set(config, extensions)
    encoder = _encoder(config, features, state.carried.scaler, state.forecast)
    plan = None
    if state.frontier is not None:
        check_objective(config)
        plan = plan_challenge(jax.device_get(state.frontier), config.challenge, config.experience.initial_capital)
        encoder = encoder._replace(appetite=int(plan.opening_appetite))
    return Policy(
        features=features,
        encoder=encoder,
        actor=Actor(state.learner.weights, rules),
        window=extensions.network(config.network).window,
        plan=plan,
    )


def make_market(problem: Problem, state: TrainState) -> MarketData:
    """All the bars, as this state's policy sees them, and then some repeats of the last, which nothing trades."""
    encoder = _encoder(problem.config, problem.feature_set, state.carried.scaler, state.forecast)
    reading = encoder.read(problem.features.values)
    volatility = problem.features.volatility.astype(np.float32)
    expected = np.column_stack([reading.move * volatility, volatility])
    extra_rows = _rounded_up(len(expected)) - len(expected)
    market = MarketData(reading.inputs, problem.steps, expected)
    return jax.device_put(jax.tree.map(lambda rows: np.concatenate([rows, rows[[-1] * extra_rows]]), market))


def _rounded_up(bars: int) -> int:
    """By at most an eighth. Training compiles once for each length, and so not again for a few more bars."""
    unit = 2 ** max(bars.bit_length() - 4, 0)
    return math.ceil(bars / unit) * unit
