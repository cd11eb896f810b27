"""What was read, what was assumed, and what looks wrong."""

import dataclasses
import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from foxhunt_jax.market.clock import DAY, SECOND, run_starts
from foxhunt_jax.market.instrument import CME, PRESETS
from foxhunt_jax.market.rows import EXTRA
from foxhunt_jax.readers.gather import WITH_PLACEHOLDERS
from foxhunt_jax.readers.series import Series

HOUR = 3600 * SECOND
CME_HALT_HOUR = 16
LONGEST_HOLIDAY = 108 * HOUR
GAPS_LISTED = 5


class Stretch(NamedTuple):
    """The bars between two rolls."""

    contract: str | None
    first_timestamp: str
    bars: int
    gap: float  # in points, at the roll into it


class Gap(NamedTuple):
    after: str
    seconds: int


@dataclass(frozen=True)
class Report:
    files: list[str]
    vendors: list[str]
    instrument: str | None
    rows: int  # read from the files
    bars: int
    first_timestamp: str  # when the bar opens; UTC, or as written if the zone is unknown
    last_timestamp: str
    first_close: float  # unshifted
    last_close: float
    volume: float | None  # summed over the bars
    bar_seconds: int
    timezone: str | None  # that the stamps were read in
    stamp: str
    trading_days: int
    rolls: int
    contracts: list[Stretch]
    gaps: int  # inside a trading day, or between two with a weekday missing
    longest_gaps: list[Gap]
    dropped: dict[str, int]  # rows, by reason
    columns: list[str]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        nested = {name: [item._asdict() for item in getattr(self, name)] for name in ("contracts", "longest_gaps")}
        return dataclasses.asdict(self) | nested


def describe(series: Series) -> Report:
    rows, sources, iso = series.rows, series.journal.sources, series.calendar.iso
    gaps, longest_gaps = _gaps(series)
    first, last = (series.points(rows["close"].iloc[at] + rows["shift"].iloc[at]) for at in (0, -1))
    return Report(
        files=[source.name for source in sources],
        vendors=sorted({source.vendor.name for source in sources} - {""}),
        instrument=series.root,
        rows=sum(source.rows for source in sources),
        bars=len(rows),
        first_timestamp=iso(rows["time"].iloc[0]),
        last_timestamp=iso(rows["time"].iloc[-1]),
        first_close=first,
        last_close=last,
        volume=float(rows["volume"].sum()) if rows["volume"].notna().any() else None,
        bar_seconds=series.step // SECOND,
        timezone=", ".join(sorted({source.zone for source in sources if source.zone})) or None,
        stamp=", ".join(sorted({"date" if source.is_dates else source.stamp for source in sources})),
        trading_days=int(run_starts(rows["day"].to_numpy()).sum()),
        rolls=int(rows["is_roll"].sum()),
        contracts=_stretches(series),
        gaps=gaps,
        longest_gaps=longest_gaps,
        dropped=dict(+series.journal.dropped),
        columns=[name.removeprefix(EXTRA) for name in rows.columns if name.startswith(EXTRA)],
        warnings=warnings(series),
    )


def warnings(series: Series) -> list[str]:
    doubts = (_lost_rows, _moved_stamps, _no_volume, _long_gaps, _uneven_bars, _misplaced_halt, _misnamed_file)
    return [*series.journal.warnings, *filter(None, (doubt(series) for doubt in doubts))]


def _stretches(series: Series) -> list[Stretch]:
    starts = np.append(0, np.flatnonzero(series.rows["is_roll"]))
    firsts, lengths = series.rows.iloc[starts], np.diff(starts, append=len(series.rows))
    gaps = np.diff(firsts["shift"], prepend=firsts["shift"].iloc[0])
    return [
        Stretch(name if isinstance(name, str) else None, series.calendar.iso(time), int(bars), series.points(gap))
        for name, time, bars, gap in zip(firsts["contract"], firsts["time"], lengths, gaps, strict=True)
    ]


def _gaps(series: Series) -> tuple[int, list[Gap]]:
    time, day = series.rows["time"].to_numpy(), series.rows["day"].to_numpy().astype("M8[D]")
    at = np.flatnonzero(np.diff(time) > series.step * 1.5)
    at = at[(day[at] == day[at + 1]) | (np.busday_count(day[at] + np.timedelta64(1, "D"), day[at + 1]) > 0)]
    missing = (time[at + 1] - time[at] - series.step) // SECOND
    longest = np.argsort(-missing, kind="stable")[:GAPS_LISTED]
    return len(at), [Gap(series.calendar.iso(time[at[i]]), int(missing[i])) for i in longest]


def _lost_rows(series: Series) -> str | None:
    dropped = series.journal.dropped
    reasons = ("repeated", "with no prices", WITH_PLACEHOLDERS)
    counts = [f"{dropped[reason]:,} {reason}" for reason in reasons if dropped[reason]]
    return f"Rows dropped: {', '.join(counts)}" if counts else None


def _moved_stamps(series: Series) -> str | None:
    if not any(source.stamp == "close" and not source.is_dates for source in series.journal.sources):
        return None
    return (
        "The stamps were read as each bar's close and moved to its open (data.stamp). Positions are matched to the "
        'opens, unless data.positions_stamp is "close".'
    )


def _no_volume(series: Series) -> str | None:
    missing = series.rows["volume"].isna().sum()
    return f"{missing:,} bars have no volume" if missing else None


def _long_gaps(series: Series) -> str | None:
    time = series.rows["time"].to_numpy()
    at = np.flatnonzero(np.diff(time) > max(LONGEST_HOLIDAY, 3 * series.step // 2))
    if not len(at):
        return None
    return f"{len(at):,} gaps are longer than any holiday; the first follows {series.calendar.iso(time[at[0]])}"


def _uneven_bars(series: Series) -> str | None:
    short = np.count_nonzero(np.diff(series.rows["time"].to_numpy()) < series.step)
    if series.step >= DAY or short <= max(1, 0.01 * len(series.rows)):
        return None
    return f"{short:,} bars are shorter than the usual {series.step // SECOND} s"


def _misplaced_halt(series: Series) -> str | None:
    """CME halts for an hour a day, and that hour falls elsewhere when the zone is wrong."""
    exchange, time = series.calendar.exchange, series.rows["time"].to_numpy()
    if series.root not in PRESETS or exchange.zone != CME["timezone"] or series.step > HOUR:
        return None
    recent = time[np.searchsorted(time, time[-1] - 14 * DAY) :]
    by_hour = np.bincount(exchange.second_of_day(recent) // 3600, minlength=24)
    if (by_hour == 0).sum() != 1 or not by_hour[CME_HALT_HOUR] or time[-1] - time[0] < 2 * DAY:
        return None
    return f"The daily halt falls at {by_hour.argmin()}:00 in Chicago, and CME's is at 16:00. Check --timezone."


def _misnamed_file(series: Series) -> str | None:
    for source in series.journal.sources:
        named = PRESETS.keys() & re.split(r"[\W_]+", PurePath(source.name).name.upper())
        if series.root and named and series.root not in named:
            return f"{source.name} is named for {min(named)}, but was read as {series.root}. Check --instrument."
    return None
