"""The state of one account: 8 backtest fields inside 20."""

from typing import NamedTuple, TypeVar

import jax
import numpy as np
from chex import Array

from foxhunt_jax.env import money
from foxhunt_jax.env.money import Money
from foxhunt_jax.roles import Predictive

T = TypeVar("T")


class Account(NamedTuple):
    """The 8 fields that a backtest needs: the equity and the open trade."""

    value: Money  # equity
    position: Array  # i32[], contracts; negative when short
    cash: Money  # equity when the open trade began; equal to `value` when flat
    entry_price: Array  # i32[], ticks; the fill that opened the trade
    max_equity: Money
    hold_time: Array  # i32[], bars since the trade opened; 0 when flat
    cum_return: Array  # f32[], the episode's P&L over its capital
    step_count: Array  # i32[]


class Portfolio(NamedTuple):
    """An `Account`, and 12 more fields that the limits and the learners read."""

    account: Predictive[Account]
    best_price: Predictive[Array]  # i32[], ticks; the best of the trade's entry and closes
    trade_count: Predictive[Array]  # i32[]
    win_rate: Predictive[Array]  # f32[]
    mean_gain: Predictive[Array]  # f32[], dollars a contract, over all trades
    mean_loss: Predictive[Array]  # f32[], likewise, and not negative
    session_pnl: Predictive[Money]  # of this trading day
    worst_pnl: Predictive[Money]  # the episode's lowest `session_pnl`
    halted: Predictive[Array]  # bool[]
    loss_streak: Predictive[Array]  # i32[]
    cooldown: Predictive[Array]  # i32[], bars left
    inventory_variance: Predictive[Array]  # f32[], a moving mean of (position / max_position)²
    flat_time: Predictive[Array]  # i32[], bars since a position was last open

    def with_account(self, **fields: Array | Money) -> "Portfolio":
        return self._replace(account=self.account._replace(**fields))  # type: ignore[arg-type]


def fresh_portfolio(capital: Money) -> Portfolio:
    """The one constructor. Every reset replaces the whole tree with this, so no field can be forgotten."""
    zero = np.int32(0)
    float_zero = np.float32(0)
    account = Account(
        value=capital,
        position=zero,
        cash=capital,
        entry_price=zero,
        max_equity=capital,
        hold_time=zero,
        cum_return=float_zero,
        step_count=zero,
    )
    return Portfolio(
        account=account,
        best_price=zero,
        trade_count=zero,
        win_rate=float_zero,
        mean_gain=float_zero,
        mean_loss=float_zero,
        session_pnl=money.ZERO,
        worst_pnl=money.ZERO,
        halted=np.False_,
        loss_streak=zero,
        cooldown=zero,
        inventory_variance=float_zero,
        flat_time=zero,
    )


def in_lanes(state: T, lanes: int) -> T:
    """The same state in every lane."""
    return jax.tree.map(lambda leaf: leaf + np.zeros(lanes, leaf.dtype), state)
