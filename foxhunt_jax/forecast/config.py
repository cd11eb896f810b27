"""The `[forecast]` table."""

from typing import Annotated

from pydantic import Field, field_validator

from foxhunt_jax.section import Section


class ForecastConfig(Section):
    spans: Annotated[tuple[Annotated[int, Field(ge=2, le=100_000)], ...], Field(max_length=12)] = (
        *(4, 12, 32, 80, 200, 512),
    )
    """The spans, in bars, of the moving averages through which a term can go on acting. Empty: none does."""
    horizons: Annotated[tuple[Annotated[int, Field(ge=1, le=10_000)], ...], Field(min_length=1, max_length=12)] = (
        *(1, 4, 16, 64),
    )
    """The policy is told the expected move over each of these numbers of bars."""
    extended_features: bool = True
    """Whether the forecast also reads channels, the day's moves, the calendar, and your columns' changes and means."""
    false_alarm_rate: Annotated[float, Field(ge=1e-9, le=0.5)] = 0.05
    """About the share of fits that take a term from pure noise. A higher one finds fainter edges."""

    @field_validator("spans", "horizons")
    @classmethod
    def _in_order(cls, bars: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(bars)))
