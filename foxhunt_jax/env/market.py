"""Bars as the step reads them."""

from typing import NamedTuple

import numpy as np
from chex import Array
from numpy.typing import NDArray

from foxhunt_jax.env.config import ExperienceConfig, trading_seconds
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.liquidity import Sides, tradable_sides

ANY_SIZE = np.int32(2**30)


class Bar(NamedTuple):
    """Bar t+1, which a step consumes, with the two things that it needs of bar t. Prices are shifted ticks."""

    previous_close: Array  # i32[]
    level: Array  # i32[], the absolute unshifted close of bar t
    open: Array  # i32[]
    high: Array  # i32[]
    low: Array  # i32[]
    close: Array  # i32[]
    size_cap: Array  # i32[], contracts; 0 forces the account flat
    max_buy: Array  # i32[], the most contracts that one order can buy in the bar; 0 if nobody sold
    max_sell: Array  # i32[], likewise
    is_roll: Array  # bool[]
    starts_day: Array  # bool[]
    is_last: Array  # bool[], of the episode

    @property
    def gap(self) -> Array:
        """The move from the last close to the open, which the position before the fill earns."""
        return self.open - self.previous_close

    @property
    def body(self) -> Array:
        """The move from the open to the close, which the position after the fill earns."""
        return self.close - self.open


def in_trading_hours(second_of_day: np.ndarray, hours: str) -> NDArray[np.bool_]:
    span = trading_seconds(hours)
    if span is None:
        return np.ones(np.shape(second_of_day), bool)
    start, end = span
    has_started = second_of_day >= start
    has_not_ended = second_of_day < end
    if start < end:
        return has_started & has_not_ended
    return has_started | has_not_ended  # the hours span midnight


def make_steps(bars: Bars, config: ExperienceConfig, sides: Sides | None = None) -> Bar:
    """One episode over all of `bars`. Row t is the step that follows the decision at the close of bar t.

    Give `sides` where earlier bars are known too, since a bar that is locked at its limit is told from those before it.
    """
    if sides is None:
        sides, _ = tradable_sides(bars)
    is_last = np.zeros(len(bars) - 1, bool)
    is_last[-1:] = True
    may_hold = in_trading_hours(bars.second_of_day[1:], config.trading_hours)
    return Bar(
        previous_close=bars.close[:-1],
        level=np.abs(bars.close[:-1] + bars.shift[:-1]),
        open=bars.open[1:],
        high=bars.high[1:],
        low=bars.low[1:],
        close=bars.close[1:],
        size_cap=may_hold * np.int32(config.contract_limit),
        max_buy=sides.can_buy[1:] * ANY_SIZE,
        max_sell=sides.can_sell[1:] * ANY_SIZE,
        is_roll=bars.is_roll[1:],
        starts_day=bars.trading_day[1:] != bars.trading_day[:-1],
        is_last=is_last,
    )
