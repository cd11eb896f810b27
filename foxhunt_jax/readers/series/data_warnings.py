"""Warnings about a series that has been read. Each check gives its message, or None."""

import numpy as np

from foxhunt_jax.market.clock import DAY, HOUR, SECOND, distinct_times, usual_step
from foxhunt_jax.market.hours.keys import CME
from foxhunt_jax.market.hours.spans import DAY_SECONDS, overlaps_a_span, parse_spans
from foxhunt_jax.market.presets.names import stand_ins
from foxhunt_jax.market.presets.table import PRESETS
from foxhunt_jax.market.rows import END
from foxhunt_jax.readers.contracts import presets_in_name
from foxhunt_jax.readers.journal import WITH_PLACEHOLDERS
from foxhunt_jax.readers.series.continuous import ContinuousSeries

CME_HALT_HOUR = 16
LONGEST_HOLIDAY = 108 * HOUR
ROWS_JUDGED = 20_000  # the last, since the sessions are recent ones
MOST_OUTSIDE = 0.1  # of the bars; exchanges change their hours a little
FEWEST_SESSIONS = 3


def series_warnings(series: ContinuousSeries) -> list[str]:
    """Those that came up in reading, and those about the finished series."""
    checks = (
        *(_lost_rows, _moved_stamps, _no_volume, _fractional_volume, _long_gaps, _uneven_bars),
        *(_misplaced_halt, _misplaced_sessions, _misnamed_file),
    )
    found = [check(series) for check in checks]
    return [*series.journal.warnings, *filter(None, found)]


def warnings_for_joining(series: ContinuousSeries) -> list[str]:
    """Those that matter in a market that is not traded. An index has no volume, and joining judges the gaps."""
    checks = [_lost_rows, _uneven_bars, _misplaced_halt]
    if series.rows["volume"].notna().any():
        checks.append(_no_volume)
    found = [check(series) for check in checks]
    return [*series.journal.warnings, *filter(None, found)]


def _lost_rows(series: ContinuousSeries) -> str | None:
    dropped = series.journal.dropped
    reasons = ("repeated", "with no prices", WITH_PLACEHOLDERS)
    counts = [f"{dropped[reason]:,} {reason}" for reason in reasons if dropped[reason]]
    return f"Rows dropped: {', '.join(counts)}" if counts else None


def _moved_stamps(series: ContinuousSeries) -> str | None:
    if not any(source.stamp == "close" and not source.is_dates for source in series.journal.sources):
        return None
    return (
        "The stamps were read as each bar's close and moved to its open (data.stamp). Positions are matched to the "
        'opens, unless data.positions_stamp is "close".'
    )


def _no_volume(series: ContinuousSeries) -> str | None:
    missing = series.rows["volume"].isna().sum()
    return f"{missing:,} bars have no volume" if missing else None


def _fractional_volume(series: ContinuousSeries) -> str | None:
    """A turnover is far larger than the count of contracts, and would let any size pass the volume hurdle."""
    volume = series.rows["volume"].to_numpy()[-ROWS_JUDGED:]
    if series.root not in PRESETS or np.mean(volume % 1 > 0) < 0.5:
        return None
    return "The volumes have fractions, so they are no counts of contracts. If another column is, see data.columns."


def _long_gaps(series: ContinuousSeries) -> str | None:
    time = series.rows["time"].to_numpy()
    at = np.flatnonzero(np.diff(time) > max(LONGEST_HOLIDAY, 3 * series.step // 2))
    if len(at):  # the calendar may know of a longer one, such as the Lunar New Year
        at = at[series.usual_calendar.after_each(time[at]) + DAY <= time[at + 1]]
    if not len(at):
        return None
    return f"{len(at):,} gaps are longer than any holiday; the first follows {series.zones.iso(time[at[0]])}"


def _uneven_bars(series: ContinuousSeries) -> str | None:
    short = np.count_nonzero(np.diff(series.rows["time"].to_numpy()) < series.step)
    if series.step >= DAY or END in series.rows or short <= max(1, 0.01 * len(series.rows)):
        return None
    return f"{short:,} bars are shorter than the usual {series.step // SECOND} s"


def _misplaced_halt(series: ContinuousSeries) -> str | None:
    """CME halts for an hour a day, and that hour falls elsewhere when the zone is wrong."""
    exchange = series.zones.exchange
    time = series.rows["time"].to_numpy()
    if series.root not in PRESETS or exchange.zone != CME["timezone"] or series.step > HOUR:
        return None
    recent = time[np.searchsorted(time, time[-1] - 14 * DAY) :]
    by_hour = np.bincount(exchange.second_of_day(recent) // 3600, minlength=24)
    halts_elsewhere = (by_hour == 0).sum() == 1 and by_hour[CME_HALT_HOUR] > 0
    if not halts_elsewhere or time[-1] - time[0] < 2 * DAY:
        return None
    return f"The daily halt falls at {by_hour.argmin()}:00 in Chicago, and CME's is at 16:00. Check --timezone."


def _misplaced_sessions(series: ContinuousSeries) -> str | None:
    """A wrong zone puts many bars in the breaks. Closes that are read as opens put one at the end of each session."""
    instrument = series.instrument
    rows = series.every_contract.iloc[-ROWS_JUDGED:]
    time = distinct_times(rows["time"].to_numpy())
    step = usual_step(time)
    if not instrument or not instrument.sessions or not step or step > HOUR or time[-1] - time[0] < 2 * DAY:
        return None
    spans = parse_spans(instrument.sessions)
    second = series.zones.exchange.second_of_day(time)
    at_starts = np.isin(second, [span.start for span in spans]).sum()
    is_at_an_end = np.isin(second, [span.end % DAY_SECONDS for span in spans])
    is_outside = ~overlaps_a_span(second, step // SECOND, spans)
    if np.mean(is_outside & ~is_at_an_end) > MOST_OUTSIDE:
        return (
            f"{is_outside.mean():.0%} of the bars lie outside {series.root}'s sessions, "
            f"{', '.join(instrument.sessions)} in {instrument.timezone}. Check --timezone and instrument.sessions."
        )
    has_stamped_opens = all(file.stamp == "open" and not file.has_ticks for file in series.journal.sources)
    if has_stamped_opens and END not in rows and is_at_an_end.sum() >= FEWEST_SESSIONS and at_starts == 0:
        return (
            "The stamps were read as opens, but sessions have a bar at their end and none at their start. If they "
            'are closes, set data.stamp to "close".'
        )
    return None


def _misnamed_file(series: ContinuousSeries) -> str | None:
    for source in series.journal.sources:
        named = presets_in_name(source.name)
        if series.root and named and named.isdisjoint(stand_ins(series.root)):
            return f"{source.name} is named for {min(named)}, but was read as {series.root}. Check --instrument."
    return None
