"""Exchange rates, and which of them is known at each bar."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError, listed
from foxhunt_jax.market.clock import DAY, SECOND, Times
from foxhunt_jax.market.currency import DOLLAR
from foxhunt_jax.market.hours.spans import DAY_SECONDS
from foxhunt_jax.market.portfolio.history import InstrumentHistory

STALEST_DAYS = 45  # which allows for monthly rates
FRESH_DAYS = 7  # after which the last rate gets a warning


class ExchangeRates(NamedTuple):
    """Of one currency."""

    source: str  # the file, as a message names it
    known_at: Times  # rising; a rate that has only a date is known when that date ends, in UTC
    dollars: NDArray[np.float64]  # for one of the currency


def rates_by_row(history: InstrumentHistory, rates: dict[str, ExchangeRates], time: Times) -> NDArray[np.float64]:
    """The latest rate known when each row closes. The rows open at `time`, and include the instrument's bars."""
    currency = history.specification.currency
    if currency == DOLLAR:
        return np.ones(len(time))
    if currency not in rates:
        raise InputError(
            f"{history.symbol} is traded in {currency}, which has no exchange rate. Give --fx a file with the columns "
            f"date, currency and usd, and rows for {currency}."
        )
    _check_covers(history, rates[currency])
    latest = _latest(rates[currency], time, history.bar_seconds)
    return np.append(rates[currency].dollars, np.nan)[latest]


def _latest(rates: ExchangeRates, opens: Times, bar_seconds: int) -> NDArray[np.intp]:
    """−1 before the first. A bar of several days may be stamped with its last, so it gets that one date's rate."""
    closes = opens + min(bar_seconds, DAY_SECONDS) * SECOND
    return np.searchsorted(rates.known_at, closes, side="right") - 1


def _check_covers(history: InstrumentHistory, rates: ExchangeRates) -> None:
    currency = history.specification.currency
    latest = _latest(rates, history.time, history.bar_seconds)
    if latest[0] < 0:
        raise InputError(
            f"{rates.source}: the rates of {currency} begin on {_date(rates.known_at[0] - 1)}, and none is known at "
            f"{history.symbol}'s first bar, on {_date(history.time[0])}. Add earlier rates, or give a later --start."
        )
    known_at = rates.known_at[latest]
    is_stale = history.time - known_at > STALEST_DAYS * DAY
    if is_stale.any():
        at = is_stale.argmax()
        raise InputError(
            f"{rates.source}: the rate of {currency} from {_date(known_at[at] - 1)} is more than {STALEST_DAYS} days "
            f"old at {history.symbol}'s bar on {_date(history.time[at])}. Add the missing rates, or leave out those "
            "bars with --start or --end."
        )


def stale_rate_warnings(histories: Sequence[InstrumentHistory], rates: dict[str, ExchangeRates]) -> list[str]:
    """One for all the currencies whose rates end well before their instruments' bars do."""
    stale = []
    for currency in sorted({history.specification.currency for history in histories} - {DOLLAR}):
        last_bar = max(history.time[-1] for history in histories if history.specification.currency == currency)
        last_rate = _date(rates[currency].known_at[-1] - 1)
        days = int((_date(last_bar) - last_rate).astype(int))
        if days > FRESH_DAYS:
            stale.append(f"{currency} ({last_rate}, {days} days before)")
    if not stale:
        return []
    return [
        f"The exchange rates end before the bars do: {listed(stale)}. The last rate stands in for the later ones, "
        "which changes the orders and the P&L. Add the missing rates."
    ]


def _date(time: int) -> np.datetime64:
    return np.datetime64(int(time // DAY), "D")
