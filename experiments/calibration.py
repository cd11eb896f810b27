"""How often does the verdict say `edge` where there is none, and where there is one?

python experiments/calibration.py [cases for each row] [FILE...]

Each FILE is of real one-minute bars, on stretches of which look-ahead is tested too.
"""

import sys
from collections.abc import Callable

import flawed_bars
import leaks
import numpy as np
import pandas as pd

import foxhunt_jax as fx
from foxhunt_jax.evaluation.analysis import Segment
from foxhunt_jax.evaluation.checks.baselines import moving_average_cross, random_sides
from foxhunt_jax.evaluation.study import Study

LENGTHS = (15_000, 24_000, 48_000)  # one-minute bars: 11, 17 and 34 trading days
DRIFTS = {"level": 0.0, "rising": 0.1}  # ticks a bar; rising, buying and holding has a Sharpe ratio of 17
SEARCHED = 1000
# The capital is so large that no account is ruined, and so stops trading.
FREE = fx.Config.load(
    "plain", {"instrument.commission": 0, "instrument.slippage_ticks": 0, "experience.initial_capital": 1e7}
)
Strategy = Callable[[fx.Bars, np.random.Generator], np.ndarray]


def noise(seed: int, drift: float) -> fx.Bars:
    frame = fx.named_market("noise", seed, LENGTHS[seed % len(LENGTHS)]).bars
    rise = 0.25 * np.cumsum(np.random.default_rng([seed, 1]).random(len(frame)) < drift)
    return fx.load_bars(frame.assign(**frame[["open", "high", "low", "close"]].add(rise, axis=0)), instrument="ES")


def long_or_short(bars: fx.Bars, rng: np.random.Generator) -> np.ndarray:
    return random_sides(len(bars), rng.uniform(10, 200), rng)


def long_or_flat(bars: fx.Bars, rng: np.random.Generator) -> np.ndarray:
    return long_or_short(bars, rng).clip(min=0)


def trend(bars: fx.Bars, rng: np.random.Generator) -> np.ndarray:
    fast = int(rng.integers(3, 40))
    return moving_average_cross(bars.close, fast, 4 * fast)


def long_trend(bars: fx.Bars, rng: np.random.Generator) -> np.ndarray:
    return trend(bars, rng).clip(min=0)


def long_dips(bars: fx.Bars, rng: np.random.Generator) -> np.ndarray:
    return (-trend(bars, rng)).clip(min=0)


def has_edge(bars: fx.Bars, positions: object, config: fx.Config) -> bool:
    return fx.backtest(bars, positions, config).study.verdict.answer == "edge"


def edgeless(strategy: Strategy, drift: float, seed: int) -> dict[str, bool]:
    bars = noise(seed, drift)
    return {strategy.__name__: has_edge(bars, strategy(bars, np.random.default_rng([seed, 2])), FREE)}


def best_of_many(drift: float, seed: int) -> dict[str, bool]:
    """Half of the strategies are long or flat, which a rising market favours."""
    bars, rng = noise(seed, drift), np.random.default_rng([seed, 2])
    pool = np.array([make(bars, rng) for make in (long_or_short, long_or_flat) * (SEARCHED // 2)], np.int8)
    best = pool[fx.sweep(bars, pool.T, FREE)["sharpe"].argmax()]
    return {
        "best of 1,000": has_edge(bars, best, FREE.override({"eval.trials": SEARCHED})),
        "best of 1,000, undeclared": has_edge(bars, best, FREE),
    }


def walk_forward(drift: float, seed: int) -> dict[str, bool]:
    """Three seeds that follow like trends, over three folds, under the default limits."""
    bars, rng = noise(seed, drift), np.random.default_rng([seed, 2])
    config = fx.Config(instrument=FREE.instrument).override({"eval.null_shifts": 399})
    by_seed, size = [4 * long_trend(bars, rng) for _ in range(3)], len(bars) // 3
    cuts = [slice(fold * size, (fold + 1) * size) for fold in range(3)]
    segments = [
        Segment(fold, number, fx.backtest(bars[cut], positions[cut], config))
        for fold, cut in enumerate(cuts)
        for number, positions in enumerate(by_seed)
    ]
    return {"3 folds of 3 seeds": Study(segments, config).verdict.answer == "edge"}


def reference(name: str, length: int, seed: int) -> dict[str, bool]:
    """With the usual costs."""
    market = fx.named_market(name, seed, length)
    bars = fx.load_bars(market.bars, instrument="ES")
    return {f"{length:,} bars": has_edge(bars, market.reference, fx.Config.load("plain"))}


def flawed(family: Callable[[np.random.Generator], flawed_bars.Case], seed: int) -> dict[str, bool]:
    """With the usual costs. Bars that the reader refuses get no verdict at all."""
    try:
        bars, positions = family(np.random.default_rng([seed, 3]))
    except fx.InputError:
        return {family.__name__: False, "  of which refused": True}
    config = fx.Config.load("plain", {"experience.initial_capital": 1e7, "eval.null_shifts": 399})
    return {family.__name__: has_edge(bars, positions, config), "  of which refused": False}


def report(market: str, outcomes: list[dict[str, bool]]) -> None:
    for name, edges in pd.DataFrame(outcomes).items():
        print(f"{market:10} {name:26} {edges.sum():4} of {len(edges):4}  {edges.mean():6.1%}", flush=True)


def main(cases: int = 100, *files: str) -> None:
    seeds = iter(range(10**9))
    for market, drift in DRIFTS.items():
        for strategy in (long_or_short, long_or_flat, trend, long_trend, long_dips):
            report(market, [edgeless(strategy, drift, next(seeds)) for _ in range(cases)])
        report(market, [best_of_many(drift, next(seeds)) for _ in range(cases // 2)])
    for market, drift in DRIFTS.items():
        report(market, [walk_forward(drift, next(seeds)) for _ in range(cases)])
    for name in ("signal", "reversion", "faint"):
        for length in (24_000, 80_000):
            report(name, [reference(name, length, seed) for seed in range(cases // 5)])
    for family in flawed_bars.FAMILIES:
        report("flawed", [flawed(family, seed) for seed in range(cases)])
    leaks.report(cases, files)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:])
