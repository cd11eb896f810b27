"""The same orders in a harsher market. They are replayed: a policy gets no chance to adapt."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from foxhunt_jax.evaluation.figures import Figures
from foxhunt_jax.evaluation.rerun import pack, rerun
from foxhunt_jax.evaluation.result import Backtest
from foxhunt_jax.evaluation.statistics import ratio
from foxhunt_jax.evaluation.track import Track

SCENARIOS = ("doubled_costs_pnl_usd", "late_fills_pnl_usd", "market_orders_pnl_usd")
# Shares of the fee that would take the whole profit if the trades stayed the same. Under limits, less may do it.
FEE_LADDER = np.array([0, 0.25, 0.5, 0.75, 0.9, 1])


class Stress(NamedTuple):
    figures: Figures  # P&L under each of `SCENARIOS`; the cost per contract that was paid, and that leaves no profit
    market_daily_pnl: np.ndarray  # [days], with market orders only


def stress_test(tracks: Sequence[Track]) -> Stress:
    """Averaged over the seeds."""
    contracts = sum(track.trades["contracts_traded"].sum() for track in tracks)
    costs = sum(track.trades[["commission_usd", "slippage_usd"]].to_numpy().sum() for track in tracks)
    profit = sum(track.pnl[-1] for track in tracks)
    last_fee = max(profit, 0) / max(contracts, 1)  # which takes the whole profit, if the trades stay the same
    fees = FEE_LADDER * last_fee
    by_day = tracks[0].by_day(_stressed(account, fees) for track in tracks for account in track.accounts) / len(tracks)
    pnl = by_day.sum().to_numpy()
    figures = dict(zip(SCENARIOS, pnl.round(4), strict=False))
    # Under limits, dearer orders make other trades, which may do better by luck. So the same trades are charged too.
    same_trades_pnl = round((profit - costs) / len(tracks), 4)
    figures["doubled_costs_pnl_usd"] = min(figures["doubled_costs_pnl_usd"], same_trades_pnl)
    figures["cost_per_contract_usd"] = paid = ratio(costs, contracts)
    figures["break_even_cost_usd"] = paid + np.fmin(first_zero(fees, pnl[len(SCENARIOS) :]), last_fee or np.nan)
    return Stress(figures, by_day[SCENARIOS.index("market_orders_pnl_usd")].to_numpy())


def first_zero(fees: np.ndarray, pnl: np.ndarray) -> float:
    """The fee at which a profit first runs out, between the two on either side of it."""
    gone = int(np.argmax(pnl <= 0))
    return float(np.interp(0, pnl[[gone, gone - 1]], fees[[gone, gone - 1]])) if gone else np.nan


def _stressed(account: Backtest, fees: np.ndarray) -> pd.DataFrame:
    codes, instrument = pack(*account.orders), account.terms.instrument
    orders = np.column_stack([codes, np.append(pack(0), codes[:-1]), pack(account.orders.request)])
    # The first lane doubles the costs. Those after the scenarios have the orders as they were, and a fee each.
    orders = orders.take([0, 1, 2] + [0] * len(fees), axis=1)
    scale = np.append(2, np.ones(orders.shape[1] - 1, int))
    costs = {
        "commission": scale * instrument.commission + np.append(np.zeros(len(SCENARIOS)), fees),
        "slippage_ticks": scale * instrument.slippage_ticks,
    }
    return rerun(orders[:-1], account.steps, account.bars.trading_day[1:], account.terms, **costs)
