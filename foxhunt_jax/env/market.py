"""Bars as the step reads them."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from chex import Array

from foxhunt_jax.env.config import ExperienceConfig
from foxhunt_jax.features.prices import volatility
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.hours.holding import may_hold_in
from foxhunt_jax.market.prices.liquidity import Sides, tradable_sides
from foxhunt_jax.market.prices.quotes import Crossing, crossing_ticks
from foxhunt_jax.market.sampling.finer import Part, split_into_parts

ANY_SIZE = np.int32(2**30)


class Bar(NamedTuple):
    """The bar in which an order works. The order was placed at the close of the previous bar.

    Prices are in ticks, and are shifted to remove the gaps at rolls, so the difference of two is a real move. Each
    field is a scalar: an int32, or a bool for the three that say whether. The last three are None unless needed.
    """

    previous_close: Array
    """The close of the previous bar."""
    level: Array
    """The same close as it was really traded, unshifted and without its sign. Margin and stops are a share of it."""
    open: Array
    high: Array
    low: Array
    close: Array
    size_cap: Array
    """The largest position allowed, in contracts. It is 0 outside the trading hours, which forces the account flat."""
    max_buy: Array
    """The most contracts that an order can buy. It is 0 if the bar has no volume, or is locked limit up."""
    max_sell: Array
    """The most contracts that an order can sell. It is 0 if the bar has no volume, or is locked limit down."""
    is_roll: Array
    """Whether this is the first bar of a new contract. An open position pays for the roll at its open."""
    starts_day: Array
    """Whether this is the first bar of a trading day."""
    is_last: Array
    """Whether this is the episode's last bar, at whose close any position is liquidated."""
    crossing: Crossing | None = None
    """Of bars with quotes: the ticks from the open and from the close to the bid and the ask."""
    volatility: Array | None = None
    """The standard deviation of one bar's move as of the previous close, in ticks, as a float32."""
    parts: tuple[Part, ...] | None = None
    """Of resampled bars: the finer ones, which tell in what order the prices were reached."""

    @property
    def gap(self) -> Array:
        """The move from the last close to the open, which the position before the fill earns."""
        return self.open - self.previous_close

    @property
    def body(self) -> Array:
        """The move from the open to the close, which the position after the fill earns."""
        return self.close - self.open


def make_steps(bars: Bars, config: ExperienceConfig, sides: Sides | None = None) -> Bar:
    """One episode over all of `bars`. Row t is the step that follows the decision at the close of bar t.

    Give `sides` where earlier bars are known too, since a bar that is locked at its limit is told from those before it.
    """
    if sides is None:
        sides, _ = tradable_sides(bars)
    is_last = np.zeros(len(bars) - 1, bool)
    is_last[-1:] = True
    may_hold = may_hold_in(bars, config.trading_hours, config.flat_before_close)[1:]
    day = bars.trading_day.view(np.int64)  # NumPy compares integers four times as fast as dates
    steps = Bar(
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
        starts_day=day[1:] != day[:-1],
        is_last=is_last,
        crossing=jax.tree.map(lambda ticks: ticks[1:], crossing_ticks(bars)),
    )
    return with_what_they_read(steps, bars, [config])


def with_what_they_read(steps: Bar, bars: Bars, configs: Sequence[ExperienceConfig]) -> Bar:
    """`steps` over all of `bars`, with the fields that the resting orders of any of `configs` need."""
    if steps.volatility is None and any(config.reads_volatility for config in configs):
        steps = steps._replace(volatility=volatility(bars)[:-1].astype(np.float32))
    return with_parts(steps, bars) if any(config.acts_inside_bars for config in configs) else steps


def with_parts(steps: Bar, bars: Bars) -> Bar:
    """Where `bars` were made of finer ones."""
    if steps.parts is not None or bars.finer is None or bars.finer_rows is None or len(bars) < 2:
        return steps
    return steps._replace(parts=split_into_parts(bars.finer, bars.finer_rows[1:]))
