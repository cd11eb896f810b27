"""The sandbox's fills as an account's record, from which a backtest's files and report are made.

All the money here comes from the fills and the closes. None is taken from the rule, so that the two can be compared.
"""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.deploy.nautilus.books import ROLL
from foxhunt_jax.deploy.nautilus.execution.orders import OrderRole, parse_name
from foxhunt_jax.deploy.nautilus.replay.tape import END_OF_DATA, ListedContract
from foxhunt_jax.env import money
from foxhunt_jax.env.account.history import Book
from foxhunt_jax.env.fills import ClosedTrade, Fill
from foxhunt_jax.env.limits import Reason
from foxhunt_jax.env.money import UNITS_PER_DOLLAR
from foxhunt_jax.env.resting.exits import Intrabar
from foxhunt_jax.env.step import Outcome
from foxhunt_jax.evaluation.record.result import AccountHistory
from foxhunt_jax.evaluation.record.trades import trade_log
from foxhunt_jax.market.clock import latest_index
from foxhunt_jax.market.instrument import Instrument
from foxhunt_jax.market.order_types import ORDER_TYPES
from foxhunt_jax.market.panel import UNITS

# The reasons of orders that the rule does not give, and the nearest that it does. Any other counts as a signal.
OTHER_REASONS = {"protective_stop": "stop_loss", "liquidated": "floor"}


def with_instruments_fills(
    backtest: AccountHistory, fills: pd.DataFrame, listed: dict[str, ListedContract]
) -> tuple[AccountHistory, pd.DataFrame]:
    """Also returns the fills, with the bar and the reference price of those that closed the account."""
    bars = backtest.bars
    instrument = bars.instrument
    roles = np.array([name.role for name in map(parse_name, fills["order_id"]) if name], object)
    level = fills["contract"].map(lambda contract: listed[contract].level).to_numpy(float)
    bar = bars.time.searchsorted(fills["timestamp"]) - (roles == OrderRole.CLOSE)
    reference = np.where(
        roles == OrderRole.CLOSE, bars.close[bar] * instrument.tick_size + level, fills["reference_price"]
    )
    fills = fills.assign(timestamp=bars.time[bar], reference_price=reference.round(10))

    steps = len(bars) - 1
    booked = _in_ticks_and_steps(fills, bar, roles, level, reference, instrument)
    tick_units = round(instrument.tick_value * UNITS_PER_DOLLAR)
    cash = _by_step(booked, -booked["contracts"] * booked["price"] * tick_units - booked["commission"], steps).cumsum()
    at_close = _by_step(booked, booked["contracts"], steps).cumsum()
    value = round(backtest.capital * UNITS_PER_DOLLAR) + cash + at_close * bars.close[1:] * tick_units

    rolls = booked[booked["is_roll"]]
    assumed = backtest.outcomes
    exits = _as_fill(booked[booked["is_exit"]], assumed.liquidation)
    exited, liquidated = _closed_trades(booked, tick_units, steps)
    outcomes = assumed._replace(
        value=money.from_units(value),
        position=(at_close - exits.contracts).astype(np.int32),
        roll=_as_fill(rolls, assumed.roll)._replace(contracts=_by_step(rolls, rolls["contracts"].abs(), steps)),
        fill=_as_fill(booked[~booked["is_exit"] & ~booked["is_roll"]], assumed.fill),
        liquidation=exits,
        exited=exited,
        liquidated=liquidated,
        breached=exits.reason == Reason.FLOOR,
    )
    outcomes = outcomes._replace(intrabar=_intrabar(outcomes, backtest))
    curve = np.append(backtest.capital, value / UNITS_PER_DOLLAR)
    equity = backtest.equity.assign(position=np.append(0, at_close).astype(np.int32), equity=curve)
    trades = trade_log(bars, outcomes, instrument)
    return dataclasses.replace(backtest, outcomes=outcomes, trades=trades, equity=equity), fills


def _in_ticks_and_steps(
    fills: pd.DataFrame, bar: NDArray, roles: NDArray, level: NDArray, reference: NDArray, instrument: Instrument
) -> pd.DataFrame:
    """The fills in the rule's units. `bar`, `roles`, `level` and `reference` have a value for each."""
    booked = pd.DataFrame(
        {
            "step": bar - 1,
            "contracts": fills["quantity"].to_numpy(np.int64),
            "price": np.rint((fills["price"].to_numpy(float) - level) / instrument.tick_size).astype(np.int64),
            "commission": np.rint(fills["commission"].to_numpy(float) * UNITS_PER_DOLLAR).astype(np.int64),
            "slippage": np.rint((fills["price"].to_numpy(float) - reference) / instrument.tick_size),
            "order_type": [ORDER_TYPES.index(each) if each in ORDER_TYPES else 0 for each in fills["order_type"]],
            "reason": [_reason(each) for each in fills["reason"]],
            "is_roll": (fills["reason"] == ROLL).to_numpy(bool),
            "is_exit": roles != OrderRole.TRADE,
        }
    )
    # A stop or a target that filled ahead of a reversal did the first half of that order.
    is_order = ~booked["is_exit"] & ~booked["is_roll"]
    booked["is_exit"] &= ~is_order[::-1].groupby(booked["step"]).cummax()
    booked["slippage"] *= np.sign(booked["contracts"])
    return booked


