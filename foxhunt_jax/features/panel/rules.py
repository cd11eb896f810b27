"""The classic rules of futures trading, as signals whose usual size is about 1."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from foxhunt_jax.features.panel.volatility import DAYS_A_YEAR, bar_volatility, bars_a_day, standard_moves
from foxhunt_jax.market.panel import CARRY, UNITS, Panel

LARGEST_SIGNAL = 2
TREND_SPANS = (16, 32, 64)
CARRY_SPANS = (5, 60)
TREND_SHARE = 0.6
CARRY_STANDS_FOR = 20  # rows, where a newer value is missing
# These bring a rule's mean size to about 1.
CROSSOVER_SCALE = 1.45
CARRY_SCALE = 3


@dataclass(frozen=True, eq=False)
class Histories:
    """A panel's series as frames of rows by instruments, each known at its row's close."""

    panel: Panel

    @cached_property
    def has_begun(self) -> pd.DataFrame:
        return pd.DataFrame(self.panel.has_bar.cumsum(axis=0) > 0)

    @cached_property
    def close(self) -> pd.DataFrame:
        return pd.DataFrame(self.panel.close, dtype=np.float64).where(self.has_begun)

    @cached_property
    def volatility(self) -> pd.DataFrame:
        return pd.DataFrame(bar_volatility(self.panel))

    @cached_property
    def moves(self) -> pd.DataFrame:
        """In volatilities."""
        return pd.DataFrame(standard_moves(self.panel, self.volatility.to_numpy())).where(self.volatility.notna())

    @cached_property
    def carry_units(self) -> pd.DataFrame:
        """What a long contract earns in a year if the curve stays put. All NaN if the bars do not say."""
        points = self.panel.columns.get(CARRY, np.full(self.panel.close.shape, np.nan))
        return pd.DataFrame(points * self.panel.multipliers * UNITS).ffill(limit=CARRY_STANDS_FOR)

    @cached_property
    def carry_sharpe(self) -> pd.DataFrame:
        bars_a_year = DAYS_A_YEAR * bars_a_day(self.panel.has_bar, self.panel.trading_day)
        return self.carry_units / (self.volatility * np.sqrt(bars_a_year))

    def crossover(self, span: int) -> pd.DataFrame:
        """A moving average over `span` rows, less one over four times as many."""
        gap = self.close.ewm(span=span).mean() - self.close.ewm(span=4 * span).mean()
        return (CROSSOVER_SCALE * gap / self.volatility / np.sqrt(span)).clip(-LARGEST_SIGNAL, LARGEST_SIGNAL)

    def carry(self, span: int) -> pd.DataFrame:
        return (CARRY_SCALE * self.carry_sharpe.ewm(span=span).mean()).clip(-LARGEST_SIGNAL, LARGEST_SIGNAL)

    def momentum(self) -> pd.DataFrame:
        """The sign of the move over the last 12 months."""
        days = self.panel.trading_day
        year_ago = np.searchsorted(days, days - np.timedelta64(365, "D"), side="right") - 1
        earlier = np.where(year_ago[:, None] >= 0, self.close.to_numpy()[year_ago], np.nan)
        return np.sign(self.close - earlier)


def classic_signals(histories: Histories) -> dict[str, pd.DataFrame]:
    """Those with carry are left out if the bars have none. A rule with too little history gives 0."""
    trend = sum(histories.crossover(span).fillna(0) for span in TREND_SPANS) / len(TREND_SPANS)
    signals = {"long": histories.has_begun.astype(float), "momentum": histories.momentum().fillna(0), "trend": trend}
    if CARRY not in histories.panel.columns:
        return signals
    carry = sum(histories.carry(span).fillna(0) for span in CARRY_SPANS) / len(CARRY_SPANS)
    return signals | {"carry": carry, "trend_and_carry": TREND_SHARE * trend + (1 - TREND_SHARE) * carry}
