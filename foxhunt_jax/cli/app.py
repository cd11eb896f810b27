"""Each command is a thin shell over a public function. Heavy imports wait until a command needs them."""

import atexit
import gc
import json
import logging
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import foxhunt_jax as fx
from foxhunt_jax.cli import compare, deploy, presets, tune, update
from foxhunt_jax.cli.bars import InputFiles, is_panel, read_bars, read_for_run, read_for_training, read_panel
from foxhunt_jax.cli.options import (
    AsJson,
    Backend,
    Coordinator,
    DevicesPerJob,
    End,
    Files,
    Instrument,
    Instruments,
    Out,
    Processes,
    ProcessId,
    Profile,
    Rates,
    Settings,
    Start,
    Timezone,
    With,
    config_of,
    make_config,
    parse_others,
)
from foxhunt_jax.errors import InputError

if TYPE_CHECKING:
    from foxhunt_jax.evaluation.study import Reported

BAD_INPUT_STATUS = 2
INTERRUPTED_STATUS = 130  # after Ctrl-C
RESUMABLE_COMMANDS = ("demo", "train", "tune", "update")

app = typer.Typer(
    help="Does a learned policy make money on these futures bars, out of sample and after costs?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_study(study: "Reported | None", out: Path) -> None:
    from rich.console import Console

    from foxhunt_jax.cli import summary_view

    assert study is not None
    summary_view.show(study, Console())
    typer.echo(f"\nThe report is {out / 'report.html'}")


@app.command()
def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder for the results: runs/demo, or runs/demo-portfolio.")
    ] = None,
    portfolio: Annotated[bool, typer.Option("--portfolio", help="Trade many daily futures in one account.")] = False,
    backend: Backend = "auto",
) -> None:
    """Run the whole job on a built-in synthetic market."""
    typer.echo("Training on synthetic bars with a planted edge, far larger than any market's.", err=True)
    run = fx.demo(out, portfolio=portfolio, backend=backend)
    _show_study(run.study, run.path)
    if portfolio:
        bars, rates = (str(run.path / name) for name in ("bars.csv", "fx.csv"))
        command = shlex.join(["foxhunt", "predict", bars, "--fx", rates, "--run", str(run.path)])
        typer.echo(f"Beside it are bars.csv, instruments.csv and fx.csv. For the next orders:\n  {command}")


@app.command()
def inspect(
    files: Files,
    others: With = None,
    instruments: Instruments = None,
    rates: Rates = None,
    as_json: AsJson = False,
    profile: Profile = None,
    settings: Settings = None,
    instrument: Instrument = None,
    timezone: Timezone = None,
    start: Start = None,
    end: End = None,
) -> None:
    """Show what was read from the bars, and what is wrong with them."""
    from rich.console import Console

    from foxhunt_jax.cli import inspect_view, panel_view

    config = make_config(profile or "default", settings, instrument, timezone, start, end)
    report: Any
    show: Callable[[Any, Console], None]
    if is_panel(InputFiles(files, others, instruments, rates), config):
        report = fx.inspect_panel(files, instruments, rates, config=config.data, instrument=config.instrument)
        show = panel_view.show
    else:
        report = fx.inspect_bars(files, config.instrument, config=config.data, others=parse_others(others))
        show = inspect_view.show
    if as_json:
        typer.echo(json.dumps(report.to_dict(), indent=2))
    else:
        show(report, Console())


@app.command()
def train(
    files: Files,
    out: Out,
    others: With = None,
    instruments: Instruments = None,
    rates: Rates = None,
    profile: Profile = None,
    settings: Settings = None,
    instrument: Instrument = None,
    timezone: Timezone = None,
    start: Start = None,
    end: End = None,
    backend: Backend = "auto",
    devices_per_job: DevicesPerJob = 1,
    coordinator: Coordinator = None,
    processes: Processes = None,
    process_id: ProcessId = None,
) -> None:
    """Train and evaluate walk-forward, and write the report. The same command resumes."""
    config = make_config(profile or "default", settings, instrument, timezone, start, end)
    if (coordinator, processes, process_id) != (None, None, None):
        fx.join_hosts(coordinator or "auto", processes, process_id)
    bars = read_for_training(InputFiles(files, others, instruments, rates), config)
    run = fx.train(bars, config, out=out, backend=backend, devices_per_job=devices_per_job)
    if run.study is not None:  # only the first host has it
        _show_study(run.study, out)


