"""Checksums of the latest bars, by which a vendor's later change to one of them shows."""

import math
import struct
import zlib

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.deploy.quotes import Quote, stamp
from foxhunt_jax.deploy.view import number_or_nan
from foxhunt_jax.errors import InputError

KEPT_BARS = 2000
TIME, CONTRACT, NUMBERS, FEATURES = range(4)
UNKNOWN = -1  # the checksum of feature columns of which one is empty, as while an indicator warms up

Seen = NDArray[np.int64]  # [bars, 4]: the time, and checksums of the contract's name, the numbers and the features


def _row(quote: Quote, feature_columns: tuple[str, ...]) -> tuple[int, int, int, int]:
    volume = quote.volume if quote.volume >= 0 else -1.0  # NaNs differ in their bits
    numbers = struct.pack("<4qf", quote.open, quote.high, quote.low, quote.close, volume)
    return quote.time, _name_checksum(quote.contract), zlib.crc32(numbers), _feature_checksum(quote, feature_columns)


def _name_checksum(contract: str) -> int:
    return zlib.crc32(contract.encode())


def _feature_checksum(quote: Quote, feature_columns: tuple[str, ...]) -> int:
    """Of six digits, since a value that is worked out again, or read from text, may differ in its last bits."""
    values = [number_or_nan(quote.columns.get(name.strip().lower())) for name in feature_columns]
    if not values or not all(map(math.isfinite, values)):
        return UNKNOWN
    # The factor takes round decimals off the points where rounding turns. Adding 0 makes −0 into 0.
    return zlib.crc32(" ".join(f"{value * math.pi + 0:.5e}" for value in values).encode())


def seen_of(quotes: list[Quote], feature_columns: tuple[str, ...]) -> Seen:
    return np.array([_row(quote, feature_columns) for quote in quotes[-KEPT_BARS:]], np.int64).reshape(-1, 4)


def with_newest(seen: Seen, quote: Quote, feature_columns: tuple[str, ...]) -> Seen:
    return np.concatenate([seen[1 - KEPT_BARS :], np.array([_row(quote, feature_columns)], np.int64)])


def compared(seen: Seen, quote: Quote, feature_columns: tuple[str, ...], accepts_correction: bool) -> Seen:
    """After a bar that is not new. One that is too old to be known, or of another contract, changes nothing."""
    row = _row(quote, feature_columns)
    at = int(np.searchsorted(seen[:, TIME], quote.time))
    if at == len(seen):
        return seen
    if seen[at, TIME] != quote.time:
        return _with_inserted(seen, at, row, accepts_correction)
    if seen[at, CONTRACT] != row[CONTRACT] or not _differs(seen[at], row):
        return seen
    if not accepts_correction:
        raise changed_bar(quote.time)
    corrected = seen.copy()
    corrected[at] = row
    return corrected


def _differs(known: NDArray[np.int64], row: tuple[int, ...]) -> bool:
    has_features = UNKNOWN not in (known[FEATURES], row[FEATURES])
    return bool(known[NUMBERS] != row[NUMBERS] or (has_features and known[FEATURES] != row[FEATURES]))


def _with_inserted(seen: Seen, at: int, row: tuple[int, ...], accepts_correction: bool) -> Seen:
    is_between_its_own = at > 0 and seen[at - 1, CONTRACT] == seen[at, CONTRACT] == row[CONTRACT]
    if not is_between_its_own:
        return seen
    if not accepts_correction:
        raise _changed_history(row[TIME], "was not among those already given, and later ones have been traded")
    return np.insert(seen, at, row, axis=0)


def without_deleted(seen: Seen, quotes: list[Quote], accepts_correction: bool) -> Seen:
    """After a call's bars, which must hold every known bar from each contract's first among them to its last."""
    if len(quotes) < 2:
        return seen
    is_deleted = np.zeros(len(seen), bool)
    for contract in {quote.contract for quote in quotes}:
        times = [quote.time for quote in quotes if quote.contract == contract]
        is_in_span = (times[0] < seen[:, TIME]) & (seen[:, TIME] < times[-1])
        is_due = is_in_span & (seen[:, CONTRACT] == _name_checksum(contract))
        is_deleted[is_due] = ~np.isin(seen[is_due, TIME], times)
    if is_deleted.any() and not accepts_correction:
        raise _changed_history(int(seen[is_deleted.argmax(), TIME]), "was given before, and is now left out")
    return seen[~is_deleted]


def _changed_history(time: int, change: str) -> InputError:
    return InputError(
        f"The bar at {stamp(time)} {change}, so this history differs from the one already given. If the vendor has "
        "corrected it, pass --accept correction."
    )


def changed_bar(time: int) -> InputError:
    return InputError(
        f"The bar at {stamp(time)} differs from the one already given for that time. Give only finished bars, with "
        "features that are not revised, and prices that are not adjusted again at each roll. If the vendor has "
        "corrected it, pass --accept correction."
    )
