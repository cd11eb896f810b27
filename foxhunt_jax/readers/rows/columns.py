"""Which of a table's columns is the close and which the volume, its quotes, and what becomes of the others."""

import functools
from functools import partial

import numpy as np

from foxhunt_jax.errors import InputError, nearest
from foxhunt_jax.market.config import DataConfig
from foxhunt_jax.market.prices import quotes
from foxhunt_jax.market.rows import PRICES
from foxhunt_jax.readers.formats import vendors
from foxhunt_jax.readers.formats.names import naming_cure
from foxhunt_jax.readers.formats.numbers import (
    Numbers,
    is_number,
    is_numeric,
    is_text,
    read_numbers,
    read_optional_numbers,
)
from foxhunt_jax.readers.formats.table import Table, plain
from foxhunt_jax.readers.rows.checks import IF_TICKS
from foxhunt_jax.readers.times.stamps import time_columns

STRAY_SHARE = 0.2  # of bars, whose settlement may lie outside the range of their trades
NEARLY_ALL = 0.9
FEWEST_TO_TELL = 10  # rows, to see that a column is a running total
FEWEST_TO_BE_SURE = 100
ROWS_JUDGED = 10_000
CELLS_SAMPLED = 100
# Columns that mean something to the reader, and so are not the user's own.
OURS = {*vendors.BOOKKEEPING, *vendors.VOLUME, *vendors.TICK_VOLUME, *vendors.CONTRACT, *vendors.SYMBOL}


def price_columns(table: Table) -> dict[str, str]:
    """The likeliest name for each of open, high, low and close, of a table that has these and a time."""
    names = {}
    for role in reversed(PRICES):
        name = table.find(*vendors.PRICES[role])
        if name is None:
            cure = naming_cure(table.names, role) + (f" {IF_TICKS}" if table.headerless_row else "")
            raise InputError(f"{table.source} has no {role} column among {table.names[:12]}. {cure}")
        names[role] = name
    if not time_columns(table):
        cure = naming_cure(table.names, "timestamp")
        raise InputError(f"{table.source} has no time column among {table.names[:12]}. {cure}")
    return names


def close_column(table: Table, names: dict[str, str], config: DataConfig) -> tuple[str, list[str]]:
    """Of Close, Last, Settle and the like, the first that behaves as the bars' close; and a note, if that is a choice.

    Exchanges leave Last empty on quiet days, and brokers call the day before's settlement Close.
    """
    found = [name for name in map(table.find, vendors.PRICES["close"]) if name and _holds_numbers(table, name)]
    if len(found) < 2 or names["close"] not in found or "close" in dict(config.columns):
        return names["close"], []
    rivals = {name: read_numbers(table, name) for name in found}
    opens, high, low = (read_numbers(table, names[role]) for role in ("open", "high", "low"))
    inside = {name: np.count_nonzero((low <= close) & (close <= high)) for name, close in rivals.items()}
    fitting = [name for name in found if inside[name] >= (1 - STRAY_SHARE) * max(inside.values())]
    own = [name for name in fitting if not any(_is_previous(rivals[name], rival, opens) for rival in rivals.values())]
    chosen = (own or fitting)[0]
    others = [name for name, close in rivals.items() if not np.array_equal(close, rivals[chosen], equal_nan=True)]
    if not others or plain(chosen) == "close":
        return chosen, []
    return chosen, [f"{table.source}: the close was read from {chosen!r}, not {others[0]!r}. See data.columns."]


def _is_previous(close: Numbers, rival: Numbers, opens: Numbers) -> bool:
    """Whether `close` is the `rival` of the bar before. Rows may run either way, but the earlier is nearer the open."""
    if len(close) < 3:
        return False
    is_a_row_apart = max(np.mean(close[1:] == rival[:-1]), np.mean(close[:-1] == rival[1:])) > NEARLY_ALL
    return bool(is_a_row_apart and np.nansum(np.abs(opens - close)) < np.nansum(np.abs(opens - rival)))


def _holds_numbers(table: Table, name: str) -> bool:
    column = table.cells[name]
    if not is_text(column):
        return is_numeric(column)
    sample = column.drop_null()[:CELLS_SAMPLED].to_pylist()
    return 2 * sum(is_number(cell.strip()) for cell in sample) > len(sample)


def read_volume(table: Table, config: DataConfig) -> Numbers:
    """Contracts traded if the file fills them in, else the count of ticks, else up plus down. −1 is missing."""
    kinds: list[tuple[str, ...]] = [*((alias,) for alias in vendors.TICK_VOLUME), *vendors.VOLUME_PARTS]
    volume = _traded_volume(table, config)
    for aliases in kinds:
        names = [name for name in map(table.find, aliases) if name]
        if len(names) == len(aliases) and not (volume > 0).any():
            volume = functools.reduce(np.add, [_read_counts(table, name) for name in names])
    return np.where(volume < 0, np.nan, volume) if (volume < 0).any() else volume


def _read_counts(table: Table, name: str) -> Numbers:
    counts = read_numbers(table, name, is_count=True)
    table.refuse_any(name, counts > 1e30, "which is too large for a volume. Correct the row.")
    return counts


