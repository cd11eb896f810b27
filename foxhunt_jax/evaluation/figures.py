"""The figures that describe one seed's record. One that is undefined is NaN."""

from collections.abc import Sequence

import numpy as np

from foxhunt_jax.evaluation import intrabar, statistics
from foxhunt_jax.evaluation.statistics import ratio
from foxhunt_jax.evaluation.track import Track

Figures = dict[str, float]
TOTALS = ("total_pnl_usd", "n_trades", "floor_breaches", "n_eval_trades_dropped")


def track_figures(track: Track, min_days: int) -> Figures:
    totals = {name: round(sum(account.summary[name] for account in track.accounts), 4) for name in TOTALS}
    return totals | _risk(track, min_days) | _trading(track) | _costs(track) | _between_closes(track)


def mean_figures(figures: Sequence[Figures]) -> Figures:
    """What is undefined for one seed is undefined for their mean, which would otherwise be of the survivors."""
    columns = {name: [each[name] for each in figures] for name in figures[0]}
    return {name: values[0] if len(set(values)) == 1 else float(np.mean(values)) for name, values in columns.items()}


def mean_ratios(tracks: Sequence[Track], means: Figures) -> Figures:
    """The seeds' mean ratios, unless one has another sign than their mean P&L; then their mean P&L over mean risk."""
    pnl = np.array([track.daily_pnl for track in tracks])
    risks = {"sharpe": lambda: pnl.std(axis=1, ddof=1), "sortino": lambda: np.sqrt((pnl.clip(max=0) ** 2).mean(axis=1))}
    yearly = np.sqrt(statistics.TRADING_DAYS) * pnl.mean()
    return {
        name: ratio(yearly, risk().mean()) if means[name] * yearly < 0 else means[name] for name, risk in risks.items()
    }


def spread(values: Sequence[float] | np.ndarray) -> Figures:
    deviation = float(np.std(values, ddof=1)) if len(values) > 1 else np.nan
    return {"min": float(np.min(values)), "max": float(np.max(values)), "std": deviation}


def _risk(track: Track, min_days: int) -> Figures:
    return {
        "sharpe": float(statistics.sharpe(track.daily_returns, min_days)),
        "sortino": statistics.sortino(track.daily_returns, min_days),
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
        "exposure": float(np.mean(held != 0)),
        "turnover": ratio(trades["contracts_traded"].sum(), len(track.daily_pnl)),
        "bars_per_trade": ratio(trades["bars_held"].sum(), len(pnl)),
    }


def _costs(track: Track) -> Figures:
    costs = {name: round(float(track.trades[name].sum()), 4) for name in ("commission_usd", "slippage_usd")}
    return {"gross_pnl_usd": round(float(track.pnl[-1]) + sum(costs.values()), 4), **costs}


def _between_closes(track: Track) -> Figures:
    limit_pnl = round(sum(map(intrabar.limit_fill_pnl, track.accounts)), 4)
    return {
        "limit_fill_pnl_usd": limit_pnl,
        "limit_fill_share": ratio(limit_pnl, track.pnl[-1]),
        "conditional_orders": sum(map(intrabar.conditional_orders, track.accounts)),
        "untradable_orders": sum(map(intrabar.untradable_orders, track.accounts)),
        "ruined_accounts": sum(map(intrabar.is_ruined, track.accounts)),
        "intrabar_floor_breaches": sum(map(intrabar.hidden_floor_breaches, track.accounts)),
        "intrabar_daily_breaches": sum(map(intrabar.hidden_daily_breaches, track.accounts)),
    }
