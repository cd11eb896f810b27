"""The final policy, a bar at a time, in the compiled loops that `Run.backtest` and live prediction both call.

A matrix product rounds differently for one row than for thousands, and a near-tie between two scores can then go
either way. So both run the very same machine code on the CPU, with each bar in the same row of the same product, and
differ only in how many rows they fill. That is why this is not `Agent.decide`, whose shapes follow its bars.
"""

from collections.abc import Sequence
from functools import partial, reduce
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array

import foxhunt_kernels as kernels
from foxhunt_jax.agents import ppo
from foxhunt_jax.agents.towers import run_tower
from foxhunt_jax.env import money
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.orders import Order
from foxhunt_jax.env.policy import greedy_order, observe_ledger
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.step import Ledger, ledger_order, open_ledger, permitted_order, step_ledger
from foxhunt_jax.errors import InputError
from foxhunt_jax.features.scaling import standardize
from foxhunt_jax.forecast.sparse import with_forecast
from foxhunt_jax.policy.packing import pack, unpack
from foxhunt_jax.training.evaluate import steps_after_boundary
from foxhunt_jax.training.fit import TrainState
from foxhunt_jax.training.problem import Problem

T = TypeVar("T")
BLOCK = 1024  # bars in a call
TILE = 16  # bars in a matrix product


class Choice(NamedTuple):
    asked: Order  # by the network
    permitted: Order  # by the caps, the hold and the forced exits
    reason: Array  # i32[], the `Reason`
    is_finite: Array  # bool[], whether every score was


_ORDER = Order(*np.zeros(3, np.int32))
BLANK_CHOICE = Choice(_ORDER, _ORDER, np.int32(0), np.False_)
BLANK_BAR = Bar._make([*np.zeros(9, np.int32), *np.zeros(3, bool)])
BLANK_LEDGER = open_ledger(money.from_dollars(0))


def scores_of(weights: Any, window: Array, portfolio_features: Array) -> Array:
    """One score for each choice, from `[window, inputs]` and `[portfolio features]`."""
    return weights.scores(run_tower(weights.tower, window), portfolio_features[None])[0]


def _trade(ledger: Ledger, bar: Bar, rules: Rules, scores: Sequence[Array]) -> tuple[Ledger, Choice]:
    asked = greedy_order(ledger.portfolio, scores, rules)
    permitted = permitted_order(ledger.portfolio, ledger_order(ledger, asked), bar, rules)
    is_finite = reduce(jnp.logical_and, (jnp.abs(score) < np.inf for score in scores))
    return step_ledger(ledger, asked, bar, rules)[0], Choice(asked, *permitted, is_finite)


def _window_at(inputs: Array, t: Array) -> Array:
    return jax.lax.dynamic_slice_in_dim(inputs, t, len(inputs) - BLOCK + 1)