def _traded_volume(table: Table, config: DataConfig) -> Numbers:
    """Beside a count of contracts, a turnover or a volatility has fractions, and a running total seldom falls."""
    aliases = ("volume",) if "volume" in dict(config.columns) else vendors.VOLUME
    names = [name for name in map(table.find, aliases) if name]
    if not names:
        return np.broadcast_to(np.nan, len(table.cells))
    names[1:] = [name for name in names[1:] if _holds_numbers(table, name) and name not in config.file_columns]
    found = {name: _read_counts(table, name) for name in names}
    for is_likely in (_is_filled, _is_whole, _is_each_bars_own):
        if len(found) > 1:
            found = {name: volume for name, volume in found.items() if is_likely(volume)} or found
    (name, volume), *rivals = found.items()
    for other, rival in rivals:
        if plain(name) != vendors.REAL_VOLUME and _is_filled(rival) and not np.array_equal(volume, rival, True):
            raise InputError(
                f"{table.source}: either {name!r} or {other!r} could be the contracts traded. "
                f"""Say which, as in --set 'data.columns={{volume="{name}"}}'."""
            )
    if "volume" not in dict(config.columns) and _is_surely_a_total(volume):
        raise InputError(
            f"{table.source}: {name!r} seldom falls, so it seems to be a running total. Give each bar's own volume or "
            f"""none. If it is each bar's own, say so with --set 'data.columns={{volume="{name}"}}'."""
        )
    return volume


def _is_surely_a_total(volume: Numbers) -> bool:
    """Without a rival to compare it with. A total starts again each day, and grows by uneven amounts."""
    first = volume[:ROWS_JUDGED]
    if len(first) < FEWEST_TO_BE_SURE or _is_each_bars_own(first):
        return False
    return len(np.unique(np.diff(first))) > FEWEST_TO_BE_SURE // 2


def _is_filled(volume: Numbers) -> bool:
    return bool((volume > 0).any())


def _is_whole(volume: Numbers) -> bool:
    return not (volume % 1 > 0).any()


def _is_each_bars_own(volume: Numbers) -> bool:
    steps = np.diff(volume)
    return len(volume) < FEWEST_TO_TELL or bool(max(np.mean(steps > 0), np.mean(steps < 0)) < NEARLY_ALL)


def read_quotes(table: Table, prices: dict[str, Numbers]) -> dict[str, Numbers]:
    """The columns of `market.prices.quotes`, if the table has the bid and the ask at each close."""
    read = partial(read_optional_numbers, table)
    has_closes = all(table.find(*vendors.QUOTES[side, "close"]) for side in vendors.SIDES)
    if not has_closes or quotes.CLOSE_TO_BID in table.names:  # a frame of ours has them worked out already
        return {}
    found = {f"{at}_{side}": read(*vendors.QUOTES[side, at]) for side in vendors.SIDES for at in ("open", "close")}
    _check_quotes(table, prices, found["close_bid"], found["close_ask"])
    columns = quotes.bar_quote_columns(prices, found)
    bid_size, ask_size = (read(*vendors.QUOTES[side, "size"]) for side in vendors.SIDES)
    if (bid_size + ask_size > 0).any():
        columns[quotes.BOOK_IMBALANCE] = quotes.book_imbalance(bid_size, ask_size)
    return columns


def _check_quotes(table: Table, prices: dict[str, Numbers], bid: Numbers, ask: Numbers) -> None:
    """Orders fill at the quotes, so those of another contract, or unadjusted ones, would fill them at a gift."""
    quoted = np.count_nonzero(~np.isnan(bid + ask))
    if 2 * np.count_nonzero(bid > ask) > quoted:
        table.refuse_any(
            table.find(*vendors.QUOTES["bid", "close"]) or "", bid > ask, "over the ask. Swap the columns."
        )
    is_apart = (bid > prices["high"]) | (ask < prices["low"])
    if 2 * np.count_nonzero(is_apart) > quoted:
        raise InputError(
            f"{table.place(int(is_apart.argmax()))}: the bid and the ask lie outside the bar's range, as on most rows. "
            "Give quotes of the same contract, adjusted as the prices are, or delete their columns."
        )


def read_extras(
    table: Table, config: DataConfig, prices: list[str], made: dict[str, Numbers]
) -> tuple[dict[str, Numbers], list[str]]:
    """The columns that the reader `made`, the features, and any others that hold numbers; and notes on the rest."""
    features = [feature for feature in config.file_columns if feature not in made]
    extras = read_features(table, config, features)
    wanted = [_feature_column(table, feature, config.key_of(feature)) for feature in features]
    taken = {*wanted, *prices, *time_columns(table)}
    ours = OURS | vendors.QUOTE_NAMES if made else OURS
    notes = []
    for name, column in zip(table.names, table.cells.columns, strict=True):
        if name in taken or plain(name) in ours or column.null_count == len(column):
            continue
        if is_numeric(column):
            extras[name] = column.cast("float64", safe=False).to_numpy()
        elif _holds_numbers(table, name):
            try:
                extras[name] = read_numbers(table, name)
            except InputError as error:
                notes.append(f"The column {name!r} is left out. {error}")
        elif plain(name) not in vendors.TIME:
            notes.append(f"{table.source}: the column {name!r} holds no numbers, and is left out")
    return extras | made, notes


def read_features(table: Table, config: DataConfig, features: list[str]) -> dict[str, Numbers]:
    keys = {feature: config.key_of(feature) for feature in features}
    return {feature: _read_feature(table, _feature_column(table, feature, key), key) for feature, key in keys.items()}


def _read_feature(table: Table, name: str, key: str) -> Numbers:
    try:
        return read_numbers(table, name)
    except InputError as error:
        raise InputError(f"{error} A column that {key} names must hold numbers.") from None


def _feature_column(table: Table, feature: str, key: str) -> str:
    found = [name for name in table.names if name.strip().casefold() == feature.strip().casefold()]
    if not found:
        raise InputError(
            f"{table.source} has no column {feature!r}; the nearest is {nearest(feature, table.names)!r}. "
            f"Correct {key}."
        )
    if len(found) > 1:
        raise InputError(f"{table.source} has several columns named {feature!r}. Rename all but one.")
    return found[0]
