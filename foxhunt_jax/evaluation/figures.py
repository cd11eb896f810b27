"""The figures that describe one seed's record. One that is undefined is NaN."""

from collections.abc import Sequence

import numpy as np

from foxhunt_jax.evaluation import statistics
from foxhunt_jax.evaluation.statistics import ratio
from foxhunt_jax.evaluation.track import Track

Figures = dict[str, float]
TOTALS = ("total_pnl_usd", "n_trades", "floor_breaches", "n_eval_trades_dropped")


def track_figures(track: Track) -> Figures:
    totals = {name: round(sum(account.summary[name] for account in track.accounts), 4) for name in TOTALS}
    return totals | _risk(track) | _trading(track) | _costs(track)


def mean_figures(figures: Sequence[Figures]) -> Figures:
    """What is undefined for one seed is undefined for their mean, which would otherwise be of the survivors."""
    if len(figures) == 1:
        return dict(figures[0])
    return {name: float(np.mean([each[name] for each in figures])) for name in figures[0]}


def _risk(track: Track) -> Figures:
    return {
        "sharpe": float(statistics.sharpe(track.daily_returns)),
        "sortino": statistics.sortino(track.daily_returns),
        "max_drawdown": statistics.max_drawdown(track.compounded),
        "max_drawdown_usd": round(float(np.max(np.maximum.accumulate(track.pnl) - track.pnl)), 4),
        "longest_drawdown_days": statistics.longest_drawdown(track.pnl, np.cumsum(track.ends_day) - track.ends_day),
        "trading_days": len(track.daily_pnl),
    }


def _trading(track: Track) -> Figures:
    trades, pnl = track.trades, track.trades["pnl_usd"].to_numpy()
    held = np.concatenate([account.outcomes.position for account in track.accounts])
    return {
        "profit_factor": statistics.profit_factor(pnl),
        "win_rate": ratio((pnl > 0).sum(), len(pnl)),
        "exposure": ratio(np.count_nonzero(held), len(held)),
        "turnover": ratio(trades["contracts_traded"].sum(), len(track.daily_pnl)),
        "bars_per_trade": ratio(trades["bars_held"].sum(), len(pnl)),
    }


def _costs(track: Track) -> Figures:
    costs = {name: round(float(track.trades[name].sum()), 4) for name in ("commission_usd", "slippage_usd")}
    return {"gross_pnl_usd": round(float(track.pnl[-1]) + sum(costs.values()), 4), **costs}
