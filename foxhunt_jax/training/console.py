"""How a long job shows how far it is."""

import rich.progress
from rich.console import Console


def progress_bars(is_shown: bool) -> rich.progress.Progress:
    columns = *rich.progress.Progress.get_default_columns(), rich.progress.TimeElapsedColumn()
    return rich.progress.Progress(*columns, console=Console(stderr=True), disable=not is_shown)