@app.command()
def backtest(
    files: Files,
    out: Out,
    positions: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own positions to trade.")] = None,
    run: Annotated[Path | None, typer.Option(metavar="DIR", help="A run whose final policy is to trade.")] = None,
    others: With = None,
    instruments: Instruments = None,
    rates: Rates = None,
    profile: Profile = None,
    settings: Settings = None,
    instrument: Instrument = None,
    timezone: Timezone = None,
    start: Start = None,
    end: End = None,
    backend: Backend = "auto",
) -> None:
    """Trade a file of positions, or a run's policy, and write the report."""
    from foxhunt_jax.config import as_config

    if (positions is None) == (run is None):
        raise InputError("A backtest needs either --positions FILE or --run DIR. Give one of them.")
    given = InputFiles(files, others, instruments, rates)
    study: Reported
    if run is None:
        if others:
            raise InputError("--with gives features to a run's policy, and --positions reads none. Leave it out.")
        config = make_config(profile or "plain", settings, instrument, timezone, start, end)
        if is_panel(given, config):
            config = as_config(config, "plain")  # its margin is read with the instruments
            study = _trade_portfolio(read_panel(given, config), positions, config, backend, out)
        else:
            bars = read_bars(given, config.override({"data.joined_columns": ()}))  # a run's config may name some
            study = _trade_positions(bars, positions, config, backend, out)
    else:
        trained = fx.Run(run)
        config = make_config(config_of(trained, profile), settings, instrument, timezone, start, end)
        study = trained.backtest(read_for_run(given, config, trained), config, backend=backend, out=out)
    _show_study(study, out)


@app.command()
def paper(
    files: Files,
    run: Annotated[Path, typer.Option(metavar="DIR", help="The run whose policy is to trade.")],
    out: Out,
    others: With = None,
    instruments: Instruments = None,
    rates: Rates = None,
    profile: Profile = None,
    settings: Settings = None,
    instrument: Instrument = None,
    timezone: Timezone = None,
    start: Start = None,
    end: End = None,
) -> None:
    """Replay bars through NautilusTrader's live node and its sandbox, with no network, and write the report."""
    trained = fx.Run(run)
    config = make_config(config_of(trained, profile), settings, instrument, timezone, start, end)
    result = fx.paper(files, trained, config, out=out, others=parse_others(others), instruments=instruments, fx=rates)
    for warning in result.study.accounts[0].data_warnings:
        typer.echo(f"Note: {warning}", err=True)
    _show_study(result.study, out)
    typer.echo(f"{result} They are in {out / 'fills.csv'}")


def _trade_positions(bars: "fx.Bars", file: Path | None, config: "fx.Config", backend: str, out: Path) -> "Reported":
    from foxhunt_jax.evaluation.terms import given_positions

    given = given_positions(file, bars, config)
    if len(given.names) == 1:
        return fx.backtest(bars, given, config, backend=backend, out=out).study
    best = fx.best_of(bars, given, config, backend=backend, out=out)
    _show_winner(best.winner, len(given.names), best.overfitting_probability, out)
    return best.backtest.study


def _trade_portfolio(panel: "fx.Panel", file: Path | None, config: "fx.Config", backend: str, out: Path) -> "Reported":
    from foxhunt_jax.evaluation.portfolio.backtest import backtest_panel

    result = backtest_panel(panel, file, config, backend=backend, out=out)
    if result.table is not None:
        _show_winner(result.winner, len(result.table), result.overfitting_probability, out)
    return result.study


def _show_winner(name: str, strategies: int, overfitting_probability: float, out: Path) -> None:
    from foxhunt_jax.evaluation import wording

    typer.echo(
        f"The best of {strategies:,} strategies is {name!r}, and {out / 'sweep.csv'} has them all.\n"
        f"The probability that picking the best overfits is {wording.percent(overfitting_probability)}.\n"
    )


app.command()(presets.instruments)
app.command()(compare.compare)
app.command()(tune.tune)
app.command()(deploy.predict)
app.command()(deploy.export)
app.command()(update.update)
app.command()(update.revert)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # Triton would report its frozen objects as leaks
        gc.freeze()


def main() -> None:
    # The libraries make a million objects that live to the end, and searching those for cycles takes up to a second.
    # `predict` is run at every bar, and ends too soon for garbage to matter.
    gc.set_threshold(1_000_000 if sys.argv[1:2] == ["predict"] else 100_000)
    atexit.register(_skip_last_collection)
    logging.basicConfig(format="Note: %(message)s")
    try:
        app()
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(BAD_INPUT_STATUS)
    except SystemExit as stop:
        if stop.code == INTERRUPTED_STATUS and sys.argv[1] in RESUMABLE_COMMANDS:
            command = shlex.join(["foxhunt", *sys.argv[1:]])
            typer.echo(f"Stopped, with the work so far saved. To go on:\n  {command}", err=True)
        raise
