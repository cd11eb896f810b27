"""Rolls in a stitched series that names no contracts, whose gaps would otherwise be booked as P&L."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from foxhunt_jax.market.clock import DAY, HOUR, Times, run_starts

OUTSIZED = 3  # times the usual jump across a break of that length
SIGNIFICANCE = 0.004  # the p-value under which jumps are taken to recur; small, because several tests are made
OFF_SEASON = -1


class Season(NamedTuple):
    """When vendors roll: some by volume, some by the calendar, some at expiry."""

    months: tuple[int, ...]
    first_day: int
    days: int


_QUARTERLY = (3, 6, 9, 12)
_MONTHLY = tuple(range(1, 13))
_EQUITY_INDEXES = ("ES", "MES", "NQ", "MNQ", "YM", "MYM", "RTY", "M2K")
SEASONS = {
    **dict.fromkeys([*_EQUITY_INDEXES, "6E"], Season(_QUARTERLY, first_day=5, days=20)),
    **dict.fromkeys(["CL", "MCL"], Season(_MONTHLY, first_day=11, days=14)),
    **dict.fromkeys(["GC", "MGC"], Season((1, 3, 5, 7, 11), first_day=22, days=14)),
    **dict.fromkeys(["ZN", "ZB"], Season((2, 5, 8, 11), first_day=20, days=33)),
}


class DetectedRolls(NamedTuple):
    at: NDArray[np.intp]  # the bars that open with an outsized jump, at most one to a roll season
    seasons: int  # how many the series reaches into
    recur: bool  # whether the jumps come season after season, as rolls do and news does not


class SeasonComparison(NamedTuple):
    """How the largest jump of each roll season compares with the largest of equally long stretches out of season."""

    recur: bool
    p_value: float  # of so many outsized jumps, if roll dates were like any others
    at: NDArray[np.intp]


def jumps(rows: pd.DataFrame) -> NDArray:
    """Each bar's open less the close before it."""
    jump = rows["open"].to_numpy() - np.roll(rows["close"].to_numpy(), 1)
    jump[0] = 0
    return jump


def detect_rolls(rows: pd.DataFrame, season: Season, step: int) -> DetectedRolls:
    """The jumps that look like rolls, by whichever measure of a day's jump shows them best. Prices are in ticks."""
    day = rows["day"].to_numpy()
    day_starts = np.flatnonzero(run_starts(day))
    season_of_day = _season_numbers(day[day_starts], season)
    is_off_season = season_of_day == OFF_SEASON
    seasons = len(np.unique(season_of_day[~is_off_season]))
    if not seasons or is_off_season.sum() < 3:
        return DetectedRolls(np.array([], np.intp), seasons, recur=False)
    comparisons = [
        _compare_seasons(sizes.clip(0), at, season_of_day) for sizes, at in _daily_jumps(rows, step, day_starts)
    ]
    best = max(comparisons, key=lambda each: (each.recur, -each.p_value, len(each.at)))
    return DetectedRolls(best.at, seasons, best.recur)


def _daily_jumps(rows: pd.DataFrame, step: int, day_starts: NDArray[np.intp]) -> list[tuple[NDArray, NDArray[np.intp]]]:
    """Each day's jump and the bar that opens with it, by five measures.

    The day's largest jump is taken by size and by sign, since carry gives a run of rolls one sign. Jumps across
    weekends are taken apart, since many vendors roll there and ordinary jumps are large.
    """
    score, after_weekends = _scores(rows, step)
    up = _daily_peaks(score, day_starts, np.ndarray.argmax)
    down = _daily_peaks(score, day_starts, np.ndarray.argmin)
    either = np.where(score[up] > -score[down], up, down)
    across_weekend = np.where(np.isin(day_starts, after_weekends), score[day_starts], 0)
    return [
        (np.abs(score[either]), either),
        (score[up], up),
        (-score[down], down),
        (across_weekend, day_starts),
        (-across_weekend, day_starts),
    ]


def _daily_peaks(score: NDArray, starts: NDArray[np.intp], pick: Callable) -> NDArray[np.intp]:
    days = itertools.pairwise([*starts.tolist(), len(score)])
    return starts + np.array([pick(score[start:end]) for start, end in days])


