"""Small synthetic files, and ways to compare what is read from them."""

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


def write(folder, content, name="bars.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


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
