"""Rolls in a stitched series that names no contracts, whose gaps would otherwise be booked as P&L."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from foxhunt_jax.market.clock import DAY, run_starts

OUTSIZED = 3  # times the usual jump across a break of that length
CHANCE = 0.004  # under which jumps are taken to recur; small, because several views are tried


class Season(NamedTuple):
    """When vendors roll: some by volume, some by the calendar, some at expiry."""

    months: tuple[int, ...]
    first_day: int
    days: int


_QUARTERLY, _MONTHLY = (3, 6, 9, 12), tuple(range(1, 13))
SEASONS = {
    **dict.fromkeys(["ES", "MES", "NQ", "MNQ", "YM", "MYM", "RTY", "M2K", "6E"], Season(_QUARTERLY, 5, 20)),
    **dict.fromkeys(["CL", "MCL"], Season(_MONTHLY, 11, 14)),
    **dict.fromkeys(["GC", "MGC"], Season((1, 3, 5, 7, 11), 22, 14)),
    **dict.fromkeys(["ZN", "ZB"], Season((2, 5, 8, 11), 20, 33)),
}


class Seams(NamedTuple):
    at: NDArray[np.intp]  # the bars that open with an outsized jump, at most one to a roll season
    seasons: int  # how many the series reaches into
    recur: bool


class Evidence(NamedTuple):
    """How the largest jump of each roll season compares with the largest of equally long stretches out of season."""

    recur: bool
    chance: float  # of so many outsized jumps, if roll dates were like any others
    at: NDArray[np.intp]


def jumps(rows: pd.DataFrame) -> NDArray:
    """Each bar's open less the close before it."""
    jump = rows["open"].to_numpy() - np.roll(rows["close"].to_numpy(), 1)
    jump[0] = 0
    return jump


def find_seams(rows: pd.DataFrame, season: Season, step: int) -> Seams:
    """Looks at all jumps, then at those across weekends, where many vendors roll and ordinary jumps are large.

    Each is looked at by size and by sign, since carry gives a run of rolls one sign. Prices are in ticks.
    """
    day = rows["day"].to_numpy()
    starts = np.flatnonzero(run_starts(day))
    of_day = _season_numbers(day[starts], season)
    seasons = len(np.unique(of_day[of_day >= 0]))
    if not seasons or (of_day < 0).sum() < 3:
        return Seams(np.array([], np.intp), seasons, recur=False)
    score, weekends = _scores(rows, step)
    up, down = (_daily_peaks(score, starts, pick) for pick in (np.ndarray.argmax, np.ndarray.argmin))
    either = np.where(score[up] > -score[down], up, down)
    after_weekend = np.isin(starts, weekends)
    views = [(np.abs(score[either]), either), (score[up], up), (-score[down], down)]
    views += [(sign * score[starts] * after_weekend, starts) for sign in (1, -1)]
    best = max(
        (_weigh(daily.clip(0), at, of_day) for daily, at in views), key=lambda x: (x.recur, -x.chance, len(x.at))
    )
    return Seams(best.at, seasons, best.recur)


def _daily_peaks(score: NDArray, starts: NDArray[np.intp], pick: Callable) -> NDArray[np.intp]:
    days = itertools.pairwise([*starts.tolist(), len(score)])
    return starts + np.array([pick(score[start:end]) for start, end in days])


def _weigh(daily: NDArray[np.float64], at: NDArray[np.intp], of_day: NDArray[np.int64]) -> Evidence:
    days = pd.Series(daily)[of_day >= 0].groupby(of_day[of_day >= 0]).idxmax().to_numpy()
    peaks, ordinary = daily[days], daily[of_day < 0]
    length = np.bincount(of_day[of_day >= 0]).max()
    controls = np.maximum.reduceat(ordinary, np.arange(0, len(ordinary), length))
    is_towering = peaks > max(2 * controls.max(), 2 * OUTSIZED)
    bar = max(OUTSIZED, np.quantile(controls, 0.8), 1.5 * np.median(controls))
    before = np.cumsum(of_day < 0)[days] // length
    nearby = np.maximum(*(controls[(before + step).clip(0, len(controls) - 1)] for step in (-1, 0)))  # wild years
    chance = _chance(peaks > np.maximum(bar, nearby), ((controls > bar).sum() + 0.5) / (len(controls) + 1))
    recur = bool(chance < CHANCE or is_towering.sum() >= max(2, len(peaks) / 4))
    return Evidence(recur, chance, at[days[peaks > max(OUTSIZED, 1.5 * np.median(controls)) if recur else is_towering]])


def _chance(is_hit: NDArray[np.bool_], rate: float) -> float:
    """Of so many hits, or of so long a run: gaps follow interest rates, and may be large for only some years."""
    count, hits = len(is_hit), int(is_hit.sum())
    if hits < 2:
        return 1.0
    run = max(len(list(same)) for hit, same in itertools.groupby(is_hit) if hit)
    of_run = (count - run + 1) * rate**run
    return min(of_run, float(scipy.special.bdtrc(hits - 1, count, rate))) if hits >= count / 2 else of_run


def _scores(rows: pd.DataFrame, step: int) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Jumps over what is usual within a session, across a break or across a weekend; and the bars after weekends."""
    jump, pause = jumps(rows), np.diff(rows["time"].to_numpy())
    every = 1 + len(rows) // 100_000
    spans = rows["high"].to_numpy()[::every] - rows["low"].to_numpy()[::every]
    floor = max(1, np.median(spans) * (0.1 if step >= DAY else 0.5))
    score = np.divide(jump, max(floor, np.median(np.abs(jump[::every]))), dtype=np.float32)
    breaks = np.flatnonzero(pause > max(3 * step // 2, DAY // 48))
    is_long = pause[breaks] > 1.5 * DAY
    nights, weekends = breaks[~is_long] + 1, breaks[is_long] + 1
    for kind in (nights, weekends):
        if len(kind) >= 5:
            score[kind] = jump[kind] / max(floor, np.median(np.abs(jump[kind])))
    return score, weekends


def _season_numbers(days: NDArray[np.int64], season: Season) -> NDArray[np.int64]:
    """Which roll season each day is in, or −1."""
    months = np.arange(*(days[[0, -1]].astype("M8[D]").astype("M8[M]").astype(int) + np.array([-12, 1])))
    firsts = months[np.isin(months % 12 + 1, season.months)].astype("M8[M]").astype("M8[D]").astype(int)
    firsts += season.first_day - 1
    latest = np.searchsorted(firsts, days, side="right") - 1
    return np.where(days - firsts[latest] < season.days, latest, -1)
