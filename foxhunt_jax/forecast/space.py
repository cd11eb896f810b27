"""The features that a forecast may read, by what is known of them beforehand."""

from collections.abc import Sequence
from typing import NamedTuple

from foxhunt_jax.features.clock import CalendarFeatures
from foxhunt_jax.features.feature_set import FeatureSet

CLOCKS = (("time_of_day", "time_of_week"), ("time_of_day_utc",))


class SearchSpace(NamedTuple):
    """Indices of features."""

    market: Sequence[int]  # of prices and volume
    calendar: Sequence[int]
    own: Sequence[int]
    changes: Sequence[int] = ()  # of the user's own
    averages: Sequence[int] = ()
    trusted: int | None = None  # the user's forecast, which is one guess and not one of many
    clocks: Sequence[Sequence[int]] = ()  # groups of calendar features that agree until summer time begins or ends

    @property
    def features(self) -> list[int]:
        return [*self.market, *self.calendar, *self.own, *self.changes, *self.averages]

    def without(self, clock: Sequence[int]) -> "SearchSpace":
        return self._replace(calendar=[feature for feature in self.calendar if feature not in clock])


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
        clocks=[[feature for feature in calendar if features.names[feature] in clock] for clock in CLOCKS],
    )
    if forecast_column is None:
        return space
    return space._replace(
        market=(), calendar=(), clocks=(), trusted=features.own[features.own_names.index(forecast_column)]
    )
