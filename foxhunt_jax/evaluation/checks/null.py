"""The null test: the same orders at other times. That keeps turnover and long bias, and takes away timing."""

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.orders import Order
from foxhunt_jax.evaluation.config import EvalConfig
from foxhunt_jax.evaluation.record.lanes import lanes_per_batch, rerun
from foxhunt_jax.evaluation.record.packed import RENEWS, PackedOrders, pack_with_prices
from foxhunt_jax.evaluation.record.result import AccountHistory
from foxhunt_jax.evaluation.record.track import TrackRecord
from foxhunt_jax.evaluation.terms import Terms
from foxhunt_jax.market.clock import latest_index

SHIFTS = 2000
# Seconds of a laptop's time. It is the same on every back end, so that they all reach the same verdict.
STEP_BUDGET = 700_000_000
HALF_A_CENT = 0.005


class NullDistribution(NamedTuple):
    """What the shifted orders made, summed over the folds and averaged over the seeds."""

    totals: NDArray[np.float64]  # [shifts], dollars
    daily_pnl: NDArray[np.float64]  # [days], the mean over the shifts

    def p_value(self, pnl: float) -> float:
        """The real timing counts as one of the shifts, so this is never 0. Ties count against it."""
        if not len(self.totals):
            return np.nan
        return (1 + self.as_good_as(pnl)) / (1 + len(self.totals))

    def as_good_as(self, pnl: float) -> int:
        return int(np.count_nonzero(self.totals >= pnl - HALF_A_CENT))


class ShiftedOrders(NamedTuple):
    """An account's orders, to be shifted in time over the steps in which it can trade, wrapping around at the end."""

    packed: PackedOrders
    steps: Bar
    day: NDArray[np.datetime64]
    terms: Terms


def null_test(tracks: Sequence[TrackRecord], config: EvalConfig) -> NullDistribution:
    """A shift moves all seeds alike. They learned from the same bars, so their chance gains are shared."""
    accounts = [orders_to_shift(account) for track in tracks for account in track.accounts]
    shifts = shift_count([len(orders.day) for orders in accounts], config)
    if not shifts:
        return NullDistribution(np.empty(0), np.full(len(tracks[0].days), np.nan))
    totals, daily_pnl = zip(*(_trade_shifts(orders, shifts) for orders in accounts), strict=True)
    return NullDistribution(
        totals=np.sum(totals, axis=0) / len(tracks),
        daily_pnl=tracks[0].by_day(daily_pnl).to_numpy() / len(tracks),
    )


def shift_count(lengths: Sequence[int], config: EvalConfig) -> int:
    """Rounded up so that evenly spaced shifts cover the whole account. A short account gets every shift there is."""
    if config.null_shifts == "auto":
        affordable = min(SHIFTS, STEP_BUDGET // sum(lengths))
        wanted = max(affordable, int(10 / config.significance))
    else:
        wanted = config.null_shifts
    spacing = max(1, min(lengths) // (wanted + 1))
    return min(lengths) // spacing - 1


def orders_to_shift(account: AccountHistory) -> ShiftedOrders:
    """Leaves out the closed hours. Orders shifted into them would not trade, and the null would lose its exposure."""
    steps = account.steps
    is_open = np.asarray(steps.size_cap) > 0
    last_open = latest_index(is_open, before_first=0)
    matters = _can_change_the_account(account, last_open)
    kept = slice(None) if matters.all() else matters  # a slice copies nothing
    rows = last_open[kept]
    orders = account.working_orders
    packed = pack_with_prices(jax.tree.map(itemgetter(rows), orders), steps.previous_close[rows])
    if account.outcomes.intrabar is not None:
        packed = packed._replace(order=packed.order | RENEWS * _follows_a_change(orders, rows))
    return ShiftedOrders(packed, jax.tree.map(itemgetter(kept), steps), account.step_days[kept], account.terms)


def _follows_a_change(orders: Order, rows: NDArray[np.intp]) -> NDArray[np.int32]:
    """Whether the request changed since the last of `rows`. If only in closed hours, that still ends a stop's block."""
    changes = np.diff(orders.request, prepend=0) != 0
    if orders.prices is not None:
        changes |= np.diff(orders.prices.trigger, prepend=orders.prices.trigger[0]) != 0
    return (np.diff(np.cumsum(changes)[rows], prepend=0) > 0).astype(np.int32)


def _can_change_the_account(account: AccountHistory, last_open: NDArray[np.intp]) -> NDArray[np.bool_]:
    """The open steps; and of the closed ones the forced exit, a cooldown running out, and a day's first."""
    steps, limits = account.steps, account.terms.experience
    cooldown = limits.cooldown_bars if limits.loss_streak_limit else 0
    # An exit waits for a bar that can fill it, so only those count.
    fillable = np.cumsum(np.minimum(steps.max_buy, steps.max_sell) > 0)
    fillable_since_open = np.append(0, fillable[:-1]) - fillable[last_open]
    return np.asarray((fillable_since_open <= cooldown) | steps.starts_day | steps.is_last)


def shifted(packed: NDArray[np.int32], shifts: int) -> NDArray[np.int32]:
    """`[steps, shifts]`, as a view that takes the memory of two columns."""
    spacing = len(packed) // (shifts + 1)
    every_shift = sliding_window_view(np.tile(packed, 2), len(packed))
    return every_shift[spacing::spacing][:shifts].T


def _trade_shifts(orders: ShiftedOrders, shifts: int) -> tuple[NDArray[np.float64], pd.Series]:
    """Each shift's total, and their mean by day."""
    by_shift = jax.tree.map(lambda leaf: shifted(leaf, shifts), orders.packed)
    lanes = lanes_per_batch(orders.day, orders.terms.backend, is_copied=orders.packed.prices is not None)
    totals, daily_mean = [], 0
    for start in range(0, shifts, lanes):
        batch = jax.tree.map(itemgetter(np.s_[:, start : start + lanes]), by_shift)
        pnl = rerun(batch, orders.steps, orders.day, orders.terms)
        totals.append(pnl.sum().to_numpy())
        daily_mean += pnl.sum(axis=1) / shifts
    return np.concatenate(totals), daily_mean
