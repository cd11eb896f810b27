"""Whether a preset's size is the right one for these bars. A wrong one would scale all the money, and not show."""

from dataclasses import replace

import numpy as np
import pandas as pd

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.instrument import InstrumentConfig, preset_of
from foxhunt_jax.market.presets.names import namesakes
from foxhunt_jax.market.presets.table import Preset
from foxhunt_jax.market.rows import MAX_TICKS, PRICES
from foxhunt_jax.readers.prices.grid import EIGHTHS, GRAIN_TICKS, TREASURY_TICKS, is_on_grid
from foxhunt_jax.readers.series.continuous import ContinuousSeries

LOWEST_RUN_TOGETHER = 1000  # of prices whose fraction follows their points with no mark
FEWEST_PRICES = 10  # distinct ones, for their last digits to tell


def check_prices_fit(rows: pd.DataFrame, preset: Preset, files: str) -> None:
    """Refuses prices in another unit than the preset's, and those of another exchange's contract of the same symbol."""
    level = float(rows["close"].iloc[-100:].median())  # adjusted prices are nearest to the real ones at their end
    if level > LOWEST_RUN_TOGETHER:
        _check_fractions_are_marked(rows, preset, files)
    is_too_high = preset.highest_price < level <= MAX_TICKS * preset.keys["tick_size"]  # beyond that it is no unit
    is_too_low = rows["close"].max() < preset.lowest_price
    for other in namesakes(preset.symbol):
        if _could_be(other, rows, level) and (is_too_high or not is_on_grid(rows, preset.keys["tick_size"])):
            raise InputError(
                f"{files}: {preset.symbol} is {preset.name} here, which prices near {level:g} do not fit. "
                f"For {other.exchange}'s {other.name}, use --instrument {other.symbol}."
            )
    if is_too_high or is_too_low:
        raise InputError(
            f"{files}: prices near {level:g} are too {'high' if is_too_high else 'low'} for {preset.symbol} "
            f"({preset.name}), which is worth {preset.keys['multiplier']:,} a point. If they are in another unit, give "
            "both the instrument.multiplier and the instrument.tick_size of that unit."
        )


def _check_fractions_are_marked(rows: pd.DataFrame, preset: Preset, files: str) -> None:
    """With no mark, 110'275 is a whole number and so on the grid. Its last digits give it away."""
    tick_size = preset.keys["tick_size"]
    is_grain = tick_size in GRAIN_TICKS and preset.asset_class == "Ags"
    if not is_grain and tick_size not in TREASURY_TICKS:
        return
    prices = np.unique(rows[PRICES].iloc[-1000:])
    if len(prices) < FEWEST_PRICES or (prices % 1).any():
        return
    if is_grain:
        fits = np.isin(prices % 10, EIGHTHS).all()
        example = "eighths with no mark, as 4302 for 430'2"
    else:
        fits = (prices % 1000 < 320).all() if prices[0] > 50_000 else (prices % 100 < 32).all()
        example = "32nds with no mark, as 110275 for 110'275"
    if fits:
        raise InputError(f"{files}: the prices look like {example}. Write them with the apostrophe.")


def _could_be(preset: Preset, rows: pd.DataFrame, level: float) -> bool:
    """By its range of prices where that is known, since adjusted prices keep to no grid."""
    if np.isfinite(preset.highest_price):
        return level <= preset.highest_price
    return is_on_grid(rows, preset.keys["tick_size"])


def with_its_lot(series: ContinuousSeries, wanted: InstrumentConfig, to_trade: bool) -> ContinuousSeries:
    """For a contract whose size has changed: the size that it had in these bars, unless the user has given one."""
    instrument, journal = series.instrument, series.journal
    preset = preset_of(instrument) if instrument else None
    if instrument is None or preset is None or not preset.lots:
        return series
    lots = _lots_during(preset, *series.rows["day"].iloc[[0, -1]])
    history = f"{preset.symbol}'s lot was " + ", ".join(f"{lot:g} from {date}" for date, lot in preset.lots)
    if wanted.multiplier is not None:
        if lots != {wanted.multiplier}:
            journal.warnings.append(f"{history}. All these bars are booked with a lot of {wanted.multiplier:g}.")
        return series
    lot = lots.pop()
    if lot is not None and not lots:
        journal.warnings.append(f"{history}. These bars are booked with the lot of their time, {lot:g}.")
        return replace(series, instrument=instrument.overridden(InstrumentConfig(multiplier=lot)))
    problem = (
        f"{journal.files}: {history}, so no one size is known to be right for all these bars. Give the one to trade "
        f"throughout, such as --set instrument.multiplier={instrument.multiplier:g}, or keep to one with --start."
    )
    if to_trade:
        raise InputError(problem)
    journal.warnings.append(problem)
    return series


def _lots_during(preset: Preset, first_day: int, last_day: int) -> set[float | None]:
    """None stands for the time before the first that is known."""
    starts = np.array([date for date, _ in preset.lots], "M8[D]").astype(np.int64)
    first, last = np.searchsorted(starts, [first_day, last_day], side="right")
    lots = [None, *(lot for _, lot in preset.lots)]
    return set(lots[first : last + 1])
