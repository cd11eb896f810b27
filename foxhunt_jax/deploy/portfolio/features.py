"""What a portfolio's exported model is fed."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.config import Config
from foxhunt_jax.deploy.live_policy import AnyRun, as_run
from foxhunt_jax.deploy.portfolio.loading import panel_for
from foxhunt_jax.errors import InputError


class SignalInputs(NamedTuple):
    """What `portfolio_features` returns. The model takes one row of `features` and of `is_live` at a time."""

    time: pd.DatetimeIndex
    """Of each row."""
    symbols: list[str]
    """Of each instrument."""
    names: list[str]
    """Of each feature."""
    features: NDArray[np.float32]
    """`[rows, instruments, features]`, as known at each row's close."""
    is_live: NDArray[np.bool_]
    """`[rows, instruments]`, whether the instrument has warmed up and has a recent bar."""
    memory: NDArray[np.float32]
    """`[instruments, ...]`, the model's memory before the first row."""


def portfolio_features(
    bars: Any, run: AnyRun, config: Config | None = None, *, instruments: Any = None, fx: Any = None
) -> SignalInputs:
    """The inputs of a portfolio run's ONNX model, at every row of `bars`. The arguments are as for `predict`."""
    run = as_run(run)
    if not run.is_portfolio:
        raise InputError(f"{run.path} trades one instrument. Its model's inputs are fx.Policy's `observation`.")
    config = run.checked(config)
    panel, risk, features = run.portfolio.observe(panel_for(run, bars, instruments, fx, config), config)
    memory = np.asarray(run.portfolio.model.init(len(panel.symbols)))
    return SignalInputs(panel.time, panel.symbols, features.names, features.values, risk.is_live, memory)
