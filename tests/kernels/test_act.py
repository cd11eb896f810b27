"""The rule with a policy in the loop, on every back end.

A near-tie can fall either way between back ends. So the recorded choices are replayed on the reference, and each is
checked against scores worked out here.
"""

import functools

import jax
import numpy as np
import pytest

import foxhunt_kernels as kernels
from foxhunt_jax.env import policy
from foxhunt_jax.env.actions import Action, branch_slices, hold_mask, to_order
from foxhunt_jax.env.limits import kelly_cap
from foxhunt_jax.env.step import ledger_order, permitted_order, step_ledger
from tests.conftest import IS_SLOW
from tests.kernels.fleet import HIDDEN, LANES, SCORES, assert_same, make_fleet, random_head, replay_on_cpu

CLEAR_MARGIN = {"float32": 1e-4, "bfloat16": 0.1}
# Numba equals XLA in a replay, and compiles much sooner.
replay = functools.partial(replay_on_cpu, backend="xla" if IS_SLOW else "numba")


@pytest.fixture
def fleet(backend, is_interpreted):
    if backend == "pallas":
        pytest.skip("its policies are XLA's")
    return make_fleet(20 if is_interpreted else 100_000 if IS_SLOW else 1000, LANES)


def scores_of(head, features):
    context = head.context.reshape(len(head.context), -1, HIDDEN)
    hidden = np.maximum(context + np.stack(features, axis=-1) @ head.mixing.astype(np.float32), 0)
    return hidden @ head.scoring.astype(np.float32) + head.bias


def best_and_clear(scores, mask, margin):
    """The best allowed action, and for each branch where it wins by `margin`."""
    exposure, *others = (scores[..., branch] for branch in branch_slices(SCORES))
    allowed = np.stack([mask.allows(level) for level in range(exposure.shape[-1])], axis=-1)
    branches = [np.where(allowed, exposure, -1e9), *others]
    clear = [np.diff(np.sort(branch)[..., -2:])[..., 0] > margin for branch in branches]
    assert np.mean(clear) > 0.8
    return Action(*(branch.argmax(axis=-1).astype(np.int32) for branch in branches)), clear


def assert_equal_where(clear, actual, expected):
    for where, found, wanted in zip(clear, actual, expected, strict=True):
        np.testing.assert_array_equal(found[where], wanted[where])


def act(observe, step, state, inputs, rules, head, backend):
    if backend == "numba" and head.mixing.dtype != np.float32:
        pytest.skip("numba takes float32 heads alone")
    return jax.device_get(kernels.act(observe, step, state, inputs, rules, head, backend=backend))


@pytest.mark.parametrize(("dtype", "per_lane"), [("float32", True), ("bfloat16", False)])
def test_a_rollout_takes_the_best_noisy_action_and_follows_the_rule(backend, fleet, dtype, per_lane):
    steps, bars = fleet.steps, len(fleet.steps.close)
    head, noise = random_head(bars, dtype, per_lane), np.random.default_rng(1).gumbel(size=(SCORES, bars, LANES))
    start, inputs = fleet.portfolios, (steps, tuple(noise.astype(np.float32)))

    final, seen = act(policy.observe_lane, policy.step_sampled, start, inputs, fleet.rules, head, backend)

    assert_same((final, seen), replay(policy.step_action, start, (seen.action, steps), fleet.rules))
    best, clear = best_and_clear(
        scores_of(head, seen.features) + noise.transpose(1, 2, 0), seen.mask, CLEAR_MARGIN[dtype]
    )
    assert_equal_where(clear, seen.action, best)
    assert seen.mask.allows(seen.action.exposure).all()
    assert seen.terminated.any()
    assert (seen.mask.lowest > 0).any()


def test_a_rollout_in_a_jitted_function_on_a_cpu_follows_the_rule():
    fleet, noise = make_fleet(1000, LANES), tuple(np.zeros((SCORES, 1000), np.float32))
    arguments = fleet.portfolios, (fleet.steps, noise), fleet.rules, random_head(1000, "float32", per_lane=True)

    with jax.default_device(jax.devices("cpu")[0]):
        final, seen = act(policy.observe_lane, policy.step_sampled, *jax.device_get(arguments), "ffi")

    assert_same((final, seen), replay(policy.step_action, fleet.portfolios, (seen.action, fleet.steps), fleet.rules))
    best, clear = best_and_clear(scores_of(arguments[-1], seen.features), seen.mask, CLEAR_MARGIN["float32"])
    assert_equal_where(clear, seen.action, best)


def replay_order(ledger, inputs, rules):
    (order, bar), portfolio = inputs, ledger.portfolio
    seen = {"features": policy.observe_ledger(ledger, bar, rules), "mask": hold_mask(portfolio.account, rules)}
    permitted = permitted_order(portfolio, ledger_order(ledger, order), bar, rules)
    ledger, outcome = step_ledger(ledger, order, bar, rules)
    decision = policy.Decision(order, kelly_cap(portfolio, rules), outcome.value, *permitted, is_finite=np.True_)
    return ledger, (decision, seen | {"position": portfolio.account.position})


@pytest.mark.parametrize(("dtype", "per_lane"), [("float32", False), ("bfloat16", True)])
def test_a_greedy_backtest_sends_the_best_order_and_follows_the_rule(backend, fleet, dtype, per_lane):
    start, steps, rules = fleet.ledgers, fleet.steps, fleet.rules
    head = random_head(len(steps.close), dtype, per_lane)

    final, decisions = act(policy.observe_ledger, policy.step_greedy, start, steps, rules, head, backend)

    expected_final, (expected, seen) = replay(replay_order, start, (decisions.order, steps), rules)
    assert_same((final, decisions), (expected_final, expected))
    best, clear = best_and_clear(scores_of(head, seen["features"]), seen["mask"], CLEAR_MARGIN[dtype])
    assert_equal_where(clear, decisions.order, jax.device_get(jax.jit(to_order)(best, seen["position"], rules)))
    assert final.breaches.any()


def test_numba_refuses_a_bfloat16_head():
    fleet, head = make_fleet(40, LANES), random_head(40, "bfloat16", per_lane=False)
    with pytest.raises(TypeError, match="needs a float32 head"):
        kernels.act(
            policy.observe_ledger, policy.step_greedy, fleet.ledgers, fleet.steps, fleet.rules, head, backend="numba"
        )
