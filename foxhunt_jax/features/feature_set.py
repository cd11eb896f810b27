"""All the features that one policy sees, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError
from foxhunt_jax.features.causality import OfBars
from foxhunt_jax.features.channels import ChannelFeatures
from foxhunt_jax.features.clock import CalendarFeatures, ClockFeatures
from foxhunt_jax.features.days import DayFeatures
from foxhunt_jax.features.memory import ColumnMemory
from foxhunt_jax.features.own import ColumnFeatures, FunctionFeatures
from foxhunt_jax.features.prices import WARMUP_BARS, PriceFeatures, cost_in_ticks
from foxhunt_jax.features.protocol import FeatureGroup
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.instrument import Instrument

NO_FUNCTIONS: Mapping[str, OfBars] = MappingProxyType({})
NAMES = (*PriceFeatures(0).names[1:], *ClockFeatures().names)  # of those that come before the user's own
MOST_OWN_FEATURES = 1000

FeatureState = dict[str, Any]  # by group


class Features(NamedTuple):
    """Of some bars."""

    values: NDArray[np.float64]  # [bars, features], unscaled
    volatility: NDArray[np.float64]  # [bars], ticks a bar
    first_ready: int  # the first bar whose features can be traded on
    state: FeatureState  # after the last bar
    computed: dict[str, NDArray[np.float64]]  # what each of the user's functions gave, NaN included


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """Groups by name, in the order of their columns. The first column is the volatility, which no policy sees."""

    groups: dict[str, FeatureGroup]
    memory: ColumnMemory  # its columns come last

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (*(name for group in self.groups.values() for name in group.names), *self.memory.names)[1:]

    @cached_property
    def own_names(self) -> tuple[str, ...]:
        """Of the user's columns and functions."""
        return (*self.groups["columns"].names, *self.groups["functions"].names)

    @property
    def own(self) -> range:
        """Where those lie among the features."""
        return range(len(NAMES), len(NAMES) + len(self.own_names))

    @cached_property
    def sources(self) -> tuple[int, ...]:
        """For each feature, the one that the user knows it by: itself, or the column that it is derived from."""
        remembered = self.own[: len(self.memory.columns)]
        return (*range(len(self.names) - len(self.memory.names)), *remembered, *remembered)

    def init(self) -> FeatureState:
        return {key: group.init() for key, group in self.groups.items()} | {"memory": self.memory.init()}

    def update(self, state: FeatureState, bars: Bars) -> tuple[FeatureState, NDArray[np.float64]]:
        """The state after more bars, and their `[bars, features]`. Every feature must have a value by now."""
        state, _, values = self._tabulate(state, bars)
        if not (is_number := np.isfinite(values)).all():
            bar, feature = np.argwhere(~is_number)[0]
            time = pd.to_datetime(bars.time, utc=True)[bar]
            raise InputError(f"The feature {self.names[feature]!r} has no number at {time}. Give it with every bar.")
        return state, values

    def over(self, bars: Bars) -> Features:
        """From the start of a file, where the user's features may be empty while they warm up."""
        state, volatility, values = self._tabulate(self.init(), bars)
        own = {name: values[:, feature] for name, feature in zip(self.own_names, self.own, strict=True)}
        computed = {name: own[name].copy() for name in self.groups["functions"].names}
        first_ready = WARMUP_BARS
        for name, column in own.items():
            first = _first_with_a_value(name, column, bars)
            column[:first] = 0
            first_ready = max(first_ready, first)
        return Features(values, volatility, first_ready, state, computed)

    def _tabulate(self, state: FeatureState, bars: Bars) -> tuple[FeatureState, NDArray, NDArray]:
        table = np.empty((len(bars), 1 + len(self.names)))
        after, start = {}, 0
        for key, group in self.groups.items():
            end = start + len(group.names)
            after[key] = group.update(state[key], bars, table[:, start:end])
            start = end
        values = table[:, 1:]
        after["memory"] = self.memory.update(state["memory"], values[:, self.own.start :], table[:, start:])
        return after, table[:, 0], values


def _first_with_a_value(name: str, column: NDArray[np.float64], bars: Bars) -> int:
    is_number = np.isfinite(column)
    first = int(is_number.argmax())
    if not is_number[first:].all():
        time = bars.time[first + is_number[first:].argmin()]
        raise InputError(f"The feature column {name!r} has no number at {time}. Fill it from earlier values.")
    return first


def make_feature_set(
    instrument: Instrument,
    columns: Sequence[str] = (),
    functions: Mapping[str, OfBars] = NO_FUNCTIONS,
    is_extended: bool = False,
) -> FeatureSet:
    """An extended set has more features after the user's own, which only a forecast reads."""
    own_names = (*columns, *functions)
    if len(own_names) > MOST_OWN_FEATURES:
        raise InputError(
            f"There are {len(own_names):,} feature columns, and the most is {MOST_OWN_FEATURES:,}. Give fewer."
        )
    groups: dict[str, FeatureGroup] = {
        "prices": PriceFeatures(cost_in_ticks(instrument)),
        "clock": ClockFeatures(),
        "columns": ColumnFeatures(tuple(columns)),
        "functions": FunctionFeatures(functions),
    }
    if not is_extended:
        return FeatureSet(groups, ColumnMemory(()))
    groups |= {"channels": ChannelFeatures(), "days": DayFeatures(), "calendar": CalendarFeatures()}
    return FeatureSet(groups, ColumnMemory(own_names))


def make_features(bars: Bars, instrument: Instrument, columns: Sequence[str] = ()) -> Features:
    return make_feature_set(instrument, columns).over(bars)