def _compare_seasons(sizes: NDArray, at: NDArray[np.intp], season_of_day: NDArray[np.int64]) -> SeasonComparison:
    """`sizes` are each day's jump, and `at` its bar. The controls are the peaks of stretches out of season."""
    in_season = season_of_day != OFF_SEASON
    peak_days = pd.Series(sizes)[in_season].groupby(season_of_day[in_season]).idxmax().to_numpy()
    peaks = sizes[peak_days]
    season_length = np.bincount(season_of_day[in_season]).max()
    off_season = sizes[~in_season]
    controls = np.maximum.reduceat(off_season, np.arange(0, len(off_season), season_length))

    is_extreme = peaks > max(2 * controls.max(), 2 * OUTSIZED)
    least_outsized = max(OUTSIZED, 1.5 * np.median(controls))
    threshold = max(least_outsized, np.quantile(controls, 0.8))
    # In a volatile year a peak must also beat the controls on either side of it.
    next_control = np.cumsum(~in_season)[peak_days] // season_length
    before = controls.take(next_control - 1, mode="clip")
    after = controls.take(next_control, mode="clip")
    is_hit = peaks > np.maximum(threshold, np.maximum(before, after))

    control_rate = ((controls > threshold).sum() + 0.5) / (len(controls) + 1)
    p_value = _p_value(is_hit, control_rate)
    recur = bool(p_value < SIGNIFICANCE or is_extreme.sum() >= max(2, len(peaks) / 4))
    is_roll = peaks > least_outsized if recur else is_extreme
    return SeasonComparison(recur, p_value, at[peak_days[is_roll]])


def _p_value(is_hit: NDArray[np.bool_], rate: float) -> float:
    """Of so many hits, or of so long a run: gaps follow interest rates, and may be large for only some years."""
    count = len(is_hit)
    hits = int(is_hit.sum())
    if hits < 2:
        return 1.0
    longest_run = max(len(list(same)) for hit, same in itertools.groupby(is_hit) if hit)
    of_run = (count - longest_run + 1) * rate**longest_run
    if hits < count / 2:
        return of_run
    of_hits = float(scipy.special.bdtrc(hits - 1, count, rate))
    return min(of_run, of_hits)


def _scores(rows: pd.DataFrame, step: int) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
    """Jumps over what is usual within a session, across a break or across a weekend; and the bars after weekends."""
    jump = jumps(rows)
    sample = slice(None, None, 1 + len(rows) // 100_000)
    usual_range = np.median(rows["high"].to_numpy()[sample] - rows["low"].to_numpy()[sample])
    floor = max(1, usual_range * (0.1 if step >= DAY else 0.5))
    score = np.divide(jump, max(floor, np.median(np.abs(jump[sample]))), dtype=np.float32)
    after_nights, after_weekends = _after_breaks(rows["time"].to_numpy(), step)
    for bars in (after_nights, after_weekends):
        if len(bars) >= 5:
            score[bars] = jump[bars] / max(floor, np.median(np.abs(jump[bars])))
    return score, after_weekends


def _after_breaks(time: Times, step: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The bars that follow a break of up to a day and a half, and those that follow a longer one."""
    pause = np.diff(time)
    breaks = np.flatnonzero(pause > max(3 * step // 2, HOUR // 2))
    is_long = pause[breaks] > 1.5 * DAY
    return breaks[~is_long] + 1, breaks[is_long] + 1


def _season_numbers(days: NDArray[np.int64], season: Season) -> NDArray[np.int64]:
    """Which roll season each day is in, or `OFF_SEASON`."""
    first_month, last_month = days[[0, -1]].astype("M8[D]").astype("M8[M]").astype(int)
    months = np.arange(first_month - 12, last_month + 1)
    roll_months = months[np.isin(months % 12 + 1, season.months)]
    season_starts = roll_months.astype("M8[M]").astype("M8[D]").astype(int) + season.first_day - 1
    latest = np.searchsorted(season_starts, days, side="right") - 1
    return np.where(days - season_starts[latest] < season.days, latest, OFF_SEASON)
