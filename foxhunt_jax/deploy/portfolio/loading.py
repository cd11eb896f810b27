"""New bars for a portfolio run, which remembers its instruments."""

import dataclasses
from typing import Any

import pandas as pd

from foxhunt_jax.config import Config
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.readers.panel.load import load_panel
from foxhunt_jax.training.run import Run


def panel_for(run: Run, bars: Any, instruments: Any, fx: Any, config: Config) -> Panel:
    """`bars` is a `Panel`, or anything that `load_panel` reads. Without `instruments`, the run's own are taken."""
    if isinstance(bars, Panel):
        if instruments is not None or fx is not None:
            raise InputError("A Panel already has its instruments and its rates. Give those to fx.load_panel instead.")
        return bars
    if instruments is None:
        instruments = pd.DataFrame(map(dataclasses.asdict, run.portfolio.specifications))
    return load_panel(bars, instruments, fx, config=config.data, instrument=config.instrument)


def check_no_panel_files(run: Run, instruments: Any, fx: Any, held: Any = None) -> None:
    """For a run that trades one instrument."""
    for option, file in {"--instruments": instruments, "--fx": fx, "--held": held}.items():
        if file is not None:
            symbol = run.config.instrument.symbol
            raise InputError(f"{option} is for a portfolio, and {run.path} trades {symbol} alone. Leave it out.")
