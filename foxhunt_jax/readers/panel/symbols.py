"""Which instrument each row of bars is of: by its symbol, its contract, or its file's name. Symbols are in capitals."""

import re
from collections.abc import Collection
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.presets.names import names_of
from foxhunt_jax.market.presets.table import PRESETS
from foxhunt_jax.readers.contracts import contracts_in_names, preset_in_name
from foxhunt_jax.readers.formats import vendors
from foxhunt_jax.readers.formats.files import DATA_SUFFIXES, UNPACKERS
from foxhunt_jax.readers.formats.table import FRAME_SOURCE, Table
from foxhunt_jax.readers.panel.columns import read_keys
from foxhunt_jax.readers.symbols import parse_symbol

UNNAMED = "unnamed"  # stands for the symbol of bars that say nothing of theirs


class Naming(NamedTuple):
    """What the user has said of the instruments."""

    listed: Collection[str]  # in the instruments file
    wanted: str | None  # the only one to read


def symbols_of_rows(
    table: Table, rows: NDArray[np.intp], key: str | None, naming: Naming
) -> tuple[NDArray[np.intp], list[str]]:
    """A code for each of `rows`, and the symbol of each code; "" for a spread or an option. A dict's `key` decides."""
    name = table.find(*vendors.SYMBOL) or table.find(*vendors.CONTRACT)
    known = {*naming.listed, naming.wanted} if naming.listed and naming.wanted else naming.listed
    in_name = symbol_in_name(table.source, known)
    all_alike = np.zeros(len(rows), np.intp), [key or in_name or UNNAMED]
    if key or name is None:
        return all_alike
    codes, texts = read_keys(table, name)
    codes = codes[rows]
    parsed = [parse_symbol(text, 0) for text in texts]
    roots = [root_of(text, known) for text in texts]
    is_unnamed = np.array([not root and each.is_outright for root, each in zip(roots, parsed, strict=True)])[codes]
    is_listed_by_name = in_name in naming.listed and not any(root in naming.listed for root in roots)
    if is_unnamed.all() or (is_listed_by_name and len({each.root for each in parsed} - {""}) == 1):
        return all_alike  # as in a GOLD.csv that holds GCZ24
    if is_unnamed.any():
        table.refuse(name, rows[is_unnamed.argmax()], "which names no instrument. Correct the row or delete it.")
    merged, symbols = pd.factorize(pd.Index(roots))
    return merged[codes], symbols.tolist()


def root_of(text: str, listed: Collection[str]) -> str:
    """A listed symbol is taken whole, though it may read as a contract. Any other may be one, such as ESH24."""
    if text in listed:
        return text
    root = parse_symbol(text, 0).root
    if root not in listed:  # a row for US is of @USH24, and one for RBOB of RBH24
        root = next((symbol for symbol in listed if root in names_of(symbol)), root)
    is_unknown = bool(listed and root) and root not in listed and root not in PRESETS
    return text if is_unknown else root  # so that it is refused as it is spelled


def symbol_in_name(path: str, listed: Collection[str]) -> str | None:
    """The one instrument that a file is named for, as in GOLD.csv, GOLD_daily.csv or ESH24.txt."""
    stem = _stem(path)
    words = [symbol for symbol in listed if symbol in stem and _is_word_of(symbol, stem)]
    if words:
        longest = max(words, key=len)
        return longest if all(word in longest for word in words) else None
    [contract] = contracts_in_names([path], None)
    return parse_symbol(contract, 0).root if contract else preset_in_name(path)


def _is_word_of(word: str, text: str) -> bool:
    return re.search(rf"(?<![A-Z\d]){re.escape(word)}(?![A-Z\d])", text) is not None


def _stem(path: str) -> str:
    name = PurePath(path)
    while name.suffix.lower() in {*DATA_SUFFIXES, *UNPACKERS}:
        name = name.with_suffix("")
    return name.name.strip().upper()


def sole_symbol(source: str, are_others_named: bool, naming: Naming) -> str:
    """Of bars that are `UNNAMED`. Beside named ones, they are of an instrument that has no specification."""
    candidates = [naming.wanted] if naming.wanted else list(naming.listed)
    if len(candidates) == 1 and not are_others_named:
        return candidates[0]
    if source == FRAME_SOURCE:
        raise InputError("The DataFrame names no instrument. Add a symbol column, or give a dict of frames by symbol.")
    raise InputError(
        f"{source} has no symbols, and {_stem(source)} has no preset and no row in --instruments. Give it one there, "
        "or add a symbol column, or name a lone instrument with --instrument."
    )
