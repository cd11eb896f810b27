"""The commands that change which policy of a run stands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

import foxhunt_jax as fx
from foxhunt_jax.cli.bars import InputFiles, read_for_run
from foxhunt_jax.cli.options import Backend, End, Files, Instrument, Instruments, Rates, Timezone, With, make_config
from foxhunt_jax.errors import InputError

MARKS = {True: "yes", False: "no", None: "note"}


def update(
    files: Files,
    run: Annotated[Path, Option(metavar="DIR", help="The run whose bars these go on from.")],
    fills: Annotated[Path | None, Option(metavar="FILE", help="Real fills, to set against the assumed costs.")] = None,
    others: With = None,
    instruments: Instruments = None,
    rates: Rates = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="data.KEY=VALUE", help="Changes how the bars are read. Repeatable.")
    ] = None,
    instrument: Instrument = None,
    timezone: Timezone = None,
    end: End = None,
    backend: Backend = "auto",
) -> None:
    """Score a run's standing policy on new bars, then refit it. The earlier policies are kept."""
    from foxhunt_jax.evaluation.forward.sentences import remarks
    from foxhunt_jax.section import difference

    trained = fx.Run(run)
    as_trained = trained.config.override({"data": trained.config.data.model_dump(exclude={"end"})})
    config = make_config(as_trained, settings, instrument, timezone, None, end)
    if change := difference(as_trained.model_dump(exclude={"data"}), config.model_dump(exclude={"data"})):
        raise InputError(f"An update keeps the run's config, and this would change it: {change}. Train a new run.")

    bars = read_for_run(InputFiles(files, others, instruments, rates), config, trained)
    record = trained.update(bars, fills=fills, backend=backend).forward
    if record is not None:
        for remark in remarks(record):
            echo(f"{MARKS[remark.is_sound]:<6}{remark.sentence}")
    echo(f"{MARKS[None]:<6}Policy {trained.policy_number} {_what_it_trades_on(trained)}")
    _show_standing(trained)


def revert(
    run: Annotated[Path, Argument(metavar="DIR", help="A run that has been updated.")],
    to: Annotated[int | None, Option(metavar="N", help="The policy's number; 0 is the one that train fitted.")] = None,
) -> None:
    """Go back to the policy before the standing one, or to any other that the run has."""
    _show_standing(fx.Run(run).revert(to))


def _what_it_trades_on(run: "fx.Run") -> str:
    from foxhunt_jax.features.panel.inputs import family_of
    from foxhunt_jax.training.scoring.explain import explain_final

    if run.is_portfolio:
        families = dict.fromkeys(map(family_of, run.portfolio.features))
        return f"trades on a signal that it computes from these features: {', '.join(families)}."
    return explain_final(run.config, run.extensions, run.final_state).description


def _show_standing(run: "fx.Run") -> None:
    last = run.data["last_timestamp"][:16].replace("T", " ")
    echo(f"Policy {run.policy_number} stands. It was fitted on the bars up to {last} UTC.")
    echo(f"The report is {run.path / 'report.html'}")
