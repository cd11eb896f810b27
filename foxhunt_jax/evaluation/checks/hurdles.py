"""What the bars cannot vouch for: their spread, their depth and their gaps. An edge must survive without each."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.env.limits import Reason
from foxhunt_jax.env.market import ANY_SIZE
from foxhunt_jax.env.orders import LIMIT, MARKET
from foxhunt_jax.env.step import Outcome
from foxhunt_jax.evaluation.checks.gaps import made_in_gaps, possible_roll_gaps
from foxhunt_jax.evaluation.checks.null import NullDistribution
from foxhunt_jax.evaluation.checks.spread import alternating_jump, shown_spread
from foxhunt_jax.evaluation.config import EvalConfig
from foxhunt_jax.evaluation.record.lanes import rerun
from foxhunt_jax.evaluation.record.packed import pack_with_prices
from foxhunt_jax.evaluation.record.replay import replay_outcomes
from foxhunt_jax.evaluation.record.result import AccountHistory
from foxhunt_jax.evaluation.record.track import TrackRecord, mean_by_day, mean_daily_pnl
from foxhunt_jax.evaluation.significance import deflated_sharpe, total_interval
from foxhunt_jax.market.prices.quotes import is_quoted_at_open, spread_at_open


class Hurdle(NamedTuple):
    """The seeds' mean P&L in a harsher market, put to the same tests as the real one."""

    name: str  # "spread", "volume" or "gaps"; a portfolio has "spreads"
    size: float  # ticks of spread, instruments with wider spreads, or the share of a bar's volume; NaN for the gaps
    pnl_usd: float
    pnl_interval_usd: tuple[float, float]
    profit_confidence: float
    timing_confidence: float


def make_hurdle(name: str, size: float, daily_pnl: NDArray, daily_null: NDArray, config: EvalConfig) -> Hurdle:
    return Hurdle(
        name=name,
        size=size,
        pnl_usd=round(float(daily_pnl.sum()), 4),
        pnl_interval_usd=total_interval(daily_pnl, config.significance),
        profit_confidence=float(deflated_sharpe(daily_pnl, config.trials)),
        timing_confidence=float(deflated_sharpe((daily_pnl - daily_null).round(4), config.trials)),
    )


def find_hurdles(tracks: Sequence[TrackRecord], null: NullDistribution, config: EvalConfig) -> Iterator[Hurdle]:
    """Only those that change the P&L."""

    def tested(name: str, size: float, daily_pnl: NDArray, daily_null: NDArray = null.daily_pnl) -> Hurdle:
        return make_hurdle(name, size, daily_pnl, daily_null, config)

    accounts = [account for track in tracks for account in track.accounts]
    spread = _widest_spread(tracks) if config.spread_ticks == "auto" else config.spread_ticks
    if spread > 2 * accounts[0].terms.instrument.slippage_ticks:
        yield tested("spread", spread, mean_by_day(tracks, partial(_paying_the_spread, spread=spread)))

    share = config.max_volume_share
    if any((_largest_fill(account.outcomes) > _depth(account, share)).any() for account in accounts):
        yield tested("volume", share, mean_by_day(tracks, partial(_within_the_volume, share=share)))

    if any(possible_roll_gaps(account.bars).any() for account in accounts):
        daily_pnl = mean_daily_pnl(tracks)
        made = made_in_gaps(tracks)
        made_by_the_null = made.in_all - made.by_timing
        yield tested("gaps", np.nan, daily_pnl - made.in_all, null.daily_pnl - made_by_the_null)


def _exited_inside(outcomes: Outcome) -> NDArray[np.int32] | int:
    """By step, the contracts that a stop, a target or a limit closed."""
    if outcomes.intrabar is None:
        return 0
    return np.where(outcomes.liquidation.reason == Reason.END_OF_DATA, 0, np.abs(outcomes.liquidation.contracts))


def _largest_fill(outcomes: Outcome) -> NDArray[np.int32]:
    return np.maximum(np.abs(outcomes.fill.contracts), _exited_inside(outcomes))


def _widest_spread(tracks: Sequence[TrackRecord]) -> float:
    """Of any fold: over all its bars, or over those with fills, since a strategy can seek out the wide ones.

    It is estimated only where no quote shows it, since an estimate takes a real reversal for a spread.
    """
    spreads = []
    for accounts in zip(*(track.accounts for track in tracks), strict=True):
        bars = accounts[0].bars
        quoted = spread_at_open(bars)[1:]
        is_unquoted = np.isnan(quoted)
        has_fill = np.any([_largest_fill(account.outcomes) != 0 for account in accounts], axis=0)
        for is_estimated in (is_unquoted, is_unquoted & has_fill):
            at = np.flatnonzero(is_estimated) + 1
            spreads.append(shown_spread(bars, at, covered=2 * accounts[0].terms.instrument.slippage_ticks))
        spreads.append(alternating_jump(np.diff(bars.close)[is_unquoted]))
        spreads += [_spread_left_unpaid(account, quoted) for account in accounts]
    return float(np.fmax.reduce(spreads))


def _spread_left_unpaid(account: AccountHistory, quoted: NDArray[np.float64]) -> float:
    """The mean quoted spread at the fills that did not cross it.

    Limit orders and resting exits go by the highs and lows. Those may be the bid's alone, at which nobody could have
    bought. A market order pays only the slippage if its bar has no quote at the open.
    """
    fill = account.outcomes.fill
    has_crossed = (fill.order_type != LIMIT) & is_quoted_at_open(account.bars)[1:]
    is_unpaid = ((fill.contracts != 0) & ~has_crossed) | (_exited_inside(account.outcomes) != 0)
    unpaid = quoted[is_unpaid & ~np.isnan(quoted)]
    return float(unpaid.mean()) if len(unpaid) else np.nan


def _paying_the_spread(account: AccountHistory, spread: float) -> pd.Series:
    """Market orders, each paying half of it. That is taken off afterwards, so no limit cuts the trading short."""
    instrument = account.terms.instrument
    at_market = account.orders._replace(order_type=np.full_like(account.orders.order_type, MARKET))
    outcomes, equity = replay_outcomes(at_market, account.steps._replace(crossing=None), account.terms)
    exited = _exited_inside(outcomes)
    extra_ticks = (spread / 2 - instrument.slippage_ticks) * (np.abs(outcomes.fill.contracts) + exited)
    # Where prints bounce, one at the ask can pass a target that no bid would have met. So a target pays it all too.
    at_target = exited * (outcomes.liquidation.order_type == LIMIT)
    extra_ticks += at_target * (instrument.slippage_ticks - outcomes.liquidation.slippage)
    return account.by_day(np.diff(equity) - extra_ticks * instrument.tick_value)


def _depth(account: AccountHistory, share: float) -> NDArray[np.int32]:
    """By step, the most contracts that a fill may take. An unknown volume sets no limit."""
    volume = account.bars.volume.astype(np.float64)
    if not (volume > 0).any():
        return np.full(len(volume) - 1, ANY_SIZE)
    return np.fmin(share * volume[1:] + 1e-9, ANY_SIZE).astype(np.int32)


def _within_the_volume(account: AccountHistory, share: float) -> pd.Series:
    """What a bar cannot fill is asked for again in the next."""
    steps = account.steps
    depth = _depth(account, share)
    steps = steps._replace(max_buy=np.minimum(steps.max_buy, depth), max_sell=np.minimum(steps.max_sell, depth))
    packed = jax.tree.map(lambda leaf: leaf[:, None], pack_with_prices(account.working_orders, steps.previous_close))
    return rerun(packed, steps, account.step_days, account.terms)[0]
