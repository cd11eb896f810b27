"""Whole trainings on a portfolio that has no edge: python portfolio_mirrored.py BARS INSTRUMENTS FX [SEED...]

Each date's moves are mirrored at random, and costs are off. Look-ahead anywhere would show as a high Sharpe ratio.
"""

import sys
import tempfile

import numpy as np
from portfolio_calibration import mirrored

import foxhunt_jax as fx

CONFIG = fx.Config.load("portfolio", {"experience.initial_capital": 50_000_000, "train.folds": 2})

if __name__ == "__main__":
    panel = fx.load_panel(*sys.argv[1:4])
    for seed in map(int, sys.argv[4:] or range(40)):
        with tempfile.TemporaryDirectory() as out:
            run = fx.train(mirrored(panel, 0, np.random.default_rng(seed)), CONFIG, out=out, progress=False)
            print(f"seed {seed}: {run.summary['verdict']}, Sharpe ratio {run.summary['sharpe']:.2f}", flush=True)
