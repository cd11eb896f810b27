"""What `inspect` shows of a portfolio's data."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from foxhunt_jax.market.clock import run_starts
from foxhunt_jax.market.config import DataConfig
from foxhunt_jax.market.panel import UNITS, Panel
from foxhunt_jax.readers.load import AnyInstrument
from foxhunt_jax.readers.panel.load import load_panel

RECENT_DAYS = 256  # costs are today's, so they are set against today's moves


class InstrumentReport(NamedTuple):
    """Dollars are for one contract, at the instrument's last exchange rate."""

    symbol: str
    asset_class: str
    currency: str
    first_date: str
    last_date: str
    bars: int
    rolls: int
    has_opens: bool
    cost_usd: float  # of one side: the commission and the half spread
    daily_move_usd: float | None  # the root mean square over the last `RECENT_DAYS` trading days
    cost_share: float | None  # of that move


@dataclass(frozen=True)
class PanelReport:
    rows: int  # the times at which any instrument has a bar
    bars: int
    bar_seconds: int
    trading_days: int
    first_timestamp: str  # when the row opens, in UTC
    last_timestamp: str
    instruments: list[InstrumentReport]
    columns: list[str]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return dataclasses.asdict(self) | {"instruments": [each._asdict() for each in self.instruments]}


def inspect_panel(
    source: Any,
    instruments: Any = None,
    fx: Any = None,
    *,
    config: DataConfig | None = None,
    instrument: AnyInstrument = None,
    **keys: Any,
) -> PanelReport:
    """What `load_panel` reads from the same arguments."""
    return describe_panel(load_panel(source, instruments, fx, config=config, instrument=instrument, **keys))


def describe_panel(panel: Panel) -> PanelReport:
    """An instrument that has no bar in `panel` is left out."""
    return PanelReport(
        rows=len(panel),
        bars=int(panel.has_bar.sum()),
        bar_seconds=panel.bar_seconds,
        trading_days=int(run_starts(panel.trading_day).sum()),
        first_timestamp=panel.time[0].isoformat(),
        last_timestamp=panel.time[-1].isoformat(),
        instruments=[_describe_instrument(panel, int(column)) for column in np.flatnonzero(panel.has_bar.any(axis=0))],
        columns=list(panel.columns),
        warnings=list(panel.warnings),
    )


def _describe_instrument(panel: Panel, column: int) -> InstrumentReport:
    specification = panel.specifications[column]
    rows = np.flatnonzero(panel.has_bar[:, column])
    days = panel.trading_day[rows]
    ends_day = np.append(days[1:] != days[:-1], True)
    moves = np.diff(panel.close[rows[ends_day], column])[-RECENT_DAYS:].astype(np.float64)
    dollars_per_unit = float(panel.rate[rows[-1], column]) / UNITS
    cost = specification.cost_units * dollars_per_unit
    move = float(np.sqrt(np.mean(moves**2))) * dollars_per_unit if len(moves) else None
    return InstrumentReport(
        symbol=specification.symbol,
        asset_class=specification.asset_class,
        currency=specification.currency,
        first_date=str(days[0]),
        last_date=str(days[-1]),
        bars=len(rows),
        rolls=int(panel.is_roll[:, column].sum()),
        has_opens=bool(panel.has_opens[column]),
        cost_usd=cost,
        daily_move_usd=move,
        cost_share=cost / move if move else None,
    )
