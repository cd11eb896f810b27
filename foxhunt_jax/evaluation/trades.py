"""The trade log, from what the rule recorded of each bar."""

import numpy as np
import pandas as pd

from foxhunt_jax.env import money
from foxhunt_jax.env.limits import Reason
from foxhunt_jax.env.reward import ClosedTrade
from foxhunt_jax.env.step import Outcome
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.instrument import Instrument

REASONS = [reason.name.lower() for reason in Reason]


def trade_log(bars: Bars, outcomes: Outcome, instrument: Instrument) -> pd.DataFrame:
    """A row for every trade, in the order that they closed. Prices are the traded contract's own."""
    exits, liquidations = np.flatnonzero(outcomes.exited.bars_held), np.flatnonzero(outcomes.liquidated.bars_held)
    order = np.argsort(np.append(exits, liquidations), kind="stable")

    def merged(of_exits: np.ndarray, of_liquidations: np.ndarray) -> np.ndarray:
        return np.append(of_exits, of_liquidations)[order]

    def closed(trades: ClosedTrade, steps: np.ndarray) -> np.ndarray:
        result = money.Money(trades.result.high[steps], trades.result.low[steps])
        return np.stack([trades.bars_held[steps], money.to_units(result)])

    last, is_liquidated = merged(exits, liquidations), order >= len(exits)
    bars_held, result = map(merged, closed(outcomes.exited, exits), closed(outcomes.liquidated, liquidations))
    first = last - bars_held + is_liquidated
    side, price = np.sign(outcomes.position[first]), outcomes.fill.price
    exit_price = np.where(is_liquidated, bars.close[last + 1] - side * instrument.slippage_ticks, price[last])
    forced = np.where(outcomes.breached[last], Reason.FLOOR, Reason.END_OF_DATA)
    contracts, slipped_ticks = _turnover(bars, outcomes, first, last, is_liquidated, instrument.slippage_ticks)

    def in_points(ticks: np.ndarray, step: np.ndarray) -> np.ndarray:
        return ((ticks + bars.shift[step + 1]) * instrument.tick_size).round(10)

    columns = {
        "entry_time": bars.time[first + 1],
        "exit_time": bars.time[last + 1],
        "side": side,
        "bars_held": bars_held,
        "pnl_usd": result / money.UNITS_PER_DOLLAR,
        "entry_price": in_points(price[first], first),
        "exit_price": in_points(exit_price, last),
        "contracts_traded": contracts,
        "commission_usd": (contracts * instrument.commission).round(4),
        "slippage_usd": (slipped_ticks * instrument.tick_value).round(4),
        "exit_reason": pd.Categorical.from_codes(np.where(is_liquidated, forced, outcomes.reason[last]), REASONS),
    }
    return pd.DataFrame(columns, copy=False)


def _turnover(
    bars: Bars, outcomes: Outcome, first: np.ndarray, last: np.ndarray, is_liquidated: np.ndarray, slippage_ticks: int
) -> np.ndarray:
    """For each trade, the contracts that it bought and sold, and the ticks that they paid beyond the open in all."""
    position, fill = outcomes.position, outcomes.fill
    steps = np.flatnonzero((fill.contracts != 0) | bars.is_roll[1:])
    filled, after = fill.contracts[steps].astype(np.int64), position[steps]
    before = after - filled
    slipped = np.maximum(np.sign(filled) * (fill.price[steps] - bars.open[steps + 1]), 0)
    # A reversal's contracts are shared between two trades. A roll is paid by the trade that was open before the fill.
    opening = np.where(before * after > 0, 0, np.abs(after))
    rest, rolled = np.abs(filled) - opening, 2 * np.abs(before) * bars.is_roll[steps + 1]
    liquidated = np.abs(position[last]) * is_liquidated
    ended_before = np.searchsorted(last, steps)

    def by_trade(per_fill: np.ndarray | int, per_market_side: int) -> np.ndarray:
        held = np.bincount(ended_before, rest * per_fill + rolled * per_market_side, len(last) + 1)[:-1]
        opened = (opening * per_fill)[np.searchsorted(steps, first)]
        return held.astype(np.int64) + opened + liquidated * per_market_side

    return np.stack([by_trade(1, 1), by_trade(slipped, slippage_ticks)])
