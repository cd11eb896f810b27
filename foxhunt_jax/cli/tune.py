"""`foxhunt tune`."""

from typing import TYPE_CHECKING, Annotated

import typer

import foxhunt_jax as fx
from foxhunt_jax.cli.options import (
    Backend,
    End,
    Files,
    Instrument,
    Out,
    Profile,
    Settings,
    Start,
    Timezone,
    make_config,
    read_bars,
)

if TYPE_CHECKING:
    from foxhunt_jax.training.search.result import Search


def tune(
    files: Files,
    out: Out,
    trials: Annotated[int, typer.Option(metavar="N", help="How many trials the search is to hold in the end.")],
    profile: Profile = None,
    settings: Settings = None,
    instrument: Instrument = None,
    timezone: Timezone = None,
    start: Start = None,
    end: End = None,
    backend: Backend = "auto",
) -> None:
    """Search hyperparameters on validation bars, and write best.toml. The same command resumes."""
    config = make_config(profile or "default", settings, instrument, timezone, start, end)
    typer.echo(_describe(fx.tune(read_bars(files, config), config, trials=trials, out=out, backend=backend)))


def _describe(search: "Search") -> str:
    from foxhunt_jax.evaluation.wording import counted, dollars, percent

    summary, chance = search.summary, search.summary["overfitting_probability"]
    states = ", ".join(f"{count} {state}" for state, count in summary["states"].items())
    lines = [
        f"{counted(summary['trials'], 'trial')} on {summary['backend']}: {states}.",
        f"The best, trial {search.best_trial}, made {dollars(summary['best_validation_pnl_usd'])} in "
        f"{counted(summary['validation_days'], 'validation day')}. It was picked for that, so expect less.",
        *(f"  {key} = {value!r}" for key, value in summary["best_values"].items()),
        "There are too few days or complete trials to tell the chance of overfitting."
        if chance is None
        else f"The chance that the best trial is no better than the median on other days is {percent(chance)}.",
        f"\nFor a verdict, train on the same bars with --config {search.path / 'best.toml'}",
    ]
    return "\n".join(lines)
