"""Finds the orders that an account's limits leave, and what the positions make of them.

The limits act on the equity, which follows from the orders. So a window of rows is replayed on a guess at its orders,
and the limits are applied to the result. The rows before the first order that they change are settled, and the changed
orders are the next guess. A row's orders depend only on what came before them, so three passes settle at least one.
"""

from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.env.account import limits
from foxhunt_jax.env.account.bars import PanelBars
from foxhunt_jax.env.account.limits import Standing, fresh_standing, previous
from foxhunt_jax.env.account.margin import cut_requests
from foxhunt_jax.env.account.position import (
    Holding,
    PositionOutcome,
    flat_holdings,
    padded,
    replay_in_digits,
    step_position,
)
from foxhunt_jax.env.account.terms import AccountTerms

WINDOWS = (32, 512, 8192)  # rows; a GPU compiles a kernel for each
MAX_WINDOW_CELLS = 2**17  # the arrays of a larger window would leave the cache


class WorkingOrders(NamedTuple):
    """`[rows, instruments]`, by the row in which they work."""

    request: NDArray[np.int32]
    must_exit: NDArray[np.bool_]  # by the row's order, whatever the hold
    liquidates: NDArray[np.bool_]  # at the row's close


class Entries(NamedTuple):
    """What is booked in each row. The first five are `[rows, instruments]`."""

    position: NDArray[np.int32]
    closing_position: NDArray[np.int32]
    traded: NDArray[np.int32]
    closed_trades: NDArray[np.int32]
    pnl: NDArray[np.int64]
    was_cut: NDArray[np.bool_]  # the orders that work in this row
    is_halted: NDArray[np.bool_]
    is_breached: NDArray[np.bool_]


class AccountAtClose(NamedTuple):
    """All that an account carries from one row to the next."""

    holding: Holding
    standing: Standing


def settle(terms: AccountTerms, requests: NDArray[np.integer]) -> Entries:
    """The entries of every row. In the first, the account is flat and nothing happens."""
    flat = AccountAtClose(flat_holdings(requests.shape[1]), fresh_standing(terms.capital))
    entries, _ = settle_from(terms, requests, 0, flat)
    return entries


def settle_from(
    terms: AccountTerms, requests: NDArray[np.integer], first: int, account: AccountAtClose
) -> tuple[Entries, AccountAtClose]:
    """From the `account` at the close of row `first`, to that at the last row of `requests`. The bars may go on."""
    row_count, instruments = requests.shape
    cap = int(terms.position_limits.max_position)
    capped = np.clip(requests.astype(np.int64), -cap, cap).astype(np.int32)
    nothing = np.zeros(instruments, np.int32)
    wanted = previous(capped * terms.has_later_bar[:row_count], nothing)
    guess = WorkingOrders(wanted.copy(), np.zeros(wanted.shape, bool), np.zeros(wanted.shape, bool))

    entries = _blank_entries(row_count, instruments)
    holding, standing = account
    start, pace = first + 1, float(WINDOWS[1])
    while start < row_count:
        length = _window_length(pace, row_count, instruments)
        rows = slice(start, min(start + length, row_count))
        orders = jax.tree.map(itemgetter(rows), guess)
        outcome = _replay(terms, rows, length, holding, orders)
        amended, booked, standings = _review(terms, rows, holding, standing, wanted[rows], outcome)

        restarts = standings.is_closing & ~booked.closing_position.any(axis=1)
        settled = min(_count_unchanged(orders, amended), _count_before(restarts) + 1)
        _write(guess, start, amended)
        _write(entries, start, booked)  # the rows that are not settled yet will be written again
        if settled:
            holding = Holding(*(field[settled - 1] for field in outcome.holding))
            standing = standings.at(settled - 1)
        if settled and restarts[settled - 1]:
            standing = fresh_standing(int(standing.equity), bool(terms.rules.stops_on_breach))
        start += settled
        pace = (pace + settled) / 2
    return entries, AccountAtClose(holding, standing)


def _write(arrays: tuple[NDArray, ...], start: int, windows: tuple[NDArray, ...]) -> None:
    for array, window in zip(arrays, windows, strict=True):
        array[start : start + len(window)] = window


def _blank_entries(rows: int, instruments: int) -> Entries:
    counts = [np.zeros((rows, instruments), np.int32) for _ in range(4)]
    flags = [np.zeros(rows, bool) for _ in range(3)]
    return Entries._make([*counts, np.zeros((rows, instruments), np.int64), *flags])


