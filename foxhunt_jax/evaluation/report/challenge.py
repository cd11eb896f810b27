"""The report's part on a funded account's test."""

from collections.abc import Iterator
from typing import Any

import plotly.graph_objects as go

from foxhunt_jax.env.challenge.config import ChallengeConfig
from foxhunt_jax.evaluation.assessment import Assessment
from foxhunt_jax.evaluation.challenge.wording import NO_TRADE, REPLAYED, has_traded, main_figures, size_rows
from foxhunt_jax.evaluation.report.drawing import BLUE, FAINT_BLUE, GREY, figure
from foxhunt_jax.evaluation.report.markup import Html, card, grid, heading, pairs
from foxhunt_jax.evaluation.wording import counted, money, percent

DRAWDOWNS = {
    "static": "under the starting balance",
    "end_of_day": "under the best close of a day",
    "intraday": "under the highest equity",
}


def cards(study: Assessment) -> Iterator[Html]:
    found = study.summary.get("challenge")
    if found is None:
        return
    yield heading("The challenge")
    if not has_traded(found):
        yield card("The chance of passing", f"{_terms(study.config.challenge, study.currency)} {NO_TRADE}", wide=True)
        return
    note = (
        f"{_terms(study.config.challenge, study.currency)} An attempt began on every trading day. They overlap, so "
        f"these {found['attempts']:,} are worth about {found['independent_attempts']:,.0f} separate ones."
    )
    if found["is_policy_in_the_loop"]:
        note += " The policy saw how each one stood. In the rest of this report it keeps its opening appetite for risk."
    figures = main_figures(found, study.config.eval.significance, study.currency)
    yield card("The chance of passing", note, pairs(figures))
    note = "The same orders, scaled so that the largest is so many contracts."
    if found["is_policy_in_the_loop"]:
        note += f" {REPLAYED}"
    yield card("Pass rate by size", note, _size_chart(found["by_size"]))
    note = "Shares are of all attempts, and the days to pass are the median. Other days show what luck alone gives."
    yield card("How attempts end, by size", note, grid(size_rows(found, study.currency)), wide=True)


def _terms(challenge: ChallengeConfig, currency: str) -> str:
    deadline = f" within {counted(challenge.max_days, 'day')}" if challenge.max_days else ""
    target = money(challenge.profit_target_usd, currency)
    drawdown = money(challenge.drawdown_usd, currency)
    goal = f"Make {target}{deadline}, without falling {drawdown} {DRAWDOWNS[challenge.drawdown]}."
    return " ".join([goal, *_further_rules(challenge, currency)])


def _further_rules(challenge: ChallengeConfig, currency: str) -> Iterator[str]:
    if challenge.floor_stops_at_usd:
        yield f"The floor stops rising at {money(challenge.floor_stops_at_usd, currency)}."
    if challenge.daily_loss_usd:
        ends = "the attempt" if challenge.on_daily_loss == "fail" else "the day"
        yield f"Losing {money(challenge.daily_loss_usd, currency)} in a day ends {ends}."
    if challenge.best_day_share:
        yield f"No day may make over {percent(challenge.best_day_share)} of the profit."
    if challenge.min_days:
        yield f"Trade on at least {counted(challenge.min_days, 'day')}."
    if challenge.flat_by != "none":
        yield f"Be flat by {challenge.flat_by}."


def _size_chart(rows: list[dict[str, Any]]) -> go.Figure:
    sizes = [str(row["contracts"]) for row in rows]
    low, high = zip(*(row["pass_rate_interval"] for row in rows), strict=True)
    band = {"x": sizes, "mode": "lines", "line_width": 0, "name": "Interval", "legendgroup": "interval"}
    traces = [
        go.Scatter(y=low, showlegend=False, **band),
        go.Scatter(y=high, fill="tonexty", fillcolor=FAINT_BLUE, **band),
        go.Scatter(x=sizes, y=[row["shifted_pass_rate"] for row in rows], name="Other days", line_color=GREY),
        go.Scatter(x=sizes, y=[row["pass_rate"] for row in rows], name="Pass rate", line_color=BLUE),
    ]
    shares = {"tickformat": ".0%", "hoverformat": ".1%", "rangemode": "tozero"}
    return figure(traces, xaxis={"type": "category", "title": "contracts"}, yaxis=shares)