def _intrabar(real: Outcome, backtest: AccountHistory) -> Intrabar | None:
    """The backtest's holds only for steps that were traded alike. In the others, a bad price counts if it may."""
    assumed, steps = backtest.outcomes, backtest.steps
    if assumed.intrabar is None:
        return None
    is_alike = (real.position == assumed.position) & (real.liquidation.contracts == assumed.liquidation.contracts)
    is_alike &= real.fill.contracts == assumed.fill.contracts
    has_left = real.liquidation.contracts != 0
    is_stopped = has_left & ~np.isin(real.liquidation.reason, [Reason.TAKE_PROFIT, Reason.END_OF_DATA])
    worst = np.where(is_stopped, real.liquidation.price, np.where(real.position > 0, steps.low, steps.high))
    best = np.where(has_left, real.liquidation.price, np.where(real.position > 0, steps.high, steps.low))
    peak = np.maximum.accumulate(money.to_units(real.value)).clip(min=round(backtest.capital * UNITS_PER_DOLLAR))
    return Intrabar(
        worst=np.where(is_alike, assumed.intrabar.worst, worst),
        best=np.where(is_alike, assumed.intrabar.best, best),
        peak=money.from_units(peak),
        ticks_at_stake=assumed.intrabar.ticks_at_stake * is_alike,
    )


def _reason(name: str) -> Reason:
    return Reason.__members__.get(OTHER_REASONS.get(name, name).upper(), Reason.SIGNAL)


def _by_step(fills: pd.DataFrame, amounts: pd.Series, steps: int) -> NDArray[np.int64]:
    totals = np.zeros(steps, np.int64)
    np.add.at(totals, fills["step"].to_numpy(np.intp), amounts.to_numpy(np.int64))
    return totals


def _as_fill(fills: pd.DataFrame, assumed: Fill) -> Fill:
    """`[steps]`. The sandbox fills an order at one price, so all of a step's fills count at that of its last."""
    contracts = _by_step(fills, fills["contracts"], len(assumed.contracts))
    columns: dict[str, Any] = {"contracts": contracts.astype(np.int32)}
    for name in ("price", "slippage", "order_type", "reason"):
        columns[name] = np.zeros(len(assumed.contracts), np.int32)
        columns[name][fills["step"].to_numpy(np.intp)] = fills[name]
    return assumed._replace(**columns)


def _closed_trades(fills: pd.DataFrame, tick_units: int, steps: int) -> tuple[ClosedTrade, ClosedTrade]:
    """`[steps]`: the trades that an order closed, and those that a stop, a target or a halt did."""
    bars_held = np.zeros((2, steps), np.int32)
    results = np.zeros((2, steps), np.int64)
    position = result = first_step = 0
    for fill in fills.itertuples():
        cash = -fill.contracts * fill.price * tick_units - fill.commission
        if not fill.is_roll and position and position * (position + fill.contracts) <= 0:
            closing_cash = cash * abs(position) // abs(fill.contracts)
            bars_held[int(fill.is_exit), fill.step] = max(fill.step - first_step + fill.is_exit, 1)
            results[int(fill.is_exit), fill.step] = result + closing_cash
            cash, result, first_step = cash - closing_cash, 0, fill.step
        elif not fill.is_roll and not position:
            first_step = fill.step
        result += cash
        position += 0 if fill.is_roll else fill.contracts
    exited, liquidated = map(ClosedTrade, bars_held, map(money.from_units, results))
    return exited, liquidated


def with_portfolios_fills(
    book: Book, fills: pd.DataFrame, listed: dict[str, ListedContract]
) -> tuple[Book, pd.DataFrame]:
    """Also returns the fills, each with its instrument's own bar and that bar's price."""
    panel = book.panel
    column = np.array([panel.symbols.index(symbol) for symbol in fills["symbol"]], np.intp)
    row = latest_index(panel.has_bar)[panel.time.searchsorted(fills["timestamp"]), column]
    cells = (row, column)
    is_last = (fills["reason"] == END_OF_DATA).to_numpy(bool)
    level = fills["contract"].map(lambda contract: listed[contract].level).to_numpy(float)
    units_a_point = UNITS * panel.multipliers[column]
    market_price = level + np.where(is_last, panel.close[cells], panel.open[cells]) / units_a_point
    reference = np.where(fills["order_type"] == "stop", fills["reference_price"], market_price.round(12))
    fills = fills.assign(timestamp=panel.time[row], reference_price=reference)

    def by_cell(amounts: NDArray) -> NDArray[np.int64]:
        totals = np.zeros(panel.has_bar.shape, np.int64)
        np.add.at(totals, cells, np.rint(amounts).astype(np.int64))
        return totals

    quantity = fills["quantity"].to_numpy(np.int64)
    price = np.rint((fills["price"].to_numpy(float) - level) * units_a_point)
    at_close = by_cell(quantity).cumsum(axis=0)
    cash = by_cell(-quantity * price - fills["commission"].to_numpy(float) * UNITS)
    gain = cash + np.diff(at_close * panel.close, axis=0, prepend=0)
    rate = np.nan_to_num(panel.rate)
    traded = by_cell(np.abs(quantity))
    book = dataclasses.replace(
        book,
        position=(at_close - by_cell(quantity * is_last)).astype(np.int32),
        traded=traded.astype(np.int32),
        pnl=np.rint(gain * rate).astype(np.int64),
        costs=np.rint(traded * panel.cost_units * rate).astype(np.int64),
    )
    return book, fills
