"""Refuses a new bar whose prices may be a bad print or an unmarked roll.

The loader sees a spike undone by later bars. The newest bar has none after it, so it is checked at once.
"""

from collections.abc import Collection

from foxhunt_jax.deploy.account.state import LiveAccount, TradedBar
from foxhunt_jax.deploy.deployment import Deployment
from foxhunt_jax.deploy.feed import jumps
from foxhunt_jax.deploy.feed.contract_bars import IS_ROLL, ContractBar, stamp
from foxhunt_jax.deploy.feed.roll_tracker import RollTracker
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.clock import SECOND
from foxhunt_jax.market.prices.bad_prints import is_factor_apart, is_off_by_a_factor, is_placeholder
from foxhunt_jax.readers.series.hidden_rolls import names_a_live_contract


def has_no_prices(deployment: Deployment, account: LiveAccount, prices: list[float], volume: float) -> bool:
    """Whether a bar is a placeholder. `prices` are in points. As in the loader, no price moves without a trade."""
    tick = deployment.instrument.tick_size
    close = (account.last_bar.unshifted_close - account.roll_tracker.adjustment) * tick
    usual_move = account.usual_move * tick if volume else 0
    return is_placeholder(prices, close, usual_move)


def check_no_spike(deployment: Deployment, account: LiveAccount, bar: ContractBar, tracker: RollTracker) -> None:
    """Refuses a price that is off by a factor. `tracker` has followed the bar."""
    # At a roll, the new shift may itself come from a bad print.
    for close in {account.last_bar.unshifted_close, account.last_bar.close + tracker.shift}:
        _check_factor(deployment, bar.time, (bar.low, bar.high), close, account.usual_move)


def check_no_extreme_move(deployment: Deployment, account: LiveAccount, bar: ContractBar, tracker: RollTracker) -> None:
    """Refuses a price that is very many usual moves from the last close. `tracker` has followed the bar."""
    closes = {account.last_bar.close + tracker.shift}
    if not bar.is_roll and not tracker.overlaps:  # the gap to a newly named contract may itself be a bad print
        closes.add(account.last_bar.unshifted_close)
    for close in closes:
        _check_distance(deployment, bar.time, (bar.low, bar.high), close, account.usual_move)


def check_end_of_history(deployment: Deployment, last: TradedBar, previous_close: int, usual_move: float) -> None:
    """Both checks, for the last bar of a history. `previous_close` is in shifted ticks."""
    prices = (last.low + last.shift, last.high + last.shift)
    close = previous_close + last.shift
    _check_factor(deployment, last.time, prices, close, usual_move)
    _check_distance(deployment, last.time, prices, close, usual_move)


def _check_factor(deployment: Deployment, time: int, prices: Collection[int], close: int, usual_move: float) -> None:
    """All in ticks."""
    tick = deployment.instrument.tick_size
    for price in prices:
        if not is_factor_apart(price, close):  # nearly always, and quick to tell
            continue
        is_off = is_off_by_a_factor(price * tick, close * tick, usual_move * tick, deployment.calendar.step / SECOND)
        if is_off and deployment.data.spikes != "keep":
            raise _bad_print_error(time, price * tick, close * tick, "off by a factor")


def _check_distance(deployment: Deployment, time: int, prices: Collection[int], close: int, usual_move: float) -> None:
    """All in ticks."""
    tick = deployment.instrument.tick_size
    for price in prices:
        is_extreme = jumps.is_extreme(price - close, close, usual_move, deployment.calendar.step)
        if is_extreme and deployment.data.spikes != "keep":
            distance = f"{abs(price - close) / usual_move:,.0f} usual moves"
            raise _bad_print_error(time, price * tick, close * tick, distance)


def _bad_print_error(time: int, price: float, close: float, distance: str) -> InputError:
    return InputError(
        f"The bar at {stamp(time)} looks like a bad print: its {price:.13g} is {distance} from the last close, "
        f"{close:.13g}. Give the right bar, or leave it out and pass --allow-gap with the next. If the price is real, "
        "pass --accept move."
    )


def could_be_unmarked_roll(deployment: Deployment, account: LiveAccount, bar: ContractBar) -> bool:
    """Whether nothing but a jump in the price would show a roll at this bar."""
    if bar.is_roll or IS_ROLL in bar.columns or deployment.data.rolls == "none":
        return False
    if account.roll_tracker.overlaps or bar.contract != account.last_bar.contract:
        return False
    day = deployment.calendar.trading_day(bar.time)
    return not names_a_live_contract(bar.contract, deployment.instrument.symbol, day)


def check_no_inner_jump(deployment: Deployment, account: LiveAccount, bar: ContractBar) -> None:
    """Refuses a resampled bar with an outsized jump between the short bars that it is made of."""
    step = deployment.calendar.step
    if jumps.is_outsized(bar.inner_gap, jumps.IN_SESSION, jumps.RecentJumps(), account.variances, step):
        raise InputError(
            f"{_describe_jump(deployment, bar.inner_gap)} between the short bars of the one at {stamp(bar.time)}, and "
            f"{_why_unmarked(bar)}, so it may be a roll. If it is, give its time in data.rolls. If it is a real "
            "move, pass --accept move."
        )


def outsized_jump(deployment: Deployment, account: LiveAccount, bar: ContractBar, tracker: RollTracker) -> int | None:
    """The jump from the last close to the open, in ticks, or None if it is of a usual size."""
    step = deployment.calendar.step
    jump = bar.open - tracker.shift - account.last_bar.close
    kind = jumps.kind_of(bar.time - account.last_bar.time, step)
    return jump if jumps.is_outsized(jump, kind, account.jumps, account.variances, step) else None


def possible_roll_error(deployment: Deployment, bar: ContractBar, jump: int) -> InputError:
    return InputError(
        f"{_describe_jump(deployment, jump)} from the last close to the open at {stamp(bar.time)}, and "
        f"{_why_unmarked(bar)}, so it may be a roll. If it is, roll your position and pass --accept roll, and the jump "
        "makes no P&L. If it is a real move, pass --accept move. If it is a bad print, give the right bar."
    )


def _describe_jump(deployment: Deployment, ticks: int) -> str:
    return f"The price jumps by {ticks * deployment.instrument.tick_size:+.13g}"


def _why_unmarked(bar: ContractBar) -> str:
    return "its symbol is a continuous or an expired one" if bar.contract else "no contract is named"
