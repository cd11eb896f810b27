"""`train_diag.jsonl` and `eval_diag.jsonl`."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pandas as pd

from foxhunt_jax.errors import InputError
from foxhunt_jax.storage import files, folder
from foxhunt_jax.training.evaluate import Evaluation, pnl_by_step
from foxhunt_jax.training.job import Job, Log
from foxhunt_jax.training.problem import Problem

TRAIN_LOG, EVAL_LOG = "train_diag.jsonl", "eval_diag.jsonl"
DENSE_STEPS = 1000  # the first evaluation steps all have a row, and the rest share about as many


def train_rows(job: Job, log: Log) -> pd.DataFrame:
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
    files.write_text(path, _as_lines(table))
    return table


def _as_lines(table: pd.DataFrame) -> str:
    return table.to_json(orient="records", lines=True)


class LiveLog:
    """Appends the training log's rows as they come. A row that a crash makes a job train for again is there already.

    It is only for following a run. When that ends, the file is written again from the checkpoints, in order.
    """

    def __init__(self, run: Path) -> None:
        self._path, self._steps = run / TRAIN_LOG, dict[tuple[int, int], int]()
        with folder.briefly(run), contextlib.suppress(FileNotFoundError):
            folder.drop_torn_line(self._path)
            for line in self._path.read_bytes().splitlines():
                with contextlib.suppress(ValueError, KeyError):  # a damaged line must not keep a run from its end
                    row = json.loads(line)
                    self._steps[row["seed"], row["fold"]] = row["steps"]

    def add(self, job: Job, log: Log) -> None:
        if not (log and job.fold.eval):
            return
        is_new = log["steps"] > self._steps.get((job.seed, job.number), 0)
        if is_new.any():
            self._append(_as_lines(train_rows(job, {name: column[is_new] for name, column in log.items()})))
            self._steps[job.seed, job.number] = log["steps"][-1]

    def _append(self, lines: str) -> None:
        try:
            with folder.briefly(self._path.parent), self._path.open("a", encoding="utf-8") as file:
                file.write(lines)
        except OSError as error:
            raise InputError(
                f"{self._path} cannot be written: {error.strerror}. The last checkpoint is intact. "
                "Free some space, and run the same command again."
            ) from None
