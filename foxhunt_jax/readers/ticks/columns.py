"""Whether a table holds ticks, and which of its columns is which."""

import dataclasses
from typing import NamedTuple

import numpy as np

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.clock import DAY, MINUTE, SECOND, Times
from foxhunt_jax.market.config import DataConfig, bar_count
from foxhunt_jax.readers.formats import vendors
from foxhunt_jax.readers.formats.dbn import is_in_billionths
from foxhunt_jax.readers.formats.numbers import is_text, read_numbers
from foxhunt_jax.readers.formats.table import Table, distinct_texts, plain
from foxhunt_jax.readers.rows.read import with_decimal
from foxhunt_jax.readers.times.stamps import read_stamps, time_columns

LABELS = (*vendors.SYMBOL, *vendors.CONTRACT, "instrumentid")
WORDS = (*LABELS, *vendors.TICKS["side"], *vendors.TICKS["event"])  # columns that have few distinct values
# What a row is, where one column holds the prices of trades and of quotes.
EVENTS = {"trade": ("t", "trade", "last", "trd"), "bid": ("b", "bid", "bestbid"), "ask": ("a", "ask", "bestask")}
# Who crossed the spread. Databento's letters name that order's own side, and the words name the price that it paid.
SIDES = {
    1: ("buy", "b", "buyer", "bought", "1", "1.0", "+1", "ask", "atask"),
    -1: ("sell", "s", "a", "seller", "sold", "-1", "-1.0", "2", "bid", "atbid"),
    0: ("", "n", "none", "0", "0.0", "u", "unknown", "no_aggressor", "between", "mid"),
}
ROWS_SAMPLED = 1000


class TickColumns(NamedTuple):
    """As a file's first rows settle them."""

    names: dict[str, str]  # by the keys of `vendors.TICKS`, of those that count
    is_in_billionths: bool
    has_whole_books: bool  # a blank quote is an empty side of the book, and not one that is unchanged
    is_sampled: bool  # a row is the book as an interval ends, and is stamped at that end

    @property
    def has_trades(self) -> bool:
        return "price" in self.names


def holds_ticks(table: Table) -> bool:
    """Whether the table has a price, or a bid and an ask, in place of a bar's prices."""
    names = set(map(plain, table.names))

    def has(aliases: tuple[str, ...]) -> bool:
        return not names.isdisjoint(aliases)

    # Where there is no header, the columns that `data.columns` does not name are still called after a bar's.
    bar_prices = ("open",) if table.headerless_row else ("open", "high", "low")
    has_bars = any(has(vendors.PRICES[role]) for role in bar_prices) or has(vendors.QUOTES["bid", "open"])
    has_closes = "close" in names and not table.headerless_row
    has_quotes = has(vendors.TICKS["bid"]) and has(vendors.TICKS["ask"])
    is_said = "price" in table.renamed  # by the user, as some platforms write ticks under the names of a bar's prices
    return is_said or (not has_bars and not has_closes and (has(vendors.TICKS["price"]) or has_quotes))


def are_surely_ticks(table: Table, config: DataConfig) -> bool:
    """A lone price may be the close of a bar instead. Those fall on whole minutes, and on each only once."""
    if not holds_ticks(table) or not time_columns(table):
        return False
    if bar_count(config.resample) or table.find("tsrecv") or not table.find(*vendors.TICKS["price"]):
        return True
    time = _times(dataclasses.replace(table, cells=table.cells.slice(0, ROWS_SAMPLED)), config)
    repeats = len(np.unique(time)) < len(time) and (time % DAY).any() and not table.find(*LABELS)
    return bool(repeats or (time % MINUTE).any())


def _times(table: Table, config: DataConfig) -> Times:
    """As written. Whether the day or the month comes first is of no matter here."""
    has_time = table.cells[time_columns(table)[0]].is_valid().to_numpy()
    try:
        return read_stamps(table, has_time, config.date_order or "mdy").time[has_time]
    except InputError:
        return read_stamps(table, has_time, config.date_order).time[has_time]


