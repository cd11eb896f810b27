"""Which trading day a daily bar is of, when its stamp has a time of day.

Vendors stamp one session at the evening before, at its own midnight, at its settlement, or late that night. So the
hour says little, and the weekdays decide: the right naming is the one that leaves Saturdays and Sundays empty.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from foxhunt_jax.market.clock import DAY, Exchange, Times, distinct_times, wall_times
from foxhunt_jax.market.config import Stamp

NOON = DAY // 2


class DayNaming(NamedTuple):
    exchange: Exchange  # whose trading days are those of the bars
    is_in_doubt: bool  # an evening stamp may be of that day or the next, and nothing shows which


def name_days(opens: Times, exchange: Exchange, stamp: Stamp | None, zone: str | None) -> DayNaming:
    """`stamp` is None where nobody has said whether the stamps are opens. `zone` is the one given for them."""
    opens = distinct_times(opens)
    usual = _commonest(opens % DAY)
    dates = (opens - usual + NOON) // DAY  # in UTC, and steady through daylight saving
    as_opens = exchange.day(opens)
    if stamp == "close":
        assumed = _commonest(_dates_in(exchange.zone, opens + DAY - 1) - dates)
    else:
        assumed = _commonest(as_opens - dates)
    possible = _possible_offsets(dates, assumed)
    offset = min(possible, key=lambda each: (abs(each - assumed), each))
    zones = [zone] if zone else ["UTC", exchange.zone]
    written = min(_commonest(_dates_in(each, opens) - dates) for each in zones)  # the offset of the date in the file
    is_in_doubt = stamp is None and written < offset and written in possible
    if np.array_equal(as_opens, dates + offset):
        return DayNaming(exchange, is_in_doubt)
    return DayNaming(_centred(exchange.zone, opens, dates + offset), is_in_doubt)


def name_midnights(midnights: Times, exchange: Exchange) -> DayNaming:
    """Midnight begins its date, unless the weekdays show that it ends the day before."""
    ends_its_day = _possible_offsets(distinct_times(midnights) // DAY, 0) == [-1]
    return DayNaming(exchange._replace(days_ahead=-1) if ends_its_day else exchange, is_in_doubt=False)


def _possible_offsets(dates: Times, assumed: int) -> list[int]:
    """The days to add to `dates`, within one of `assumed`, that put few of them on a weekend."""
    offsets = range(assumed - 1, assumed + 2)
    on_weekends = {offset: _count_on_weekends(dates + offset) for offset in offsets}
    few = 4 * min(on_weekends.values()) + 1
    return [offset for offset, count in on_weekends.items() if count <= few]


def _count_on_weekends(dates: Times) -> int:
    return int((~np.is_busday(dates.view("M8[D]"))).sum())


def _centred(zone: str, opens: Times, days: Times) -> Exchange:
    """A clock on which the stamps fall in the middle of `days`."""
    start = _commonest(wall_times(opens, zone) - days * DAY) - NOON  # from the midnight of the day's date
    centred = Exchange(zone, pd.Timestamp(start % DAY).strftime("%H:%M"))
    return centred._replace(days_ahead=round((-start - centred.lead) / DAY))


def _dates_in(zone: str, time: Times) -> Times:
    return wall_times(time, zone) // DAY


def _commonest(values: Times) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])
