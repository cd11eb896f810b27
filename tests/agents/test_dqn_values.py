"""DQN in a world whose values are known.

Bars alternate between two states, and there are three exposures. Exposure 2 pays $4 in state 0, but the mask forbids
it in state 1, where it would pay $6. Exposure 0 pays $2 in state 1. All else pays nothing. With a discount of 0.5,
state 0 is worth (4 + 1) / 0.75 and state 1 (2 + 2) / 0.75.

Every head is on, and tests differ only in traced settings, so that they share one compilation.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import foxhunt_jax as fx
from foxhunt_jax.agents.agent import MarketData, Rollout, Schedule, Stretch
from foxhunt_jax.agents.dqn.categorical import expectation
from foxhunt_jax.agents.dqn.experience import make_experiences
from foxhunt_jax.agents.dqn.heads import member_scores, quantile_midpoints
from foxhunt_jax.agents.towers import run_tower
from foxhunt_jax.carry.popart import init_popart
from foxhunt_jax.env.actions import Action, Mask
from foxhunt_jax.env.observation import PortfolioFeatures
from foxhunt_jax.env.policy import Transition
from foxhunt_jax.training.problem import make_agent

BARS, LANES, ROLLOUTS, FEATURES = 8, 64, 40, len(PortfolioFeatures._fields)
MARKET = MarketData(np.eye(2, dtype=np.float32)[np.arange(BARS + 2) % 2], None, None)
PAY = np.array([[0, 0, 4], [2, 0, 6]], np.float32)
TRUE_VALUES = PAY + 0.5 * np.array([[16 / 3], [20 / 3]])
ALLOWED = np.array([[True, True, True], [True, True, False]])
SETTINGS = {
    "train.agent": "dqn",
    "network.width": 8,
    "network.blocks": 0,
    "network.head_width": 16,
    "learner.lanes": LANES,
    "learner.rollout_bars": BARS,
    "learner.discount": 0.5,
    "learner.entropy_coefficient": 0.0,
    "normalizer.settling_steps": BARS,
    "dqn.batch_size": 64,
    "dqn.batches": 24,
    "dqn.capacity": 2048,
    "dqn.n_step": 1,
    "dqn.support": 2.0,
    "dqn.learning_rate": 5e-3,
    "dqn.target_rate": 0.1,
    "dqn.use_per": True,
    "dqn.iqn": True,
    "dqn.iql": True,
    "dqn.iql_weight": 0.0,
    "dqn.ensemble": True,
    "dqn.ensemble_bonus": 0.0,
}


def agent_with(**floats):
    return make_agent(fx.Config.load("default", SETTINGS | {f"dqn.{name}": value for name, value in floats.items()}))


def random_rollout(seed, gamble=0.0, envelope=5.0):
    """`gamble` is won or lost on a coin by exposure 2."""
    rng, first = np.random.default_rng(seed), np.arange(LANES, dtype=np.int32) % 2
    state = (first + np.arange(BARS + 1, dtype=np.int32)[:, None]) % 2
    mask, features = Mask(0 * state, 2 - state), PortfolioFeatures(*np.zeros((FEATURES, *state.shape), np.float32))
    action = Action(rng.integers(0, 3 - state[:-1]), *rng.integers(0, 3, (2, BARS, LANES)))
    rewards = PAY[state[:-1], action.exposure] + gamble * (action.exposure == 2) * rng.choice([-1, 1], (BARS, LANES))
    seen, final = (jax.tree.map(lambda x, rows=rows: x[rows], (features, mask)) for rows in (slice(-1), -1))
    steps = Transition(*seen, action, rewards, None, None, np.zeros((BARS, LANES), bool))
    return Rollout(Stretch(first, None), steps, rewards, np.full(BARS, envelope), *final)


@jax.jit
def learn(agent, learner, popart, rollout, progress, seed):
    schedule = Schedule(progress, np.False_, np.float32(0))
    return agent.learn(learner, popart, jax.device_put(MARKET), rollout, schedule, jax.random.key(seed), "xla")


@cache
def untrained():
    return jax.jit(lambda agent: agent.init(jax.random.key(0), 2, 3))(agent_with())


@cache
def trained(rollouts=ROLLOUTS, gamble=0.0, **floats):
    agent, learner, popart = agent_with(**floats), untrained(), init_popart()
    for seed in range(rollouts):
        result = learn(agent, learner, popart, random_rollout(seed, gamble), seed / rollouts, seed)
        learner, popart = result.learner, result.popart
    return result


def one_more(result, rollout, **floats):
    return learn(agent_with(**floats), result.learner, result.popart, rollout, 0.0, 0)


def both_states(weights):
    return run_tower(weights.tower, jnp.eye(2)), jnp.zeros((2, FEATURES))


HEADS = {
    "c51": lambda weights, *seen: expectation(weights.categorical(*seen)).T,
    "iqn": lambda weights, *seen: weights.quantiles(*seen, quantile_midpoints(8)).mean(axis=-1),
    "ensemble": lambda weights, *seen: member_scores(weights.ensemble, *seen).mean(axis=0),
    "iql": lambda weights, *seen: weights.value(*seen),
}


def dollars(result, head="c51"):
    learner = result.learner
    return learner.centre + learner.unit * HEADS[head](learner.weights, *both_states(learner.weights))[:, :3]


def settled_dollars(head):
    """Each round finds the centre anew from its own draw, so a single one is off by about $0.07."""
    results = [trained()]
    for seed in range(ROLLOUTS, ROLLOUTS + 8):
        results.append(learn(agent_with(), results[-1].learner, results[-1].popart, random_rollout(seed), 1.0, seed))
    return np.mean([dollars(result, head) for result in results], axis=0)


@pytest.mark.parametrize("head", ["c51", "iqn", "ensemble"])
def test_a_head_learns_the_known_values_and_never_bootstraps_from_a_masked_action(head):
    np.testing.assert_allclose(settled_dollars(head)[ALLOWED], TRUE_VALUES[ALLOWED], atol=0.15)


def test_the_iql_head_learns_an_expectile_of_the_actions_that_were_taken():
    # Of pays 0, 0 and 4, the 0.7 expectile is 2.8 / 1.3; of 2 and 0, it is 1.4.
    np.testing.assert_allclose(settled_dollars("iql")[:, 0], [2.8 / 1.3 + 8 / 3, 1.4 + 10 / 3], atol=0.2)


def test_bootstrapping_from_the_iql_mean_values_the_random_policy_that_filled_replay():
    expected = PAY + 0.5 * np.array([[20 / 9], [22 / 9]])
    np.testing.assert_allclose(
        dollars(trained(iql_weight=1.0, iql_expectile=0.5))[ALLOWED], expected[ALLOWED], atol=0.2
    )


def test_the_ensemble_pays_while_it_is_unsure_and_not_once_it_has_learned():
    def paid(result):
        plain, rewarded = (one_more(result, random_rollout(0), ensemble_bonus=bonus) for bonus in (0.0, 0.1))
        return rewarded.learner.centre - plain.learner.centre

    assert paid(trained(1)._replace(learner=untrained())) > 0.1
    assert paid(trained()) < 0.01


def test_cvar_turns_down_a_gamble_that_the_mean_takes():
    weights = trained(gamble=6.0).learner.weights
    wary = make_agent(fx.Config.load("default", SETTINGS | {"dqn.cvar": 0.25}))
    preferences = jax.jit(lambda: wary.init(jax.random.key(0), 2, 3).weights.preferences)()
    assert weights.scores(*both_states(weights))[0, :3].argmax() == 2
    assert weights._replace(preferences=preferences).scores(*both_states(weights))[0, :3].argmin() == 2


def test_training_leaves_the_preferences_as_they_were_set():
    np.testing.assert_array_equal(trained().learner.weights.preferences[0], untrained().weights.preferences[0])


def test_the_support_stays_frozen_while_sigma_moves_on():
    result = one_more(trained(), random_rollout(0, envelope=500.0))
    assert (result.learner.unit, result.popart.sigma > trained().popart.sigma) == (10, True)


def test_a_round_counts_its_updates_and_sets_the_priorities_that_it_drew_while_the_rest_age():
    before = trained().learner
    after = one_more(trained(), random_rollout(0), staleness_decay=0.01).learner
    is_old = (np.arange(2048) - before.replay.cursor) % 2048 >= BARS * LANES
    factors = np.exp(after.replay.log_priority - before.replay.log_priority)[is_old]
    assert after.updates - before.updates == 24
    has_aged = np.isclose(factors, 0.01 ** (24 / 10_000), rtol=1e-5)
    assert 0 < has_aged.sum() <= 2048 - 24 * 64 + 5  # a new priority can match by chance


def test_a_clamped_loss_is_counted_and_is_all_that_reaches_a_priority_or_the_log():
    result = trained(1, loss_clamp=1e-20, priority_floor=1.0)
    assert result.metrics["loss"] == pytest.approx(1e-20, rel=1e-3, abs=0)
    assert result.metrics["clamped_losses"] >= 24 * 64
    assert result.learner.replay.log_priority.max() == 0
    assert trained(1).metrics["clamped_losses"] == 0


def test_a_gradient_that_is_not_finite_is_skipped_and_counted():
    after = one_more(trained(), random_rollout(0, gamble=np.nan)).learner
    np.testing.assert_array_equal(ravel_pytree(after.weights)[0], ravel_pytree(trained().learner.weights)[0])
    assert (after.optimizer.skipped, after.optimizer.skipped_in_a_row) == (24, 24)
    assert np.isfinite(after.replay.log_priority).all()


def test_an_experience_never_reaches_past_its_rollout():
    rollout = random_rollout(0)
    last_lane = jax.tree.map(lambda x: x[LANES - 1 :: LANES], make_experiences(rollout, 0.5, 3))
    assert last_lane.before.bar.tolist() == [1, 2, 3, 4, 5, 6, 7, 8]
    assert last_lane.after.bar.tolist() == [4, 5, 6, 7, 8, 9, 9, 9]
    assert last_lane.after.mask.highest.tolist() == [2, 1, 2, 1, 2, 1, 1, 1]
