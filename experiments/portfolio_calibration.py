"""How often does a portfolio's verdict say `edge` where there is none, and where there is one?

python experiments/portfolio_calibration.py [cases for each row] [BARS INSTRUMENTS FX]

Each date's moves are mirrored at random, all instruments together. That keeps volatilities, tails and correlations, and
leaves nothing to predict. With the three files, the markets are stretches of them; without, they are synthetic.
"""

import dataclasses
import sys
from collections.abc import Callable

import numpy as np
import pandas as pd

from foxhunt_jax.config import Config
from foxhunt_jax.env.account.ledger import book
from foxhunt_jax.evaluation.portfolio.analysis import PortfolioSegment
from foxhunt_jax.evaluation.portfolio.study import PortfolioStudy
from foxhunt_jax.features.panel.volatility import bar_volatility, daily_volatility_usd
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.market.synthetic_portfolio import synthetic_portfolio
from foxhunt_jax.readers.panel.load import load_panel

INSTRUMENTS = 12
ROWS = (800, 1600, 2600)
WARMUP = 260
DRIFTS = {"level": 0.0, "rising": 0.05}  # of a day's volatility; rising, each market alone has a Sharpe ratio of 0.8
RISK_USD = 200_000  # a day, in each instrument
CONFIG = Config.load("plain", {"experience.initial_capital": 1e9, "portfolio.margin_in_daily_moves": 0})
Strategy = Callable[[Panel, np.random.Generator], np.ndarray]


def stretch(panel: Panel, rng: np.random.Generator) -> Panel:
    """Some rows of some instruments, which need not all have begun."""
    rows = int(rng.choice(ROWS)) + WARMUP
    start = int(rng.integers(len(panel) - rows))
    panel = panel[start : start + rows]
    symbols = np.array(panel.symbols)[panel.has_bar.sum(axis=0) > WARMUP]
    return panel.select(list(rng.permutation(symbols)[:INSTRUMENTS]))


def mirrored(panel: Panel, drift: float, rng: np.random.Generator) -> Panel:
    """With no costs, which would hide a false alarm."""
    signs = rng.choice([-1, 1], (len(panel), 1))
    rise = np.nan_to_num(drift * bar_volatility(panel) * panel.has_bar)
    close = (signs * panel.move + np.rint(rise).astype(np.int64)).cumsum(axis=0)
    free = tuple(dataclasses.replace(each, commission=0, half_spread=0) for each in panel.specifications)
    return dataclasses.replace(panel, specifications=free, open=close, high=close, low=close, close=close)


def long_or_short(panel: Panel, rng: np.random.Generator) -> np.ndarray:
    """All instruments take the same side, so their bets are as correlated as can be."""
    reverses = rng.random((len(panel), 1)) < 1 / rng.uniform(5, 100)
    return 1 - 2 * (reverses.cumsum(axis=0) % 2)


def trend(panel: Panel, rng: np.random.Generator) -> np.ndarray:
    fast = int(rng.choice([8, 16, 32, 64]))
    close = pd.DataFrame(panel.close)
    return np.sign(close.ewm(span=fast).mean() - close.ewm(span=4 * fast).mean()).to_numpy()


def long_trend(panel: Panel, rng: np.random.Generator) -> np.ndarray:
    return trend(panel, rng).clip(min=0)


def long_dips(panel: Panel, rng: np.random.Generator) -> np.ndarray:
    return (-trend(panel, rng)).clip(min=0)


def long_only(panel: Panel, rng: np.random.Generator) -> np.ndarray:
    """With weights that wander, or it would have too few trades to be judged."""
    return np.repeat(rng.random((len(panel) // 50 + 1, len(panel.symbols))) < 0.9, 50, axis=0)[: len(panel)]


def has_edge(panel: Panel, risk: np.ndarray) -> bool:
    contracts = np.nan_to_num(RISK_USD * risk / daily_volatility_usd(panel)).clip(-50_000, 50_000)
    requests = contracts.round().astype(np.int32)[WARMUP:]
    booked = book(panel[WARMUP:], requests, CONFIG.experience, CONFIG.portfolio, "auto")
    segment = PortfolioSegment(0, 0, range(WARMUP, len(panel)), booked)
    return PortfolioStudy(panel, [segment], CONFIG).verdict.answer == "edge"


def false_alarms(history: Panel, strategy: Strategy, drift: float, seeds: range) -> int:
    count = 0
    for seed in seeds:
        rng = np.random.default_rng(seed)
        panel = mirrored(stretch(history, rng), drift, rng)
        count += has_edge(panel, strategy(panel, rng))
    return count


def edges_found(cases: int) -> int:
    panels = (load_panel(*synthetic_portfolio(seed, INSTRUMENTS, years=8)) for seed in range(cases))
    return sum(has_edge(panel, trend(panel, np.random.default_rng(seed))) for seed, panel in enumerate(panels))


def main(cases: int, files: list[str]) -> None:
    history = load_panel(*(files or synthetic_portfolio(instruments=24, years=30, edge=0)))
    print("| strategy with no edge | " + " | ".join(f"called `edge`, {name} market" for name in DRIFTS) + " |")
    for row, strategy in enumerate((long_or_short, trend, long_trend, long_dips, long_only)):
        seeds = range(row * cases, (row + 1) * cases)
        counts = [f"{false_alarms(history, strategy, drift, seeds)} of {cases}" for drift in DRIFTS.values()]
        print(f"| {strategy.__name__} | {' | '.join(counts)} |", flush=True)
    print(f"A trend that is there was called `edge` in {edges_found(cases)} of {cases}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20, sys.argv[2:])
