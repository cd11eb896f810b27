"""Which columns of a table hold positions, which hold prices, and which say how to order."""

import difflib
import itertools
import logging

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.order_types import ORDER_TYPES, URGENCIES
from foxhunt_jax.readers.formats import vendors
from foxhunt_jax.readers.formats.numbers import read_numbers
from foxhunt_jax.readers.formats.table import Table, distinct_texts, plain
from foxhunt_jax.readers.positions import sides
from foxhunt_jax.readers.positions.prices import OTHER_MEANINGS, PRICE_ALIASES, PRICE_COLUMNS, may_be_contracts
from foxhunt_jax.readers.positions.side_hints import size_column
from foxhunt_jax.readers.times.stamps import time_columns

logger = logging.getLogger(__name__)

ORDER_COLUMNS = {"ordertype": (ORDER_TYPES, 0), "urgency": (URGENCIES, 1)}  # the choices, and the default's place
NOT_STRATEGIES = {*ORDER_COLUMNS, *vendors.SYMBOL, *vendors.BOOKKEEPING}


def _own_columns(table: Table) -> list[str]:
    stamps = time_columns(table)
    return [name for name in table.names if plain(name) not in NOT_STRATEGIES and name not in stamps]


def price_columns(table: Table) -> list[str]:
    """Where no other column is left for the positions, they may well be called `target`."""
    names = _own_columns(table)
    prices = [name for name in names if plain(name) in PRICE_ALIASES]
    if not prices:
        return prices
    side = sides.side_column(table, names)
    if any(name not in (*prices, side) for name in names):
        return prices
    if len(names) == 1:
        return []
    doubtful = [name for name in prices if plain(name) in OTHER_MEANINGS]
    if side:  # alone, a side is a position of 1 or −1
        doubtful = [name for name in doubtful if plain(name) in sides.SIZES]
    positions = [name for name in doubtful if may_be_contracts(read_numbers(table, name))]
    return [name for name in prices if name not in positions]


def warn_of_doubtful_names(table: Table, prices: list[str], record: list[str]) -> None:
    """A mere record may be traded as a price, and a misspelt price passed over as a record."""
    for name in prices:
        if plain(name) in OTHER_MEANINGS:
            logger.warning(
                "%s: the column %s is traded as the price %s. Name it so, or otherwise if it is only a record.",
                *(table.source, name, PRICE_ALIASES[plain(name)]),
            )
    for name, price in itertools.product(record, PRICE_COLUMNS):
        if plain(price) in plain(name) or difflib.get_close_matches(plain(name), [plain(price)], cutoff=0.85):
            logger.warning(
                "%s: the column %s is passed over, and rests no order. A price in points would be named %s.",
                *(table.source, name, price),
            )


def candidate_columns(table: Table) -> list[str]:
    prices = price_columns(table)
    return [name for name in _own_columns(table) if name not in prices]


def strategy_columns(table: Table) -> tuple[list[str], str | None]:
    """The columns of positions, and the one that gives their side, if any."""
    names = candidate_columns(table)
    for name in names:
        if near := difflib.get_close_matches(plain(name), ORDER_COLUMNS, cutoff=0.7):
            raise InputError(f"{table.source}: the column {name!r} is nearly {near[0]}. Name it order_type or urgency.")
    side = sides.side_column(table, names)
    if table.find("position"):  # beside it, other columns are a record of prices, signals and the like
        if side and plain(side) == "position":
            raise InputError(f"{table.source}: position holds words. Name it side, and name the sizes position.")
        sizes = [name for name in names if plain(name).startswith("position") and name != side]
        return [name for name in sizes if plain(name) not in sides.NAMES], side
    if not names or table.headerless_row:
        raise InputError(f"{table.source} has no position column. Give it the header timestamp,position.")
    size = size_column(names)
    if size and not side:
        return [size], None
    if side and len(names) > 2:
        raise InputError(
            f"{table.source}: {side} gives a side, but no column is named position. Name the sizes so; or, if {side} "
            "is a strategy like the others, give it another name."
        )
    return [name for name in names if name != side], side


def read_choices(
    table: Table, alias: str, choices: tuple[str, ...], default: int, cure: str = "Correct the row."
) -> NDArray[np.int8]:
    """A row for each of the table's, and last the default for the bars before the first."""
    name = table.find(alias)
    if name is None:
        return np.full(len(table.cells) + 1, default, np.int8)
    codes, texts = distinct_texts(table.cells[name])
    known = {"": default} | {choice: place for place, choice in enumerate(choices)}
    places = np.array([known.get(text.lower(), -1) for text in texts], np.int8)[codes]
    table.refuse_any(name, places < 0, f"which is not one of {', '.join(choices)}. {cure}")
    return np.append(places, np.int8(default))


def read_order_types(table: Table, prices: dict[str, NDArray[np.float64]]) -> NDArray[np.int8]:
    """A row with an `entry_stop` is a stop order, whether its type says stop or market."""
    choices, market = ORDER_COLUMNS["ordertype"]
    name = table.find("ordertype")
    trigger = table.find(*PRICE_COLUMNS["entry_stop"])
    if name is None or trigger not in prices:
        return read_choices(table, "ordertype", choices, market, "A stop order is given by its price, in entry_stop.")
    places = read_choices(table, "ordertype", (*choices, "stop"), market)
    says_stop = places == len(choices)
    has_trigger = ~np.isnan(prices[trigger])
    table.refuse_any(name, says_stop & ~has_trigger, f"but {trigger} is empty. Give the stop order's price.")
    table.refuse_any(name, has_trigger & ~says_stop & (places != market), f"but {trigger} makes it a stop. Keep one.")
    return np.where(says_stop, market, places).astype(np.int8)
