"""The margin that contracts need, and the cut to requests that need more than the equity."""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.env.account.config import PortfolioConfig
from foxhunt_jax.env.money import UNITS_PER_DOLLAR
from foxhunt_jax.env.rules import TIE_BREAK
from foxhunt_jax.features.panel.volatility import bars_a_day, daily_volatility_usd, own_moves
from foxhunt_jax.market.panel import Panel

_ESTIMATES: WeakKeyDictionary[Panel, NDArray[np.float64]] = WeakKeyDictionary()  # every fold and baseline needs them


def contract_margin_usd(panel: Panel, portfolio: PortfolioConfig) -> NDArray[np.float64] | None:
    """`[rows, instruments]`, of one contract, as known at each close. None if margin is off for all of them."""
    share = np.array([np.nan if each.margin_pct is None else each.margin_pct for each in panel.specifications])
    is_off = (share == 0) | (np.isnan(share) & (portfolio.margin_in_daily_moves == 0))
    if is_off.all():
        return None
    margin = np.where(is_off, 0, share * np.abs(panel.notional) * panel.rate)
    if np.isnan(margin).any():
        margin = np.where(np.isnan(margin), portfolio.margin_in_daily_moves * _daily_move_usd(panel), margin)
    return margin


def _daily_move_usd(panel: Panel) -> NDArray[np.float64]:
    """A fold's margin rests on the rows before it too, as a live account's does."""
    whole = panel.sliced_from
    if whole is None:
        return _estimate_daily_move_usd(panel)
    if whole not in _ESTIMATES:
        _ESTIMATES[whole] = _estimate_daily_move_usd(whole)
    rows = whole.time.searchsorted(panel.time, side="right") - 1
    return _ESTIMATES[whole][np.ix_(rows, np.isin(whole.symbols, panel.symbols))]


def _estimate_daily_move_usd(panel: Panel) -> NDArray[np.float64]:
    """Until the volatility is known, the root mean square of the moves so far. Before the first move, 0."""
    bar_move = np.sqrt((own_moves(panel) ** 2).expanding().mean().to_numpy())
    so_far = panel.in_dollars(bar_move) * np.sqrt(bars_a_day(panel.has_bar, panel.trading_day))
    volatility = daily_volatility_usd(panel)
    return np.nan_to_num(np.where(np.isnan(volatility), so_far, volatility))


def affordable_share(needed_usd: NDArray[np.float64], equity: NDArray[np.int64]) -> NDArray[np.float64]:
    """Of requests that need this much margin. It is at most 1, and 0 for an account with no equity."""
    needed = needed_usd * UNITS_PER_DOLLAR * (1 - TIE_BREAK)
    share = np.divide(equity, needed, out=np.ones(needed.shape), where=needed > np.maximum(equity, 0))
    return np.where(equity > 0, share, 0)


def cut_requests(
    requests: NDArray[np.int32], held: NDArray[np.int32], equity: NDArray[np.int64], margin_usd: NDArray | None
) -> NDArray[np.int32]:
    """Each row's requests, all cut in proportion toward flat until the equity covers them.

    There is no margin call: a row that asks only for the positions that are `held` stands.
    """
    needed_usd = np.zeros(len(equity)) if margin_usd is None else (np.abs(requests) * margin_usd).sum(axis=1)
    share = affordable_share(needed_usd, equity)
    if (share == 1).all():
        return requests
    share[(requests == held).all(axis=1)] = 1
    return (requests * share[:, None]).astype(np.int32)
