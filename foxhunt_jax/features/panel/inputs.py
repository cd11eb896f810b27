"""The features of each instrument, in units that mean the same in every market, so that one network can read them all.

None is fitted, and none reads the level of a price.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError
from foxhunt_jax.features.panel.rules import CARRY_SPANS, Histories, classic_signals
from foxhunt_jax.market.panel import CARRY, Panel

CLIP = 4
RETURN_ROWS = (1, 5, 21, 63, 126, 252)
CROSSOVER_SPANS = (4, 8, 16, 32, 64)
ASSET_CLASS = "asset_class"  # the family of the flags that say which class an instrument is in
SHARED_BY_CLASS = ("return_5", "return_21", "return_63", "return_252", "trend_16", "carry_60")
LONG_RUN_ROWS = 1260
CHANNEL_ROWS = 160
SEASON_ROWS = (21, 63)
SEASON_YEARS = 20
USUAL_COST = 0.02  # of one trade, in volatilities
COLUMN_SPAN = 2500  # rows, over which a user's column is standardised

Named = Iterator[tuple[str, pd.DataFrame]]


class InputLayout(NamedTuple):
    """What a policy was trained with. It is stored, so that other bars give it the same columns."""

    classes: Sequence[str]
    has_carry: bool
    columns: Sequence[str]  # the user's

    @property
    def columns_read(self) -> list[str]:
        return list(dict.fromkeys([*self.columns, *[CARRY] * self.has_carry]))


class PanelFeatures(NamedTuple):
    names: list[str]
    values: NDArray[np.float32]  # [rows, instruments, features]; 0 where a value is missing or none may be held


def layout_of(panel: Panel, columns: Sequence[str]) -> InputLayout:
    return InputLayout(sorted(set(panel.asset_classes)), CARRY in panel.columns, list(columns))


def panel_features(panel: Panel, is_live: NDArray[np.bool_], layout: InputLayout) -> PanelFeatures:
    for name in layout.columns_read:
        if name not in panel.columns:
            raise InputError(f"The policy reads the column {name!r}, and these bars have none. Add it.")
    histories = Histories(panel)
    columns: dict[str, NDArray[np.float32]] = {}
    for group in (
        _classic_rule(histories, layout),
        _of_prices(histories),
        _of_carry(histories, layout),
        _of_the_user(panel, layout),
    ):
        for name, frame in group:
            columns[name] = np.where(is_live, frame.to_numpy(np.float32), np.float32("nan")).clip(-CLIP, CLIP)
    for name in SHARED_BY_CLASS:
        if name in columns:
            columns[f"class_{name}"] = _class_means(columns[name], panel.asset_classes)
    for name in layout.classes:
        columns[f"is_{name}"] = np.equal(panel.asset_classes, name).astype(np.float32)

    values = np.empty((*is_live.shape, len(columns)), np.float32)
    for index, column in enumerate(columns.values()):
        values[..., index] = np.nan_to_num(column) * is_live
    return PanelFeatures(list(columns), values)


def _classic_rule(histories: Histories, layout: InputLayout) -> Named:
    """It comes first, where the direct learner looks for the rule that it starts from."""
    yield "classic_rule", classic_signals(histories)["trend_and_carry" if layout.has_carry else "trend"]


def _of_prices(histories: Histories) -> Named:
    moves = histories.moves
    volatility = histories.volatility
    for rows in RETURN_ROWS:
        yield f"return_{rows}", moves.rolling(rows, min_periods=1).sum() / np.sqrt(rows)
    for span in CROSSOVER_SPANS:
        yield f"trend_{span}", histories.crossover(span)
    yield "long_run_return", moves.rolling(LONG_RUN_ROWS, min_periods=500).sum() / np.sqrt(LONG_RUN_ROWS)
    yield "skew", moves.rolling(256, min_periods=100).skew()
    yield "volatility", 3 * np.log(volatility / volatility.ewm(span=500).mean())
    channel = histories.close.rolling(CHANNEL_ROWS)
    low = channel.min()
    yield "channel", 3 * ((histories.close - low) / (channel.max() - low) - 0.5)
    yield "cost", np.log((histories.panel.cost_units / volatility).clip(1e-3, 1) / USUAL_COST) / 2
    for rows in SEASON_ROWS:
        yield f"season_{rows}", _season(histories, rows)


def _season(histories: Histories, rows: int) -> pd.DataFrame:
    """How the price moved over the rows that followed this date in earlier years, or this time on earlier days."""
    panel = histories.panel
    path = histories.moves.fillna(0).cumsum().to_numpy()
    is_known = histories.moves.notna().to_numpy()
    total = np.zeros(path.shape)
    count = np.zeros(path.shape)
    for periods in range(1, SEASON_YEARS + 1):
        then = panel.time - (pd.DateOffset(years=periods) if panel.is_daily else pd.Timedelta(days=periods))
        first = panel.time.searchsorted(then)
        last = np.minimum(first + rows, np.arange(len(panel)))
        has_bars = is_known[first] & (first > 0)[:, None]
        total += (path[last] - path[first]) * has_bars
        count += has_bars
    return pd.DataFrame(total / np.sqrt(rows * (count + 4)))  # the 4 shrinks a short record


def _of_carry(histories: Histories, layout: InputLayout) -> Named:
    if layout.has_carry:
        for span in CARRY_SPANS:
            yield f"carry_{span}", histories.carry(span)


def _of_the_user(panel: Panel, layout: InputLayout) -> Named:
    """Each is standardised on its own instrument's past."""
    for name in layout.columns:
        column = pd.DataFrame(panel.columns[name]).ffill()
        past = column.ewm(span=COLUMN_SPAN, min_periods=20)
        yield f"{name} (yours)", (column - past.mean()) / past.std()


def _class_means(column: NDArray[np.float32], classes: Sequence[str]) -> NDArray[np.float32]:
    return pd.DataFrame(column.T).groupby(list(classes)).transform("mean").to_numpy(np.float32).T


def family_of(name: str) -> str:
    """Features that differ only in their span are explained together."""
    stem, _, span = name.rpartition("_")
    if name.endswith(" (yours)"):
        return name.removesuffix(" (yours)")
    if name.startswith("is_"):
        return ASSET_CLASS
    return stem if span.isdigit() else name
