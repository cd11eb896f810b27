"""The features that a forecast may read, by what is known of them beforehand."""

from collections.abc import Sequence
from typing import NamedTuple

from foxhunt_jax.features.clock import CalendarFeatures
from foxhunt_jax.features.feature_set import FeatureSet


class SearchSpace(NamedTuple):
    """Indices of features."""

    market: Sequence[int]  # of prices and volume
    calendar: Sequence[int]
    own: Sequence[int]
    changes: Sequence[int] = ()  # of the user's own
    averages: Sequence[int] = ()
    trusted: int | None = None  # the user's forecast, which is one guess and not one of many

    @property
    def features(self) -> list[int]:
        return [*self.market, *self.calendar, *self.own, *self.changes, *self.averages]


def make_search_space(features: FeatureSet, forecast_column: str | None = None) -> SearchSpace:
    """With the user's own forecast, it holds only the user's features."""
    first_change = len(features.names) - len(features.memory.names)
    first_average = first_change + len(features.memory.columns)
    built_in = [feature for feature in range(first_change) if feature not in features.own]
    calendar = [feature for feature in built_in if features.names[feature] in CalendarFeatures().names]
    space = SearchSpace(
        market=[feature for feature in built_in if feature not in calendar],
        calendar=calendar,
        own=features.own,
        changes=range(first_change, first_average),
        averages=range(first_average, len(features.names)),
    )
    if forecast_column is None:
        return space
    return space._replace(market=(), calendar=(), trusted=features.own[features.own_names.index(forecast_column)])
