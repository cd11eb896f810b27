"""A study in a few lines of terminal."""

from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from foxhunt_jax.evaluation import wording

if TYPE_CHECKING:
    from foxhunt_jax.evaluation.study import Study

STYLES = {"edge": "bold green", "no_edge": "bold red", None: "bold yellow"}


def show(study: "Study", console: Console) -> None:
    summary = study.summary
    console.print(Text(wording.HEADLINES[summary["verdict"]], STYLES[summary["verdict"]]))
    reasons = [("yes" if check.passed else "no", check.sentence) for check in study.verdict.checks]
    console.print(_grid([*reasons, *(("note", caveat) for caveat in summary["caveats"])]), "", _grid(_rows(summary)))


def _rows(summary: dict) -> list[tuple[str, str]]:
    rows = list(wording.labelled(summary, wording.KEY_FIGURES).items())
    for name in ("folds", "seeds"):
        if len(parts := summary.get(name, ())) > 1:
            rows.append((f"P&L by {name[:-1]}", "  ".join(wording.dollars(part["total_pnl_usd"]) for part in parts)))
    if (seeds := len(summary.get("seeds", ()))) > 1:
        rows.append(("Figures", f"means over {seeds} seeds"))
    return [*rows, ("Back end", summary["backend"])]


def _grid(rows: list[tuple[str, str]]) -> Table:
    """Cells are `Text`, in which a user's square brackets are not markup."""
    grid = Table.grid(padding=(0, 2))
    for label, value in rows:
        grid.add_row(Text(label, "dim"), Text(value))
    return grid
