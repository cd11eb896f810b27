"""Many strategies at once. Until a limit of the account binds, its positions do not depend on each other.

So each instrument is replayed alone, over only its own bars, with a strategy in each lane. A strategy whose equity
then shows that a limit might have bound is settled in full.
"""

from typing import NamedTuple

import numpy as np
from chex import Array
from numpy.typing import NDArray

from foxhunt_jax.env.account.bars import PanelBars, add_converted
from foxhunt_jax.env.account.limits import follow_account, fresh_standing
from foxhunt_jax.env.account.position import (
    Holding,
    PositionLimits,
    flat_holdings,
    padded,
    replay_in_digits,
    step_position,
)
from foxhunt_jax.env.account.settlement import settle
from foxhunt_jax.env.account.terms import AccountTerms
from foxhunt_jax.env.money import UNITS_PER_DOLLAR
from foxhunt_kernels.numba_cache import compiled

FEWEST_LANES = 4  # with fewer strategies, it is faster to have the instruments in the lanes
MAX_COPIED_REQUESTS = 2**26  # strategies are taken in batches, so that memory does not grow with their number
BLOCK_ROWS = 8  # of all strategies and instruments, which stay in the cache while they are laid out anew


class StrategyTotals(NamedTuple):
    pnl: NDArray[np.int64]  # [strategies, rows], in units of $0.0001
    trades: NDArray[np.int64]  # [strategies]
    breaches: NDArray[np.int64]  # [strategies]


class Counts(NamedTuple):
    ticks: Array
    traded: Array


def trade_strategies(terms: AccountTerms, requests: NDArray[np.integer]) -> StrategyTotals:
    """`requests` are `[strategies, rows, instruments]`."""
    count, rows, _ = requests.shape
    totals = StrategyTotals(np.zeros((count, rows), np.int64), np.zeros(count, np.int64), np.zeros(count, np.int64))
    is_limited = np.ones(count, bool)
    if count >= FEWEST_LANES and not terms.checks_floor_in_bar:
        size = max(MAX_COPIED_REQUESTS // int(terms.bars.has_bar.sum() + rows), FEWEST_LANES)
        for start in range(0, count, size):
            batch = slice(start, start + size)
            totals.pnl[batch], totals.trades[batch], margin_usd = _without_limits(terms, requests[batch])
            is_limited[batch] = [_might_bind(terms, *each) for each in zip(totals.pnl[batch], margin_usd, strict=True)]

    for strategy in np.flatnonzero(is_limited):
        entries = settle(terms, requests[strategy])
        totals.pnl[strategy] = entries.pnl.sum(axis=1)
        totals.trades[strategy] = entries.closed_trades.sum()
        totals.breaches[strategy] = entries.is_breached.sum()
    return totals


def _might_bind(terms: AccountTerms, pnl: NDArray[np.int64], margin_usd: NDArray[np.float64]) -> bool:
    """Whether any limit of the account is reached by this P&L, or by requests that need this margin."""
    equity = terms.capital + pnl.cumsum()
    if (equity <= margin_usd * UNITS_PER_DOLLAR).any():
        return True
    if not (terms.rules.has_floor or terms.rules.has_daily_limit):
        return False
    start = fresh_standing(terms.capital)
    standings = follow_account(start, np.arange(len(pnl)), terms.starts_day, equity, equity, terms.rules)
    return bool(standings.is_closing.any() or standings.is_halted.any())


def _without_limits(terms: AccountTerms, requests: NDArray[np.integer]) -> tuple[NDArray, NDArray, NDArray]:
    """The P&L, the count of trades and the margin that the requests need. The first axis of each is the strategies."""
    lanes, row_count, _ = requests.shape
    takes_order = terms.bars.has_bar[1:]
    bar_counts = takes_order.sum(axis=0)
    first_slots = bar_counts.cumsum() - bar_counts
    slots = np.where(takes_order, first_slots + takes_order.cumsum(axis=0) - 1, -1)
    by_instrument = np.empty((bar_counts.sum(), lanes), np.int32)
    cap = int(terms.position_limits.max_position)
    _lay_out(requests, slots, cap, by_instrument)

    pnl = np.zeros((row_count, lanes), np.int64)
    trades = np.zeros(lanes, np.int64)
    for instrument in np.flatnonzero(bar_counts).tolist():
        own_requests = by_instrument[first_slots[instrument] :][: bar_counts[instrument]]
        trades += _add_instrument(terms, instrument, own_requests, pnl)

    margin_usd = np.zeros((lanes, row_count))
    if terms.margin_usd is not None:
        _add_margins(requests, cap, terms.margin_usd * terms.has_later_bar, margin_usd)
    return pnl.T, trades, margin_usd


def _add_instrument(terms: AccountTerms, instrument: int, requests: NDArray[np.int32], pnl: NDArray) -> NDArray:
    """Adds to `pnl`, `[rows, lanes]`, and returns the count of trades. `requests` has a row for each of its bars."""
    rows = 1 + np.flatnonzero(terms.bars.has_bar[1:, instrument])
    bars = PanelBars(*(field[:, instrument][rows] for field in terms.bars))
    if terms.backend != "numba":
        requests, bars = padded((requests, bars), len(pnl))
    lanes = pnl.shape[1]
    start = (flat_holdings(lanes), np.zeros(lanes, np.int32))
    (_, trades), counts = replay_in_digits(_count, start, (requests,), bars, terms.position_limits, terms.backend)
    tick, cost, rate = terms.valuation
    add_converted(
        pnl, rows, counts.ticks, tick[rows, instrument], counts.traded, cost[instrument], rate[rows, instrument]
    )
    return trades


def _count(
    state: tuple[Holding, Array], inputs: tuple[Array, PanelBars], limits: PositionLimits
) -> tuple[tuple[Holding, Array], Counts]:
    holding, trades = state
    request, bar = inputs
    holding, outcome = step_position(holding, (request, np.False_, bar), limits)
    return (holding, trades + outcome.closed_trades), Counts(outcome.ticks, outcome.traded)


@compiled
def _lay_out(requests: NDArray, slots: NDArray[np.int64], cap: int, out: NDArray[np.int32]) -> None:
    """Copies each request that has a slot, `[rows, instruments]`, to that row of `out`, `[slots, strategies]`."""
    for first_row in range(0, len(slots), BLOCK_ROWS):
        for instrument in range(slots.shape[1]):
            for row in range(first_row, min(first_row + BLOCK_ROWS, len(slots))):
                slot = slots[row, instrument]
                if slot >= 0:
                    for strategy in range(len(requests)):
                        out[slot, strategy] = min(max(requests[strategy, row, instrument], -cap), cap)


@compiled
def _add_margins(requests: NDArray, cap: int, margin_usd: NDArray[np.float64], out: NDArray[np.float64]) -> None:
    for strategy in range(len(requests)):
        for row in range(len(margin_usd)):
            total = 0.0
            for instrument in range(margin_usd.shape[1]):
                total += min(abs(float(requests[strategy, row, instrument])), cap) * margin_usd[row, instrument]
            out[strategy, row] += total
