"""All the features that one policy sees, side by side."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError
from foxhunt_jax.features.causality import OfBars
from foxhunt_jax.features.clock import ClockFeatures
from foxhunt_jax.features.own import ColumnFeatures, FunctionFeatures
from foxhunt_jax.features.prices import WARMUP_BARS, PriceFeatures, cost_in_ticks
from foxhunt_jax.features.protocol import FeatureGroup
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.instrument import Instrument

NO_FUNCTIONS: Mapping[str, OfBars] = MappingProxyType({})
NAMES = (*PriceFeatures(0).names[1:], *ClockFeatures().names)  # of those that every policy sees

FeatureState = dict[str, Any]  # by group


class Features(NamedTuple):
    """Of some bars."""

    values: NDArray[np.float64]  # [bars, features], unscaled
    volatility: NDArray[np.float64]  # [bars], ticks a bar
    first_ready: int  # the first bar whose features can be traded on
    state: FeatureState  # after the last bar
    computed: dict[str, NDArray[np.float64]]  # what each of the user's functions gave, NaN included


class FeatureSet(NamedTuple):
    """Groups by name, in the order of their columns. The first column is the volatility, which no policy sees."""

    groups: dict[str, FeatureGroup]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for group in self.groups.values() for name in group.names)[1:]

    @property
    def own_names(self) -> tuple[str, ...]:
        """Of the user's columns and functions, which come last."""
        return self.names[len(NAMES) :]

    def init(self) -> FeatureState:
        return {key: group.init() for key, group in self.groups.items()}

    def update(self, state: FeatureState, bars: Bars) -> tuple[FeatureState, NDArray[np.float64]]:
        """The state after more bars, and their `[bars, features]`. Every feature must have a value by now."""
        state, table = self._tabulate(state, bars)
        values = table[:, 1:]
        if not (is_number := np.isfinite(values)).all():
            bar, feature = np.argwhere(~is_number)[0]
            time = pd.to_datetime(bars.time, utc=True)[bar]
            raise InputError(f"The feature {self.names[feature]!r} has no number at {time}. Give it with every bar.")
        return state, values

    def over(self, bars: Bars) -> Features:
        """From the start of a file, where the user's features may be empty while they warm up."""
        state, table = self._tabulate(self.init(), bars)
        own = dict(zip(self.own_names, table[:, 1 + len(NAMES) :].T, strict=True))
        computed = {name: own[name].copy() for name in self.groups["functions"].names}
        first_ready = WARMUP_BARS
        for name, column in zip(self.own_names, table[:, 1 + len(NAMES) :].T, strict=True):
            first = _first_with_a_value(name, column, bars)
            column[:first] = 0
            first_ready = max(first_ready, first)
        return Features(table[:, 1:], table[:, 0], first_ready, state, computed)

    def _tabulate(self, state: FeatureState, bars: Bars) -> tuple[FeatureState, NDArray[np.float64]]:
        table = np.empty((len(bars), sum(len(group.names) for group in self.groups.values())))
        after, start = {}, 0
        for key, group in self.groups.items():
            end = start + len(group.names)
            after[key] = group.update(state[key], bars, table[:, start:end])
            start = end
        return after, table


def _first_with_a_value(name: str, column: NDArray[np.float64], bars: Bars) -> int:
    is_number = np.isfinite(column)
    first = int(is_number.argmax())
    if not is_number[first:].all():
        time = bars.time[first + is_number[first:].argmin()]
        raise InputError(f"The feature column {name!r} has no number at {time}. Fill it from earlier values.")
    return first


def make_feature_set(
    instrument: Instrument, columns: Sequence[str] = (), functions: Mapping[str, OfBars] = NO_FUNCTIONS
) -> FeatureSet:
    return FeatureSet(
        {
            "prices": PriceFeatures(cost_in_ticks(instrument)),
            "clock": ClockFeatures(),
            "columns": ColumnFeatures(tuple(columns)),
            "functions": FunctionFeatures(functions),
        }
    )


def make_features(bars: Bars, instrument: Instrument, columns: Sequence[str] = ()) -> Features:
    return make_feature_set(instrument, columns).over(bars)
