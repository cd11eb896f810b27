"""One small portfolio for the tests of every interface, so that they share its compiled code and its run."""

import functools

import pandas as pd

import foxhunt_jax as fx

SETTINGS = {
    "train.folds": 1,
    "train.checkpoints": 1,
    "train.eval_share": 0.2,
    "direct.updates": 20,
    "direct.members": 2,
    "direct.windows": 2,
}
CONFIG = fx.Config.load("portfolio", SETTINGS)
TABLES = fx.synthetic_portfolio(instruments=6, years=4.4, edge=2)
DATES = pd.DatetimeIndex(sorted(TABLES.bars["date"].unique()))
LAST_TRAINED = len(DATES) - 46


def bars_until(row, bars=TABLES.bars):
    return bars[bars["date"] <= DATES[row]]


def panel_until(row, bars=TABLES.bars):
    return fx.load_panel(bars_until(row, bars), TABLES.instruments, TABLES.fx)


@functools.cache
def trained_run(session_folder):
    return fx.train(panel_until(LAST_TRAINED), CONFIG, out=session_folder / "portfolio-run", progress=False)
