"""The floor and the daily limits of a whole account, over a stretch of rows whose P&L is known."""

import logging
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.env import limits, money
from foxhunt_jax.env.config import BRACKET_KEYS, ExperienceConfig
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.clock import NO_ROW, latest_index
from foxhunt_jax.market.hours.spans import trading_spans
from foxhunt_jax.market.panel import Panel

logger = logging.getLogger(__name__)


class Standing(NamedTuple):
    """An account at one close. Where the fields are arrays, it is the account at each close of a stretch."""

    equity: NDArray[np.int64]
    peak: NDArray[np.int64]
    day_opening: NDArray[np.int64]  # the equity from which the day's loss is counted
    is_halted: NDArray[np.bool_]
    last_halted_row: NDArray[np.int64]
    is_closing: NDArray[np.bool_]  # it has breached its floor, and has positions left
    is_stopped: NDArray[np.bool_]

    def at(self, index: int) -> "Standing":
        return Standing(*(field[index] for field in self))


def fresh_standing(equity: int, is_stopped: bool = False) -> Standing:
    """At the start, and once a breach has closed every position."""
    values = (equity, equity, equity, False, NO_ROW, False, is_stopped)
    return Standing(*map(np.asarray, values))


def check_supported(experience: ExperienceConfig) -> None:
    """Refuses the limits that an account of many instruments does not have."""
    unsupported = {
        "trailing_stop_base_dist": (experience.trailing_stop_base_dist > 0, "0"),
        "kelly_fraction": (experience.kelly_fraction > 0, "0"),
        "loss_streak_limit": (experience.loss_streak_limit > 0 and experience.cooldown_bars > 0, "0"),
        "trading_hours": (trading_spans(experience.trading_hours) is not None, '"all"'),
    }
    cures = [f"experience.{key} = {off}" for key, (is_on, off) in unsupported.items() if is_on]
    if cures:
        raise InputError(
            "A portfolio has no trailing stop, Kelly cap, cooldown or trading hours. "
            f"Set {' and '.join(cures)}, or start from the `portfolio` or the `plain` profile."
        )
    _check_nothing_rests(experience)
    if "market" not in experience.order_types:
        raise InputError('A portfolio places only market orders. Add "market" to experience.order_types.')


def _check_nothing_rests(experience: ExperienceConfig) -> None:
    """The instruments' lows do not fall at one moment, so their bars do not tell how low the account went."""
    cures = [f"experience.{key} = 0" for key in BRACKET_KEYS if getattr(experience, key)]
    if experience.stop_trails:
        cures.append("experience.stop_trails = false")
    if experience.dollar_limits == "intrabar":
        cures.append('experience.dollar_limits = "close"')
    if cures:
        raise InputError(
            "In a portfolio, and under the direct learner, no stop, target or limit acts inside a bar. "
            f"Set {' and '.join(cures)}, or trade one instrument with PPO, DQN or your own positions."
        )


def warn_of_late_limits(experience: ExperienceConfig) -> None:
    if experience.dollar_limits == "auto" and (experience.daily_loss_usd or experience.max_drawdown_usd):
        logger.warning(
            "This account reads daily_loss_usd and max_drawdown_usd at opens and closes, not inside the bar, "
            'so a loss can pass them. Set experience.dollar_limits = "close" to say that you expect this.'
        )


def liquidates_at_once(panel: Panel) -> bool:
    """Whether a breach closes the positions at the very open or close at which it is seen.

    Daily closes fall at different hours, so the account's equity is known only when some of them have passed. And on
    daily bars with only a close, no order fills at the close that prompted it.
    """
    is_lone_with_opens = len(panel.specifications) == 1 and bool(panel.has_opens[0])
    return is_lone_with_opens or not panel.is_daily


def is_under_floor(equity: NDArray[np.int64], peak: NDArray[np.int64], rules: Rules) -> NDArray[np.bool_]:
    is_breached = limits.is_breached(money.from_units(equity), money.from_units(peak), rules)
    return np.broadcast_to(is_breached, equity.shape)


def is_day_lost(equity: NDArray[np.int64], day_opening: NDArray[np.int64], rules: Rules) -> NDArray[np.bool_]:
    is_lost = limits.is_day_lost(money.from_units(equity), money.from_units(equity - day_opening), rules)
    return np.broadcast_to(is_lost, equity.shape)


def previous(values: NDArray, first: NDArray) -> NDArray:
    """Each row's value in the row before it."""
    return np.concatenate([np.asarray(first)[None], values[:-1]])


def follow_account(
    start: Standing,
    rows: NDArray[np.int64],
    starts_day: NDArray[np.bool_],
    equity: NDArray[np.int64],
    marked: NDArray[np.int64],
    rules: Rules,
) -> Standing:
    """The account at each close of `rows`, if it does not restart in them. The floor is held against `marked`."""
    peak = np.maximum(np.maximum.accumulate(marked), start.peak)
    is_closing = np.logical_or.accumulate(is_under_floor(marked, peak, rules)) | start.is_closing

    day_start = latest_index(starts_day)
    is_same_day = day_start == NO_ROW
    day_opening = np.where(is_same_day, start.day_opening, previous(equity, start.equity)[day_start])
    last_loss = latest_index(is_day_lost(equity, day_opening, rules))
    is_halted = (last_loss >= np.maximum(day_start, 0)) | (is_same_day & start.is_halted)
    last_halted_row = np.maximum.accumulate(np.where(is_halted, rows, start.last_halted_row))

    is_stopped = np.full(len(rows), start.is_stopped)
    return Standing(equity, peak, day_opening, is_halted, last_halted_row, is_closing, is_stopped)
