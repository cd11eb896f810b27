"""64 small trials side by side, against one alone, warm. Each trains, and trades its validation bars twice."""

import tempfile
from collections.abc import Iterator

import numpy as np
from timing import Row, print_table, seconds

import foxhunt_jax as fx
from foxhunt_jax.backend import prepare_backend
from foxhunt_jax.training.problem import count_updates, make_params
from foxhunt_jax.training.search.trials import daily_pnl, make_trial_data
from foxhunt_jax.training.search.tune import first_fold

BARS = 50_000
TRIALS = 64
CONFIG = fx.Config.load("smoketest", {"data.feature_columns": ["signal", "decoy"], "train.total_steps": 500_000})


def training_seconds(bars: fx.Bars, backend: str, count: int) -> float:
    problem, fold = first_fold(bars, CONFIG, backend)
    data = make_trial_data(problem, fold, len(bars))
    trials = []
    for number, rate in enumerate(np.geomspace(3e-3, 1e-4, count)):
        values = {"ppo.learning_rate": rate, "experience.min_hold_bars": 2 + number % 19}
        trials.append(make_params(problem.config.override(values)))

    def train() -> list[np.ndarray]:
        return list(daily_pnl(problem, data, trials, count))

    if not np.isfinite(train()).all():
        raise AssertionError("A trial diverged.")
    return seconds(train, repeats=3)


def search_seconds(bars: fx.Bars, count: int) -> float:
    def search() -> None:
        with tempfile.TemporaryDirectory() as out:
            fx.tune(bars, CONFIG.override({"tune.side_by_side": count}), trials=count, out=out, progress=False)

    return seconds(search, repeats=3)


def rows() -> Iterator[Row]:
    """A ratio of 8 or more means that the 64 take at most 8 times as long as one."""
    bars = fx.load_bars(fx.named_market("signal", length=BARS).bars, "ES")
    steps = TRIALS * count_updates(CONFIG) * CONFIG.learner.lanes * CONFIG.learner.rollout_bars
    together = training_seconds(bars, "xla", TRIALS)
    for backend in (prepare_backend("auto"), "xla"):
        in_turn = TRIALS * training_seconds(bars, backend, 1)
        yield Row(f"{TRIALS} trials side by side", f"one at a time on {backend}", steps, together, in_turn)
    whole = search_seconds(bars, TRIALS)
    single = search_seconds(bars, 1)
    yield Row(f"`fx.tune` of {TRIALS} trials", f"{TRIALS} × `fx.tune` of one", steps, whole, TRIALS * single)


if __name__ == "__main__":
    print_table(rows())
