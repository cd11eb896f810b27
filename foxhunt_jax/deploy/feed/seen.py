"""Checksums of the latest bars, by which a vendor's later change to one of them shows."""

import struct
import zlib

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.deploy.feed.quotes import Quote, stamp
from foxhunt_jax.errors import InputError

KEPT_BARS = 2000

Seen = NDArray[np.int64]  # [bars, 3]: the time, and checksums of the contract's name and of the numbers


def _row(quote: Quote) -> tuple[int, int, int]:
    volume = quote.volume if quote.volume >= 0 else -1.0  # NaNs differ in their bits
    numbers = struct.pack("<4qf", quote.open, quote.high, quote.low, quote.close, volume)
    return quote.time, zlib.crc32(quote.contract.encode()), zlib.crc32(numbers)


def seen_of(quotes: list[Quote]) -> Seen:
    return np.array([_row(quote) for quote in quotes[-KEPT_BARS:]], np.int64).reshape(-1, 3)


def with_newest(seen: Seen, quote: Quote) -> Seen:
    return np.concatenate([seen[1 - KEPT_BARS :], np.array([_row(quote)], np.int64)])


def compared(seen: Seen, quote: Quote, accepts_correction: bool) -> Seen:
    """After a bar that is given again. One that is too old to be known, or of another contract, changes nothing."""
    time, contract, numbers = _row(quote)
    at = int(np.searchsorted(seen[:, 0], time))
    if at == len(seen) or seen[at, 0] != time or seen[at, 1] != contract or seen[at, 2] == numbers:
        return seen
    if not accepts_correction:
        raise changed_bar(time)
    corrected = seen.copy()
    corrected[at, 2] = numbers
    return corrected


def changed_bar(time: int) -> InputError:
    return InputError(
        f"The bar at {stamp(time)} differs from the one already given for that time. Give only finished bars, with "
        "prices that are not adjusted again at each roll. If the vendor has corrected it, pass --accept correction."
    )
