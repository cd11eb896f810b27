"""Rolls in a stitched series that names no contracts, whose gaps would otherwise be booked as P&L."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtrc

from foxhunt_jax.data.clock import run_starts
from foxhunt_jax.data.spellings import DAY

OUTSIZED = 3  # times the usual jump across a break of that length
CHANCE = 0.01  # of so many seasons having an outsized jump, if roll dates were like any others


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
    at: NDArray[np.intp]  # the bars that open with the outsized jump of their roll season
    seasons: int  # how many the series reaches into
    recur: bool  # too often for chance
    stand_out: bool  # at least one is twice any jump out of season


def jumps(rows: pd.DataFrame) -> NDArray[np.float64]:
    """Each bar's open less the close before it."""
    return np.append(0.0, rows["open"].to_numpy()[1:] - rows["close"].to_numpy()[:-1])


def find_seams(rows: pd.DataFrame, season: Season, step: int, tick_size: float) -> Seams:
    """Compares the largest jump of each roll season with the largest of equally long stretches out of season."""
    score = _scores(rows, step, tick_size)
    starts = np.flatnonzero(run_starts(rows["day"].to_numpy()))
    daily = pd.Series(np.maximum.reduceat(score, starts))
    of_day = _season_numbers(rows["day"].to_numpy()[starts], season)
    peaks = daily[of_day >= 0].groupby(of_day[of_day >= 0]).idxmax()
    ordinary = daily[of_day < 0].to_numpy()
    if peaks.empty:
        return Seams(np.array([], np.intp), 0, recur=False, stand_out=False)
    ends = np.append(starts, len(rows))
    at = np.array([ends[day] + score[ends[day] : ends[day + 1]].argmax() for day in peaks])
    length = int(np.bincount(of_day[of_day >= 0]).max())
    controls = np.maximum.reduceat(ordinary, np.arange(0, len(ordinary), length)) if len(ordinary) else np.zeros(1)
    towering = int((score[at] > max(2 * controls.max(), 2 * OUTSIZED)).sum())
    is_outsized = score[at] > max(OUTSIZED, np.median(controls))
    recur = towering >= max(2, len(at) / 4) or _beyond_chance(score[at], controls)
    return Seams(at[is_outsized], len(at), recur, towering > 0)


def _beyond_chance(peaks: NDArray[np.float64], controls: NDArray[np.float64]) -> bool:
    bar = max(OUTSIZED, np.quantile(controls, 0.8))
    hits, rate = int((peaks > bar).sum()), ((controls > bar).sum() + 1) / (len(controls) + 2)
    return hits >= max(2, len(peaks) / 3) and bdtrc(hits - 1, len(peaks), rate) < CHANCE


def _scores(rows: pd.DataFrame, step: int, tick_size: float) -> NDArray[np.float64]:
    """Jumps over what is usual for their kind: within a session, across a break, or across a weekend."""
    size, pause = np.abs(jumps(rows)), np.diff(rows["time"].to_numpy(), prepend=0)
    every = 1 + len(rows) // 100_000
    spans = rows["high"].to_numpy()[::every] - rows["low"].to_numpy()[::every]
    floor = max(tick_size, np.median(spans) * (0.1 if step >= DAY else 0.5))
    score = size / max(floor, np.quantile(size[::every], 0.75))
    breaks = np.flatnonzero(pause > max(1.5 * step, DAY / 48))[1:]
    for kind in (breaks[pause[breaks] <= 1.5 * DAY], breaks[pause[breaks] > 1.5 * DAY]):
        if len(kind) >= 5:
            score[kind] = size[kind] / max(floor, np.quantile(size[kind], 0.75))
    return score


def _season_numbers(days: NDArray[np.int64], season: Season) -> NDArray[np.int64]:
    """Which roll season each day is in, or −1."""
    months = np.arange(*(days[[0, -1]].astype("M8[D]").astype("M8[M]").astype(int) + np.array([-12, 1])))
    firsts = months[np.isin(months % 12 + 1, season.months)].astype("M8[M]").astype("M8[D]").astype(int)
    firsts += season.first_day - 1
    latest = np.searchsorted(firsts, days, side="right") - 1
    return np.where(days - firsts[latest] < season.days, latest, -1)
