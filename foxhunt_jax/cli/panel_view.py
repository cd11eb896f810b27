"""`foxhunt inspect` of a portfolio, for a person to read."""

from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Column, Table

from foxhunt_jax.cli.inspect_view import bar_size, printable, show_facts, show_warnings
from foxhunt_jax.evaluation.wording import counted

if TYPE_CHECKING:
    from foxhunt_jax.readers.panel.report import PanelReport


def show(report: "PanelReport", console: Console) -> None:
    show_facts(_facts(report), console)
    console.print()
    console.print(_instruments(report))
    console.print("cost: of trading one contract once, as a share of a day's move in its last year", style="dim")
    show_warnings(report.warnings, console)


def _facts(report: "PanelReport") -> dict[str, str]:
    days = counted(report.trading_days, "trading day")
    only_closes = sum(not each.has_opens for each in report.instruments)
    return {
        "instruments": f"{len(report.instruments):,}",
        "bars": f"{report.bars:,} of {bar_size(report.bar_seconds)}, over {days}",
        "first": report.first_timestamp,
        "last": report.last_timestamp,
        "fills": f"at the next close, in the {only_closes:,} with no opens" if only_closes else "",
        "columns": ", ".join(report.columns),
    }


def _instruments(report: "PanelReport") -> Table:
    words = (Column(name, overflow="fold") for name in ("symbol", "class", "ccy"))
    dates = (Column(name, no_wrap=True) for name in ("first", "last"))
    numbers = (Column(name, justify="right", no_wrap=True) for name in ("bars", "rolls", "cost"))
    table = Table(*words, *dates, *numbers, box=None, pad_edge=False)
    for each in sorted(report.instruments, key=lambda each: (each.asset_class, each.symbol)):
        names = map(printable, (each.symbol, each.asset_class, each.currency))
        cost = "" if each.cost_share is None else f"{each.cost_share:.1%}"
        table.add_row(*names, each.first_date, each.last_date, f"{each.bars:,}", f"{each.rolls:,}", cost)
    return table
