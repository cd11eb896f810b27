"""Checksums of the latest bars, which show when a vendor later changes, adds or deletes one of them."""

import math
import struct
import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.deploy.feed.contract_bars import ContractBar, stamp
from foxhunt_jax.errors import InputError

KEPT_BARS = 2000
UNKNOWN = -1  # the checksum of feature columns of which one is empty, as while an indicator warms up


class BarChecksum(NamedTuple):
    time: int  # of the bar's open, in nanoseconds
    contract: int
    ohlcv: int
    features: int


BarChecksums = NDArray[np.int64]  # [bars, fields of `BarChecksum`], oldest first
TIME = BarChecksum._fields.index("time")
CONTRACT = BarChecksum._fields.index("contract")


def checksum_of(bar: ContractBar, feature_columns: tuple[str, ...]) -> BarChecksum:
    volume = bar.volume if bar.volume >= 0 else -1.0  # NaNs differ in their bits
    return BarChecksum(
        time=bar.time,
        contract=_of_text(bar.contract),
        ohlcv=zlib.crc32(struct.pack("<4qf", bar.open, bar.high, bar.low, bar.close, volume)),
        features=_of_features([bar.column(name) for name in feature_columns]),
    )


def _of_text(text: str) -> int:
    return zlib.crc32(text.encode())


def _of_features(values: list[float]) -> int:
    """Of six digits, since a value that is worked out again, or read from text, may differ in its last bits."""
    if not values or not all(map(math.isfinite, values)):
        return UNKNOWN
    # The factor moves round decimals away from the points where rounding turns. Adding 0 makes −0 into 0.
    return _of_text(" ".join(f"{value * math.pi + 0:.5e}" for value in values))


def as_table(rows: list[BarChecksum]) -> BarChecksums:
    return np.array(rows, np.int64).reshape(-1, len(BarChecksum._fields))


def append(known: BarChecksums, newest: BarChecksum) -> BarChecksums:
    return np.concatenate([known[1 - KEPT_BARS :], as_table([newest])])


def check_repeat(known: BarChecksums, given: BarChecksum, accepts_correction: bool) -> BarChecksums:
    """Refuses a bar from the past that is changed or added, or else returns the checksums with its correction.

    A bar that is too old to be known, or is of another contract than the one traded then, changes nothing.
    """
    at = int(np.searchsorted(known[:, TIME], given.time))
    if at == len(known):
        return known
    if known[at, TIME] != given.time:
        return _check_added(known, at, given, accepts_correction)
    if not _is_changed(BarChecksum._make(known[at].tolist()), given):
        return known
    if not accepts_correction:
        raise changed_bar_error(given.time)
    corrected = known.copy()
    corrected[at] = given
    return corrected


def _is_changed(known: BarChecksum, given: BarChecksum) -> bool:
    if known.contract != given.contract:
        return False
    both_have_features = UNKNOWN not in (known.features, given.features)
    return known.ohlcv != given.ohlcv or (both_have_features and known.features != given.features)


def _check_added(known: BarChecksums, at: int, given: BarChecksum, accepts_correction: bool) -> BarChecksums:
    is_between_its_contracts_bars = at > 0 and known[at - 1, CONTRACT] == known[at, CONTRACT] == given.contract
    if not is_between_its_contracts_bars:
        return known
    if not accepts_correction:
        raise _changed_history_error(given.time, "was not among those already given, and later ones have been traded")
    return np.insert(known, at, given, axis=0)


def check_none_deleted(known: BarChecksums, bars: list[ContractBar], accepts_correction: bool) -> BarChecksums:
    """One call's `bars` must hold every known bar from each contract's first among them to its last."""
    contracts = {bar.contract for bar in bars}
    if len(contracts) == len(bars):  # none has two bars, between which one could be missing
        return known
    is_deleted = np.zeros(len(known), bool)
    for contract in contracts:
        times = [bar.time for bar in bars if bar.contract == contract]
        is_in_span = (times[0] < known[:, TIME]) & (known[:, TIME] < times[-1])
        is_due = is_in_span & (known[:, CONTRACT] == _of_text(contract))
        is_deleted[is_due] = ~np.isin(known[is_due, TIME], times)
    if is_deleted.any() and not accepts_correction:
        raise _changed_history_error(int(known[is_deleted.argmax(), TIME]), "was given before, and is now left out")
    return known[~is_deleted]


def _changed_history_error(time: int, change: str) -> InputError:
    return InputError(
        f"The bar at {stamp(time)} {change}, so this history differs from the one already given. If the vendor has "
        "corrected it, pass --accept correction."
    )


def changed_bar_error(time: int) -> InputError:
    return InputError(
        f"The bar at {stamp(time)} differs from the one already given for that time. Give only finished bars, with "
        "features that are not revised, and prices that are not adjusted again at each roll. If the vendor has "
        "corrected it, pass --accept correction."
    )