def _window_length(pace: float, rows: int, instruments: int) -> int:
    """A window stays in proportion to the `pace` at which rows are settled, which keeps the time linear."""
    longest = min(32 * pace, MAX_WINDOW_CELLS / instruments, 8 * rows)
    return max((length for length in WINDOWS if length <= longest), default=WINDOWS[0])


def _count_before(is_marked: NDArray[np.bool_]) -> int:
    """The rows before the first that is marked."""
    return int(is_marked.argmax()) if is_marked.any() else len(is_marked)


def _count_unchanged(orders: WorkingOrders, amended: WorkingOrders) -> int:
    return min(_count_before((old != new).any(axis=1)) for old, new in zip(orders, amended, strict=True))


def _replay(terms: AccountTerms, rows: slice, length: int, holding: Holding, orders: WorkingOrders) -> PositionOutcome:
    bars = PanelBars(*(field[rows] for field in terms.bars))
    bars = bars._replace(is_last=bars.is_last | orders.liquidates)
    working, bars = padded(((orders.request, orders.must_exit), bars), length)
    _, outcome = replay_in_digits(step_position, holding, working, bars, terms.position_limits, terms.backend)
    return jax.tree.map(itemgetter(slice(len(orders.request))), outcome)


def _review(
    terms: AccountTerms, rows: slice, holding: Holding, start: Standing, wanted: NDArray, outcome: PositionOutcome
) -> tuple[WorkingOrders, Entries, Standing]:
    """The orders that the limits would have left, given this outcome. Also its entries, and the account after each."""
    placed = slice(rows.start - 1, rows.stop - 1)
    valuation = terms.valuation.in_rows(rows)
    pnl = valuation.dollar_units(outcome.ticks, outcome.traded)
    equity = start.equity + pnl.sum(axis=1).cumsum()
    last_equity = previous(equity, start.equity)

    marked = equity
    if terms.checks_floor_in_bar:  # before any liquidation, which the check itself may cause
        liquidated = np.abs(outcome.position - outcome.holding.position)
        marked = last_equity + valuation.dollar_units(outcome.ticks, outcome.traded - liquidated).sum(axis=1)
    row_numbers = np.arange(rows.start, rows.stop)
    standings = limits.follow_account(start, row_numbers, terms.starts_day[rows], equity, marked, terms.rules)

    must_close = previous(standings.is_closing, start.is_closing)
    liquidates = np.zeros(wanted.shape, bool)
    if terms.checks_floor_in_bar:
        at_open = last_equity + valuation.dollar_units(outcome.ticks_at_open, outcome.rolled).sum(axis=1)
        last_peak = previous(standings.peak, start.peak)
        must_close |= np.logical_or.accumulate(limits.is_under_floor(at_open, last_peak, terms.rules))
        standings = standings._replace(is_closing=standings.is_closing | must_close)
        can_close = np.where(outcome.position > 0, terms.bars.can_sell[rows], terms.bars.can_buy[rows])
        liquidates = standings.is_closing[:, None] & can_close & (outcome.position != 0)

    must_exit = np.broadcast_to(must_close[:, None], wanted.shape)
    if terms.last_bar_row is not None:  # an instrument that had no bar during a halt still owes its exit
        last_halted_row = previous(standings.last_halted_row, start.last_halted_row)
        must_exit = must_exit | (last_halted_row[:, None] >= terms.last_bar_row[placed])
    wanted = wanted * ~start.is_stopped
    held = previous(outcome.holding.position, holding.position)
    margin_usd = None if terms.margin_usd is None else terms.margin_usd[placed]
    request = cut_requests(wanted, held, last_equity, margin_usd)

    was_halted = previous(standings.is_halted, start.is_halted) & ~terms.starts_day[rows]
    entries = Entries(
        position=outcome.position,
        closing_position=outcome.holding.position,
        traded=outcome.traded,
        closed_trades=outcome.closed_trades,
        pnl=pnl,
        was_cut=(request != wanted).any(axis=1) & (margin_usd is not None),
        is_halted=standings.is_halted & ~was_halted,
        is_breached=standings.is_closing & ~previous(standings.is_closing, start.is_closing),
    )
    return WorkingOrders(request, must_exit, liquidates), entries, standings
