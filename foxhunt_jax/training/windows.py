"""The folds of a training, for judging a model of one's own on the same bars."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from foxhunt_jax.config import Config, as_config
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.training.checks import check_read_with
from foxhunt_jax.training.extensions import NO_EXTENSIONS, Extensions
from foxhunt_jax.training.problem import make_problem
from foxhunt_jax.training.walk_forward import plan_jobs


class BarWindow(NamedTuple):
    """A stretch of bars."""

    rows: slice
    """Their positions, as in `bars[rows]` and `frame.iloc[rows]`."""
    start: pd.Timestamp
    """When the first of them opens, in UTC."""
    end: pd.Timestamp
    """When the last of them opens."""


class FoldWindows(NamedTuple):
    """One fold's windows, in time order. A gap of `learner.rollout_bars` follows each of the first two."""

    train: BarWindow
    """The bars to fit on."""
    validation: BarWindow
    """The bars on which to choose among fits."""
    eval: BarWindow
    """The bars that are judged. The next fold's begin where these end."""


def folds(
    bars: Bars, config: Config | str | Path = "default", *, extensions: Extensions = NO_EXTENSIONS
) -> list[FoldWindows]:
    """The windows that `train` would use with these arguments, in time order. Nothing is trained."""
    config = as_config(config)
    check_read_with(bars, config)
    problem = make_problem(bars, config, "xla", extensions)  # every back end has the same folds
    by_number = {job.number: job.fold for job in plan_jobs(problem) if job.fold.eval}  # the final fit has none
    return [
        FoldWindows(_window(bars, fold.train), _window(bars, fold.validation), _window(bars, fold.eval))
        for fold in by_number.values()
    ]


def _window(bars: Bars, span: range) -> BarWindow:
    return BarWindow(slice(span.start, span.stop), start=bars.time[span[0]], end=bars.time[span[-1]])
