"""One seed's record: its accounts, one for each fold, laid end to end."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import pandas as pd

from foxhunt_jax.evaluation import statistics
from foxhunt_jax.evaluation.record.result import AccountHistory


class AccountRecord(Protocol):
    """What is read of an account, whether it traded one instrument or many."""

    @property
    def capital(self) -> float: ...
    @property
    def total_pnl_usd(self) -> float: ...
    @property
    def time(self) -> pd.DatetimeIndex: ...
    @property
    def trading_day(self) -> np.ndarray: ...
    @property
    def curve(self) -> np.ndarray: ...
    @property
    def trades(self) -> pd.DataFrame: ...
    @property
    def equity(self) -> pd.DataFrame: ...
    @property
    def column(self) -> str | None: ...
    @property
    def backend(self) -> str: ...
    @property
    def data_warnings(self) -> Sequence[str]: ...


A = TypeVar("A", bound=AccountRecord)


@dataclass(frozen=True, eq=False)
class Track(Generic[A]):
    """Each account starts afresh, so dollars add up across folds, while returns compound."""

    accounts: Sequence[A]

    @property
    def capital(self) -> float:
        return self.accounts[0].capital

    @property
    def days_a_year(self) -> float:
        """By which ratios are annualised."""
        return statistics.TRADING_DAYS

    @cached_property
    def time(self) -> pd.DatetimeIndex:
        first, *later = (account.time for account in self.accounts)
        return first.append(later)

    @cached_property
    def trades(self) -> pd.DataFrame:
        return pd.concat([account.trades for account in self.accounts], ignore_index=True)

    @cached_property
    def trading_day(self) -> np.ndarray:
        return np.concatenate([account.trading_day for account in self.accounts])

    @cached_property
    def ends_day(self) -> np.ndarray:
        """By bar. A day that two folds share is one day."""
        return statistics.ends_run(self.trading_day)

    @property
    def days(self) -> np.ndarray:
        return self.trading_day[self.ends_day]

    @cached_property
    def pnl(self) -> np.ndarray:
        """Dollars made so far, by bar."""
        return running_total(account.curve - self.capital for account in self.accounts)

    @cached_property
    def compounded(self) -> np.ndarray:
        """By bar, the equity of one account that earned each fold's returns in turn. Nothing follows ruin."""
        curves = [self.accounts[0].curve]
        for account in self.accounts[1:]:
            growth_so_far = max(curves[-1][-1], 0) / self.capital
            curves.append(account.curve * growth_so_far)
        return np.concatenate(curves)

    @property
    def drawdown(self) -> np.ndarray:
        """By bar, the fall from the peak so far, as a share of that peak."""
        return 1 - self.compounded / np.maximum.accumulate(self.compounded)

    @cached_property
    def daily_pnl(self) -> np.ndarray:
        return np.diff(self.pnl[self.ends_day], prepend=0).round(4)

    @cached_property
    def daily_returns(self) -> np.ndarray:
        returns = statistics.compounding_returns(self.compounded[self.ends_day], self.capital)
        return statistics.with_the_sign_of_pnl(returns, self.daily_pnl / self.capital)

    def by_day(self, parts: Iterable[Any]) -> Any:
        """The sum of series or frames that are indexed by trading day, with a row for each of `days`."""
        return pd.concat(parts).groupby(level=0).sum().reindex(self.days, fill_value=0)


TrackRecord = Track[AccountHistory]


def mean_by_day(tracks: Sequence[Track[A]], daily: Callable[[A], Any]) -> np.ndarray:
    """What `daily` gives for each account by trading day, summed over the folds and averaged over the seeds."""
    total = tracks[0].by_day(daily(account) for track in tracks for account in track.accounts)
    return total.to_numpy() / len(tracks)


def running_total(curves: Iterable[np.ndarray]) -> np.ndarray:
    """Joins curves that each start from 0, so that each goes on from the end of the one before."""
    joined: list[np.ndarray] = []
    for curve in curves:
        joined.append(curve + joined[-1][-1] if joined else curve)
    return np.concatenate(joined)


def mean_daily_pnl(tracks: Sequence[Track]) -> np.ndarray:
    """Over the seeds."""
    return np.mean([track.daily_pnl for track in tracks], axis=0)
