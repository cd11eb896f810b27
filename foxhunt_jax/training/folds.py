"""Which bars each fold trains, validates and evaluates on."""

from typing import NamedTuple

import pandas as pd

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.training.config import TrainConfig

LEAST_WINDOW = 16  # bars to validate or evaluate on


class Fold(NamedTuple):
    """Ranges of bars, in time order."""

    train: range
    validation: range
    eval: range

    def times(self, bars: Bars | Panel) -> dict[str, str]:
        """When the first and the last bar of each range open."""
        times = {}
        for name, span in self._asdict().items():
            if span:
                times[f"{name}_start"] = bars.time[span[0]].isoformat()
                times[f"{name}_end"] = bars.time[span[-1]].isoformat()
        return times


def first_row_from(time: pd.DatetimeIndex, moment: str) -> int:
    """`moment` is in UTC unless it gives an offset."""
    return int(time.searchsorted(pd.to_datetime(moment, utc=True)))


def folds_of(bars: Bars, first: int, rollout_bars: int, config: TrainConfig) -> list[Fold]:
    """`make_folds`, from `train.eval_start` if that is given."""
    if config.eval_start is None:
        return make_folds(len(bars), first, rollout_bars, config)
    folds = _lay_out(len(bars), first, rollout_bars, config, first_row_from(bars.time, config.eval_start))
    if folds is None:
        raise InputError(
            f"train.eval_start is {config.eval_start}, which leaves too few bars on one side of it. The bars run "
            f"from {bars.time[0]:%Y-%m-%d} to {bars.time[-1]:%Y-%m-%d}."
        )
    return folds


def make_folds(length: int, first: int, rollout_bars: int, config: TrainConfig) -> list[Fold]:
    """Folds over the bars from `first` to `length`. All their windows but the training ones are of one size.

    No target looks further ahead than a rollout, so that is the gap that follows training and validation.
    """
    folds = _lay_out(length, first, rollout_bars, config)
    if folds is not None:
        return folds
    enough = max(length, 1)
    while _lay_out(enough, first, rollout_bars, config) is None:
        enough += enough // 50 + 1
    raise InputError(
        f"There are {length:,} bars, too few for {config.folds} folds, which need about {enough:,}. "
        "Give more bars, or lower train.folds or learner.rollout_bars."
    )


def _lay_out(length: int, first: int, gap: int, config: TrainConfig, start: int | None = None) -> list[Fold] | None:
    """None if the bars are too few."""
    eval_bars = (int(length * config.eval_share) if start is None else length - start) // config.folds
    first_eval = length - config.folds * eval_bars
    validation_bars = int((first_eval - first) * config.validation_share)
    train_bars = first_eval - first - validation_bars - 2 * gap  # of the first fold
    if min(eval_bars, validation_bars) < LEAST_WINDOW or train_bars <= 2 * gap:
        return None

    def fold(eval_start: int) -> Fold:
        validation = range(eval_start - gap - validation_bars, eval_start - gap)
        train_stop = validation.start - gap
        train_start = train_stop - train_bars if config.window == "rolling" else first
        return Fold(range(train_start, train_stop), validation, range(eval_start, eval_start + eval_bars))

    return [fold(eval_start) for eval_start in range(first_eval, length, eval_bars)]


def final_fit(folds: list[Fold], config: TrainConfig) -> Fold:
    """Training up to the last bar, with nothing held back."""
    last = folds[-1]
    stop = last.eval.stop
    start = stop - len(last.train) if config.window == "rolling" else last.train.start
    return Fold(train=range(start, stop), validation=range(0), eval=range(0))
