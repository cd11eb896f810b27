"""What the ledger makes of other orders on the same bars: the baselines', and the strategy's in a harsher market."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.config import Config
from foxhunt_jax.env.account.ledger import pnl_of_many
from foxhunt_jax.evaluation.checks.stress import Stress
from foxhunt_jax.evaluation.portfolio.account import PortfolioAccount, PortfolioTrack, dollars_by_day
from foxhunt_jax.evaluation.record.track import mean_by_day, mean_daily_pnl
from foxhunt_jax.evaluation.statistics import ratio
from foxhunt_jax.market.clock import latest_index
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.policy.sizing.baselines import baseline_requests


def replay_by_day(panel: Panel, requests: NDArray[np.int32], config: Config, backend: str) -> pd.DataFrame:
    """Each trading day's P&L, with a column for each of `[strategies, rows, instruments]`."""
    pnl = pnl_of_many(panel, requests, config.experience, config.portfolio, backend)
    return dollars_by_day(pnl.T, panel.trading_day)


def portfolio_baselines(panel: Panel, track: PortfolioTrack, config: Config) -> pd.DataFrame:
    """Each trading day's P&L, with a column for each baseline. Like the strategy, they start afresh in each fold."""
    requests = baseline_requests(panel, config, [account.span for account in track.accounts])
    folds = zip(track.accounts, zip(*requests.values(), strict=True), strict=True)
    pnl = track.by_day(replay_by_day(each.book.panel, np.stack(orders), config, each.backend) for each, orders in folds)
    return pnl.set_axis(list(requests), axis=1)


def portfolio_stress(tracks: Sequence[PortfolioTrack], config: Config) -> Stress:
    """Averaged over the seeds. Doubled costs are also charged on the same trades, and the worse result counts."""

    def with_doubled_costs(account: PortfolioAccount) -> pd.Series:
        book = account.book
        return replay_by_day(_doubled_costs(book.panel), book.requests[None], config, book.backend)[0]

    def with_late_fills(account: PortfolioAccount) -> pd.Series:
        book = account.book
        return replay_by_day(book.panel, a_bar_late(book.requests, book.panel.has_bar)[None], config, book.backend)[0]

    contracts = np.mean([track.trades["contracts_traded"].sum() for track in tracks])
    costs = np.mean([track.trades[["commission_usd", "slippage_usd"]].to_numpy().sum() for track in tracks])
    daily_pnl = mean_daily_pnl(tracks)
    profit = daily_pnl.sum()
    figures = {
        "doubled_costs_pnl_usd": round(min(mean_by_day(tracks, with_doubled_costs).sum(), profit - costs), 4),
        "late_fills_pnl_usd": round(mean_by_day(tracks, with_late_fills).sum(), 4),
        "cost_per_contract_usd": ratio(costs, contracts),
        "break_even_cost_usd": ratio(profit + costs, contracts) if profit > 0 else np.nan,
    }
    return Stress(figures, market_daily_pnl=daily_pnl)


def _doubled_costs(panel: Panel) -> Panel:
    doubled = (
        dataclasses.replace(each, commission=2 * each.commission, half_spread=2 * each.half_spread)
        for each in panel.specifications
    )
    return dataclasses.replace(panel, specifications=tuple(doubled))


def a_bar_late(requests: NDArray[np.int32], has_bar: NDArray[np.bool_]) -> NDArray[np.int32]:
    """By one of each instrument's own bars. A row of the panel would be no delay over a holiday."""
    last_bar = latest_index(has_bar, before_first=0)
    in_the_row_before = np.vstack([np.zeros_like(requests[:1]), requests[:-1]])
    return np.take_along_axis(in_the_row_before, last_bar, axis=0)
