"""The trading rule for one position of an account. Each lane of a kernel holds one, and runs `advance`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array

import foxhunt_kernels as kernels
from foxhunt_jax.env import fills, money
from foxhunt_jax.env.account.bars import PanelBars
from foxhunt_jax.env.config import ExperienceConfig
from foxhunt_jax.env.market import ANY_SIZE, Bar
from foxhunt_jax.env.money import Money
from foxhunt_jax.env.orders import MARKET, NORMAL, Order
from foxhunt_jax.env.rules import make_rules
from foxhunt_jax.env.state import fresh_portfolio
from foxhunt_jax.env.step import advance
from foxhunt_jax.market.instrument import costless_instrument

DIGIT_BITS = 13  # the largest position, through a gap and a body of this many bits each, gains less than 2³¹ ticks

# A tick is worth one unit and trading is free, so a change in the step's equity is a count of ticks.
COUNTER = costless_instrument("TICKS", tick_value=1 / money.UNITS_PER_DOLLAR)
_NO_LIMITS = ExperienceConfig(
    trailing_stop_base_dist=0, capital_floor=0, kelly_fraction=0, session_loss_limit=0, loss_streak_limit=0
)
_RULES = make_rules(COUNTER, _NO_LIMITS)
_STAKE = Money(np.int32(0), np.int32(1))  # each bar starts with it, since the step lets no empty account trade


class Holding(NamedTuple):
    """All that a position carries from one bar to the next."""

    position: Array  # i32[], contracts
    hold_time: Array  # i32[], its instrument's bars since the trade opened


class PositionLimits(NamedTuple):
    max_position: Array  # i32[]
    min_hold_bars: Array  # i32[]


class PositionOutcome(NamedTuple):
    """What a position did in one bar."""

    holding: Holding  # at the close, after any liquidation
    position: Array  # i32[], from the order's fill to the close
    ticks: Array  # gained, before costs
    ticks_at_open: Array  # the part of them that the gap made
    rolled: Array  # i32[], contracts, both sides counted
    traded: Array  # i32[], contracts: the roll, the order and the liquidation
    closed_trades: Array  # i32[]


def position_limits(experience: ExperienceConfig) -> PositionLimits:
    return PositionLimits(np.int32(experience.contract_limit), np.int32(experience.min_hold_bars))


def flat_holdings(lanes: int) -> Holding:
    return Holding(np.zeros(lanes, np.int32), np.zeros(lanes, np.int32))


def _as_bar(bar: PanelBars, size_cap: Array) -> Bar:
    """Prices are counted from the last close. A market order reads neither the high nor the low."""
    close = bar.gap + bar.body
    return Bar(
        previous_close=np.int32(0),
        level=np.int32(0),
        open=bar.gap,
        high=close,
        low=close,
        close=close,
        size_cap=size_cap,
        max_buy=jnp.where(bar.can_buy, ANY_SIZE, 0),
        max_sell=jnp.where(bar.can_sell, ANY_SIZE, 0),
        is_roll=bar.is_roll,
        starts_day=np.False_,
        is_last=bar.is_last,
    )


def _ticks_gained(value: Money) -> Array:
    return money.to_word(money.subtract(value, _STAKE))


def step_position(
    holding: Holding, inputs: tuple[Array, Array, PanelBars], limits: PositionLimits
) -> tuple[Holding, PositionOutcome]:
    """`inputs` are the request, whether the account forces an exit, and the bar in which the order works."""
    request, must_exit, panel_bar = inputs
    rules = _RULES._replace(max_position=limits.max_position, min_hold_bars=limits.min_hold_bars)
    bar = _as_bar(panel_bar, size_cap=jnp.where(must_exit, 0, limits.max_position))
    before = fresh_portfolio(_STAKE).with_account(position=holding.position, hold_time=holding.hold_time)
    after, outcome = advance(before, _STAKE, Order(request, np.int32(MARKET), np.int32(NORMAL)), bar, rules)

    hold_time = jnp.where(panel_bar.has_bar, after.account.hold_time, holding.hold_time)
    holding = Holding(after.account.position, hold_time)
    at_open, _ = fills.open_bar(before.account, bar, rules)
    return holding, PositionOutcome(
        holding=holding,
        position=outcome.position,
        ticks=_ticks_gained(outcome.value),
        ticks_at_open=_ticks_gained(at_open),
        rolled=outcome.roll.contracts,
        traded=outcome.roll.contracts + jnp.abs(outcome.fill.contracts) + jnp.abs(outcome.liquidation.contracts),
        closed_trades=jnp.minimum(outcome.exited.bars_held, 1) + jnp.minimum(outcome.liquidated.bars_held, 1),
    )


def replay_in_digits(
    step: Callable, state: Any, orders: tuple[Any, ...], bars: PanelBars, limits: PositionLimits, backend: str
) -> tuple[Any, Any]:
    """Replays `step(state, (*orders, bar), limits)`. The fields of its record that are named `ticks…` are exact.

    A move of very many ticks is replayed one digit at a time, as in long multiplication. No decision reads a price.
    """
    largest_move = max(np.abs(bars.gap).max(), np.abs(bars.body).max())
    if largest_move <= 2**DIGIT_BITS:
        in_words = bars._replace(gap=bars.gap.astype(np.int32), body=bars.body.astype(np.int32))
        return jax.device_get(kernels.replay(step, state, (*orders, in_words), limits, backend=backend))

    high_gap, low_gap = np.divmod(bars.gap, 2**DIGIT_BITS)
    high_body, low_body = np.divmod(bars.body, 2**DIGIT_BITS)
    _, high = replay_in_digits(step, state, orders, bars._replace(gap=high_gap, body=high_body), limits, backend)
    final, low = replay_in_digits(step, state, orders, bars._replace(gap=low_gap, body=low_body), limits, backend)
    names = [name for name in low._fields if name.startswith("ticks")]
    ticks = {name: (getattr(high, name).astype(np.int64) << DIGIT_BITS) + getattr(low, name) for name in names}
    return final, low._replace(**ticks)


def padded(tree: Any, rows: int) -> Any:
    """With rows of zeros at the end, in which there is no bar. A GPU compiles a kernel for each number of rows."""

    def pad(leaf: np.ndarray) -> np.ndarray:
        if len(leaf) == rows:
            return leaf
        return np.concatenate([leaf, np.zeros((rows - len(leaf), *leaf.shape[1:]), leaf.dtype)])

    return jax.tree.map(pad, tree)
