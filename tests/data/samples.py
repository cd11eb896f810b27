"""Small synthetic files, and ways to compare what is read from them."""

import datetime
from types import SimpleNamespace

import databento_dbn as dbn
import pandas as pd
import pytest

from foxhunt_jax.data.load import load_bars
from foxhunt_jax.errors import InputError

HEADER = "timestamp,open,high,low,close,volume"
ROWS = [
    "2024-01-16 14:30:00+00:00,4800.25,4801.5,4799.75,4801,1200",
    "2024-01-16 14:31:00+00:00,4801,4802.25,4800.5,4802,800",
    "2024-01-16 14:32:00+00:00,4802,4802,4798.5,4799.25,1500",
]
CLEAN = "\n".join([HEADER, *ROWS, ""])
EXPECTED = {
    "time": ["2024-01-16 14:30", "2024-01-16 14:31", "2024-01-16 14:32"],
    "open": [19201, 19204, 19208],
    "high": [19206, 19209, 19208],
    "low": [19199, 19202, 19194],
    "close": [19204, 19208, 19197],
    "volume": [1200, 800, 1500],
}
NO_PRICE = dbn.UNDEF_PRICE


def write(folder, content, name="bars.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def dbn_bytes(by_id=False):
    """The clean bars as ESH4, a spread, NQH4, and a bar with no price."""
    day = datetime.date(2024, 1, 16)
    span = {"start_date": day, "end_date": day + datetime.timedelta(1)}
    symbols, numbers = ["ESH4", "ESH4-ESM4", "NQH4"], ["0", "1", "2"]
    mappings = [
        SimpleNamespace(raw_symbol=asked, intervals=[SimpleNamespace(**span, symbol=given)])
        for asked, given in (zip(numbers, symbols, strict=True) if by_id else zip(symbols, numbers, strict=True))
    ]
    kinds = (dbn.SType.INSTRUMENT_ID, dbn.SType.RAW_SYMBOL) if by_id else (dbn.SType.PARENT, dbn.SType.INSTRUMENT_ID)
    metadata = dbn.Metadata("GLBX.MDP3", 0, *kinds, dbn.Schema.OHLCV_1M, mappings=mappings)
    bars = [
        (0, pd.Timestamp(time).value, *(tick * 250_000_000 for tick in ticks), volume)
        for time, *ticks, volume in zip(*EXPECTED.values(), strict=True)
    ]
    last = bars[-1][1]
    bars += [
        (1, last, *[-(10**9)] * 4, 9999),
        (2, last, *[17 * 10**12] * 4, 9),
        (0, last + 60 * 10**9, *[NO_PRICE] * 4, 0),
    ]
    return metadata.encode() + b"".join(bytes(dbn.OHLCVMsg(33, 1, *bar)) for bar in bars)


def times(bars):
    return bars.time.strftime("%Y-%m-%d %H:%M").tolist()


def contents(bars):
    return {"time": times(bars)} | {name: getattr(bars, name).tolist() for name in list(EXPECTED)[1:]}


def flat_bars(stamps, close=100.0, **columns):
    """Bars with no range. Text stamps stay as they are written."""
    prices = dict.fromkeys(["open", "high", "low", "close"], close)
    return pd.DataFrame({"timestamp": stamps, **prices, "volume": 1, **columns})


def minutes(count, start="2024-01-16 14:30"):
    return pd.date_range(start, periods=count, freq="min", tz="UTC")


def refusal(source, instrument="ES", **keys):
    with pytest.raises(InputError) as caught:
        load_bars(source, instrument, **keys)
    return str(caught.value)
