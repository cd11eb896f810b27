"""The policy's view of the market, moved on by one bar through the recursion that made it."""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd

from foxhunt_jax.errors import InputError
from foxhunt_jax.features.causality import as_frame
from foxhunt_jax.features.market import NAMES, Memory, cost_in_ticks, market_features
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.clock import index
from foxhunt_jax.training.extensions import Extensions

_cost_in_ticks = functools.lru_cache(cost_in_ticks)  # its decimal arithmetic is slow beside one bar's features


class View(NamedTuple):
    memory: Memory
    window: np.ndarray  # f64[window, features], unscaled
    history: pd.DataFrame | None  # every bar so far, kept only for feature functions, which may read any of them


def number_or_nan(value: object) -> float:
    return float(value) if isinstance(value, int | float | np.number | np.bool_) else np.nan


def moved_on(view: View, bar: Bars, fields: dict[str, object], columns: tuple[str, ...], own: Extensions) -> View:
    """`bar` is one bar long, and `fields` are its other columns by their names in lower case."""
    memory, row = Memory(*map(np.copy, view.memory)), np.empty((1, view.window.shape[1]))
    prices, cost = (bar.high, bar.low, bar.close), _cost_in_ticks(bar.instrument)
    market_features(memory, prices, bar.volume, bar.second_of_day, cost, row, np.empty(1))
    values, history = [number_or_nan(fields.get(name.strip().lower())) for name in columns], view.history
    if history is not None:
        newest = as_frame(bar).set_axis(index(bar.time))
        others = {name: number_or_nan(fields.get(name.strip().lower())) for name in history if name not in newest}
        history = pd.concat([history, newest.assign(**others)])
        values += [column[-1] for column in own.columns(history).values()]
    for name, value in zip((*columns, *own.features), values, strict=True):
        if not np.isfinite(value):
            raise InputError(f"The feature {name!r} has no number at {index(bar.time)[0]}. Give it with every bar.")
    row[0, len(NAMES) :] = values
    return View(memory, np.concatenate([view.window[1:], row]), history)
