"""The user's functions of the bars, proved causal by cutting the bars short."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.bars import Bars

OfBars = Callable[[pd.DataFrame], Any]
CUTS = 16  # of each kind that is drawn at random


def as_frame(bars: Bars) -> pd.DataFrame:
    """What such a function is given. Prices are in points, and shifted so that a roll makes no jump."""
    return bars.to_frame(rolls=False)


def values_of(subject: str, function: OfBars, frame: pd.DataFrame) -> NDArray[np.float64]:
    """One number for each bar. `subject` names the function in a message."""
    given = function(frame.copy())
    try:
        values = np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{subject} gave something other than numbers ({error}). Return one for each bar.") from None
    if values.shape != (len(frame),):
        raise InputError(
            f"{subject} gave the shape {values.shape} for {len(frame):,} bars. "
            "Return one number for each bar, and NaN while it warms up."
        )
    return values


def causal_values_of(subject: str, function: OfBars, frame: pd.DataFrame) -> NDArray[np.float64]:
    """`values_of`, refused if any of them changes when later bars are taken away."""
    values = values_of(subject, function, frame)
    for cut in itertools.dropwhile(lambda cut: _is_too_short(function, frame, cut), _cuts(values)):
        is_same = np.isclose(values_of(subject, function, frame.iloc[:cut]), values[:cut], 1e-9, 0, equal_nan=True)
        if not is_same.all():
            raise InputError(
                f"{subject} looks ahead: its value at {frame.index[is_same.argmin()]} changes when the bars "
                f"after {frame.index[cut - 1]} are taken away. Use only each bar and those before it."
            )
    return values


def _is_too_short(function: OfBars, frame: pd.DataFrame, cut: int) -> bool:
    """A function may need some bars to work at all, but not half of them."""
    if cut > len(frame) / 2:
        return False
    try:
        values_of("", function, frame.iloc[:cut])
    except Exception:  # the user's code, which can fail in any way
        return True
    return False


def _cuts(values: NDArray[np.float64]) -> NDArray[np.int64]:
    """Early, where a backward fill shows; anywhere; and just after changes, for values that seldom do."""
    rng = np.random.default_rng(0)
    early = 2 ** np.arange(1, 12)
    anywhere = rng.integers(1, len(values), CUTS)
    after_changes = rng.permutation(np.flatnonzero(np.diff(np.nan_to_num(values))) + 2)[:CUTS]
    cuts = np.unique(np.concatenate([early, anywhere, after_changes, [len(values) - 1]]))
    return cuts[cuts < len(values)]