@partial(jax.jit, static_argnums=0)
def _head_by_tiles(tree: Any, leaves: list[Array], inputs: Array, count: Array) -> kernels.Head:
    weights, _ = tree.unflatten(leaves)

    def head_of(tile: Array | int) -> kernels.Head:
        windows = jax.vmap(partial(_window_at, inputs))(tile * TILE + jnp.arange(TILE))
        return weights.policy.for_kernel(run_tower(weights.tower, windows)[:, 0])

    def fill(tile: Array, context: Array) -> Array:
        return context.at[tile].set(head_of(tile).context)

    head = head_of(0)
    context = jax.lax.fori_loop(0, -(-count // TILE), fill, jnp.zeros((BLOCK // TILE, *head.context.shape)))
    return head._replace(context=context.reshape(BLOCK, -1))


@partial(jax.jit, static_argnums=0)
def _walk_by_rows(tree: Any, leaves: list[Array], inputs: Array, count: Array, ledger: Array, steps: Array) -> Any:
    weights, rules = tree.unflatten(leaves)

    def trade(t: Array, carry: tuple[Ledger, Array]) -> tuple[Ledger, Array]:
        (ledger, choices), bar = carry, unpack(steps[t], BLANK_BAR)
        scores = scores_of(weights, _window_at(inputs, t), jnp.stack(observe_ledger(ledger, bar, rules)))
        ledger, choice = _trade(ledger, bar, rules, tuple(scores))
        return ledger, choices.at[t].set(pack(choice, jnp))

    choices = jnp.zeros((BLOCK, len(pack(BLANK_CHOICE))), jnp.int32)
    after, choices = jax.lax.fori_loop(0, count, trade, (unpack(ledger, BLANK_LEDGER), choices))
    return pack(after, jnp), choices


def rows_of(tree: T, rows: Any) -> T:
    return jax.tree.map(itemgetter(rows), tree)


def on_cpu(tree: Any) -> Any:
    return jax.device_put(tree, jax.local_devices(backend="cpu")[0])


def _in_a_block(rows: np.ndarray, first: int, end: int) -> np.ndarray:
    """`rows`, as those of the bars from `first` to `end` of a block that is otherwise blank."""
    blank = np.zeros((BLOCK, rows.shape[1]), rows.dtype)
    return np.concatenate([blank[:first], rows, blank[end:]])


def _checked(choice: Choice) -> Choice:
    if not choice.is_finite.all():
        raise InputError("The policy gave a score that is not finite, so it has no order. Train it again.")
    return choice


class Policy:
    """A trained policy under its rules, held on the CPU."""

    def __init__(self, state: TrainState, rules: Rules) -> None:
        self._scaler, self._forecast, self._rules = jax.device_get((state.carried.scaler, state.forecast, rules))
        self._leaves, self._tree = jax.tree.flatten(on_cpu((state.learner.weights, rules)))
        # DQN's head is too large for the kernel, which is over ten times faster than XLA's loop.
        self._block = self._in_the_kernel if isinstance(state.learner.weights, ppo.Weights) else self._in_xla

    def walk(self, ledger: Ledger, features: np.ndarray, steps: Bar) -> tuple[Ledger, Choice]:
        """Trades an account's first `steps`, which is `[bars]`. `features` is `[window − 1 + bars, features]`."""
        bars, blocks = len(steps.close), []
        for start in range(0, bars, BLOCK):
            inputs = self._inputs(features[start : start + BLOCK + len(features) - bars])
            ledger, choices = self._block(ledger, inputs, rows_of(steps, slice(start, start + BLOCK)), 0)
            blocks.append(choices)
        return ledger, _checked(jax.tree.map(lambda *parts: np.concatenate(parts), *blocks))

    def choose(self, ledger: Ledger, window: np.ndarray, step: Bar, number: int) -> Choice:
        """For the account's step `number`, `[1]`, of which it reads only the last close and the size cap."""
        return _checked(rows_of(self._block(ledger, self._inputs(window), step, number)[1], 0))

    def _inputs(self, features: np.ndarray) -> np.ndarray:
        return with_forecast(self._forecast, standardize(self._scaler, features))

    def _in_the_kernel(self, ledger: Ledger, inputs: np.ndarray, steps: Bar, number: int) -> tuple[Ledger, Choice]:
        first, end = number % TILE, number % TILE + len(steps.close)
        head = _head_by_tiles(self._tree, self._leaves, _in_a_block(inputs, first, end), np.int32(end))
        context, *weights = map(np.asarray, head)
        head, ledger = kernels.Head(context[first:end], *weights), rows_of(ledger, None)
        results = kernels.act(observe_ledger, _trade, ledger, steps, self._rules, head, backend="numba")
        ledger, choices = rows_of(results, (..., 0))
        # The kernel's relu would turn a NaN into 0.
        return ledger, choices._replace(is_finite=choices.is_finite & np.isfinite(head.context).all(axis=1))

    def _in_xla(self, ledger: Ledger, inputs: np.ndarray, steps: Bar, number: int) -> tuple[Ledger, Choice]:
        bars = len(steps.close)
        inputs, table = _in_a_block(inputs, 0, bars), _in_a_block(pack(steps).T, 0, bars)
        after, choices = _walk_by_rows(self._tree, self._leaves, inputs, np.int32(bars), pack(ledger), table)
        return unpack(np.asarray(after), BLANK_LEDGER), unpack(np.asarray(choices)[:bars].T, BLANK_CHOICE)


def trade_span(problem: Problem, state: TrainState, span: range) -> tuple[Ledger, Choice]:
    """A fresh account through the bars of `span`, after the last of which it stays open."""
    rules, steps = problem.params.rules, steps_after_boundary(problem, span)
    features = problem.features.values[span.start + 1 - problem.params.agent.network.window : span.stop - 1]
    steps = steps._replace(is_last=np.zeros_like(steps.is_last))
    ledger = open_ledger(rules.initial_capital)
    return Policy(state, rules).walk(ledger, features, steps)
