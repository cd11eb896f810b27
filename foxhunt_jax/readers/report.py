"""What was read, what was assumed, and what looks wrong."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from foxhunt_jax.market.calendar import Calendar
from foxhunt_jax.market.clock import DAY, SECOND, Times, run_starts
from foxhunt_jax.market.rows import END, EXTRA
from foxhunt_jax.market.sampling.irregular import longest_bar
from foxhunt_jax.readers.rows.read import Source
from foxhunt_jax.readers.series.continuous import ContinuousSeries
from foxhunt_jax.readers.series.data_warnings import series_warnings

GAPS_LISTED = 5


class ContractSpan(NamedTuple):
    """The bars between two rolls."""

    contract: str | None
    first_timestamp: str
    bars: int
    gap: float  # in points, at the roll into it


class MissingBars(NamedTuple):
    after: str  # the time of the bar before them
    seconds: int  # for which the market was open, if the bars are shorter than a day


class JoinedFile(NamedTuple):
    files: str
    read_as: str
    columns: list[str]  # that a policy would see


@dataclass(frozen=True)
class Report:
    """What `inspect` shows of a set of files."""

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
    bar_seconds: int  # the mean, if they are irregular
    irregular: bool  # by trades, volume or range
    timezone: str | None  # that the stamps were read in
    stamp: str
    trading_days: int
    rolls: int
    contracts: list[ContractSpan]
    gaps: int  # inside a trading day, or between two with a weekday missing
    longest_gaps: list[MissingBars]
    dropped: dict[str, int]  # rows, by reason
    columns: list[str]
    warnings: list[str]
    joined: list[JoinedFile] = dataclasses.field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        lists = ("contracts", "longest_gaps", "joined")
        nested = {name: [item._asdict() for item in getattr(self, name)] for name in lists}
        return dataclasses.asdict(self) | nested


def describe(series: ContinuousSeries) -> Report:
    rows = series.rows
    sources = series.journal.sources
    gaps, longest_gaps = _gaps(series)
    return Report(
        files=list(dict.fromkeys(source.name for source in sources)),
        vendors=sorted({source.vendor.name for source in sources} - {""}),
        instrument=series.root,
        rows=sum(source.rows for source in sources),
        bars=len(rows),
        first_timestamp=series.zones.iso(rows["time"].iloc[0]),
        last_timestamp=series.zones.iso(rows["time"].iloc[-1]),
        first_close=_unshifted_close(series, 0),
        last_close=_unshifted_close(series, -1),
        volume=float(rows["volume"].sum()) if rows["volume"].notna().any() else None,
        bar_seconds=series.step // SECOND,
        irregular=END in rows,
        timezone=", ".join(sorted({source.zone for source in sources if source.zone})) or None,
        stamp=", ".join(sorted(set(map(_stamp, sources)))),
        trading_days=int(run_starts(rows["day"].to_numpy()).sum()),
        rolls=int(rows["is_roll"].sum()),
        contracts=_contract_spans(series),
        gaps=gaps,
        longest_gaps=longest_gaps,
        dropped={reason: count for reason, count in series.journal.dropped.items() if count > 0},
        columns=[name.removeprefix(EXTRA) for name in rows.columns if name.startswith(EXTRA)],
        warnings=series_warnings(series),
    )


def _stamp(source: Source) -> str:
    if source.has_ticks:
        return "tick"
    return "date" if source.is_dates else source.stamp


def _unshifted_close(series: ContinuousSeries, bar: int) -> float:
    return series.points(series.rows["close"].iloc[bar] + series.rows["shift"].iloc[bar])


def _contract_spans(series: ContinuousSeries) -> list[ContractSpan]:
    starts = np.append(0, np.flatnonzero(series.rows["is_roll"]))
    firsts = series.rows.iloc[starts]
    lengths = np.diff(starts, append=len(series.rows))
    gaps = np.diff(firsts["shift"], prepend=firsts["shift"].iloc[0])
    return [
        ContractSpan(
            contract=name if isinstance(name, str) else None,
            first_timestamp=series.zones.iso(time),
            bars=int(length),
            gap=series.points(gap),
        )
        for name, time, length, gap in zip(firsts["contract"], firsts["time"], lengths, gaps, strict=True)
    ]


def _gaps(series: ContinuousSeries) -> tuple[int, list[MissingBars]]:
    """How many breaks are not just a lunch, a night, a weekend or a holiday, and the longest of them."""
    time = series.rows["time"].to_numpy()
    day = series.rows["day"].to_numpy().astype("M8[D]")
    longest_step = longest_bar(series.step) if END in series.rows else 1.5 * series.step
    breaks = np.flatnonzero(np.diff(time) > longest_step)
    is_inside_a_day = day[breaks] == day[breaks + 1]
    skips_a_weekday = np.busday_count(day[breaks] + np.timedelta64(1, "D"), day[breaks + 1]) > 0
    breaks = breaks[is_inside_a_day | skips_a_weekday]
    if not len(breaks):
        return 0, []
    seconds = _time_missing(series, time[breaks], time[breaks + 1]) // SECOND
    gaps, seconds = breaks[seconds > 0], seconds[seconds > 0]
    longest = np.argsort(-seconds, kind="stable")[:GAPS_LISTED]
    return len(gaps), [MissingBars(series.zones.iso(time[gaps[i]]), int(seconds[i])) for i in longest]


def _time_missing(series: ContinuousSeries, before: Times, after: Times) -> Times:
    """Between bars that open at these times. Of intraday bars, only the time in which the market was open counts."""
    calendar, step = series.usual_calendar, series.step
    if step >= DAY:
        is_gap = calendar.after_each(before) < after
        if step == DAY:
            pairs = zip(before[is_gap].tolist(), after[is_gap].tolist(), strict=True)
            is_gap[is_gap] = [_skips_a_whole_day(calendar, *pair) for pair in pairs]
        return np.where(is_gap, after - before - step, 0)
    missing = step * calendar.count_due(before + step, after)
    return np.where(missing > longest_bar(step), missing, 0) if END in series.rows else missing


def _skips_a_whole_day(calendar: Calendar, before: int, after: int) -> bool:
    """A holiday's short session has no settlement, and so often no daily bar."""
    return calendar.first_missing(calendar.after(before), after) is not None
