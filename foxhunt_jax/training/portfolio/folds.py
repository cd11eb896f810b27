"""A portfolio's folds. They are cut by date, so every instrument's evaluation begins together."""

import itertools

import numpy as np

from foxhunt_jax.errors import InputError
from foxhunt_jax.policy.portfolio import Observations
from foxhunt_jax.training.config import TrainConfig
from foxhunt_jax.training.folds import LEAST_WINDOW, Fold, first_row_from


def make_panel_folds(seen: Observations, least_rows: int, config: TrainConfig) -> list[Fold]:
    """There are no validation rows. Training reads no move past its last row, so no gap is needed either."""
    panel = seen.panel
    if not seen.risk.is_live.any():
        raise InputError("No instrument has more bars than portfolio.warmup_bars. Give more bars, or lower that key.")
    first = seen.risk.first_live_row
    if config.eval_start is None:
        key = "train.eval_share"
        first_eval = len(panel) - int(len(panel) * config.eval_share)
    else:
        key = "train.eval_start"
        first_eval = first_row_from(panel.time, config.eval_start)

    if first_eval - first < least_rows:
        raise InputError(
            f"After the warm-up, {max(first_eval - first, 0):,} rows come before the evaluation, and training needs "
            f"{least_rows:,}. Give earlier bars, or begin the evaluation later with {key}."
        )
    if len(panel) - first_eval < LEAST_WINDOW * config.folds:
        raise InputError(
            f"{len(panel) - first_eval:,} rows are left to evaluate, too few for {config.folds} folds. Lower "
            f"train.folds, or begin the evaluation earlier with {key}."
        )
    edges = np.linspace(first_eval, len(panel), config.folds + 1).astype(int).tolist()
    return [
        Fold(
            train=range(start - (first_eval - first) if config.window == "rolling" else first, start),
            validation=range(0),
            eval=range(start, stop),
        )
        for start, stop in itertools.pairwise(edges)
    ]
