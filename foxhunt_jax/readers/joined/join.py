"""Joins other files to the bars, as columns that hold what was known at each bar's close."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError, listed
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.clock import SECOND, Exchange
from foxhunt_jax.market.config import DataConfig
from foxhunt_jax.market.sampling.closes import Closes, closes_of
from foxhunt_jax.readers.joined import staleness
from foxhunt_jax.readers.joined.other import Other, as_other
from foxhunt_jax.readers.joined.read import as_typed, read_other
from foxhunt_jax.readers.joined.timed import OtherFile, as_of


class Joined(NamedTuple):
    """One file's columns, with a value for each bar."""

    other: Other
    file: OtherFile
    columns: dict[str, NDArray[np.float64]]
    features: list[str]  # the columns that a policy is to see
    warnings: list[str]


def join(bars: Bars, source: Any, **keys: Any) -> Bars:
    """`bars`, with another market's bars or a slower series as feature columns, as of each bar's close.

    `source` is a path, several paths, a folder, a frame or an `Other`. The keys describe it alone: `name`, `columns`,
    `delay`, `max_age`, `instrument`, `timezone`, `stamp`, `rolls`, `spikes`, `date_order` and `decimal`.
    """
    joined, _ = join_all(bars, [as_other(source, **keys)])
    return joined


def join_all(bars: Bars, others: Sequence[Other]) -> tuple[Bars, list[Joined]]:
    if not others:
        return bars, []
    files = read_joined(others, closes_of_bars(bars), bars.read_with)
    return _with_columns_of(bars, files), files


def closes_of_bars(bars: Bars) -> Closes:
    exchange = Exchange.of(bars.instrument)
    return closes_of(bars.time.asi8, bars.trading_day.view(np.int64), bars.bar_seconds * SECOND, exchange, bars.end)


def read_joined(others: Sequence[Other], closes: Closes, read_with: DataConfig) -> list[Joined]:
    """`read_with` is how the bars themselves were read."""
    return [_joined(other, read_other(other, read_with, closes.exchange), closes) for other in others]


def _joined(other: Other, file: OtherFile, closes: Closes) -> Joined:
    warnings = list(file.warnings)
    for column in file.columns:
        staleness.check_overlap(file, column, closes)
        staleness.check_ages(other, file, column, closes)
        warnings += staleness.check_end(other, file, column, closes)
        warnings += staleness.coverage_warnings(file, column, closes)
    columns = {column.name: as_of(column, closes.time) for column in file.columns}

    # A vendor's unused column, such as an open interest of 0, is no reason to refuse the rest of its file.
    features = [name for name, values in columns.items() if _varies(values)]
    if other.settings.columns or not features:
        features = list(columns)
    warnings += [f"{name} never changes, and so is no feature" for name in columns if name not in features]
    return Joined(other, file, columns, features, list(dict.fromkeys(warnings)))


def _varies(values: NDArray[np.float64]) -> bool:
    numbers = values[~np.isnan(values)]
    return bool((numbers != numbers[:1]).any())


def _with_columns_of(bars: Bars, files: Sequence[Joined]) -> Bars:
    check_names_differ(bars.columns, [(each.other, each.file) for each in files])
    columns = {name: values for each in files for name, values in each.columns.items()}
    features = dict.fromkeys([*bars.read_with.joined_columns, *(name for each in files for name in each.features)])
    return dataclasses.replace(
        bars,
        columns=bars.columns | columns,
        read_with=bars.read_with.model_copy(update={"joined_columns": tuple(features)}),
        warnings=(*bars.warnings, *(warning for each in files for warning in each.warnings)),
    )


def check_names_differ(own_columns: Iterable[str], files: Sequence[tuple[Other, OtherFile]]) -> None:
    """In any letter case, since that is how features are looked up."""
    taken = {name.strip().lower() for name in own_columns}
    for other, file in files:
        names = [column.name for column in file.columns]
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise InputError(f"{file.files} has two columns that would both be {repeated!r}. Rename one.")
        if repeats := taken.intersection(names):
            raise InputError(
                f"{file.files} would add the column {min(repeats)!r}, which the bars have already. Join each file "
                f"once, or give this one another name, as in {as_typed(other, 'name=other')}"
            )
        taken.update(names)


def check_fits_config(columns: Collection[str], files: Iterable[OtherFile], config: DataConfig, owner: str) -> None:
    """The bars' `columns`, with those of `files`, must be what `config` names. `owner` is whose config it is."""
    check_has_joined(columns, config, owner)
    _check_all_are_read(files, config, owner)


def check_has_joined(columns: Collection[str], config: DataConfig, owner: str) -> None:
    """Refuses bars whose `columns` lack one that was joined in training."""
    present = {name.strip().lower() for name in columns}
    missing = [name for name in config.joined_columns if name.strip().lower() not in present]
    if not missing:
        return
    prefix = missing[0].partition(".")[0]
    _, has_delay, delay = missing[0].rpartition("+")
    settings = f"name={prefix}" + (f",delay={delay}" if has_delay else "")
    given = [name for name in columns if "." in name]
    instead = f" They have {listed(given)}." if given else ""
    raise InputError(
        f"{owner} needs the joined columns {listed(missing)}, which these bars lack.{instead} Give that file as in "
        f"training, with --with FILE,{settings}; in Python, with fx.join, or as `others` to a live policy."
    )


def _check_all_are_read(files: Iterable[OtherFile], config: DataConfig, owner: str) -> None:
    """Refuses a file that would be passed over, since the user believes that it counts."""
    for file in files:
        if not any(column.name in config.joined_columns for column in file.columns):
            reads = f"only {listed(config.joined_columns)}" if config.joined_columns else "no joined column"
            raise InputError(
                f"{owner} reads {reads} (data.joined_columns), and so nothing from {file.files}. Leave that file "
                "out, or train with it from a config that does not set that key."
            )
