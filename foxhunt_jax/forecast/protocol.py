"""What training and a policy need of a forecast, whatever model makes it."""

from typing import Protocol

import numpy as np
from chex import Array
from numpy.typing import NDArray


class Forecast(Protocol):
    """A fitted model, as a pytree of arrays. `x` is the standardised features, `[bars, features]`."""

    def moves(self, x: NDArray[np.float32]) -> NDArray[np.float32]:
        """The expected gap and body of each next bar, in volatilities: `[bars, 2]`."""

    def signals(self, x: Array) -> Array:
        """What the network is told of it, `[bars, signals]`, each of about unit size.

        A row must not depend on how many others come with it. The ONNX export traces this with JAX.
        """


class Forecaster(Protocol):
    def __call__(self, x: NDArray[np.float32], moves: NDArray) -> Forecast:
        """Fits one. `moves[t]` is the gap and the body of bar t+1, in volatilities.

        Its arrays have the same shapes for any number of bars, so that one fit is a template for a checkpoint.
        """


def network_inputs(forecast: Forecast, x: Array) -> Array:
    """The standardised features, and after them the forecast's signals."""
    return x.__array_namespace__().column_stack([x, forecast.signals(x)])  # type: ignore[union-attr]
