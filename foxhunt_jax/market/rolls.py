"""Rows of several contracts to one series."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.bad_prints import is_off_by_a_factor
from foxhunt_jax.market.clock import run_starts
from foxhunt_jax.market.rows import Where, with_columns


def roll(rows: pd.DataFrame, is_adjusted: bool, where: Where) -> pd.DataFrame:
    """The front contract's rows, with `is_roll` and `shift`. `rows` are in order of time, and have their `day`.

    Adjusted prices are not shifted, since a jump at their roll is a real move. The roll itself still costs.
    """
    overlaps = not run_starts(rows["time"].to_numpy()).all()
    front = rows[_is_front(rows, where)] if overlaps else rows
    switches = np.flatnonzero(run_starts(front["contract"].array.codes))[1:]
    gaps = [_gap(rows, front.iloc[at - 1], front.iloc[at], is_adjusted, where) for at in switches]
    return with_rolls(front, switches, gaps)


def with_rolls(rows: pd.DataFrame, switches: NDArray[np.intp], gaps: list[float] | NDArray) -> pd.DataFrame:
    """`shift` is the sum of the gaps so far."""
    is_roll = np.zeros(len(rows), bool)
    is_roll[switches] = True
    shift = np.repeat(np.cumsum([0, *gaps]).astype(rows["close"].dtype), np.diff([0, *switches, len(rows)]))
    return with_columns(rows, is_roll=is_roll, shift=shift)


def front_contracts(volume: NDArray[np.float64], has_bars: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The contract of each day, or −1 where only ones already left have bars. Both arrays are [days, contracts].

    A tie stays with the present contract, and else goes to the first, which is the nearest to expiry.
    """
    chosen, is_left, present = np.full(len(volume), -1), np.zeros(volume.shape[1], bool), -1

    def busiest(day: int) -> int:
        traded = np.where(has_bars[day] & ~is_left, volume[day], -1)
        if traded.max() < 0:
            return -1
        return present if present >= 0 and traded[present] == traded.max() else int(traded.argmax())

    for day in range(len(volume)):
        leader = busiest(max(day - 1, 0))
        chosen[day] = leader if leader >= 0 and has_bars[day, leader] else busiest(day)
        if chosen[day] not in (-1, present):
            is_left[present] |= present >= 0
            present = int(chosen[day])
    return chosen


def _is_front(rows: pd.DataFrame, where: Where) -> NDArray[np.bool_]:
    volume, contracts = np.nan_to_num(rows["volume"].to_numpy()), rows["contract"].array
    if not volume.any():
        raise InputError(
            f"{where(rows.index[0])}: several contracts overlap, and there is no volume to choose between them. "
            "Add the volume, or keep one contract for each time."
        )
    day = np.cumsum(run_starts(rows["day"].to_numpy())) - 1
    shape = (day[-1] + 1, len(contracts.categories))
    cell = day * shape[1] + contracts.codes
    totals, counts = (np.bincount(cell, weights, shape[0] * shape[1]).reshape(shape) for weights in (volume, None))
    return front_contracts(totals, counts > 0)[day] == contracts.codes


def _gap(rows: pd.DataFrame, last: pd.Series, first: pd.Series, is_adjusted: bool, where: Where) -> float:
    """New close minus old at their last shared time before the switch; with none, new open minus old close."""
    contracts, time = rows["contract"].array, rows["time"].to_numpy()
    end = np.searchsorted(time, last["time"], side="right")
    old, new = (np.flatnonzero(contracts[:end] == bar["contract"]) for bar in (last, first))
    _, in_old, in_new = np.intersect1d(time[old], time[new], assume_unique=True, return_indices=True)
    if not len(in_old):
        return 0.0 if is_adjusted else first["open"] - last["close"]
    old_close = rows["close"].iloc[old[in_old[-1]]]
    new_bar = rows.iloc[new[in_new[-1]]]
    if is_adjusted and not np.isclose(new_bar["close"], old_close, rtol=1e-9):
        raise InputError(
            f"{where(new_bar.name)}: {first['contract']} closes at {new_bar['close']} and {last['contract']} at "
            f'{old_close} at one time, so the prices are not adjusted. Remove data.rolls = "none", and any column of '
            "unadjusted closes."
        )
    usual_move = max(bar["high"] - bar["low"] for bar in (last, first))
    beside = (old_close, first["open"])
    if usual_move and all(is_off_by_a_factor(new_bar["close"], price, usual_move, 86_400) for price in beside):
        raise InputError(
            f"{where(new_bar.name)}: the close, {new_bar['close']}, is off by a factor from the {first['open']} "
            "that follows, and would set the roll's gap. Correct the row or delete it."
        )
    return new_bar["close"] - old_close
