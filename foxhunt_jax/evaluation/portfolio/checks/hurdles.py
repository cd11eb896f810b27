"""What a panel's bars cannot vouch for: their spreads, their depth and their gaps. An edge must survive without each.

Bars with only a close have no hurdle of spreads or gaps. An order fills a whole bar after the close that prompted it,
so it cannot trade a bounce. But a roll gap in such closes cannot be told from a move, so where nothing says that they
are adjusted, an edge must survive without the whole instrument.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import numpy as jnp
from numpy.typing import NDArray

from foxhunt_jax.config import Config
from foxhunt_jax.env.config import MAX_CONTRACTS
from foxhunt_jax.env.market import ANY_SIZE
from foxhunt_jax.env.money import UNITS_PER_DOLLAR
from foxhunt_jax.evaluation.checks.gaps import DAYS_BETWEEN_ROLLS, best_in_each_period, is_too_long_for_a_contract
from foxhunt_jax.evaluation.checks.hurdles import Hurdle, make_hurdle
from foxhunt_jax.evaluation.checks.null import NullDistribution
from foxhunt_jax.evaluation.checks.spread import alternating_jump, shown_spread
from foxhunt_jax.evaluation.portfolio.account import PortfolioAccount, PortfolioTrack
from foxhunt_jax.evaluation.portfolio.checks.replays import replay_by_day
from foxhunt_jax.evaluation.portfolio.trades import gap
from foxhunt_jax.evaluation.record.track import mean_by_day, mean_daily_pnl
from foxhunt_jax.market.panel import UNITS, Panel


class OwnBars(NamedTuple):
    """One instrument's prices, without the rows in which it has no bar."""

    open: NDArray[np.float64]
    high: NDArray[np.float64]
    low: NDArray[np.float64]
    close: NDArray[np.float64]


def portfolio_hurdles(
    panel: Panel, tracks: Sequence[PortfolioTrack], null: NullDistribution, config: Config
) -> Iterator[Hurdle]:
    """Only those that change the P&L. `panel` is the whole history."""
    daily_pnl = mean_daily_pnl(tracks)
    unpaid = _unpaid_half_spreads(tracks) if config.eval.spread_ticks == "auto" else np.zeros(1)
    if unpaid.any():
        extra = mean_by_day(tracks, lambda each: _by_day(each, each.book.panel.in_dollars(each.book.traded * unpaid)))
        yield make_hurdle("spreads", int(np.count_nonzero(unpaid)), daily_pnl - extra, null.daily_pnl, config.eval)

    share = config.eval.max_volume_share
    accounts = (account for track in tracks for account in track.accounts)
    if any((np.abs(each.book.position - each.carried) > _depth(each.book.panel, share)).any() for each in accounts):
        within = mean_by_day(tracks, lambda each: _within_the_volume(each, config))
        yield make_hurdle("volume", share, within, null.daily_pnl, config.eval)

    is_in_doubt = _may_be_unadjusted(panel)
    if is_in_doubt.any():
        made = mean_by_day(tracks, lambda each: _by_day(each, each.book.pnl[:, is_in_doubt] / UNITS_PER_DOLLAR))
        yield make_hurdle("closes", int(is_in_doubt.sum()), daily_pnl - made, null.daily_pnl, config.eval)

    gaps_usd = _possible_roll_gaps(panel)
    if gaps_usd.any():
        made, by_the_null = _made_in_gaps(tracks, gaps_usd).T
        yield make_hurdle("gaps", np.nan, daily_pnl - made, null.daily_pnl - by_the_null, config.eval)


def _by_day(account: PortfolioAccount, dollars: NDArray[np.float64]) -> pd.Series:
    return pd.Series(np.nansum(dollars, axis=1)).groupby(account.trading_day).sum()


def _unpaid_half_spreads(tracks: Sequence[PortfolioTrack]) -> NDArray[np.float64]:
    """`[instruments]`, in the units of a price: by how much the widest that any fold shows exceeds the one charged."""
    first = tracks[0].accounts[0].book.panel
    charged = np.array([UNITS * each.half_spread * each.multiplier for each in first.specifications])
    half_spread = charged.copy()
    for accounts in zip(*(track.accounts for track in tracks), strict=True):
        has_fill = np.any([account.book.position != account.carried for account in accounts], axis=0)
        for column in np.flatnonzero(first.has_opens & has_fill.any(axis=0)):
            spread = _widest_spread(accounts[0].book.panel, column, has_fill[:, column], covered=2 * charged[column])
            half_spread[column] = np.fmax(half_spread[column], spread / 2)
    return half_spread - charged


