"""The report's cards on what the policy trades on."""

from collections.abc import Iterator

import plotly.graph_objects as go

from foxhunt_jax.evaluation.findings import FeatureFinding, Findings, FoldFindings, most_valuable
from foxhunt_jax.evaluation.report.drawing import PALETTE, figure
from foxhunt_jax.evaluation.report.markup import Html, card, grid, pairs
from foxhunt_jax.evaluation.wording import count, money, number, setting

ROWS = 10  # for each fold
CHARTS = 4


def cards(findings: Findings, currency: str, unit: str = "contracts") -> Iterator[Html]:
    folds = findings.of_first_seed
    rows = [_row(each, row, currency) for each in folds for row in each.worth_showing[:ROWS]]
    if rows:
        note = (
            "Each fold's evaluation was run again without each feature. Low and high are half a standard deviation "
            "from the feature's mean. The horizon is the time in which its forecast fades by half."
        )
        if len(folds) < len(findings.folds):
            note += f" Of seed {folds[0].seed}."
        yield card("What the policy trades on", note, grid(rows), wide=True)
    with_a_curve = (row for each in folds for row in each.worth_showing if row.response)
    names = [name for name, _ in most_valuable(with_a_curve)[:CHARTS]]
    for name in names:
        chart = _response_chart(folds, name, unit)
        has_no_neighbour = name == names[-1] and len(names) % 2 == 1
        yield card(f"Position by {name}", "The mean request, on the evaluation bars.", chart, wide=has_no_neighbour)
    if findings.defaults:
        note = "These were not given. Sizes and distances follow the first fold's training bars."
        chosen = {key: setting(value) for key, value in findings.defaults.items()}
        yield card("Settings chosen for these bars", note, pairs(chosen), wide=True)


def _row(findings: FoldFindings, row: FeatureFinding, currency: str) -> dict[str, str]:
    return {
        "Fold": f"{findings.fold} (flat)" if findings.stayed_flat else str(findings.fold),
        "Feature": row.feature,
        "P&L lost without it": money(row.pnl_lost_usd, currency),
        "Position when low": number(row.position_when_low, "+z.1f"),
        "when high": number(row.position_when_high, "+z.1f"),
        "Horizon, bars": count(row.horizon_bars),
        "It expects the price to go": row.found,
    }


def _response_chart(folds: list[FoldFindings], name: str, unit: str) -> go.Figure:
    """The feature's name stays out of the figure, where plotly would read it as markup."""
    traces = []
    for each in folds:
        for row in (row for row in each.features if row.feature == name):
            values, positions = zip(*row.response, strict=True)
            color = PALETTE[each.fold % len(PALETTE)]
            traces.append(go.Scatter(x=values, y=positions, name=f"Fold {each.fold}", line_color=color))
    return figure(traces, yaxis_title=unit)
