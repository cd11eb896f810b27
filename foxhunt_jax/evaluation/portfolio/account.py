"""A portfolio's book as tables, and one seed's books laid end to end."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.env.account.history import Book
from foxhunt_jax.env.money import UNITS_PER_DOLLAR
from foxhunt_jax.evaluation.portfolio.trades import carried_position, closing_position, portfolio_trades
from foxhunt_jax.evaluation.record.track import Track
from foxhunt_jax.evaluation.statistics import TRADING_DAYS, ends_run, positive_or_nan
from foxhunt_jax.market.panel import Panel

WEEKDAYS_A_YEAR = 365.25 * 5 / 7


@dataclass(frozen=True, eq=False, repr=False)
class PortfolioAccount:
    """One continuous account. Arrays are `[rows, instruments]` unless they say otherwise."""

    book: Book
    span: range  # its rows in the whole panel
    column: str | None = None  # the name of the user's positions; None for a policy's

    @property
    def capital(self) -> float:
        return self.book.capital / UNITS_PER_DOLLAR

    @property
    def total_pnl_usd(self) -> float:
        return int(self.book.pnl.sum()) / UNITS_PER_DOLLAR

    @property
    def time(self) -> pd.DatetimeIndex:
        return self.book.panel.time

    @property
    def trading_day(self) -> NDArray[np.datetime64]:
        return self.book.panel.trading_day

    @property
    def backend(self) -> str:
        return self.book.backend

    @property
    def data_warnings(self) -> tuple[str, ...]:
        return self.book.panel.warnings

    @cached_property
    def curve(self) -> NDArray[np.float64]:
        """`[rows]`, the equity at each close."""
        return self.book.equity_usd

    @cached_property
    def position(self) -> NDArray[np.int32]:
        """At each close, after any liquidation."""
        return closing_position(self.book)

    @property
    def carried(self) -> NDArray[np.int32]:
        """Brought into each row."""
        return carried_position(self.position)

    @cached_property
    def leverage(self) -> NDArray[np.float64]:
        """`[rows]`, the positions' notional values over the initial capital. NaN where one's price is not known."""
        panel = self.book.panel
        notional_usd = np.abs(self.position * panel.notional * panel.rate)
        return np.where(self.position != 0, notional_usd, 0).sum(axis=1) / self.capital

    @cached_property
    def trades(self) -> pd.DataFrame:
        return portfolio_trades(self.book)

    @cached_property
    def equity(self) -> pd.DataFrame:
        columns = {
            "timestamp": self.time,
            "trading_day": self.trading_day.astype("M8[ms]"),
            "equity": self.curve,
            "leverage": self.leverage,
            "margin": self.book.margin_usd,
            "costs": self.book.costs.sum(axis=1) / UNITS_PER_DOLLAR,
        }
        return pd.DataFrame(columns)

    @property
    def positions(self) -> pd.DataFrame:
        """A row for each bar of each instrument."""
        rows, instruments = np.nonzero(self.book.panel.has_bar | (self.book.traded != 0))
        columns = {
            "timestamp": self.time[rows],
            "symbol": pd.Categorical.from_codes(instruments, self.book.panel.symbols),
            "position": self.position[rows, instruments],
            "pnl_usd": self.book.pnl[rows, instruments] / UNITS_PER_DOLLAR,
            "costs": self.book.costs[rows, instruments] / UNITS_PER_DOLLAR,
        }
        return pd.DataFrame(columns, copy=False)

    def from_first_request(self) -> Self:
        """Without the flat rows before it, which are no choice of the strategy's."""
        first = first_request(self.book.requests.any(axis=1))
        if first == 0:
            return self
        by_row = {name: value for name, value in vars(self.book).items() if isinstance(value, np.ndarray | Panel)}
        later: dict[str, Any] = {name: value[first:] for name, value in by_row.items()}
        book = dataclasses.replace(self.book, **later)
        return dataclasses.replace(self, book=book, span=self.span[first:])


def first_request(has_request: NDArray[np.bool_]) -> int:
    """The row from which given positions are judged. At least two rows are left."""
    return max(min(int(has_request.argmax()), len(has_request) - 2), 0)


def dollars_by_day(units: NDArray[np.int64], trading_day: NDArray[np.datetime64]) -> pd.DataFrame:
    """`[rows]` or `[rows, columns]` of money, summed over each trading day."""
    return pd.DataFrame(units).groupby(trading_day).sum() / UNITS_PER_DOLLAR


def real_days_a_year(days: NDArray[np.datetime64]) -> float:
    """Counted against weekdays, so that a few days do not depend on whether they hold a weekend."""
    first, last = days[[0, -1]].astype("M8[D]")
    weekdays = np.busday_count(first, last + np.timedelta64(1, "D"))
    return WEEKDAYS_A_YEAR * len(days) / max(weekdays, 1)


def days_a_year(days: NDArray[np.datetime64]) -> float:
    """For ratios. Markets keep different holidays, so together they have more days, and that must not raise one."""
    return min(real_days_a_year(days), TRADING_DAYS)


@dataclass(frozen=True, eq=False)
class PortfolioTrack(Track[PortfolioAccount]):
    """Positions are sized on the initial capital, so nothing compounds: returns and drawdowns are shares of it."""

    follows_training: bool = False  # whether it opens, flat, at the last row that its policy was trained on

    @cached_property
    def ends_day(self) -> NDArray[np.bool_]:
        """By row. A last row of training is no day of the record, so it is counted with the day after."""
        ends_day = ends_run(self.trading_day)
        if self.follows_training:
            ends_day[0] = False
        return ends_day

    @property
    def real_days_a_year(self) -> float:
        return real_days_a_year(self.days)

    @property
    def days_a_year(self) -> float:
        return days_a_year(self.days)

    @cached_property
    def daily_returns(self) -> NDArray[np.float64]:
        return self.daily_pnl / self.capital

    @property
    def drawdown(self) -> NDArray[np.float64]:
        return (np.maximum.accumulate(self.pnl) - self.pnl) / self.capital

    @cached_property
    def daily_pnl_by_instrument(self) -> NDArray[np.float64]:
        """`[days, instruments]`, in dollars."""
        return self.by_day(dollars_by_day(each.book.pnl, each.trading_day) for each in self.accounts).to_numpy()

    @property
    def leverage(self) -> NDArray[np.float64]:
        return np.concatenate([account.leverage for account in self.accounts])

    @property
    def margin_share(self) -> NDArray[np.float64]:
        """By row, as a share of the account's equity there."""
        return np.concatenate([each.book.margin_usd / positive_or_nan(each.curve) for each in self.accounts])
