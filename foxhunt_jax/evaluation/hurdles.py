"""What the bars cannot vouch for: their spread, their depth and their gaps. An edge must survive without each."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.data.seams import SEASONS
from foxhunt_jax.env.market import ANY_SIZE
from foxhunt_jax.env.orders import MARKET
from foxhunt_jax.evaluation.config import EvalConfig
from foxhunt_jax.evaluation.gaps import doubtful_gaps, opens_at_last_close
from foxhunt_jax.evaluation.null import Null
from foxhunt_jax.evaluation.replay import replay_outcomes
from foxhunt_jax.evaluation.rerun import pack, rerun
from foxhunt_jax.evaluation.result import Backtest
from foxhunt_jax.evaluation.significance import deflated_sharpe, total_interval
from foxhunt_jax.evaluation.spread import alternating_jump, shown_spread
from foxhunt_jax.evaluation.track import Track

ROLL_WEEK = 7  # days by which a roll's date can move from month to month


class Hurdle(NamedTuple):
    """The seeds' mean P&L in a harsher market, put to the same tests as the real one."""

    name: str  # "spread", "volume" or "gaps"
    size: float  # ticks of spread, or the share of a bar's volume; NaN for the gaps
    pnl_usd: float
    pnl_interval_usd: tuple[float, float]
    profit_confidence: float
    timing_confidence: float


def find_hurdles(tracks: Sequence[Track], null: Null, config: EvalConfig) -> Iterator[Hurdle]:
    """Only those that change the P&L."""

    def tested(name: str, size: float, daily_pnl: NDArray, daily_null: NDArray = null.daily_pnl) -> Hurdle:
        return Hurdle(
            name=name,
            size=size,
            pnl_usd=round(float(daily_pnl.sum()), 4),
            pnl_interval_usd=total_interval(daily_pnl, config.significance),
            profit_confidence=float(deflated_sharpe(daily_pnl, config.trials)),
            timing_confidence=float(deflated_sharpe((daily_pnl - daily_null).round(4), config.trials)),
        )

    accounts = [account for track in tracks for account in track.accounts]
    spread = _widest_spread(tracks) if config.spread_ticks == "auto" else config.spread_ticks
    if spread > 2 * accounts[0].terms.instrument.slippage_ticks:
        yield tested("spread", spread, _by_day(tracks, lambda account: _paying_the_spread(account, spread)))

    share = config.max_volume_share
    if any((np.abs(account.outcomes.fill.contracts) > _depth(account, share)).any() for account in accounts):
        yield tested("volume", share, _by_day(tracks, lambda account: _within_the_volume(account, share)))

    if any(doubtful_gaps(account.bars).any() for account in accounts):
        daily_pnl = np.mean([track.daily_pnl for track in tracks], axis=0)
        made, made_by_timing = min((_made_in_gaps(tracks, pick) for pick in GAP_PICKS), key=lambda days: days[0].sum())
        yield tested("gaps", np.nan, daily_pnl - made, null.daily_pnl - made + made_by_timing)


def _by_day(tracks: Sequence[Track], daily: Callable[[Backtest], pd.Series]) -> NDArray[np.float64]:
    return tracks[0].by_day(daily(account) for track in tracks for account in track.accounts).to_numpy() / len(tracks)


def _summed_by_day(account: Backtest, by_step: NDArray) -> pd.Series:
    return pd.Series(by_step).groupby(account.bars.trading_day[1:]).sum()


def _widest_spread(tracks: Sequence[Track]) -> float:
    """Of any fold: over all its bars, or over those with fills, since a strategy can seek out the wide ones."""
    spreads = []
    for accounts in zip(*(track.accounts for track in tracks), strict=True):
        bars = accounts[0].bars
        has_fill = np.any([account.outcomes.fill.contracts != 0 for account in accounts], axis=0)
        for at in (np.arange(1, len(bars)), np.flatnonzero(has_fill) + 1):
            spreads.append(shown_spread(bars, at, covered=2 * accounts[0].terms.instrument.slippage_ticks))
        spreads.append(alternating_jump(bars))
    return float(np.fmax.reduce(spreads))


def _paying_the_spread(account: Backtest, spread: float) -> pd.Series:
    """Market orders, each paying half of it. That is taken off afterwards, so no limit cuts the trading short."""
    instrument = account.terms.instrument
    at_market = account.orders._replace(order_type=np.full_like(account.orders.order_type, MARKET))
    outcomes, equity = replay_outcomes(at_market, account.steps, account.terms)
    extra_usd = (spread / 2 - instrument.slippage_ticks) * instrument.tick_value
    return _summed_by_day(account, np.diff(equity) - extra_usd * np.abs(outcomes.fill.contracts))


def _depth(account: Backtest, share: float) -> NDArray[np.int32]:
    """By step, the most contracts that a fill may take. An unknown volume sets no limit."""
    volume = account.bars.volume.astype(np.float64)
    if not (volume > 0).any():
        return np.full(len(volume) - 1, ANY_SIZE)
    return np.fmin(share * volume[1:] + 1e-9, ANY_SIZE).astype(np.int32)


def _within_the_volume(account: Backtest, share: float) -> pd.Series:
    """What a bar cannot fill is asked for again in the next."""
    steps, depth = account.steps, _depth(account, share)
    steps = steps._replace(max_buy=np.minimum(steps.max_buy, depth), max_sell=np.minimum(steps.max_sell, depth))
    return rerun(pack(*account.orders)[:-1, None], steps, account.bars.trading_day[1:], account.terms)[0]


def _every_gap(account: Backtest, gains: NDArray) -> pd.Series:
    """Where whole bars stand for the gaps, only those of the week of the month that made most, since rolls recur."""
    gains = gains.sum(axis=0)
    if opens_at_last_close(account.bars):
        day_of_month = pd.DatetimeIndex(account.bars.trading_day[1:]).day.to_numpy()
        weeks = [(day_of_month - first) % 31 <= ROLL_WEEK for first in range(1, 32)]
        gains = gains * max(weeks, key=lambda week: gains @ week)
    return _summed_by_day(account, gains)


def _best_gap_between_rolls(account: Backtest, gains: NDArray) -> pd.Series:
    """Whichever gap held the roll, it made no more than the best. This spares an edge that is made in most gaps."""
    season = SEASONS.get(account.terms.instrument.symbol)
    days_apart = 60 if season and len(season.months) == 4 else 20  # which two rolls never come within
    best = pd.Series(gains.max(axis=0).clip(min=0))
    picked = best.groupby(account.bars.trading_day[1:].astype("M8[D]").astype(np.int64) // days_apart).idxmax()
    return _summed_by_day(account, best.where(best.index.isin(picked), 0).to_numpy())


# Either takes out all that a roll made, so the one that takes out less else is used.
GAP_PICKS = (_every_gap, _best_gap_between_rolls)


def _made_in_gaps(tracks: Sequence[Track], pick: Callable[[Backtest, NDArray], pd.Series]) -> tuple[NDArray, NDArray]:
    """By day: by the positions, and by how they differ from their mean, which is what the shifted orders hold."""

    def made(account: Backtest, beyond_the_mean: bool) -> pd.Series:
        position = account.outcomes.position
        held = np.stack([position - account.outcomes.fill.contracts, position]) - beyond_the_mean * position.mean()
        return pick(account, held * doubtful_gaps(account.bars) * account.terms.instrument.tick_value)

    return _by_day(tracks, lambda account: made(account, False)), _by_day(tracks, lambda account: made(account, True))
