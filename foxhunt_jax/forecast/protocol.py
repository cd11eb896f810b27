"""What training, a policy and the explanation need of a forecast, whatever model makes it."""

from collections.abc import Collection
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.forecast.terms import Term


class Prediction(NamedTuple):
    move: Any  # f32[bars], expected from the next open to the one after, in volatilities
    signals: Any  # f32[bars, horizons], the expected move over each horizon, scaled to a root mean square of 1


class Effect(NamedTuple):
    """One thing that a forecast has found."""

    term: Term
    weight: float  # of the term in the expected move
    span: int  # of the moving average through which it mostly acts; 1 if it acts on the next bar alone


class Forecast(Protocol):
    """A fitted model, as a pytree of arrays. `x` is the standardised features, `[bars, features]`."""

    @property
    def effects(self) -> list[Effect]:
        """Empty if it has found nothing."""

    def init(self) -> NDArray[np.float32]:
        """Its memory before any bar."""

    def update(self, memory: Any, x: Any) -> tuple[Any, Prediction]:
        """Its memory after more bars, and what it expects at each. The ONNX export traces this with JAX.

        Bars give the same bits whether they come all at once or one at a time.
        """

    def part_from(self, features: Collection[int]) -> Self:
        """What it would lose without these features. That part and the rest add up to its predictions."""


class Sample(NamedTuple):
    """Consecutive bars."""

    x: NDArray[np.float32]  # [bars, features], standardised
    moves: NDArray  # [bars]; row t is from the open of bar t+1 to that of t+2, in volatilities


class Forecaster(Protocol):
    def __call__(self, training: Sample, validation: Sample | None = None) -> Forecast:
        """Fits one to `training`. It may use `validation` to choose among a few fits, and for nothing else.

        Its arrays have the same shapes for any number of bars, so that one fit is a template for a checkpoint.
        """
