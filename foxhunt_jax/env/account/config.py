"""The `[portfolio]` table."""

from typing import Annotated

from pydantic import Field

from foxhunt_jax.section import Section


class PortfolioConfig(Section):
    """How a policy's positions in many instruments are sized. Risk is a standard deviation of P&L."""

    target_volatility: Annotated[float, Field(ge=0.001, le=2)] = 0.10
    """The account's risk over a year, as a share of `experience.initial_capital`."""
    correlation_shrinkage: Annotated[float, Field(ge=0.01, le=1)] = 0.4
    """A policy's signals are divided by the correlation matrix, shrunk this far toward none. 1: they are left alone."""
    max_instrument_risk: Annotated[float, Field(gt=0, le=100)] = 0.35
    """The most risk in one instrument, as a share of the target. The default rises to 1.5 / √instruments."""
    max_class_risk: Annotated[float, Field(gt=0, le=100)] = 0.9
    """The most risk in one asset class, as a share of the target. The default rises to 1.5 / √classes."""
    max_leverage: Annotated[float, Field(gt=0, le=1000)] = 25
    """The most that all positions' notional values may add up to, as a multiple of the capital."""
    cost_aversion: Annotated[float, Field(ge=0, le=1000)] = 2
    """How much a trade's cost counts against tracking the ideal portfolio, when whole contracts are chosen."""
    margin_in_daily_moves: Annotated[float, Field(ge=0, le=100)] = 4
    """The margin of an instrument that has no `margin_pct`, in standard deviations of a day's move."""
    warmup_bars: Annotated[int, Field(ge=32, le=10**6)] = 256
    """The bars that an instrument must have before a policy trades it."""
