"""The null test: the same orders at other times. That keeps turnover and long bias, and takes away timing."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from foxhunt_jax.env.market import Bar
from foxhunt_jax.evaluation.config import EvalConfig
from foxhunt_jax.evaluation.rerun import pack, rerun
from foxhunt_jax.evaluation.result import Backtest
from foxhunt_jax.evaluation.sweep import lanes_per_batch
from foxhunt_jax.evaluation.terms import Terms
from foxhunt_jax.evaluation.track import Track

SHIFTS = 2000
# Seconds of a laptop's time. It is the same on every back end, so that they all reach the same verdict.
STEP_BUDGET = 700_000_000


class Null(NamedTuple):
    """What the shifted orders made, summed over the folds and averaged over the seeds."""

    totals: np.ndarray  # [shifts], dollars
    daily_pnl: np.ndarray  # [days], the mean over the shifts

    def p_value(self, pnl: float) -> float:
        """The real timing counts as one of the shifts, so this is never 0. Ties count against it."""
        return (1 + self.as_good_as(pnl)) / (1 + len(self.totals)) if len(self.totals) else np.nan

    def as_good_as(self, pnl: float) -> int:
        return int(np.count_nonzero(self.totals >= pnl - 0.005))


class Wheel(NamedTuple):
    """The steps in which an account can trade, and its orders for them, which a shift turns round."""

    codes: np.ndarray
    steps: Bar
    day: np.ndarray
    terms: Terms


def null_test(tracks: Sequence[Track], config: EvalConfig) -> Null:
    """A shift moves all seeds alike. They learned from the same bars, so their luck is shared, and must stay so."""
    wheels = [make_wheel(account) for track in tracks for account in track.accounts]
    shifts = shift_count([len(wheel.codes) for wheel in wheels], config)
    if not shifts:
        return Null(np.empty(0), np.full(len(tracks[0].days), np.nan))
    totals, by_day = zip(*(_turn(wheel, shifts) for wheel in wheels), strict=True)
    return Null(np.sum(totals, axis=0) / len(tracks), tracks[0].by_day(by_day).to_numpy() / len(tracks))


def shift_count(lengths: Sequence[int], config: EvalConfig) -> int:
    """Rounded up so that evenly spaced shifts go all the way round. A short account gets every shift there is."""
    affordable = max(min(SHIFTS, STEP_BUDGET // sum(lengths)), int(10 / config.significance))
    wanted = affordable if config.null_shifts == "auto" else config.null_shifts
    return min(lengths) // max(1, min(lengths) // (wanted + 1)) - 1


def make_wheel(account: Backtest) -> Wheel:
    """Leaves out the closed hours. Orders shifted into them would not trade, and the null would lose its exposure.

    The closed steps that change the account stay: the forced exit, a cooldown running out, and a day's first.
    """
    steps, experience = account.steps, account.terms.experience
    is_open, index = np.asarray(steps.size_cap) > 0, np.arange(len(steps.close))
    last_open = np.maximum.accumulate(np.where(is_open, index, 0))
    settling = 1 + (experience.cooldown_bars if experience.loss_streak_limit else 0)
    # An exit waits for a bar that can fill it, so only those count.
    fillable = np.cumsum(np.minimum(steps.max_buy, steps.max_sell) > 0)
    fillable_before = np.append(0, fillable[:-1])
    matters = (fillable_before - fillable[last_open] < settling) | steps.starts_day | steps.is_last
    kept = slice(None) if matters.all() else np.asarray(matters)
    codes = pack(*account.orders)[last_open[kept]]
    return Wheel(codes, jax.tree.map(lambda leaf: leaf[kept], steps), account.bars.trading_day[1:][kept], account.terms)


def shifted(codes: np.ndarray, shifts: int) -> np.ndarray:
    """`[steps, shifts]`, as a view that takes the memory of two columns."""
    spacing = len(codes) // (shifts + 1)
    return sliding_window_view(np.tile(codes, 2), len(codes))[spacing::spacing][:shifts].T


def _turn(wheel: Wheel, shifts: int) -> tuple[np.ndarray, pd.Series]:
    """Each shift's total, and their mean by day."""
    codes, totals, by_day = shifted(wheel.codes, shifts), [], 0
    lanes = lanes_per_batch(wheel.day, wheel.terms.backend)
    for start in range(0, shifts, lanes):
        pnl = rerun(codes[:, start : start + lanes], wheel.steps, wheel.day, wheel.terms)
        totals.append(pnl.sum().to_numpy())
        by_day += pnl.sum(axis=1) / shifts
    return np.concatenate(totals), by_day
