"""A portfolio's trade log: each instrument's bars, grouped into trades and summed.

A trade lasts while the position stays on one side. Every unit of the book's P&L and costs goes to one of them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.env.account.bars import has_later_bar
from foxhunt_jax.env.account.history import Book
from foxhunt_jax.env.limits import Reason
from foxhunt_jax.env.money import UNITS_PER_DOLLAR
from foxhunt_jax.market.clock import latest_index
from foxhunt_jax.market.panel import UNITS, Panel

Cells = tuple[NDArray[np.intp], NDArray[np.intp]]  # rows and instruments

MARGIN = "margin"


class _Amounts(NamedTuple):
    pnl: NDArray[np.int64]
    costs: NDArray[np.int64]
    contracts: NDArray[np.int64]


def closing_position(book: Book) -> NDArray[np.int32]:
    """At each close, after any liquidation there.

    After a breach, positions are closed as their markets allow. One was liquidated wherever more contracts were traded
    than the bar's roll and its order account for.
    """
    closing = np.where(book.panel.has_bar & ~has_later_bar(book.panel), 0, book.position)
    for breach in np.flatnonzero(book.is_breached):
        for row in range(breach, len(closing)):
            carried = closing[row - 1]
            rolled = 2 * np.abs(carried) * book.panel.is_roll[row]
            closing[row, book.traded[row] > rolled + np.abs(book.position[row] - carried)] = 0
            if not closing[row].any():
                break
    return closing


def carried_position(closing: NDArray[np.int32]) -> NDArray[np.int32]:
    return np.vstack([np.zeros_like(closing[:1]), closing[:-1]])


def gap(panel: Panel) -> NDArray[np.int64]:
    """From the last close to the price at which orders fill. The position that was carried in earns it."""
    return panel.move - (panel.close - panel.open)


def portfolio_trades(book: Book) -> pd.DataFrame:
    """A row for every trade, in the order that they closed. Prices are the traded contract's, before the spread."""
    panel = book.panel
    closing = closing_position(book)
    carried = carried_position(closing)
    changes_side = np.sign(book.position) != np.sign(carried)
    opens = changes_side & (book.position != 0)
    exits = changes_side & (carried != 0)
    is_liquidated = (book.position != 0) & (closing == 0)

    # Each cell's trade is the last that opened in its instrument, in the order of instruments and then of rows.
    trade = opens.T.cumsum().reshape(opens.T.shape).T - 1
    entry = _cells(opens)
    by_order, by_liquidation = _cells(exits), _cells(is_liquidated)
    closed = np.append(trade[by_order] - opens[by_order], trade[by_liquidation])
    exit_row = np.append(by_order[0], by_liquidation[0])
    instrument = entry[1][closed]
    entry_row = entry[0][closed]

    amounts = _amounts_by_trade(book, carried, trade, _cells(opens & exits), len(entry[0]))
    commission = np.rint(amounts.costs[closed] * _commission_share(panel)[instrument])
    bar_count = panel.has_bar.cumsum(axis=0)
    holds_its_last_bar = (np.arange(len(closed)) >= len(by_order[0])) & panel.has_opens[instrument]
    bars_held = bar_count[exit_row, instrument] - bar_count[entry_row, instrument] + holds_its_last_bar
    columns = {
        "symbol": np.array(panel.symbols, object)[instrument],
        "entry_time": panel.time[entry_row],
        "exit_time": panel.time[exit_row],
        "side": np.sign(book.position[entry_row, instrument]),
        "bars_held": np.maximum(bars_held, 1),
        "pnl_usd": amounts.pnl[closed] / UNITS_PER_DOLLAR,
        "entry_price": _in_points(panel, panel.open, (entry_row, instrument)),
        "exit_price": np.append(
            _in_points(panel, panel.open, by_order), _in_points(panel, panel.close, by_liquidation)
        ),
        "contracts_traded": amounts.contracts[closed],
        "commission_usd": commission / UNITS_PER_DOLLAR,
        "slippage_usd": (amounts.costs[closed] - commission) / UNITS_PER_DOLLAR,
        "exit_reason": np.append(_why_ordered(book, carried, by_order), _why_liquidated(book, by_liquidation)),
    }
    return pd.DataFrame(columns).take(np.lexsort((closed, exit_row))).reset_index(drop=True)


def _cells(is_chosen: NDArray[np.bool_]) -> Cells:
    """In the order of instruments, and then of rows."""
    instruments, rows = np.nonzero(is_chosen.T)
    return rows, instruments


def _amounts_by_trade(
    book: Book, carried: NDArray[np.int32], trade: NDArray[np.int64], reversals: Cells, count: int
) -> _Amounts:
    """A reversal's bar has a part in two trades. The one that closes gets the gap, and pays for its own contracts."""
    panel = book.panel
    contracts = np.abs(carried[reversals]).astype(np.int64) * (1 + 2 * panel.is_roll[reversals])
    costs = np.rint(book.costs[reversals] * (contracts / book.traded[reversals])).astype(np.int64)
    gain = carried[reversals] * panel.rate[reversals] * gap(panel)[reversals]
    closing_pnl = np.rint(gain).astype(np.int64) - costs
    is_in_a_trade = (book.position != 0) | (carried != 0)

    def summed(by_cell: NDArray, of_closing_trade: NDArray[np.int64]) -> NDArray[np.int64]:
        totals = np.zeros(count, np.int64)
        np.add.at(totals, trade[is_in_a_trade], by_cell[is_in_a_trade].astype(np.int64))
        totals[trade[reversals]] -= of_closing_trade
        totals[trade[reversals] - 1] += of_closing_trade
        return totals

    return _Amounts(summed(book.pnl, closing_pnl), summed(book.costs, costs), summed(book.traded, contracts))


def _commission_share(panel: Panel) -> NDArray[np.float64]:
    """`[instruments]`, of the cost of trading. The rest is the half spread."""
    commission = np.array([round(UNITS * each.commission) for each in panel.specifications])
    return commission / np.maximum(panel.cost_units, 1)


def _in_points(panel: Panel, price: NDArray[np.int64], cells: Cells) -> NDArray[np.float64]:
    multiplier = panel.multipliers[cells[1]]
    return ((panel.notional[cells] + (price[cells] - panel.close[cells]) / UNITS) / multiplier).round(10)


def _why_ordered(book: Book, carried: NDArray[np.int32], cells: Cells) -> NDArray[np.str_]:
    """An exit that was not asked for is put down to the last limit that acted before it."""
    rows, instruments = cells
    was_asked_for = np.sign(book.requests[rows - 1, instruments]) != np.sign(carried[cells])
    acted = [book.is_breached, np.append(False, book.is_halted[:-1]), np.append(False, book.is_cut[:-1])]
    last_row = np.array([latest_index(is_marked)[rows] for is_marked in acted])
    limit = np.array([_name(Reason.FLOOR), _name(Reason.DAILY_LIMIT), MARGIN])[last_row.argmax(axis=0)]
    return np.where(was_asked_for, _name(Reason.SIGNAL), limit)


def _why_liquidated(book: Book, cells: Cells) -> NDArray[np.str_]:
    return np.where(has_later_bar(book.panel)[cells], _name(Reason.FLOOR), _name(Reason.END_OF_DATA))


def _name(reason: Reason) -> str:
    return reason.name.lower()
