"""The arguments and options that several commands share. Imports wait, so that `--help` is quick."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from foxhunt_jax.errors import InputError

if TYPE_CHECKING:
    from foxhunt_jax.config import Config
    from foxhunt_jax.readers.joined.other import Other
    from foxhunt_jax.training.run import Run

Files = Annotated[list[Path], Argument(metavar="BARS...", help="Files or folders of bars.", show_default=False)]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for the results.")]
Profile = Annotated[
    str | None,
    Option("--config", metavar="PROFILE|FILE.toml", help="default, smoketest, production, plain, portfolio or a file."),
]
Settings = Annotated[list[str] | None, Option("--set", metavar="SECTION.KEY=VALUE", help="Changes a key. Repeatable.")]
Instrument = Annotated[str | None, Option(help="The root symbol, such as ES, if the file does not say.")]
Timezone = Annotated[str | None, Option(help="The zone of times that carry none, such as America/New_York.")]
Start = Annotated[str | None, Option(help="The first date or time to keep.")]
End = Annotated[str | None, Option(help="The last date or time to keep.")]
With = Annotated[
    list[str] | None,
    Option(
        "--with",
        metavar="FILE[,KEY=VALUE...]",
        help="Another market's bars or a slower series, joined as features as of each close. Repeatable.",
    ),
]
Instruments = Annotated[
    Path | None, Option(metavar="FILE", help="A portfolio's specifications: class, currency, multiplier and costs.")
]
Rates = Annotated[
    Path | None, Option("--fx", metavar="FILE", help="A portfolio's exchange rates: date, currency, usd.")
]
Backend = Annotated[str, Option(help="auto, triton, pallas, numba or xla.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

_scaling_option = partial(Option, rich_help_panel="Several devices and hosts")
DevicesPerJob = Annotated[int, _scaling_option(help="How many devices divide the lanes of each seed and fold.")]
Coordinator = Annotated[
    str | None, _scaling_option(metavar="HOST:PORT|auto", help="Where process 0 listens. auto asks Slurm or Open MPI.")
]
Processes = Annotated[int | None, _scaling_option(help="How many processes run this command together.")]
ProcessId = Annotated[int | None, _scaling_option(help="Which of them this is, from 0.")]


def make_config(
    base: "Config | str",
    settings: list[str] | None,
    instrument: str | None,
    timezone: str | None,
    start: str | None,
    end: str | None,
) -> "Config":
    """`base` is a config, a profile or a file. The --set keys override it, and the named options override both."""
    from foxhunt_jax.config import Config

    config = base.override(settings or ()) if isinstance(base, Config) else Config.load(base, settings or ())
    if instrument and config.instrument.symbol not in (None, instrument.strip().upper()):
        raise InputError(f"--instrument is {instrument}, but the config is for {config.instrument.symbol}. Give one.")
    named = {"instrument.symbol": instrument, "data.timezone": timezone, "data.start": start, "data.end": end}
    return config.override({key: value for key, value in named.items() if value is not None})


def config_of(run: "Run", profile: str | None) -> "Config":
    """The run's config with the keys of `profile`. Changes are noted, since an old file could undo tuned values."""
    from foxhunt_jax.config import Config
    from foxhunt_jax.section import difference

    own = run.config_for_new_bars
    config = own.under(Config.load(profile or "default"))
    change = difference(own.model_dump(), config.model_dump())
    if change:
        echo(f"Note: {profile} changes the config of {run.path}: {change}.", err=True)
    return config


def parse_others(others: list[str] | None) -> list["Other"]:
    from foxhunt_jax.readers.joined.other import parse_other

    return [parse_other(text) for text in others or ()]
