"""`train_diag.jsonl` and `eval_diag.jsonl`."""

from pathlib import Path

import numpy as np
import pandas as pd

from foxhunt_jax.evaluation import files
from foxhunt_jax.training.evaluate import Evaluation, pnl_by_step
from foxhunt_jax.training.job import Job
from foxhunt_jax.training.problem import Problem

DENSE_STEPS = 1000  # the first evaluation steps all have a row, and the rest share about as many


def train_rows(job: Job, log: dict[str, np.ndarray]) -> pd.DataFrame:
    table = pd.DataFrame({"fold": job.number, "seed": job.seed, "steps": log["steps"]} | dict(sorted(log.items())))
    return table.astype({"steps": int, "skipped_updates": int})


def eval_rows(problem: Problem, job: Job, evaluation: Evaluation) -> pd.DataFrame:
    pnl = pnl_by_step(problem, evaluation)
    columns = evaluation.scales._asdict() | {"kelly_cap": evaluation.decisions.kelly_cap, "pnl_usd": pnl}
    steps = np.arange(len(pnl))
    steps = steps[(steps < DENSE_STEPS) | (steps % (len(pnl) // DENSE_STEPS + 1) == 0) | (steps == steps[-1])]
    return pd.DataFrame(
        {"fold": job.number, "seed": job.seed, "step": steps} | {k: x[steps] for k, x in columns.items()}
    )


def write_log(path: Path, tables: list[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(tables, ignore_index=True)
    files.write_text(path, table.to_json(orient="records", lines=True))
    return table
