"""The null test of a portfolio: the same risks, taken later. That keeps size and long bias, and takes away timing.

What is shifted is risk, which is contracts times volatility. The contracts that suited a calm year would be a far
larger bet in a wild one. The folds are joined first, since a position that lasts a year cannot be shifted within two.

Risks are only delayed, by up to half of their instrument's bars. Taken earlier, a trend follower's positions would
know the moves that they follow, and a twentieth of all shifts would then beat any real edge. Those that wrap around
come from at least half of the bars ahead. Instruments are all delayed alike, so that correlated bets stay together;
one with a shorter life starts again from a delay of one row when it has used up its half.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.env.money import UNITS_PER_DOLLAR
from foxhunt_jax.evaluation.checks.null import NullDistribution
from foxhunt_jax.evaluation.portfolio.account import PortfolioTrack
from foxhunt_jax.evaluation.portfolio.trades import gap
from foxhunt_jax.features.panel.volatility import daily_volatility_usd
from foxhunt_jax.market.panel import Panel


def portfolio_null(panel: Panel, tracks: Sequence[PortfolioTrack]) -> NullDistribution:
    """`panel` is the whole history. Every shift pays the costs that the strategy paid, and meets no limit."""
    track = tracks[0]
    rows = np.concatenate([account.span for account in track.accounts])
    shifts = len(rows) // 2
    if not shifts:
        return NullDistribution(np.empty(0), np.full(len(track.days), np.nan))
    volatility = risk_of_a_contract(panel)[rows]
    has_bar = panel.has_bar[rows]
    totals, by_row = np.zeros(shifts), np.zeros(len(rows))
    for contracts, move_usd in _legs(tracks):
        for instrument in np.flatnonzero(contracts.any(axis=0) & move_usd.any(axis=0)):
            bars = np.flatnonzero(has_bar[:, instrument])
            live = slice(bars[0], bars[-1] + 1)
            scale = volatility[live, instrument]
            risk = _with_closed_rows_filled(contracts[live, instrument] * scale, has_bar[live, instrument])
            by_shift, mean = delayed_pnl(risk, move_usd[live, instrument] / scale, shifts)
            totals += by_shift
            by_row[live] += mean

    costs = np.mean([np.concatenate([each.book.costs.sum(axis=1) for each in seed.accounts]) for seed in tracks], 0)
    costs_usd = costs / UNITS_PER_DOLLAR
    day_number = np.cumsum(track.ends_day) - track.ends_day
    daily_pnl = pd.Series(by_row - costs_usd).groupby(day_number).sum()
    return NullDistribution(totals - costs_usd.sum(), daily_pnl.to_numpy())


def risk_of_a_contract(panel: Panel) -> NDArray[np.float64]:
    """As known before each row. The first estimate stands in for the bars before it; with none, contracts shift."""
    return pd.DataFrame(daily_volatility_usd(panel)).shift().bfill().fillna(1).to_numpy()


def _legs(tracks: Sequence[PortfolioTrack]) -> list[tuple[NDArray[np.float64], NDArray[np.float64]]]:
    """The seeds' mean position and what one contract made: from the last close to the fill, and from there on."""
    panels = [account.book.panel for account in tracks[0].accounts]
    carried = sum(np.concatenate([account.carried for account in track.accounts]) for track in tracks)
    filled = sum(np.concatenate([account.book.position for account in track.accounts]) for track in tracks)
    before_fill = np.concatenate([each.in_dollars(gap(each)) for each in panels])
    after_fill = np.concatenate([each.in_dollars(each.close - each.open) for each in panels])
    legs = ((carried, before_fill), (filled, after_fill))
    return [(np.divide(contracts, len(tracks)), np.nan_to_num(move_usd)) for contracts, move_usd in legs]


def _with_closed_rows_filled(risk: NDArray[np.float64], has_bar: NDArray[np.bool_]) -> NDArray[np.float64]:
    """With the mean. A strategy that is flat while its market is shut would otherwise lose its bias when shifted."""
    return np.where(has_bar, risk, risk[has_bar].mean())


def delays(length: int, shifts: int) -> NDArray[np.intp]:
    """In rows, at each shift, of an instrument that lives for `length` rows."""
    return 1 + np.arange(shifts) % max(length // 2, 1)


def delayed_pnl(
    risk: NDArray[np.float64], move: NDArray[np.float64], shifts: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The P&L of each shift, and their mean by row. Both are circular convolutions, so one FFT gives every shift."""
    length = len(risk)
    delay = delays(length, shifts) % length
    spectrum = np.fft.rfft(risk)
    by_delay = np.fft.irfft(np.fft.rfft(move) * spectrum.conj(), length)
    share_of_shifts = np.bincount(delay, minlength=length) / shifts
    mean_risk = np.fft.irfft(spectrum * np.fft.rfft(share_of_shifts), length)
    return by_delay[delay], mean_risk * move
