"""The user's own features: columns of the file, and functions of the bars. Either is NaN where it has no value."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError, nearest
from foxhunt_jax.features.causality import OfBars, as_frame, causal_values_of, values_of
from foxhunt_jax.market.bars import Bars


class ColumnFeatures(NamedTuple):
    names: tuple[str, ...]

    def init(self) -> None:
        return None

    def update(self, state: None, bars: Bars, out: NDArray[np.float64]) -> None:
        for i, name in enumerate(self.names):
            out[:, i] = _column(bars, name)


def _column(bars: Bars, name: str) -> NDArray[np.float64]:
    """In any letter case."""
    if name in bars.columns:
        return bars.columns[name]
    by_plain_name = {key.strip().lower(): column for key, column in bars.columns.items()}
    if name.strip().lower() in by_plain_name:
        return by_plain_name[name.strip().lower()]
    hint = (
        f"The nearest is {nearest(name, bars.columns)!r}."
        if bars.columns
        else "They have none beyond price and volume."
    )
    raise InputError(f"The feature column {name!r} is not a numeric column of the bars. {hint}")


class FunctionFeatures(NamedTuple):
    """The state is every bar so far, since a function may read any of them."""

    functions: Mapping[str, OfBars]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.functions)

    def init(self) -> None:
        return None

    def update(self, state: pd.DataFrame | None, bars: Bars, out: NDArray[np.float64]) -> pd.DataFrame | None:
        """On the first bars that it is given, a function that looks ahead is refused."""
        if not self.functions:
            return None
        if taken := sorted(self.functions.keys() & bars.columns.keys()):
            raise InputError(f"The bars have a column {taken[0]!r} already. Give the feature another name.")
        history = as_frame(bars) if state is None else pd.concat([state, as_frame(bars)])
        compute = causal_values_of if state is None else values_of
        for i, (name, function) in enumerate(self.functions.items()):
            out[:, i] = compute(f"The feature {name!r}", function, history)[-len(bars) :]
        return history
