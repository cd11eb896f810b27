"""The verdict and the key figures of a study, for the terminal."""

from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from foxhunt_jax.evaluation import wording
from foxhunt_jax.evaluation.challenge.wording import NO_TRADE, REPLAYED, has_traded, main_figures, size_rows

if TYPE_CHECKING:
    from foxhunt_jax.evaluation.study import Reported

STYLES = {"edge": "bold green", "no_edge": "bold red", None: "bold yellow"}
PORTFOLIO_FIGURES = ("annual_volatility", "mean_leverage")
CLASS_FIGURES = ("total_pnl_usd", "costs_usd", "sharpe", "risk_share")
SIZE_COLUMNS = 5


def show(study: "Reported", console: Console) -> None:
    summary = study.summary
    console.print(Text(study.headline, STYLES[summary["verdict"]]))
    checks = [("yes" if check.passed else "no", check.sentence) for check in study.verdict.checks]
    caveats = [("note", caveat) for caveat in summary["caveats"]]
    console.print(_grid(checks + caveats), "", _grid(_figures(summary, study.currency)))
    if "challenge" in summary:
        console.print("", Text("The challenge", "bold"), *_challenge(study), sep="\n")
    if "by_class" in summary:
        console.print("", _baselines(summary), "", _grid(_left_over(summary)), "", _classes(summary), sep="\n")
    if study.findings is not None:
        console.print(
            "", Text("What the policy trades on", "bold"), _grid(study.findings.sentences(study.currency)), sep="\n"
        )
        chosen = [(key, wording.setting(value)) for key, value in study.findings.defaults.items()]
        if chosen:
            console.print("", Text("Chosen for these bars", "bold"), _grid(chosen), sep="\n")


def _figures(summary: dict[str, Any], currency: str) -> list[tuple[str, str]]:
    rows = list((wording.key_figures(summary, currency) | wording.labelled(summary, PORTFOLIO_FIGURES)).items())
    rows.append(("Worst day", wording.money(summary["risk"]["worst_day_usd"], currency)))
    folds = summary.get("folds", [])
    if len(folds) > 1:
        rows.append(("P&L by fold", _pnl_of_each(folds, currency)))
    seeds = summary.get("seeds", [])
    if len(seeds) > 1:
        rows.append(("P&L by seed", _pnl_of_each(seeds, currency)))
        rows.append(("Figures", f"means over {len(seeds)} seeds"))
    rows += wording.labelled(summary["baselines"], ("forecast_thresholds",), currency).items()
    rows.append(("Back end", summary["backend"]))
    return rows


def _challenge(study: "Reported") -> tuple[Table | str, ...]:
    """Only the first columns of the sizes fit a terminal."""
    found = study.summary["challenge"]
    if not has_traded(found):
        return (NO_TRADE,)
    figures = main_figures(found, study.config.eval.significance, study.currency)
    rows = size_rows(found, study.currency)
    sizes = Table(*list(rows[0])[:SIZE_COLUMNS], box=None, padding=(0, 2, 0, 0), header_style="bold")
    for row in rows:
        sizes.add_row(*map(Text, list(row.values())[:SIZE_COLUMNS]))
    return _grid(list(figures.items())), f"\n{REPLAYED}" if found["is_policy_in_the_loop"] else "", sizes


def _baselines(summary: dict[str, Any]) -> Table:
    rows = {
        wording.LABELS[name][0]: {"total_pnl_usd": pnl, "sharpe": summary["baseline_sharpes"][name]}
        for name, pnl in summary["baselines"].items()
    }
    return _table("Baseline", rows, ("total_pnl_usd", "sharpe"))


def _left_over(summary: dict[str, Any]) -> list[tuple[str, str]]:
    fit = summary["regression"]
    if fit["annual_alpha"] is None:
        return []
    alpha = f"{wording.percent(fit['annual_alpha'])} a year, t = {wording.number(fit['alpha_t_statistic'], '.1f')}"
    return [("Alpha over the baselines", alpha), *wording.labelled(fit, ("residual_sharpe",)).items()]


def _classes(summary: dict[str, Any]) -> Table:
    return _table("Class", summary["by_class"], CLASS_FIGURES)


def _table(title: str, rows: dict[str, dict[str, Any]], figures: tuple[str, ...]) -> Table:
    table = Table(box=None, padding=(0, 2, 0, 0), header_style="bold")
    table.add_column(title, style="dim", overflow="fold")
    for name in figures:
        table.add_column(wording.LABELS[name][0], justify="right", overflow="fold")
    for name, row in rows.items():
        table.add_row(Text(name), *map(Text, wording.labelled(row, figures).values()))
    return table


def _pnl_of_each(parts: list[dict[str, Any]], currency: str) -> str:
    return "  ".join(wording.money(part["total_pnl_usd"], currency) for part in parts)


def _grid(rows: list[tuple[str, str]]) -> Table:
    """Cells are `Text`, in which a user's square brackets are not markup."""
    grid = Table.grid(padding=(0, 2))
    for label, value in rows:
        grid.add_row(Text(label, "dim"), Text(value))
    return grid
