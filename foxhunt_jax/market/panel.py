"""Many instruments on one clock: what every part of Foxhunt that trades a portfolio reads."""

import dataclasses
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.market.config import DataConfig
from foxhunt_jax.market.hours.spans import DAY_SECONDS

UNITS = 10_000  # of a price or a cost, in one of its currency
CARRY = "carry"


@dataclass(frozen=True)
class Specification:
    """One instrument of a portfolio. Money is in its own currency."""

    symbol: str
    asset_class: str
    currency: str
    multiplier: float
    """Money for each point of price, for one contract."""
    commission: float
    """Money for each contract and side."""
    half_spread: float
    """The points that a market order loses."""
    margin_pct: float | None = None
    """Margin as a share of notional, if it is known."""

    @property
    def cost_units(self) -> int:
        """Of trading one contract once: the commission and the half spread."""
        return round(UNITS * self.commission) + round(UNITS * self.half_spread * self.multiplier)


@dataclass(frozen=True, eq=False, repr=False)
class Panel:
    """Arrays are `[rows, instruments]`. There is a row wherever any instrument has a bar.

    A price is the gain of one long contract since the instrument's first close, in ten-thousandths of its currency.
    So rolls make no jump in it, and a constant that was added to a back-adjusted series is gone. Where an instrument
    has no bar, its prices stay at its last close, and its other values stay as they last were.
    """

    specifications: tuple[Specification, ...]
    bar_seconds: int
    time: pd.DatetimeIndex
    """UTC, nanoseconds, strictly rising; when each row's bars open, or the midnight of a daily bar's date."""
    trading_day: NDArray[np.datetime64]
    """`[rows]`, the date that each row's session is named for."""
    has_bar: NDArray[np.bool_]
    open: NDArray[np.int64]
    """Where an order fills. In a bar that has only a close, it is that close, and so are the high and the low."""
    high: NDArray[np.int64]
    low: NDArray[np.int64]
    close: NDArray[np.int64]
    has_opens: NDArray[np.bool_]
    """`[instruments]`, false for one whose bars have only a close."""
    can_buy: NDArray[np.bool_]
    """False where there is no bar, no volume, or the price is locked limit up."""
    can_sell: NDArray[np.bool_]
    is_roll: NDArray[np.bool_]
    """The first bar of a new contract."""
    notional: NDArray[np.float64]
    """One contract's size in its own currency, at the traded contract's close. NaN where that price is not known."""
    rate: NDArray[np.float64]
    """Dollars for one of the currency, as last known in this row. It is NaN only before an instrument's first bar."""
    volume: NDArray[np.float32]
    """NaN where there is no bar, or the file has none."""
    columns: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    """The files' other numeric columns, such as `carry`, in points a year. NaN wherever no value is given."""
    read_with: DataConfig = field(default_factory=DataConfig)
    warnings: tuple[str, ...] = ()
    """What the user should know before trusting a result."""
    sliced_from: "Panel | None" = None
    """The panel that holds this one's earlier rows, from which margin is estimated."""

    @property
    def symbols(self) -> list[str]:
        """In alphabetical order, which is that of every array's columns."""
        return [each.symbol for each in self.specifications]

    @property
    def asset_classes(self) -> list[str]:
        """One for each instrument."""
        return [each.asset_class for each in self.specifications]

    @property
    def is_daily(self) -> bool:
        return self.bar_seconds >= DAY_SECONDS

    @property
    def multipliers(self) -> NDArray[np.float64]:
        """`[instruments]`, money for each point of price, for one contract."""
        return np.array([each.multiplier for each in self.specifications])

    @property
    def cost_units(self) -> NDArray[np.int64]:
        """`[instruments]`, of trading one contract once."""
        return np.array([each.cost_units for each in self.specifications], np.int64)

    @property
    def move(self) -> NDArray[np.int64]:
        """From the last close to this one. It is 0 in the first row, and where there is no bar."""
        return np.diff(self.close, axis=0, prepend=self.close[:1])

    def in_dollars(self, units: NDArray[Any]) -> NDArray[np.float64]:
        """Amounts in the units of a price, at each row's rate."""
        return units * self.rate / UNITS

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> "Panel":
        arrays = {name: value[rows] for name, value in self._by_row().items()}
        columns = {name: column[rows] for name, column in self.columns.items()}
        time = self.time[rows]
        has_lost_rows = len(time) > 0 and time[0] > self.time[0]
        whole = self if self.sliced_from is None and has_lost_rows else self.sliced_from
        return dataclasses.replace(
            self, time=time, trading_day=self.trading_day[rows], columns=columns, sliced_from=whole, **arrays
        )

    def select(self, symbols: Sequence[str]) -> "Panel":
        """Some of the instruments, on the same clock."""
        kept = np.isin(self.symbols, symbols)
        return dataclasses.replace(
            self,
            specifications=tuple(each for each in self.specifications if each.symbol in symbols),
            has_opens=self.has_opens[kept],
            columns={name: column[:, kept] for name, column in self.columns.items()},
            **{name: value[:, kept] for name, value in self._by_row().items()},
        )

    def _by_row(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray) and value.ndim == 2}

    def __repr__(self) -> str:
        span = f", {self.time[0]} to {self.time[-1]}" if len(self) else ""
        return f"Panel({len(self.specifications)} instruments, {len(self):,} rows of {self.bar_seconds} s{span})"

    def digest(self) -> str:
        """A SHA-256 of everything that a result can depend on."""
        digest = hashlib.sha256(repr(self.specifications).encode())
        columns = [self.columns[name] for name in sorted(self.columns)]
        for array in (self.time.asi8, *self._by_row().values(), *columns):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
