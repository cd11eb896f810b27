"""A trained policy: the one way from features and an account to an order."""

from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.step import Ledger
from foxhunt_jax.errors import InputError
from foxhunt_jax.features.feature_set import FeatureSet
from foxhunt_jax.features.scaling import Scaler, standardize
from foxhunt_jax.forecast.protocol import Forecast, network_inputs
from foxhunt_jax.policy.actor import Actor, Choice
from foxhunt_jax.policy.stepwise import BLOCK, StepwiseActor, rows_of


@dataclass(frozen=True, eq=False)
class Policy:
    """Evaluation, `backtest --run`, a live account and the ONNX export all decide through its `inputs` and `actor`."""

    features: FeatureSet
    scaler: Scaler
    forecast: Forecast
    actor: Actor
    window: int  # bars that the tower reads for each decision

    def inputs(self, features: NDArray[np.float64]) -> NDArray[np.float32]:
        """What the network reads, from unscaled `[bars, features]`."""
        return np.asarray(network_inputs(self.forecast, standardize(self.scaler, features)))

    def walk(self, ledger: Ledger, features: NDArray[np.float64], steps: Bar) -> tuple[Ledger, Choice]:
        """Trades an account's first `steps`, which is `[bars]`. `features` is `[window − 1 + bars, features]`.

        Its choices are those that `choose` makes a bar at a time, bit for bit.
        """
        blocks = []
        for start in range(0, len(steps.close), BLOCK):
            inputs = self.inputs(features[start : start + BLOCK + self.window - 1])
            ledger, choices = self._stepwise.trade(ledger, inputs, rows_of(steps, slice(start, start + BLOCK)), 0)
            blocks.append(choices)
        return ledger, _checked(jax.tree.map(lambda *parts: np.concatenate(parts), *blocks))

    def choose(self, ledger: Ledger, window: NDArray[np.float64], step: Bar, number: int) -> Choice:
        """For the account's step `number`, `[1]`, of which it reads only the last close and the size cap."""
        _, choices = self._stepwise.trade(ledger, self.inputs(window), step, number)
        return _checked(rows_of(choices, 0))

    @cached_property
    def _stepwise(self) -> StepwiseActor:
        return StepwiseActor(self.actor)


def _checked(choice: Choice) -> Choice:
    if not choice.is_finite.all():
        raise InputError("The policy gave a score that is not finite, so it has no order. Train it again.")
    return choice