def _widest_spread(panel: Panel, column: np.intp, has_fill: NDArray[np.bool_], covered: float) -> float:
    """Over all its bars, or over those with fills, since a strategy can seek out the wide ones. NaN if none shows."""
    rows = np.flatnonzero(panel.has_bar[:, column])
    # The estimator wants prices of about the size of ticks.
    unit = np.abs(np.diff(panel.close[rows, column], prepend=panel.open[rows[0], column])).mean() or 1
    bars = OwnBars(*(price[rows, column] / unit for price in (panel.open, panel.high, panel.low, panel.close)))
    samples = (np.arange(1, len(rows)), np.flatnonzero(has_fill[rows[1:]]) + 1)
    spreads = [shown_spread(bars, at, covered / unit) for at in samples]
    return float(unit * np.fmax.reduce([*spreads, alternating_jump(np.diff(bars.close))]))


def _may_be_unadjusted(panel: Panel) -> NDArray[np.bool_]:
    """`[instruments]`, those with only a close, and with neither contracts nor an unadjusted close beside it."""
    says_nothing = ~panel.has_opens & ~panel.is_roll.any(axis=0) & np.isnan(panel.notional).all(axis=0)
    return says_nothing & (panel.read_with.rolls != "none")


def _possible_roll_gaps(panel: Panel) -> NDArray[np.float64]:
    """In dollars a contract, the gaps of each unadjusted instrument that has no roll, or goes too long without."""
    may_hide_rolls = np.zeros(panel.has_bar.shape, bool)
    if panel.read_with.rolls != "none":
        for column in np.flatnonzero(panel.has_opens):
            rows = np.flatnonzero(panel.has_bar[:, column] & np.isfinite(panel.notional[:, column]))
            is_roll = panel.is_roll[rows, column]
            has_no_roll = panel.read_with.rolls is None and not is_roll.any()
            may_hide_rolls[rows, column] = has_no_roll | is_too_long_for_a_contract(panel.trading_day[rows], is_roll)
    return np.where(may_hide_rolls, panel.in_dollars(gap(panel)), 0)


def _made_in_gaps(tracks: Sequence[PortfolioTrack], gaps_usd: NDArray[np.float64]) -> NDArray[np.float64]:
    """`[days, 2]`: the strategy's gains, and those of its mean position, which is what the shifted risks hold.

    Taking out every gap, or the best between two rolls, removes all that a roll made. The one that takes less is used.
    """

    def gains(account: PortfolioAccount, only_the_best: bool) -> pd.DataFrame:
        gaps = gaps_usd[account.span]
        made = account.carried * gaps
        by_the_null = account.carried.mean(axis=0) * gaps
        if only_the_best:
            best = [best_in_each_period(each, account.trading_day, DAYS_BETWEEN_ROLLS) for each in made.T]
            made = np.column_stack(best)
            by_the_null = by_the_null * (made > 0)
        return pd.concat([_by_day(account, made), _by_day(account, by_the_null)], axis=1)

    in_every_gap = mean_by_day(tracks, lambda account: gains(account, only_the_best=False))
    in_the_best = mean_by_day(tracks, lambda account: gains(account, only_the_best=True))
    return min(in_every_gap, in_the_best, key=lambda made: made[:, 0].sum())


def _within_the_volume(account: PortfolioAccount, config: Config) -> pd.Series:
    book = account.book
    wanted = book.requests.astype(np.int64).clip(-MAX_CONTRACTS, MAX_CONTRACTS).astype(np.int32)
    requests = cut_to_depth(wanted, _depth(book.panel, config.eval.max_volume_share))
    return replay_by_day(book.panel, requests[None], config, book.backend)[0]


def _depth(panel: Panel, share: float) -> NDArray[np.int32]:
    """The most contracts that a fill may take in each row. An unknown volume sets no limit."""
    volume = np.where((panel.volume > 0).any(axis=0), panel.volume.astype(np.float64), np.nan)
    depth = np.fmin(share * volume + 1e-9, ANY_SIZE)
    return np.where(panel.has_bar, depth, 0).astype(np.int32)


def cut_to_depth(requests: NDArray[np.int32], depth: NDArray[np.int32]) -> NDArray[np.int32]:
    """What a bar cannot fill is asked for again in the next."""
    next_depth = jnp.roll(depth, -1, axis=0)
    _, cut = jax.lax.scan(_move_toward, np.zeros_like(requests[0]), (jnp.asarray(requests), next_depth))
    return np.asarray(cut)


def _move_toward(position: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
    request, depth = row
    position = position + jnp.clip(request - position, -depth, depth)
    return position, position
