"""Raw frames of a few instruments with their own first dates, holidays, rolls and currencies."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from foxhunt_jax.readers.panel.load import load_panel

INSTRUMENTS = pd.DataFrame(
    {
        "symbol": ["BOND", "CORN", "INDEX", "OIL"],
        "asset_class": ["Bond", "Ags", "Equity", "Energy"],
        "currency": ["JPY", "USD", "EUR", "USD"],
        "multiplier": [100_000, 500, 1000, 1000],
        "commission": [500, 2.92, 0.9, 2.31],
        "half_spread": [0.005, 0.016, 0.0087, 0.012],
        "timezone": "UTC",
        "day_start": "00:00",
    }
)


class Frames(NamedTuple):
    bars: pd.DataFrame
    instruments: pd.DataFrame
    fx: pd.DataFrame

    def panel(self):
        return load_panel(*self)


def random_frames(rows, *, is_daily=True, has_opens=False, margin_pct=0.0, seed=0):
    """Prices are on no tick grid. Some bars with opens have no volume."""
    rng = np.random.default_rng(seed)
    times = pd.bdate_range("2020-01-06", periods=rows)
    if not is_daily:
        times = pd.date_range("2020-01-06", periods=rows, freq="h", tz="UTC")
    spans = [(0, rows), (rows // 8, rows), (0, rows - rows // 5), (0, rows)]
    parts = []
    for symbol, (first, stop) in zip(INSTRUMENTS["symbol"], spans, strict=True):
        own = times[first:stop][rng.random(stop - first) < (0.85 if parts else 1)]
        path = (100 + rng.normal(0, 0.4, 2 * len(own)).cumsum()).round(6)
        rolls = (rng.random(len(own)) < 0.1).cumsum()
        part = {"date" if is_daily else "timestamp": own, "symbol": symbol, "close": path[1::2]}
        part |= {"unadjusted_close": path[1::2] + rolls / 4, "contract": 202003 + 100 * (rolls // 4) + 3 * (rolls % 4)}
        if has_opens:
            part |= {"open": path[::2], "high": np.maximum(path[::2], path[1::2]) + 0.1}
            part |= {"low": np.minimum(path[::2], path[1::2]) - 0.1, "volume": 100 * (rng.random(len(own)) < 0.9)}
        parts.append(pd.DataFrame(part))
    dates = pd.bdate_range("2020-01-01", periods=rows + 5)
    rates = {"JPY": 0.009, "EUR": 1.1}
    fx = [
        pd.DataFrame({"date": dates, "currency": name, "usd": usd * np.exp(rng.normal(0, 0.01, len(dates)).cumsum())})
        for name, usd in rates.items()
    ]
    instruments = INSTRUMENTS if margin_pct is None else INSTRUMENTS.assign(margin_pct=margin_pct)
    return Frames(pd.concat(parts, ignore_index=True), instruments, pd.concat(fx, ignore_index=True))


def random_requests(shape, largest=20, seed=0):
    """`[..., rows, instruments]`. Each stands for three rows."""
    *strategies, rows, instruments = shape
    drawn = np.random.default_rng(seed).integers(-largest, largest + 1, (*strategies, rows // 3 + 1, instruments))
    return np.repeat(drawn, 3, axis=-2)[..., :rows, :].astype(np.int32)
