"""`foxhunt inspect`, for a person to read. Cells are `Text`, so that nothing from a file is taken for markup."""

from datetime import timedelta
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from foxhunt_jax.evaluation.wording import counted

if TYPE_CHECKING:
    from foxhunt_jax.readers.report import Report

FILES_LISTED = 3
STAMPS = {"open": "at each bar's open", "close": "at each bar's close, moved to its open", "date": "dates only"}


def show(report: "Report", console: Console) -> None:
    console.print(_facts(report))
    if report.rolls or report.contracts[0].contract:
        console.print()
        console.print(_contracts(report))
    for warning in report.warnings:
        console.print(Text.assemble(("warning ", "yellow"), _text(warning)), soft_wrap=True)


def _facts(report: "Report") -> Table:
    unlisted = len(report.files) - FILES_LISTED
    facts = {
        "files": ", ".join(report.files[:FILES_LISTED]) + (f" and {unlisted} more" if unlisted > 0 else ""),
        "layout": ", ".join(report.vendors),
        "instrument": report.instrument or "unknown",
        "rows": f"{report.rows:,}",
        "dropped": ", ".join(f"{count:,} {reason}" for reason, count in report.dropped.items()) or "none",
        "bars": f"{report.bars:,} of {_size(report.bar_seconds)}, over {counted(report.trading_days, 'trading day')}",
        "first": f"{report.first_timestamp}, closing at {report.first_close}",
        "last": f"{report.last_timestamp}, closing at {report.last_close}",
        "zone": report.timezone or "unknown",
        "stamps": STAMPS.get(report.stamp, report.stamp),
        "rolls": f"{report.rolls:,}",
        "gaps": _gaps(report),
        "columns": ", ".join(report.columns),
    }
    table = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for name, fact in facts.items():
        if fact:
            table.add_row(name, _text(fact))
    return table


def _contracts(report: "Report") -> Table:
    numbers = (Column(name, justify="right") for name in ("bars", "roll gap"))
    table = Table("contract", "from", *numbers, box=None, pad_edge=False)
    for place, stretch in enumerate(report.contracts):
        gap = f"{stretch.gap:+g}" if place else ""
        table.add_row(_text(stretch.contract or "unnamed"), stretch.first_timestamp, f"{stretch.bars:,}", gap)
    return table


def _gaps(report: "Report") -> str:
    longest = (f"{timedelta(seconds=gap.seconds)} after {gap.after}" for gap in report.longest_gaps)
    return "\n".join([f"{report.gaps:,}, the longest:", *longest]) if report.gaps else "none"


def _size(seconds: int) -> str:
    unit, name = next(pair for pair in ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s")) if seconds % pair[0] == 0)
    return f"{seconds // unit} {name}"


def _text(words: str) -> Text:
    return Text("".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in words))
