"""The whole job, on a synthetic market that has an edge to find."""

import dataclasses
from pathlib import Path

from foxhunt_jax.config import Config
from foxhunt_jax.market.synthetic import named_market
from foxhunt_jax.market.synthetic_portfolio import synthetic_portfolio
from foxhunt_jax.readers.load import load_bars
from foxhunt_jax.readers.panel.load import load_panel
from foxhunt_jax.storage.files import write_csv
from foxhunt_jax.training.run import Run
from foxhunt_jax.training.walk_forward import train

BARS = 150_000
SETTINGS = {
    "data.feature_columns": ["signal", "decoy"],
    "train.folds": 2,
    "train.total_steps": 1_000_000,
    "train.checkpoints": 4,
}
PORTFOLIO_SETTINGS = {"train.folds": 2, "train.checkpoints": 2, "direct.members": 4, "direct.updates": 100}
WARNINGS = ("These bars are synthetic, with a planted edge. No market pays this.",)


def demo(
    out: str | Path | None = None, *, portfolio: bool = False, backend: str = "auto", progress: bool = True
) -> Run:
    """Trains on ES-like bars whose drift the column `signal` shows, while the column `decoy` means nothing.

    With `portfolio` it trains on 12 daily futures that trend and pay carry, and leaves their `bars.csv`,
    `instruments.csv` and `fx.csv` in the run's folder. That is runs/demo or runs/demo-portfolio, unless `out` is given.
    """
    if portfolio:
        return _portfolio_demo(Path(out or "runs/demo-portfolio"), backend, progress)
    bars = dataclasses.replace(load_bars(named_market("signal", length=BARS).bars, "ES"), warnings=WARNINGS)
    return train(bars, Config.load("default", SETTINGS), out=out or "runs/demo", backend=backend, progress=progress)


def _portfolio_demo(out: Path, backend: str, progress: bool) -> Run:
    tables = synthetic_portfolio(edge=1.5)
    panel = dataclasses.replace(load_panel(*tables), warnings=WARNINGS)
    run = train(panel, Config.load("portfolio", PORTFOLIO_SETTINGS), out=out, backend=backend, progress=progress)
    for name, table in tables._asdict().items():  # only now, since a run begins in an empty folder
        write_csv(out / f"{name}.csv", table)
    return run
