"""Small synthetic files, and ways to compare what is read from them."""

import datetime
from types import SimpleNamespace

import databento_dbn as dbn
import numpy as np
import pandas as pd
import pytest

from foxhunt_jax.errors import InputError
from foxhunt_jax.readers.load import load_bars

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
    symbols = ["ESH4", "ESH4-ESM4", "NQH4"]
    numbers = ["0", "1", "2"]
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


def random_walk(stamps, start=5000.0, tick=0.25, ticks_a_bar=4, seed=0):
    """Bars that each open at the close before them."""
    steps = np.random.default_rng(seed).normal(0, ticks_a_bar, len(stamps)).round()
    close = start + tick * steps.cumsum()
    opens = np.append(start, close[:-1])
    ranges = {"high": np.maximum(opens, close) + tick, "low": np.minimum(opens, close) - tick}
    return pd.DataFrame({"timestamp": stamps, "open": opens, **ranges, "close": close, "volume": 100})


def crude_of_april_2020():
    """The shape of those days: a close far under zero, and most of the way back the next day."""
    close = np.array([25.1, 22.8, 22.4, 20.1, 19.9, 19.9, 18.3, -37.6, 10.0, 13.8, 16.5, 16.9, 12.8, 12.3, 15.1])
    opens = np.array([24.3, 26.3, 24.6, 22.4, 20.7, 20.1, 20.0, 17.7, -14.0, 13.0, 14.2, 16.8, 16.8, 12.9, 13.4])
    ranges = {"high": np.maximum(opens, close) + 0.6, "low": np.minimum(opens, close) - 0.6}
    return pd.DataFrame({"date": pd.bdate_range("2020-04-09", periods=15), "open": opens, **ranges, "close": close})


def refusal(source, instrument="ES", **keys):
    with pytest.raises(InputError) as caught:
        load_bars(source, instrument, **keys)
    return str(caught.value)