def by_arrival(table: Table) -> Table:
    """Databento orders its records, and makes its own bars, by when it received them. Its other stamp may go back."""
    received = table.find("tsrecv")
    if received is None:
        return table
    cells = table.cells.drop_columns([name for name in table.names if plain(name) == "tsevent"])
    return dataclasses.replace(table, cells=cells.rename_columns({received: "ts_event"}))


def is_needed(name: str, table: Table, config: DataConfig) -> bool:
    """Whether reading the ticks looks at the table's column `name`."""
    if plain(name) == "tsevent":
        return table.find("tsrecv") is None
    known = {*sum(vendors.TICKS.values(), ()), *LABELS, "tsrecv", *map(plain, config.file_columns)}
    return plain(name) in known or name in time_columns(table)


def unused_columns(table: Table, config: DataConfig) -> list[str]:
    """Those that may be the user's own. Databento's records have many that say nothing of prices."""
    if _is_databentos(table):
        return []
    return [
        name for name in table.names if not is_needed(name, table, config) and plain(name) not in vendors.BOOKKEEPING
    ]


def _is_databentos(table: Table) -> bool:
    return table.find("tsrecv") is not None or table.find("bidpx00") is not None


def tick_columns(table: Table, config: DataConfig) -> TickColumns:
    """From the first piece of a file."""
    is_databento = _is_databentos(table)
    table = by_arrival(table)
    names = {role: name for role, aliases in vendors.TICKS.items() if (name := table.find(*aliases))}
    table = with_decimal(table, [names.get("price") or names["bid"]], config.decimal)
    if "event" in names and not is_databento:
        names = _with_meaning_of_event(table, names)
    if "bid" not in names or "ask" not in names:
        names = _without(names, "bid", "ask", "bid_size", "ask_size")
    if "bid_size" not in names or "ask_size" not in names:
        names = _without(names, "bid_size", "ask_size")

    # Databento's bbo has no action, and repeats the last sale in every row.
    may_be_bbo = is_databento and "bid" in names and "event" not in names
    is_sampled = may_be_bbo and not (_times(table, config) % SECOND).any()
    if is_sampled or ("bid" in names and not _shows_a_trade(table, names)):
        names = _without(names, "price", "size", "side", "event")
    price = names.get("price") or names["bid"]
    return TickColumns(
        names=names,
        is_in_billionths=table.is_fixed_point or is_in_billionths(table, price, read_numbers(table, price)),
        has_whole_books=is_databento,
        is_sampled=is_sampled,
    )


def _without(names: dict[str, str], *roles: str) -> dict[str, str]:
    return {role: name for role, name in names.items() if role not in roles}


def _with_meaning_of_event(table: Table, names: dict[str, str]) -> dict[str, str]:
    """A column such as `type` may tell trades from quotes, or buys from sells, or neither."""
    name = names["event"]
    words = set(map(plain, distinct_texts(table.cells[name])[1])) - {""} if is_text(table.cells[name]) else set()
    if not words.isdisjoint(EVENTS["trade"]):
        return names if len(words) > 1 else _without(names, "event")
    if words >= {"bid", "ask"} and "bid" not in names:
        raise InputError(
            f"{table.source}: {name!r} says bid or ask, so the rows may be quotes or trades. Put quotes in a bid and "
            f"""an ask column; if they are trades, say so with --set 'data.columns={{side="{name}"}}'."""
        )
    is_side = bool(words) and words <= {"buy", "sell", "b", "s"}
    return ({"side": name} if is_side else {}) | _without(names, "event")


def _shows_a_trade(table: Table, names: dict[str, str]) -> bool:
    """Platforms write the columns of trades, empty or 0, for a market that has only quotes."""
    if "price" not in names or "event" in names:
        return "price" in names
    columns = [read_numbers(table, names[role], is_count=role == "size") for role in ("price", "size") if role in names]
    return all(np.nan_to_num(column).any() for column in columns)
