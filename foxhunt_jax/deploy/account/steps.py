"""A live account's bars as the rule reads them. All of one account's have the same fields, as its state file needs."""

import numpy as np

from foxhunt_jax.deploy.account.state import LiveAccount
from foxhunt_jax.deploy.deployment import Deployment
from foxhunt_jax.deploy.feed.roll_tracker import RollTracker, start_day
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.resting.path import parts_of
from foxhunt_jax.market.prices.quotes import Crossing
from foxhunt_jax.market.sampling.finer import MOST_PARTS, NO_PART
from foxhunt_jax.policy.stepwise import BLANK_BAR


def as_live(deployment: Deployment, step: Bar, volatility: float) -> Bar:
    """`volatility` is as of the previous close. What `step` lacks is filled in with what the rule assumes anyway."""
    slippage = np.array(deployment.instrument.slippage_ticks, np.int32)
    parts = None
    if deployment.reads_parts:
        parts = parts_of(step)
        parts += (NO_PART,) * (MOST_PARTS - len(parts))
    return step._replace(
        is_last=np.False_,
        crossing=step.crossing or Crossing(slippage, slippage, slippage, slippage),
        volatility=np.float32(volatility) if deployment.experience.reads_volatility else None,
        parts=parts,
    )


def roll_tracker_at(deployment: Deployment, account: LiveAccount, time: int) -> RollTracker:
    """With any roll that is due by a bar that opens at `time`."""
    day = deployment.calendar.trading_day(time)
    return start_day(account.roll_tracker, max(day, account.roll_tracker.day))


def step_ahead(deployment: Deployment, account: LiveAccount, time: int) -> Bar:
    """All that is known at the last close of a bar that opens at `time`. Its prices are that close."""
    last = account.last_bar
    close = np.int32(last.close)
    calendar = deployment.calendar
    return BLANK_BAR._replace(
        previous_close=close,
        level=np.int32(abs(last.unshifted_close)),
        open=close,
        high=close,
        low=close,
        close=close,
        is_roll=np.bool_(roll_tracker_at(deployment, account, time).front != last.contract),
        starts_day=np.bool_(calendar.trading_day(time) != calendar.trading_day(last.time)),
        volatility=np.float32(account.usual_move) if deployment.experience.reads_volatility else None,
    )
