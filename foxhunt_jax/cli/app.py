"""Each command is a thin shell over a public function. Heavy imports wait until a command needs them."""

import atexit
import gc
import json
import logging
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import foxhunt_jax as fx
from foxhunt_jax.cli import compare, deploy, tune
from foxhunt_jax.cli.options import (
    AsJson,
    Backend,
    Coordinator,
    DevicesPerJob,
    End,
    Files,
    Instrument,
    Out,
    Processes,
    ProcessId,
    Profile,
    Settings,
    Start,
    Timezone,
    With,
    config_of,
    make_config,
    parse_others,
    read_bars,
)
from foxhunt_jax.errors import InputError

if TYPE_CHECKING:
    from foxhunt_jax.evaluation.study import Study

BAD_INPUT_STATUS = 2
INTERRUPTED_STATUS = 130  # after Ctrl-C
RESUMABLE_COMMANDS = ("demo", "train", "tune")

app = typer.Typer(
    help="Does a learned policy make money on these futures bars, out of sample and after costs?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_study(study: "Study | None", out: Path) -> None:
    from rich.console import Console

    from foxhunt_jax.cli import summary_view

    assert study is not None
    summary_view.show(study, Console())
    typer.echo(f"\nThe report is {out / 'report.html'}")


@app.command()
def demo(out: Out = Path("runs/demo"), backend: Backend = "auto") -> None:
    """Run the whole job on a built-in synthetic market."""
    typer.echo("Training on synthetic bars with a planted edge, far larger than any market's.", err=True)
    _show_study(fx.demo(out, backend=backend).study, out)


@app.command()
def inspect(
    files: Files,
    others: With = None,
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

    from foxhunt_jax.cli import inspect_view

    config = make_config(profile or "default", settings, instrument, timezone, start, end)
    report = fx.inspect_bars(files, config.instrument, config=config.data, others=parse_others(others))
    if as_json:
        typer.echo(json.dumps(report.to_dict(), indent=2))
    else:
        inspect_view.show(report, Console())


@app.command()
def train(
    files: Files,
    out: Out,
    others: With = None,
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
    bars = read_bars(files, config, others)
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
    profile: Profile = None,
    settings: Settings = None,
    instrument: Instrument = None,
    timezone: Timezone = None,
    start: Start = None,
    end: End = None,
    backend: Backend = "auto",
) -> None:
    """Trade a file of positions, or a run's policy, and write the report."""
    if (positions is None) == (run is None):
        raise InputError("A backtest needs either --positions FILE or --run DIR. Give one of them.")
    if run is None:
        if others:
            raise InputError("--with gives features to a run's policy, and --positions reads none. Leave it out.")
        config = make_config(profile or "plain", settings, instrument, timezone, start, end)
        bars = read_bars(files, config.override({"data.joined_columns": ()}))  # a run's config may name some
        study = _trade_positions(bars, positions, config, backend, out)
    else:
        trained = fx.Run(run)
        config = make_config(config_of(trained, profile), settings, instrument, timezone, start, end)
        study = trained.backtest(read_bars(files, config, others, run), config, backend=backend, out=out)
    _show_study(study, out)


def _trade_positions(bars: "fx.Bars", file: Path | None, config: "fx.Config", backend: str, out: Path) -> "Study":
    from foxhunt_jax.evaluation import wording
    from foxhunt_jax.evaluation.terms import given_positions

    given = given_positions(file, bars, config)
    if len(given.names) == 1:
        return fx.backtest(bars, given, config, backend=backend, out=out).study
    best = fx.best_of(bars, given, config, backend=backend, out=out)
    typer.echo(
        f"The best of {len(given.names):,} strategies is {best.winner!r}, and {out / 'sweep.csv'} has them all.\n"
        f"The probability that picking the best overfits is {wording.percent(best.overfitting_probability)}.\n"
    )
    return best.backtest.study


app.command()(compare.compare)
app.command()(tune.tune)
app.command()(deploy.predict)
app.command()(deploy.export)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # Triton would report its frozen objects as leaks
        gc.freeze()


def main() -> None:
    # The libraries make a million objects that live to the end, and searching those for cycles takes up to a second.
    gc.set_threshold(100_000)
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
