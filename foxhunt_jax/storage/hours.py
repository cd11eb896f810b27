"""A market's usual hours, as run.json keeps them, so that a live account knows when its next bar is due.

Intraday bars are always read on their instrument's clock, so their hours are worked out once, in training:

    {"sessions": [[0, 82740]], "weekdays": [0, 1, 2, 3, 4]}

A session is the first and the last open of an unbroken series of bars, in seconds from the start of the trading day.

Which day a daily bar belongs to depends on how its file stamps it, and a live feed may stamp it in another way. So
daily bars keep their `times`, in nanoseconds, and their hours are worked out on the feed's clock.
"""

from typing import Any

import numpy as np

from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.calendar import Calendar, usual_calendar
from foxhunt_jax.market.clock import DAY, SECOND, Exchange


def describe_hours(bars: Bars) -> dict[str, Any]:
    times = bars.time.asi8
    if bars.bar_seconds * SECOND >= DAY:
        return {"times": times.tolist()}
    zone = bars.instrument.timezone
    calendar = usual_calendar(times, bars.bar_seconds, Exchange(zone, bars.instrument.day_start), zone)
    opens = np.array(calendar.opens) // SECOND
    sessions = np.split(opens, 1 + np.flatnonzero(np.diff(opens) != bars.bar_seconds))
    return {
        "sessions": [[int(session[0]), int(session[-1])] for session in sessions],
        "weekdays": sorted(calendar.weekdays),
    }


def calendar_from(hours: dict[str, Any], bar_seconds: int, exchange: Exchange, zone: str) -> Calendar:
    """`hours` is as `describe_hours` gives it, and `zone` is the instrument's."""
    if "times" in hours:
        return usual_calendar(np.asarray(hours["times"], np.int64), bar_seconds, exchange, zone)
    opens = [second * SECOND for first, last in hours["sessions"] for second in range(first, last + 1, bar_seconds)]
    always_open = usual_calendar(np.zeros(1, np.int64), bar_seconds, exchange, zone)  # one bar shows no hours
    return always_open._replace(opens=opens, weekdays=set(hours["weekdays"]))
