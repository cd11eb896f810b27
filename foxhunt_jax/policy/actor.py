"""A network under the rule's mask: from inputs and an account to an order."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from chex import Array

import foxhunt_kernels as kernels
from foxhunt_jax.agents.agent import Network
from foxhunt_jax.agents.towers import run_tower
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.observation import PortfolioFeatures
from foxhunt_jax.env.orders import Order
from foxhunt_jax.env.policy import Decision, observe_ledger, step_greedy
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.step import Ledger


class Choice(NamedTuple):
    """What a live account needs of a `Decision`."""

    asked: Order  # by the network
    permitted: Order  # by the caps, the hold and the forced exits
    reason: Array  # i32[], the `Reason`
    is_finite: Array  # bool[], whether every score was


def step_to_choice(ledger: Ledger, bar: Bar, rules: Rules, scores: Sequence[Array]) -> tuple[Ledger, Choice]:
    ledger, decision = step_greedy(ledger, bar, rules, scores)
    return ledger, Choice(decision.order, decision.permitted, decision.reason, decision.is_finite)  # type: ignore[arg-type]


def _step_to_record(ledger: Ledger, bar: Bar, rules: Rules, scores: Sequence[Array]) -> tuple[Ledger, Decision]:
    """Without what only a live account needs, which the kernels then do not compute."""
    ledger, decision = step_greedy(ledger, bar, rules, scores)
    return ledger, Decision(decision.order, decision.kelly_cap, decision.value)


class Actor(NamedTuple):
    """The part of a `Policy` that is a pytree, and so can be traced, batched and trained."""

    weights: Network
    rules: Rules

    def scores(self, window: Array, portfolio_features: Array) -> Array:
        """One for each choice, from `[window, inputs]` and `[portfolio features]`."""
        return self.weights.scores(run_tower(self.weights.tower, window), portfolio_features[None])[0]

    def trade(self, ledger: Ledger, inputs: Array, steps: Bar, backend: str) -> tuple[Ledger, Decision]:
        """Greedily, in float32, in one lane. `inputs` is `[window − 1 + bars, inputs]`, and `steps` is `[bars]`."""
        if not self.weights.fits_in_kernel:
            return _trade_between_kernel_calls(self, ledger, inputs, steps, kernels.traceable(backend))
        head = _kernel_head(self.weights, inputs)
        return kernels.act(observe_ledger, _step_to_record, ledger, steps, self.rules, head, backend=backend)


@jax.jit
def _kernel_head(weights: Network, inputs: Array) -> kernels.Head:
    with jax.default_matmul_precision("highest"):  # a GPU would otherwise round to TF32, and disagree with a CPU
        return weights.kernel_head(run_tower(weights.tower, inputs))


@partial(jax.jit, static_argnames="backend")
def _trade_between_kernel_calls(
    actor: Actor, ledger: Ledger, inputs: Array, steps: Bar, backend: str
) -> tuple[Ledger, Decision]:
    def score(tower_output: Array, portfolio_features: Array) -> Array:
        return actor.weights.scores(tower_output[None], portfolio_features.T).T

    with jax.default_matmul_precision("highest"):
        tower_output = run_tower(actor.weights.tower, inputs)
        one_account = np.zeros((len(PortfolioFeatures._fields), 1), np.float32)
        choices = len(jax.eval_shape(score, tower_output[0], one_account))
        scorer = kernels.Scorer(score, tower_output, choices)
        return kernels.steer(observe_ledger, _step_to_record, ledger, steps, actor.rules, scorer, backend=backend)
