"""What simple strategies made on the same bars, under the same rule, at the strategy's usual size."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from foxhunt_jax.evaluation.rerun import pack, rerun
from foxhunt_jax.evaluation.result import Backtest
from foxhunt_jax.evaluation.track import Track

BASELINES = ("flat", "buy_and_hold", "moving_average_cross", "random")
FAST_BARS, SLOW_BARS = 20, 100


def baseline_pnl(tracks: Sequence[Track]) -> pd.DataFrame:
    """Each trading day's P&L, a column for each of `BASELINES`. Like the strategy, they start afresh in each fold."""
    size, rng = usual_size(tracks), np.random.default_rng(0)
    bars_held = np.concatenate([track.trades["bars_held"] for track in tracks])
    dwell = bars_held.mean() if len(bars_held) else SLOW_BARS
    by_fold = [_trade(account, size * _sides(account.bars.close[:-1], dwell, rng)) for account in tracks[0].accounts]
    return tracks[0].by_day(by_fold)


def usual_size(tracks: Sequence[Track]) -> int:
    """The mean number of contracts over the bars with a position; one if there were none."""
    held = np.concatenate([account.outcomes.position for track in tracks for account in track.accounts])
    return round(np.abs(held).sum() / np.count_nonzero(held)) if held.any() else 1


def market_move_usd(tracks: Sequence[Track]) -> float:
    """What the usual size, held through every fold with no stop, made before costs."""
    accounts = tracks[0].accounts
    ticks = sum(int(account.bars.close[-1]) - int(account.bars.open[1]) for account in accounts)
    return usual_size(tracks) * ticks * accounts[0].terms.instrument.tick_value


def moving_average_cross(close: np.ndarray, fast: int = FAST_BARS, slow: int = SLOW_BARS) -> np.ndarray:
    """Long while the fast mean is above the slow one, short while below, and flat until both exist."""
    prices = pd.Series(close)
    return np.sign(prices.rolling(fast).mean() - prices.rolling(slow).mean()).fillna(0).to_numpy(np.int32)


def random_sides(length: int, dwell: float, rng: np.random.Generator) -> np.ndarray:
    """Long or short, turning round every `dwell` bars on average."""
    turns = np.cumsum(rng.random(length) * dwell < 1, dtype=np.int32) + int(rng.integers(2))
    return 1 - 2 * (turns & 1)


def _sides(close: np.ndarray, dwell: float, rng: np.random.Generator) -> np.ndarray:
    always = np.ones(len(close), np.int32)
    return np.column_stack([0 * always, always, moving_average_cross(close), random_sides(len(close), dwell, rng)])


def _trade(account: Backtest, requests: np.ndarray) -> pd.DataFrame:
    pnl = rerun(pack(requests), account.steps, account.bars.trading_day[1:], account.terms)
    return pnl.set_axis(BASELINES, axis=1)
