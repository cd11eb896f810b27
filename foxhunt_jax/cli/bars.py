"""From a command's files to the bars of one instrument, or to a panel. Imports wait, so that `--help` is quick."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from typer import echo

from foxhunt_jax.cli.options import parse_others
from foxhunt_jax.errors import InputError

if TYPE_CHECKING:
    from foxhunt_jax.config import Config
    from foxhunt_jax.market.bars import Bars
    from foxhunt_jax.market.panel import Panel
    from foxhunt_jax.training.run import Run


class InputFiles(NamedTuple):
    """BARS, --with, --instruments and --fx."""

    bars: list[Path]
    others: list[str] | None
    instruments: Path | None
    fx: Path | None


def is_panel(files: InputFiles, config: "Config") -> bool:
    """Whether the files are to be read as a portfolio's, where no run decides that."""
    from foxhunt_jax.readers.panel.dispatch import is_panel_source

    is_asked_for = files.instruments is not None or files.fx is not None or config.train.agent == "direct"
    if not is_asked_for and not is_panel_source(files.bars, config):
        return False
    _check_has_no_others(files)
    return True


def read_panel(files: InputFiles, config: "Config") -> "Panel":
    from foxhunt_jax.readers.panel.load import load_panel

    panel = load_panel(files.bars, files.instruments, files.fx, config=config.data, instrument=config.instrument)
    _show_warnings(panel.warnings)
    return panel


def read_bars(files: InputFiles, config: "Config", run: Path | None = None) -> "Bars":
    """With the files of --with joined. `run` is the one whose config this is, if any."""
    from foxhunt_jax.readers.joined.join import check_fits_config, join_all
    from foxhunt_jax.readers.load import load_bars

    to_join = parse_others(files.others)
    bars, joined = join_all(load_bars(files.bars, config.instrument, config=config.data), to_join)
    if run or config.data.joined_columns:
        check_fits_config(bars.columns, [each.file for each in joined], config.data, str(run or "The config"))
    _show_warnings(bars.warnings)
    return bars


def read_for_training(files: InputFiles, config: "Config") -> "Bars | Panel":
    """Training lays the config of a panel over the `portfolio` profile."""
    return read_panel(files, config) if is_panel(files, config) else read_bars(files, config)


def read_for_run(files: InputFiles, config: "Config", run: "Run") -> "Bars | Panel":
    from foxhunt_jax.deploy.portfolio.loading import check_no_panel_files, panel_for

    if not run.is_portfolio:
        check_no_panel_files(run, files.instruments, files.fx)
        return read_bars(files, config, run.path)
    _check_has_no_others(files)
    panel = panel_for(run, files.bars, files.instruments, files.fx, config)
    _show_warnings(panel.warnings)
    return panel


def _check_has_no_others(files: InputFiles) -> None:
    if files.others:
        raise InputError(
            "--with joins features to the bars of one instrument, and these are read as a portfolio's. Leave it out, "
            "add the values to the bars as columns, and name those in data.feature_columns."
        )


def _show_warnings(warnings: tuple[str, ...]) -> None:
    for warning in warnings:
        echo(f"Note: {warning}", err=True)
