"""Charts of what the accounts did. With several seeds, amounts are their mean."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from foxhunt_jax.evaluation import wording
from foxhunt_jax.evaluation.analysis import Analysis
from foxhunt_jax.evaluation.assessment import Assessment
from foxhunt_jax.evaluation.record.track import mean_daily_pnl
from foxhunt_jax.evaluation.report.drawing import (
    AMBER,
    BLUE,
    FAINT_BLUE,
    GREEN,
    GREY,
    RED,
    VIOLET,
    axis_values,
    divided,
    figure,
    line,
    money_axis,
    pnl_bars,
)

MAX_DRAWN_TRADES = 300
SEED_BUCKETS = 5000  # shared between the seeds' lines


def pnl_chart(study: Assessment) -> go.Figure:
    time = study.tracks[0].time
    curves = [track.pnl for track in study.tracks]
    closes = time[np.append(0, np.flatnonzero(study.tracks[0].ends_day))]
    baselines = [
        line(closes, np.append(0, pnl.cumsum()), wording.LABELS[name][0], color, line_width=1)
        for (name, pnl), color in zip(study.baselines.items(), (GREY, AMBER, VIOLET, GREEN, RED), strict=False)
    ]
    seeds = _by_seed(study, curves, FAINT_BLUE, showlegend=False) if len(curves) > 1 else []
    mean = line(time, np.mean(curves, axis=0), "Mean of the seeds" if seeds else "Strategy", BLUE, legendrank=1)
    return over_time(study, [*baselines, *seeds, mean], yaxis=money_axis(study.currency))


def drawdown_chart(study: Assessment) -> go.Figure:
    falls = [0 - track.drawdown for track in study.tracks]
    traces = _by_seed(study, falls, RED, fill="tozeroy", fillcolor="rgba(194, 59, 50, 0.12)")
    return over_time(study, traces, yaxis={"tickformat": ".1~%", "hoverformat": ".2%"}, showlegend=False)


def null_chart(study: Assessment) -> go.Figure:
    pnl = study.figures["total_pnl_usd"]
    counts, edges = np.histogram(without_far_outliers(study.null.totals, pnl), 50)
    shifts = go.Bar(x=(edges[1:] + edges[:-1]) / 2, y=counts, name="Shifted in time", marker_color=GREY)
    actual = go.Scatter(x=[pnl, pnl], y=[0, counts.max()], name="As traded", mode="lines", line_color=BLUE)
    return figure([shifts, actual], xaxis=money_axis(study.currency), yaxis_title="shifts", bargap=0)


def without_far_outliers(totals: np.ndarray, actual: float) -> np.ndarray:
    """A shift that lets the orders look ahead dwarfs all others. It is moved in, but never across the `actual` P&L."""
    usual = [*np.quantile(totals, [0.01, 0.99]), actual]
    margin = np.ptp(usual) / 2
    return np.clip(totals, min(usual) - margin, max(usual) + margin)


def month_chart(study: Assessment) -> go.Figure:
    pnl = pd.Series(mean_daily_pnl(study.tracks))
    return pnl_bars(pnl.groupby(np.datetime_as_string(study.tracks[0].days, "M")).sum(), study.currency, xaxis_nticks=8)


def hour_chart(study: Analysis) -> go.Figure:
    hour = np.concatenate([account.bars.second_of_day for account in study.tracks[0].accounts]) // 3600
    by_bar = np.diff(np.mean([track.pnl for track in study.tracks], axis=0), prepend=0)
    return pnl_bars(pd.Series(np.bincount(hour, by_bar, 24)), study.currency, xaxis_dtick=3)


def side_chart(study: Assessment) -> go.Figure:
    pnl = study.trades.groupby("side")["pnl_usd"].sum().reindex([1, -1], fill_value=0)
    return pnl_bars(pnl.set_axis(["Long", "Short"]) / len(study.tracks), study.currency)


def holding_chart(study: Assessment) -> go.Figure:
    """In buckets that double in width."""
    bucket = np.ceil(np.log2(study.trades["bars_held"].to_numpy())).astype(int)
    counts = np.bincount(bucket)
    labels = [str(2**n) if n < 2 else f"{2 ** (n - 1) + 1}\N{EN DASH}{2**n}" for n in range(len(counts))]
    return _trade_counts(labels, counts / len(study.tracks))


def exit_chart(study: Assessment) -> go.Figure:
    counts = study.trades["exit_reason"].astype(str).str.replace("_", " ").value_counts()
    return _trade_counts(list(counts.index), counts.to_numpy() / len(study.tracks))


def price_chart(study: Analysis) -> go.Figure:
    """The first seed's trades, each a line from its entry to its exit, on the traded contract's own price."""
    track = study.tracks[0]
    close = np.concatenate([(each.bars.close + each.bars.shift) for each in track.accounts])
    price = line(
        study.tracks[0].time, close * track.accounts[0].terms.instrument.tick_size, "Close", GREY, line_width=1
    )
    trades = track.trades.loc[track.trades["pnl_usd"].abs().nlargest(MAX_DRAWN_TRADES).index]
    longs = _trade_lines(trades[trades["side"] > 0], "Long", BLUE, "triangle-up", study.currency)
    shorts = _trade_lines(trades[trades["side"] < 0], "Short", AMBER, "triangle-down", study.currency)
    return over_time(study, [price, longs, shorts])


def _trade_lines(trades: pd.DataFrame, name: str, color: str, symbol: str, currency: str) -> go.Scatter:
    def with_gaps(entries: np.ndarray, exits: np.ndarray) -> np.ndarray:
        return np.column_stack([entries, exits, np.full(len(trades), np.nan)]).ravel()

    return go.Scatter(
        x=with_gaps(*(axis_values(pd.DatetimeIndex(trades[end])) for end in ("entry_time", "exit_time"))),
        y=with_gaps(trades["entry_price"].to_numpy(), trades["exit_price"].to_numpy()),
        text=[wording.money(pnl, currency) for pnl in trades["pnl_usd"].repeat(3)],
        name=name,
        mode="lines+markers",
        line={"color": color, "width": 1.5},
        marker={"symbol": symbol, "size": [8, 0, 0] * len(trades), "line_width": 0},
    )


def _trade_counts(labels: list[str], counts: np.ndarray) -> go.Figure:
    bars = go.Bar(x=labels, y=counts, marker_color=BLUE, name="Trades")
    return figure([bars], xaxis_type="category", yaxis_title="trades")


def _by_seed(study: Assessment, curves: list[np.ndarray], color: str, **style: object) -> list[go.Scatter]:
    time = study.tracks[0].time
    buckets = int(np.clip(SEED_BUCKETS // len(curves), 100, 1000))
    names = ["Strategy"] if study.is_one_backtest else [f"Seed {seed}" for seed in study.seed_numbers]
    pairs = zip(names, curves, strict=True)
    return [line(time, curve, name, color, buckets=buckets, line_width=1, **style) for name, curve in pairs]


def over_time(study: Assessment, traces: list[go.Scatter], **layout: object) -> go.Figure:
    fold_starts = [axis_values(account.time[:1])[0] for account in study.tracks[0].accounts[1:]]
    return divided(figure(traces, xaxis_type="date", **layout), fold_starts)
