import numpy as np
import pandas as pd
import pytest

import foxhunt_jax as fx
from tests.deploy.markets import PRICES, two_contracts
from tests.readers.samples import minutes, random_walk

WALK = random_walk(minutes(40))
IS_LATER = np.arange(40) >= 20
GAPPED = WALK.assign(**{name: WALK[name] + 30 * IS_LATER for name in PRICES})
CASES = {
    "no contracts": lambda: fx.load_bars(WALK.assign(signal=np.where(IS_LATER, 1, np.nan)), "ES"),
    "no volume, on a decimal grid": lambda: fx.load_bars(random_walk(minutes(40), tick=0.1).iloc[:, :5], "GC"),
    "overlapping contracts": lambda: fx.load_bars(two_contracts()),
    "resampled": lambda: fx.load_bars(two_contracts(), resample="1h"),
    "daily": lambda: fx.load_bars(two_contracts(), resample="1d"),
    "dates": lambda: fx.load_bars(random_walk(pd.bdate_range("2024-01-02", periods=20)), "ES"),
    "a slice after a roll": lambda: fx.load_bars(two_contracts())[-50:],
    "numbered contracts": lambda: fx.load_bars(GAPPED.assign(symbol="ES.c.0", instrument_id=17 + IS_LATER)),
    "a stated roll": lambda: fx.load_bars(GAPPED, "ES", rolls=["2024-01-16 14:50"]),
    "a stated roll with no gap": lambda: fx.load_bars(WALK, "ES", rolls=["2024-01-16 14:50"]),
    "adjusted": lambda: fx.load_bars(GAPPED.assign(symbol=np.where(IS_LATER, "ESM4", "ESH4")), rolls="none"),
    "with unadjusted closes": lambda: fx.load_bars(WALK.assign(unadjusted_close=GAPPED["close"] - 30), "ES"),
    "joined": lambda: fx.join(fx.load_bars(WALK, "ES"), random_walk(minutes(40), seed=1), name="nq"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_frame_reads_back_as_the_same_bars_even_through_a_file(case, tmp_path):
    bars = CASES[case]()
    bars.to_frame().to_csv(tmp_path / "bars.csv")

    for source in (bars.to_frame(), tmp_path / "bars.csv"):
        again = fx.load_bars(source, bars.instrument)
        assert again.digest() == bars.digest()
        assert pd.Series(again.contract).astype(object).equals(pd.Series(bars.contract).astype(object))
        assert again.trading_day.tolist() == bars.trading_day.tolist()
        assert again.bar_seconds == bars.bar_seconds


def test_a_roll_makes_no_jump_in_the_frames_prices_and_the_traded_close_is_beside_them():
    frame = CASES["a stated roll"]().to_frame()
    assert frame["close"].tolist() == WALK["close"].tolist()
    assert frame["traded_close"].tolist() == GAPPED["close"].tolist()
    assert frame.index[frame["follows_roll"]].tolist() == [pd.Timestamp("2024-01-16 14:50Z")]


def test_a_series_that_may_hide_rolls_does_not_come_back_as_adjusted():
    frame = fx.load_bars(WALK, "ES").to_frame()
    assert frame.columns.tolist() == [*PRICES, "volume"]
    assert not fx.load_bars(frame, "ES").is_adjusted


def test_a_feature_that_is_the_files_own_close_does_not_bring_the_gaps_back():
    bars = fx.load_bars(GAPPED, "ES", rolls=["2024-01-16 14:50"], feature_columns=["close"])
    assert bars.to_frame()["close"].tolist() == WALK["close"].tolist()
