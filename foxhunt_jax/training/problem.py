"""The bars and the config, made ready for a learner."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from foxhunt_jax.agents.agent import Agent, Market
from foxhunt_jax.agents.dqn.agent import DQN
from foxhunt_jax.agents.ppo import PPO
from foxhunt_jax.agents.update import Params
from foxhunt_jax.config import Config
from foxhunt_jax.env.exactness import check_exact
from foxhunt_jax.env.market import Bar, make_steps
from foxhunt_jax.env.rules import make_rules
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.checks.leaks.columns import describe_column, leaking_columns
from foxhunt_jax.evaluation.terms import Terms, make_terms
from foxhunt_jax.features.market import NAMES, Features, make_features
from foxhunt_jax.features.scaling import Scaler, fit_scaler, standardize
from foxhunt_jax.forecast.sparse import fit_forecast, predict_moves, with_forecast
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.instrument import resolve_instrument
from foxhunt_jax.training.extensions import NO_EXTENSIONS, Extensions, check_tower
from foxhunt_jax.training.fit import Plan, TrainState, init_state, past_boundary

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
    bars, params = extensions.with_features(bars), make_params(config, extensions)
    features = make_features(bars, terms.instrument, (*data.feature_columns, *extensions.features))
    if np.abs(features.values[:, len(NAMES) :]).max(initial=0) > LARGEST_FEATURE:
        raise InputError(f"A column in data.feature_columns passes ±{LARGEST_FEATURE:g}. Rescale it.")
    check_tower(params.agent.network, features.values.shape[1] + 1)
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
    values = np.zeros((1, len(NAMES) + len(config.data.feature_columns) + len(extensions.features)), np.float32)
    fitted = fit_scaler(values), fit_forecast(values, np.zeros((1, 2)))
    plan = make_plan(config, range(1), 0, 0)
    return init_state.eval_shape(make_params(config, extensions), plan, *fitted, config.experience.exposure_levels)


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
    forecast = fit_forecast(x, moves / problem.features.volatility[rows, None])
    state = init_state(problem.params, plan, scaler, forecast, problem.config.experience.exposure_levels)
    if previous is None:
        return state
    return state._replace(learner=previous.learner, carried=past_boundary(problem.params, previous.carried))


def make_market(problem: Problem, state: TrainState) -> Market:
    """All the bars, as seen through this state's scaler and forecast."""
    x = standardize(state.carried.scaler, problem.features.values)
    expected = predict_moves(state.forecast, x) * problem.features.volatility[:, None].astype(np.float32)
    return jax.device_put(Market(with_forecast(state.forecast, x), problem.steps, expected))
