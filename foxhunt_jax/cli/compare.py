"""`foxhunt compare`. Cells are `Text`, in which a user's square brackets are not markup."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

import foxhunt_jax as fx
from foxhunt_jax.cli.options import AsJson

if TYPE_CHECKING:
    from rich.table import Table

    from foxhunt_jax.evaluation.comparison.comparison import Comparison


def compare(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Runs and backtests.", show_default=False)],
    out: Annotated[Path | None, Option(metavar="FILE.html|DIR", help="Write a page with the equity curves.")] = None,
    as_json: AsJson = False,
) -> None:
    """Put runs and backtests side by side, and test whether the best is ahead by more than luck."""
    from foxhunt_jax.evaluation.comparison.compare import page_path

    comparison = fx.compare(folders, out=out)
    if as_json:
        echo(json.dumps(comparison.summary, indent=2))
        return
    _show(comparison)
    if out is not None:
        echo(f"\nThe page is {page_path(out)}")


def _show(comparison: "Comparison") -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console()
    console.print(Text(comparison.headline, "bold"))
    findings = [["yes" if check.passed else "no", check.sentence] for check in comparison.findings]
    console.print(_grid(findings + [["note", caution] for caution in comparison.cautions]), "")

    rows = comparison.labelled_rows
    console.print(_grid([[label, *(row[label] for row in rows)] for label in rows[0]]), "")
    differences = comparison.differences
    if differences.empty:
        console.print("No key of the config differs.")
    else:
        console.print(_grid([["Config", *differences.columns], *differences.reset_index().to_numpy().tolist()]))


def _grid(rows: list[list[str]]) -> "Table":
    from rich.table import Column, Table
    from rich.text import Text

    grid = Table.grid(*(Column(overflow="fold") for _ in rows[0]), padding=(0, 2))
    for label, *values in rows:
        grid.add_row(Text(label, "dim"), *map(Text, values))
    return grid
