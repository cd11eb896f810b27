"""Whether a bar has closed, by this machine's clock."""

from time import time_ns

import numpy as np

from foxhunt_jax.deploy.feed.contract_bars import stamp
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.calendar import Calendar
from foxhunt_jax.market.clock import DAY, SECOND, Exchange
from foxhunt_jax.market.instrument import Instrument
from foxhunt_jax.market.sampling.closes import day_close

MAX_CLOCK_SKEW = 5 * SECOND  # by which the clock may be behind the exchange's; at most a tenth of a bar


def has_closed(time: int, step: int) -> bool:
    """Whether the whole length of the bar that opens at `time` has passed."""
    return time + step <= time_ns() + min(MAX_CLOCK_SKEW, step // 10)


def check_finished(time: int, calendar: Calendar, instrument: Instrument, is_vouched_for: bool) -> None:
    """Refuses the bar that opens at `time` until it has closed, or, if the user vouches for it, until it has opened."""
    if calendar.step < DAY and has_closed(time, calendar.step):
        return

    now = time_ns()
    latest_exchange_time = now + min(MAX_CLOCK_SKEW, calendar.step // 10)
    opens, closes = _open_and_close(time, calendar, instrument)
    clock = f"it is {stamp(now).floor('s')} by this machine's clock"
    if opens > latest_exchange_time:
        raise InputError(
            f"The bar at {stamp(time)} is in the future: {clock}. Check data.timezone and data.stamp, and the clock."
        )
    if closes > latest_exchange_time and not is_vouched_for:
        raise InputError(
            f"The bar at {stamp(time)} is unfinished: it closes at {stamp(closes)}, and {clock}. Leave it out or wait "
            'for its close. If the bars are stamped by their close, set data.stamp to "close". If the market has '
            "closed early and the bar is final, pass --accept finished."
        )


def _open_and_close(time: int, calendar: Calendar, instrument: Instrument) -> tuple[int, int]:
    """A daily bar's stamp only names its day, and no bar outlasts its day's session."""
    exchange = Exchange.of(instrument)
    day, _ = calendar.locate(time)
    last_day = day + max(calendar.step // DAY, 1) - 1
    opens, next_opens = exchange.day_open(np.array([day, last_day + 1])).tolist()
    closes = int(day_close(np.array([last_day]), exchange)[0])
    if calendar.step >= DAY:
        return opens, closes
    return time, min(time + calendar.step, closes if time < closes else next_opens)
