"""What stands between a feed and the account: each bar is checked, and then passed over or taken."""

import math
from collections.abc import Collection

from foxhunt_jax.data.bad_prints import is_factor_apart, is_off_by_a_factor, is_placeholder
from foxhunt_jax.data.spellings import SECOND
from foxhunt_jax.deploy import chain as chains
from foxhunt_jax.deploy import jumps, seen
from foxhunt_jax.deploy.catch_up import as_lived
from foxhunt_jax.deploy.desk import Desk, State, take
from foxhunt_jax.deploy.finished import check_finished
from foxhunt_jax.deploy.quotes import Quote, stamp
from foxhunt_jax.errors import InputError

ACCEPTABLE = ("move", "roll", "correction", "finished")


def accepted(accept: str | Collection[str]) -> frozenset[str]:
    names = frozenset([accept] if isinstance(accept, str) else accept)
    if names and (unknown := names - set(ACCEPTABLE)):
        raise InputError(f"--accept takes {', '.join(ACCEPTABLE)}, and not {min(unknown)!r}.")
    if {"move", "roll"} <= names:
        raise InputError("A jump is a move or a roll, not both. Accept the move, and give the roll in data.rolls.")
    return names


def with_quotes(desk: Desk, state: State, quotes: list[Quote], allow_gap: bool, accept: frozenset[str]) -> State:
    """The state after the bars of one call, which are in order of time."""
    first_step = state.steps
    has_accepted_roll = False
    if quotes:
        check_finished(quotes[-1].time, desk.hours, desk.instrument, "finished" in accept)
    state = state._replace(seen=seen.without_deleted(state.seen, quotes, "correction" in accept))
    for quote in quotes:
        quote = chains.in_own_prices(state.chain, quote)
        if not chains.is_new(state.chain, quote):
            state = _with_repeat(desk, state, quote, "correction" in accept)
            continue
        if _has_a_stated_roll(desk, state.last.time, quote.time):
            quote = quote._replace(is_roll=True)
        chain = _followed(desk, state, quote)
        _check_follows(desk, state, quote.time, chain.front, allow_gap)
        if quote.contract != chain.front:
            state = state._replace(chain=chain)
            continue
        if "move" not in accept:
            _check_price(desk, state, quote, chain.shift)
            if _could_roll_unseen(desk, state, quote):
                _check_inner_gap(desk, state, quote)
                if jump := _outsized_jump(desk, state, quote, chain.shift):
                    if "roll" not in accept:
                        raise _possible_roll(desk, quote, jump)
                    quote = quote._replace(is_roll=True)
                    chain = _followed(desk, state, quote)
                    has_accepted_roll = True
            _check_move(desk, state, quote, chain)
        state = take(desk, state, quote, chain, is_first=state.steps == first_step)
    if "roll" in accept and state.steps > first_step and not has_accepted_roll:
        raise InputError(
            "--accept roll is for an outsized jump, and these bars have none. Leave it out, and give the time of any "
            "smaller roll in data.rolls."
        )
    if state.steps > first_step + 1 and not state.is_simulated:
        return state._replace(books=as_lived(state.catch_up, desk.rules))
    return state


def _has_a_stated_roll(desk: Desk, last: int, time: int) -> bool:
    """`data.rolls` names the first bar at or after each time, which may be a short one inside a resampled bar."""
    reach = desk.hours.step - 1 if desk.config.data.resample else 0
    return any(last + reach < roll <= time + reach for roll in desk.roll_times)


def _followed(desk: Desk, state: State, quote: Quote) -> chains.Chain:
    return chains.follow(state.chain, quote, desk.hours.locate(quote.time)[0], desk.config.data.rolls == "none")


def _with_repeat(desk: Desk, state: State, quote: Quote, accepts_correction: bool) -> State:
    """A correction is noted, but what was decided and booked on the first version stands."""
    chain = chains.repeated(state.chain, quote, accepts_correction)
    checksums = seen.compared(state.seen, quote, desk.config.data.feature_columns, accepts_correction)
    return state._replace(chain=chain, seen=checksums)


def _check_follows(desk: Desk, state: State, time: int, contract: str, allow_gap: bool) -> None:
    last, hours = state.last.time, desk.hours
    if last < time < last + hours.step and hours.locate(time)[0] == hours.locate(last)[0]:
        raise InputError(
            f"The bar at {stamp(time)} opens before the one at {stamp(last)} has closed. "
            f"Give bars of {hours.step // SECOND} s, as in training."
        )
    due = state.plan.time if state.plan else hours.after(last)
    if not allow_gap and (missing := hours.first_missing(due, time)) is not None:
        raise InputError(
            f"The {contract or desk.instrument.symbol} bar at {stamp(missing)} is missing: the last was at "
            f"{stamp(last)}, and the next given is at {stamp(time)}. Give the bars between, or, if nothing traded "
            "then, pass --allow-gap."
        )


