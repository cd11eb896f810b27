"""A trained policy: the one way from features and an account to an order."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.step import Ledger
from foxhunt_jax.errors import InputError
from foxhunt_jax.features.feature_set import FeatureSet
from foxhunt_jax.policy.actor import Actor, Choice
from foxhunt_jax.policy.challenge.plan import ChallengePlan
from foxhunt_jax.policy.inputs import Encoder
from foxhunt_jax.policy.stepwise import BLOCK, StepwiseActor, rows_of


class Window(NamedTuple):
    """All that a policy needs of the market for one decision."""

    features: NDArray[np.float64]  # [window, features], unscaled
    memory: NDArray[np.float32]  # the forecast's, before the first of those bars


@dataclass(frozen=True, eq=False)
class Policy:
    """Evaluation, `backtest --run`, a live account and the ONNX export all decide through its `encoder` and `actor`."""

    features: FeatureSet
    encoder: Encoder
    actor: Actor
    window: int  # bars that the tower reads for each decision
    plan: ChallengePlan | None = None  # if it is trained to pass. Outside an attempt it keeps its opening appetite.

    def walk(self, ledger: Ledger, inputs: NDArray[np.float32], steps: Bar, number: int = 0) -> tuple[Ledger, Choice]:
        """Trades `steps`, `[bars]`, from the account's step `number` on. `inputs` is `[window − 1 + bars, inputs]`.

        Its choices are those that `choose` makes a bar at a time, bit for bit.
        """
        blocks = []
        for edge in range(-(number % BLOCK), len(steps.close), BLOCK):
            rows = slice(max(edge, 0), edge + BLOCK)
            block = inputs[rows.start : rows.stop + self.window - 1]
            ledger, choices = self._stepwise.trade(ledger, block, rows_of(steps, rows), number + rows.start)
            blocks.append(choices)
        return ledger, _checked(jax.tree.map(lambda *parts: np.concatenate(parts), *blocks))

    def choose(self, ledger: Ledger, window: Window, step: Bar, number: int, appetite: int | None = None) -> Choice:
        """For the account's step `number`, `[1]`, of which it reads only the last close and the size cap."""
        encoder = self.encoder if appetite is None else self.encoder._replace(appetite=appetite)
        _, choices = self._stepwise.trade(ledger, encoder.read(*window).inputs, step, number)
        return _checked(rows_of(choices, 0))

    def preferring_flat(self) -> "Policy":
        """One that asks for no position, whatever it sees."""
        return replace(self, actor=self.actor._replace(weights=self.actor.weights.preferring_flat()))

    def window_after(self, features: NDArray[np.float64], memory: NDArray[np.float32] | None = None) -> Window:
        """At the last of these bars. `memory` is the forecast's before the first, unless that begins a file."""
        memory = self.encoder.forecast.init() if memory is None else memory
        if len(memory) and len(features) > self.window:
            memory = self.encoder.read(features[: -self.window], memory).memory
        return Window(features[-self.window :], memory)

    @cached_property
    def _stepwise(self) -> StepwiseActor:
        return StepwiseActor(self.actor)


def _checked(choice: Choice) -> Choice:
    if not choice.is_finite.all():
        raise InputError("The policy gave a score that is not finite, so it has no order. Train it again.")
    return choice
