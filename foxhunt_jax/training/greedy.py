"""The final policy, a bar at a time, in one compiled loop that `Run.backtest` and live prediction both call.

A matrix product rounds differently for one row than for thousands, and a near-tie between two scores can then go
either way. So both run the very same machine code on the CPU, and differ only in how many rows of it they fill.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array

from foxhunt_jax.agents.towers import run_tower
from foxhunt_jax.data.forecast import standardize, with_forecast
from foxhunt_jax.env import money
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.orders import Order
from foxhunt_jax.env.policy import greedy_order, observe_ledger
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.step import Ledger, ledger_order, open_ledger, permitted_order, step_ledger
from foxhunt_jax.errors import InputError
from foxhunt_jax.training.evaluate import steps_after_boundary
from foxhunt_jax.training.fit import TrainState
from foxhunt_jax.training.packing import pack, unpack
from foxhunt_jax.training.problem import Problem

BLOCK = 128  # bars in a call


class Choice(NamedTuple):
    asked: Order  # by the network
    permitted: Order  # by the caps, the hold and the forced exits
    reason: Array  # i32[], the `Reason`
    is_finite: Array  # bool[], whether every score was


_ORDER = Order(*np.zeros(3, np.int32))
BLANK_CHOICE = Choice(_ORDER, _ORDER, np.int32(0), np.False_)
BLANK_BAR = Bar._make([*np.zeros(7, np.int32), *np.zeros(3, bool)])
BLANK_LEDGER = open_ledger(money.from_dollars(0))


def inputs_of(state: TrainState, features: np.ndarray) -> np.ndarray:
    """From `[bars, features]` to what the tower reads."""
    return with_forecast(state.forecast, standardize(state.carried.scaler, features))


def scores_of(weights: Any, window: Array, portfolio_features: Array) -> Array:
    """One score for each choice, from `[window, inputs]` and `[portfolio features]`."""
    return weights.scores(run_tower(weights.tower, window), portfolio_features[None])[0]


def _choose(weights: Any, ledger: Ledger, window: Array, bar: Bar, rules: Rules) -> Choice:
    scores = scores_of(weights, window, jnp.stack(observe_ledger(ledger, bar, rules)))
    asked = greedy_order(ledger.portfolio, tuple(scores), rules)
    permitted = permitted_order(ledger.portfolio, ledger_order(ledger, asked), bar, rules)
    return Choice(asked, *permitted, jnp.isfinite(scores).all())


@partial(jax.jit, static_argnums=0)
def _walk(tree: Any, leaves: list[Array], ledger: Array, inputs: Array, steps: Array, count: Array) -> Any:
    weights, rules = tree.unflatten(leaves)

    def trade(t: Array, carry: tuple[Ledger, Array]) -> tuple[Ledger, Array]:
        (ledger, choices), bar = carry, unpack(steps[t], BLANK_BAR)
        choice = _choose(weights, ledger, jax.lax.dynamic_slice_in_dim(inputs, t, len(inputs) - BLOCK + 1), bar, rules)
        return step_ledger(ledger, choice.asked, bar, rules)[0], choices.at[t].set(pack(choice, jnp))

    choices = jnp.zeros((BLOCK, len(pack(BLANK_CHOICE))), jnp.int32)
    after, choices = jax.lax.fori_loop(0, count, trade, (unpack(ledger, BLANK_LEDGER), choices))
    return pack(after, jnp), choices


def first_row(steps: Bar) -> Bar:
    return Bar._make(field[0] for field in steps)


def on_cpu(tree: Any) -> Any:
    return jax.device_put(tree, jax.local_devices(backend="cpu")[0])


def _padded(rows: np.ndarray, more: int) -> np.ndarray:
    return np.concatenate([rows, np.zeros((more, rows.shape[1]), rows.dtype)])


def _checked(choice: Choice) -> Choice:
    if not choice.is_finite.all():
        raise InputError("The policy gave a score that is not finite, so it has no order. Train it again.")
    return choice


class Greedy:
    """Weights and rules, held on the CPU."""

    def __init__(self, weights: Any, rules: Rules) -> None:
        self._leaves, self._tree = jax.tree.flatten(on_cpu((weights, rules)))

    def walk(self, ledger: Ledger, inputs: np.ndarray, steps: Bar) -> tuple[Ledger, Choice]:
        """Trades `steps`, which is `[bars]`. `inputs` is `[window − 1 + bars, inputs]`."""
        packed, table, blocks = pack(ledger), pack(steps).T, []
        for start in range(0, len(table), BLOCK):
            seen = inputs[start : start + BLOCK + len(inputs) - len(table)]
            packed, choices = self._block(packed, seen, table[start : start + BLOCK])
            blocks.append(choices)
        return unpack(np.asarray(packed), BLANK_LEDGER), _checked(unpack(np.concatenate(blocks).T, BLANK_CHOICE))

    def choose(self, ledger: Ledger, window: np.ndarray, step: Bar) -> Choice:
        """For one step, `[1]`, of which it reads only the last close and the size cap."""
        return _checked(unpack(self._block(pack(ledger), window, pack(step).T)[1][0], BLANK_CHOICE))

    def _block(self, ledger: Array, inputs: np.ndarray, steps: np.ndarray) -> tuple[Array, np.ndarray]:
        block = _padded(inputs, BLOCK - len(steps)), _padded(steps, BLOCK - len(steps)), np.int32(len(steps))
        ledger, choices = _walk(self._tree, self._leaves, np.asarray(ledger), *block)
        return ledger, np.asarray(choices)[: len(steps)]


def trade_span(problem: Problem, state: TrainState, span: range) -> tuple[Ledger, Choice]:
    """A fresh account through the bars of `span`, after the last of which it stays open."""
    rules, steps = problem.params.rules, steps_after_boundary(problem, span)
    features = problem.features.values[span.start + 1 - problem.params.agent.network.window : span.stop - 1]
    steps = steps._replace(is_last=np.zeros_like(steps.is_last))
    ledger = open_ledger(rules.initial_capital)
    return Greedy(state.learner.weights, rules).walk(ledger, inputs_of(state, features), steps)