def _usual_move(state: State) -> float:
    """Ticks a bar."""
    return math.sqrt(state.view.memory.variances[1])


def has_no_prices(desk: Desk, state: State, prices: list[float], volume: float) -> bool:
    """Whether a bar is a placeholder. `prices` are in points. As in the loader, no price moves without a trade."""
    tick = desk.instrument.tick_size
    close = (state.last.close + state.last.shift - state.chain.adjustment) * tick
    return is_placeholder(prices, close, _usual_move(state) * tick if volume else 0)


def _check_price(desk: Desk, state: State, quote: Quote, shift: int) -> None:
    # At a roll, the new shift may itself come from a bad print.
    for close in {state.last.close + state.last.shift, state.last.close + shift}:
        check_no_spike(desk, quote.time, (quote.low, quote.high), close, _usual_move(state))


def check_no_spike(desk: Desk, time: int, prices: Collection[int], close: int, usual_move: float) -> None:
    """All in ticks. The loader sees a spike undone by later bars; the newest bar has none, so it is doubted at once."""
    tick = desk.instrument.tick_size
    for price in prices:
        if not is_factor_apart(price, close):  # nearly always, and quick to tell
            continue
        is_off = is_off_by_a_factor(price * tick, close * tick, usual_move * tick, desk.hours.step / SECOND)
        if is_off and desk.config.data.spikes != "keep":
            raise InputError(
                f"The bar at {stamp(time)} looks like a bad print: its {price * tick:.13g} is off by a factor from "
                f"the last close, {close * tick:.13g}. Give the right bar, or leave it out and pass --allow-gap with "
                "the next. If the price is real, pass --accept move."
            )


def _check_move(desk: Desk, state: State, quote: Quote, chain: chains.Chain) -> None:
    closes = {state.last.close + chain.shift}
    if not quote.is_roll and not chain.overlaps:  # the gap to a newly named contract may itself be a bad print
        closes.add(state.last.close + state.last.shift)
    for close in closes:
        check_no_wild_move(desk, quote.time, (quote.low, quote.high), close, _usual_move(state))


def check_no_wild_move(desk: Desk, time: int, prices: Collection[int], close: int, usual_move: float) -> None:
    """All in ticks."""
    tick = desk.instrument.tick_size
    for price in prices:
        if jumps.is_wild(price - close, close, usual_move, desk.hours.step) and desk.config.data.spikes != "keep":
            raise InputError(
                f"The bar at {stamp(time)} looks like a bad print: its {price * tick:.13g} is "
                f"{abs(price - close) / usual_move:,.0f} usual moves from the last close, {close * tick:.13g}. Give "
                "the right bar, or leave it out and pass --allow-gap with the next. If the price is real, pass "
                "--accept move."
            )


def _could_roll_unseen(desk: Desk, state: State, quote: Quote) -> bool:
    """Whether nothing but a jump in the price would show a roll at this bar."""
    if quote.is_roll or desk.config.data.rolls == "none":
        return False
    if state.chain.overlaps or quote.contract != state.last.contract:
        return False
    return not jumps.names_a_live_contract(quote.contract, desk.instrument.symbol, desk.hours.locate(quote.time)[0])


def _check_inner_gap(desk: Desk, state: State, quote: Quote) -> None:
    variances = state.view.memory.variances
    if jumps.is_outsized(quote.inner_gap, jumps.IN_SESSION, jumps.Jumps(), variances, desk.hours.step):
        raise InputError(
            f"{_jump(desk, quote.inner_gap)} between the short bars of the one at {stamp(quote.time)}, and "
            f"{_why_unnamed(quote)}, so it may be a roll. If it is, give its time in data.rolls. If it is a real "
            "move, pass --accept move."
        )


def _outsized_jump(desk: Desk, state: State, quote: Quote, shift: int) -> int:
    """From the last close to the open, in ticks; 0 if it is of a usual size."""
    step = desk.hours.step
    jump = quote.open - shift - state.last.close
    kind = jumps.kind_of(quote.time - state.last.time, step)
    return jump if jumps.is_outsized(jump, kind, state.jumps, state.view.memory.variances, step) else 0


def _possible_roll(desk: Desk, quote: Quote, jump: int) -> InputError:
    return InputError(
        f"{_jump(desk, jump)} from the last close to the open at {stamp(quote.time)}, and {_why_unnamed(quote)}, "
        "so it may be a roll. If it is, roll your position and pass --accept roll, and the jump makes no P&L. If "
        "it is a real move, pass --accept move. If it is a bad print, give the right bar."
    )


def _why_unnamed(quote: Quote) -> str:
    return "its symbol is a continuous or an expired one" if quote.contract else "no contract is named"


def _jump(desk: Desk, ticks: int) -> str:
    return f"The price jumps by {ticks * desk.instrument.tick_size:+.13g}"
