"""The whole job, on a synthetic market that has an edge to find."""

import dataclasses
from pathlib import Path

from foxhunt_jax.config import Config
from foxhunt_jax.market.synthetic import named_market
from foxhunt_jax.readers.load import load_bars
from foxhunt_jax.training.run import Run
from foxhunt_jax.training.walk_forward import train

BARS = 150_000
SETTINGS = {
    "data.feature_columns": ["signal", "decoy"],
    "train.folds": 2,
    "train.total_steps": 1_000_000,
    "train.checkpoints": 4,
}


def demo(out: str | Path = "runs/demo", *, backend: str = "auto", progress: bool = True) -> Run:
    """Trains on ES-like bars whose drift the column `signal` shows, while the column `decoy` means nothing."""
    bars = load_bars(named_market("signal", length=BARS).bars, "ES")
    bars = dataclasses.replace(bars, warnings=("These bars are synthetic, with a planted edge. No market pays this.",))
    return train(bars, Config.load("default", SETTINGS), out=out, backend=backend, progress=progress)
