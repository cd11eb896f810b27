"""What the policy sees of the market, moved on a bar at a time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.features.feature_set import FeatureSet, FeatureState
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.rows import PRICES


class View(NamedTuple):
    state: FeatureState
    window: NDArray[np.float64]  # [window, features], unscaled


def number_or_nan(value: object) -> float:
    return float(value) if isinstance(value, int | float | np.number | np.bool_) else np.nan


def moved_on(view: View, features: FeatureSet, bar: Bars, fields: Mapping[str, object]) -> View:
    """`bar` is one bar long, and `fields` are its other columns by their names in lower case."""
    history = view.state["functions"]
    read_by_functions = () if history is None else history.columns.drop([*PRICES, "volume"])
    names = (*features.groups["columns"].names, *read_by_functions)
    if names:
        bar = replace(
            bar, columns={name: np.array([number_or_nan(fields.get(name.strip().lower()))]) for name in names}
        )
    state, row = features.update(view.state, bar)
    return View(state, np.concatenate([view.window[1:], row]))
