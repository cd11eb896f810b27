"""Whether a bar has closed, by this machine's clock."""

from time import time_ns

import numpy as np

from foxhunt_jax.deploy.feed.quotes import stamp
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.calendar import Calendar
from foxhunt_jax.market.clock import DAY, SECOND, Exchange
from foxhunt_jax.market.instrument import CME, Instrument

MOST_SKEW = 5 * SECOND  # by which the clock may be behind the exchange's; at most a tenth of a bar
CME_BREAK = 3600 * SECOND  # before each trading day


def check_finished(time: int, hours: Calendar, instrument: Instrument, is_vouched_for: bool) -> None:
    """Refuses the bar that opens at `time` until it has closed, or, if the user vouches for it, until it has opened."""
    now = time_ns()
    skew = min(MOST_SKEW, hours.step // 10)
    if hours.step < DAY and time + hours.step <= now + skew:
        return
    opens, closes = _span(time, hours, instrument)
    clock = f"it is {stamp(now).floor('s')} by this machine's clock"
    if opens > now + skew:
        raise InputError(
            f"The bar at {stamp(time)} is in the future: {clock}. Check data.timezone and data.stamp, and the clock."
        )
    if closes > now + skew and not is_vouched_for:
        raise InputError(
            f"The bar at {stamp(time)} is unfinished: it closes at {stamp(closes)}, and {clock}. Leave it out or wait "
            'for its close. If the bars are stamped by their close, set data.stamp to "close". If the market has '
            "closed early and the bar is final, pass --accept finished."
        )


def _span(time: int, hours: Calendar, instrument: Instrument) -> tuple[int, int]:
    """When a bar opens and closes. A daily bar's stamp only names its day, and no bar outlasts its day's session."""
    exchange = Exchange(instrument.timezone, instrument.day_start)
    day = hours.locate(time)[0]
    day_open, next_open = exchange.day_open(np.array([day, day + max(hours.step // DAY, 1)])).tolist()
    is_cme = exchange == Exchange(CME["timezone"], CME["day_start"])
    day_close = next_open - CME_BREAK if is_cme else next_open
    if hours.step >= DAY:
        return day_open, day_close
    return time, min(time + hours.step, day_close if time < day_close else next_open)
