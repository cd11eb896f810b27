"""Hyperparameter search on the bars before the first evaluation bar, by any number of workers."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import filelock
import jax
import optuna

from foxhunt_jax.config import Config, as_config
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.storage import files, folder
from foxhunt_jax.training import memory
from foxhunt_jax.training.console import progress_bars
from foxhunt_jax.training.extensions import NO_EXTENSIONS, Extensions
from foxhunt_jax.training.folds import Fold, make_folds
from foxhunt_jax.training.problem import Problem, blank_state, check_no_leaks, check_read_with, make_problem
from foxhunt_jax.training.search.journal import open_study, stored_trials
from foxhunt_jax.training.search.result import Search
from foxhunt_jax.training.search.rounds import play_round
from foxhunt_jax.training.search.space import distributions
from foxhunt_jax.training.search.trials import Bench, make_bench

GPU_WIDTH = 16
MOST_TRIALS = 100_000


def tune(
    bars: Bars,
    config: Config | str | Path = "default",
    *,
    trials: int,
    out: str | Path,
    backend: str = "auto",
    progress: bool = True,
    extensions: Extensions = NO_EXTENSIONS,
) -> Search:
    """Searches `config.tune.space` until the folder `out` holds `trials` trials, and writes `best.toml` there.

    The same call again resumes it, and the same call in other processes shares the work.
    """
    if not 1 <= trials <= MOST_TRIALS:
        raise InputError(f"A search cannot have {trials:,} trials. Ask for at least 1 and at most {MOST_TRIALS:,}.")
    out = Path(out)
    problem, fold = first_fold(bars, folder.config_to_go_on(out, as_config(config)), backend, extensions)
    config, width = problem.config, min(_width(problem.config), trials)
    distributions(config)  # so that a bad space is refused before the folder is made
    check_no_leaks(problem)
    memory.check_state_fits(problem.params.agent, blank_state(config, extensions), width)
    folder.join(out, problem.bars, config, "tune", extensions.record)
    used = problem.terms.backend if width == 1 else "xla"
    folder.note_machine(out, used)
    with _quiet_optuna(), memory.within_memory(problem.params.agent, width), progress_bars(progress) as shown:
        study, task = open_study(out), shown.add_task(f"Search on {used}", total=trials)
        bench = make_bench(problem, fold, len(bars))

        def play(numbers: range) -> None:
            _store_round(study, bench, numbers, width, partial(shown.advance, task))
            shown.update(task, completed=len(stored_trials(study)))

        _take_turns([range(first, min(first + width, trials)) for first in range(0, trials, width)], out, play)
    with files.lock(out / ".lock"):
        search = Search(out, config, stored_trials(study), fold.times(problem.bars), used)
        search.save()
        folder.drop_drafts(out)
    return search


def first_fold(
    bars: Bars, config: Config, backend: str, extensions: Extensions = NO_EXTENSIONS
) -> tuple[Problem, Fold]:
    """The first fold of `train`, with its evaluation bars and all after them cut off."""
    check_read_with(bars, config)
    first_bar = make_problem(bars, config, backend, extensions).first_bar
    fold = make_folds(len(bars), first_bar, config.learner.rollout_bars, config.train)[0]
    return make_problem(bars[: fold.validation.stop], config, backend, extensions), fold._replace(eval=range(0))


def _width(config: Config) -> int:
    if config.tune.side_by_side != "auto":
        return config.tune.side_by_side
    return 1 if jax.default_backend() == "cpu" else GPU_WIDTH


def _take_turns(rounds: list[range], out: Path, play: Callable[[range], None]) -> None:
    """Plays the rounds that no other worker holds. Then waits for each of the rest, in case its worker has died."""
    for blocking, numbers in itertools.product((False, True), rounds):
        lock = files.lock(out / ".locks" / str(numbers.start))
        with contextlib.suppress(filelock.Timeout), lock.acquire(blocking=blocking):
            play(numbers)


def _store_round(
    study: optuna.Study, bench: Bench, numbers: range, width: int, report: Callable[[float], None]
) -> None:
    if (stored := stored_trials(study)).keys() >= set(numbers):
        return
    played = play_round(bench, numbers, width, stored, report)
    study.add_trials(trial for trial in played if trial.number not in stored)


@contextlib.contextmanager
def _quiet_optuna() -> Iterator[None]:
    """It would announce every scratch study."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
