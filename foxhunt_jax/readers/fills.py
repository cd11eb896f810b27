"""A table of real fills, from a broker or from paper trading."""

from typing import Any

import numpy as np
import pandas as pd

from foxhunt_jax.errors import InputError
from foxhunt_jax.market import clock
from foxhunt_jax.market.config import DataConfig
from foxhunt_jax.readers.formats import vendors
from foxhunt_jax.readers.formats.numbers import read_numbers, read_optional_numbers
from foxhunt_jax.readers.formats.table import Table
from foxhunt_jax.readers.panel.columns import read_one_table, read_texts, required_column
from foxhunt_jax.readers.times.stamps import read_stamps
from foxhunt_jax.readers.times.zones import to_utc

HEADER = "timestamp,quantity,price"
QUANTITY = ("quantity", "qty", "contracts")
PRICE = ("price", "fillprice", "tradeprice")
SIDE = ("side", "action", "buysell")
SIGNS = {"buy": 1, "b": 1, "bot": 1, "bought": 1, "sell": -1, "s": -1, "sld": -1, "sold": -1}


def read_fills(source: Any, config: DataConfig) -> pd.DataFrame:
    """`time`, `symbol`, a signed `quantity`, `price`, `commission`, `reference_price`, `is_market` and `is_stop`.

    A number that the table lacks is NaN, and a symbol is "". A fill is a market order's unless it names another type.
    """
    table = read_one_table(source, config.decimal, "fills")
    quantity_column = required_column(table, QUANTITY, HEADER)
    price_column = required_column(table, PRICE, HEADER)
    quantity = read_numbers(table, quantity_column)
    price = read_numbers(table, price_column)
    is_used = ~np.isnan(quantity) | ~np.isnan(price)
    if not is_used.any():
        raise InputError(f"{table.source} has no fills. Give rows of {HEADER}, or leave it out.")
    table.refuse_any(quantity_column, is_used & (quantity != np.rint(quantity)), "which is no count of contracts.")
    table.refuse_any(price_column, is_used & np.isnan(price), "but the row has a quantity. Fill it in.")

    order_types = [text.lower() for text in _texts(table, ("ordertype",))]
    columns = {
        "symbol": _texts(table, vendors.SYMBOL),
        "quantity": _signed(table, quantity, is_used),
        "price": price,
        "commission": np.abs(read_optional_numbers(table, "commission")),  # some brokers write a charge as negative
        "reference_price": read_optional_numbers(table, "referenceprice"),
        "is_market": np.isin(order_types, ["", "market", "mkt"]),
        "is_stop": np.isin(order_types, ["stop", "stp"]),
    }
    return pd.DataFrame(columns)[is_used].assign(time=_times(table, is_used, config)).reset_index(drop=True)


def _texts(table: Table, aliases: tuple[str, ...]) -> np.ndarray:
    name = table.find(*aliases)
    return read_texts(table, name) if name else np.full(len(table.cells), "", object)


def _signed(table: Table, quantity: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    side_column = table.find(*SIDE)
    if side_column is None:
        return quantity
    signs = np.array([SIGNS.get(text.lower(), 0) for text in read_texts(table, side_column)])
    table.refuse_any(side_column, is_used & (signs == 0), 'which is neither "buy" nor "sell". Correct the row.')
    table.refuse_any(side_column, (signs > 0) & (quantity < 0), "but the quantity is negative. Correct the row.")
    return signs * np.abs(quantity)


def _times(table: Table, is_used: np.ndarray, config: DataConfig) -> pd.DatetimeIndex:
    stamps = read_stamps(table, is_used, config.date_order)
    zone = stamps.zone or (config.positions_timezone or config.timezone if stamps.has_clock else "UTC")
    if zone is None:
        raise InputError(f"{table.source}: the times have no time zone. Give it in data.positions_timezone.")
    rows = np.flatnonzero(is_used)
    return clock.index(to_utc(table, stamps.time[rows], zone, rows, np.zeros_like(rows)))
