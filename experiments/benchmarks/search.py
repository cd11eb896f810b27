"""64 small trials side by side, against one alone, warm. Each trains, and trades its validation bars twice."""

import tempfile
from collections.abc import Iterator

import numpy as np
from timing import Row, print_table, seconds

import foxhunt_jax as fx
from foxhunt_jax.training.problem import count_updates, make_params
from foxhunt_jax.training.search.trials import Bench, daily_pnl, make_bench
from foxhunt_jax.training.search.tune import first_fold

BARS, TRIALS = 50_000, 64
CONFIG = fx.Config.load("smoketest", {"data.feature_columns": ["signal", "decoy"], "train.total_steps": 500_000})


def bench_on(bars: fx.Bars, backend: str) -> Bench:
    return make_bench(*first_fold(bars, CONFIG, backend), len(bars))


def training_seconds(bench: Bench, count: int) -> float:
    values = (
        {"ppo.learning_rate": rate, "experience.min_hold_bars": 2 + i % 19}
        for i, rate in enumerate(np.geomspace(3e-3, 1e-4, count))
    )
    trials = [make_params(bench.problem.config.override(each)) for each in values]
    if not np.isfinite(list(daily_pnl(bench, trials, count))).all():
        raise AssertionError("A trial diverged.")
    return seconds(lambda: list(daily_pnl(bench, trials, count)), repeats=3)


def search_seconds(bars: fx.Bars, count: int) -> float:
    def search() -> None:
        with tempfile.TemporaryDirectory() as out:
            fx.tune(bars, CONFIG.override({"tune.side_by_side": count}), trials=count, out=out, progress=False)

    return seconds(search, repeats=3)


def rows() -> Iterator[Row]:
    """A ratio of 8 or more means that the 64 take at most 8 times as long as one."""
    bars = fx.load_bars(fx.named_market("signal", length=BARS).bars, "ES")
    fastest, xla = bench_on(bars, "auto"), bench_on(bars, "xla")
    steps = TRIALS * count_updates(CONFIG) * CONFIG.learner.lanes * CONFIG.learner.rollout_bars
    together = training_seconds(xla, TRIALS)
    for bench in (fastest, xla):
        against = f"one at a time on {bench.problem.terms.backend}"
        yield Row(f"{TRIALS} trials side by side", against, steps, together, TRIALS * training_seconds(bench, 1))
    whole, single = search_seconds(bars, TRIALS), search_seconds(bars, 1)
    yield Row(f"`fx.tune` of {TRIALS} trials", f"{TRIALS} × `fx.tune` of one", steps, whole, TRIALS * single)


if __name__ == "__main__":
    print_table(rows())
