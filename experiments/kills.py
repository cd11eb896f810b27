"""Kills `train` and `tune` at random moments, runs the same command again, and compares with an unbroken run.

python kills.py [--kills 12] [--backend auto] [--workers 1] [--seed 0] [CASE ...]

A case's kills fall on one folder, one after another, until its command gets to the end. Then a new folder is begun.
"""

import argparse
import collections
import contextlib
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import foxhunt_jax as fx
from foxhunt_jax.storage import checkpoints

SMALL = "--instrument ES --config smoketest --set data.feature_columns=signal,decoy"
TRAIN = "train --set train.checkpoints=4"
DQN = f"{TRAIN} --set train.agent=dqn --set dqn.use_per=true --set train.warm_start=true"
CASES = {
    "ppo-frozen": TRAIN,
    "ppo-online": f"{TRAIN} --set eval.mode=online",
    "dqn-frozen": DQN,
    "dqn-online": f"{DQN} --set eval.mode=online",
    "tune": "tune --trials 16 --set tune.startup_trials=3 --set tune.side_by_side=1",
}


class Aim(NamedTuple):
    """A kill comes up to `seconds` after one of the first few changes to the files that match `pattern`."""

    pattern: str
    changes: int
    seconds: float


AIMS = {
    "train": [
        Aim("checkpoints/*/*.draft/*.orbax-checkpoint-tmp*", 3, 0.05),  # while Orbax gathers the arrays
        Aim("train_diag.jsonl", 12, 0.1),
        Aim("checkpoints/*/*.draft/*/ocdbt.process_0/d/*", 3, 0.02),  # from their first bytes to our rename
        Aim(".[ert][!u]*.*.[0-9]*", 5, 0.001),  # a result's draft
    ],
    "tune": [
        Aim("study.journal", 4, 0.001),
        Aim(".locks/*", 4, 0.2),
        Aim("study.journal", 4, 0.2),
        Aim("*trials.csv*", 1, 0.002),
    ],
}
AT_THE_START = Aim("*", 3, 0.01)


def command_for(case: str, bars: Path, backend: str) -> list[str]:
    verb, *options = CASES[case].split()
    return [sys.executable, "-m", "foxhunt_jax", verb, str(bars), *SMALL.split(), *options, "--backend", backend]


def look(out: Path, pattern: str) -> set[tuple[Path, int]]:
    seen = set()
    with contextlib.suppress(FileNotFoundError):  # a draft is soon gone
        seen.update((path, path.stat().st_size if path.is_file() else 0) for path in out.glob(pattern))
    return seen


def run(command: list[str], out: Path, aim: Aim | None = None, rng: random.Random | None = None) -> bool:
    """Whether the command was killed. If not, it has finished."""
    with tempfile.TemporaryFile("w+") as said:
        with subprocess.Popen([*command, "--out", str(out)], stdout=said, stderr=said) as process:
            if aim and rng:
                seen, left = look(out, aim.pattern), rng.randint(1, aim.changes)
                while left and process.poll() is None:
                    time.sleep(0.001)
                    left, seen = left - bool((now := look(out, aim.pattern)) - seen), seen | now
                time.sleep(rng.uniform(0, aim.seconds))
                process.kill()
        said.seek(0)
        if "damaged" in (text := said.read()) or process.returncode not in (0, -signal.SIGKILL):
            raise RuntimeError(f"{' '.join(command)} ended with {process.returncode}:\n{text}")
    return process.returncode != 0


def drafts(out: Path) -> set[tuple[Path, int]]:
    """With their times, since a checkpoint's draft has the same name when it is tried again."""
    return {(path, path.stat().st_mtime_ns) for path in [*out.glob("checkpoints/*/*.draft"), *out.glob(".*.*.[0-9]*")]}


def where_it_fell(out: Path, earlier_drafts: set[tuple[Path, int]]) -> str:
    """As far as the folder shows."""
    if new := drafts(out) - earlier_drafts:
        return (
            "inside a checkpoint" if any(path.suffix == ".draft" for path, _ in new) else "inside the writing of a file"
        )
    if any(out.glob("*_summary.json")):
        return "after the results"
    if any((out / name).exists() for name in ("eval_diag.jsonl", "trials.csv")):
        return "among the results"
    return "in training" if any((out / name).exists() for name in ("train_diag.jsonl", ".locks/0")) else "at the start"


def logged_rows(out: Path) -> list[tuple[int, int]]:
    lines = [line for path in out.glob("train_diag.jsonl") for line in path.read_text().split("\n")[:-1]]
    return [(row["fold"], row["steps"]) for row in map(json.loads, lines)]


def contents(out: Path) -> dict[str, object]:
    """Every result, and each job's newest checkpoint. Optuna's journal has times in it, so its trials are counted."""
    found: dict[str, object] = {path.name: path.read_bytes() for path in out.glob("[!.]*.*")}
    if journal := found.pop("study.journal", None):
        found["stored trials"] = sum("user_attrs" in json.loads(line) for line in journal.splitlines())
    if jobs := sorted(out.glob("checkpoints/*")):
        saved = [checkpoints.load_latest(job) for job in jobs]
        found["weights and optimisers"] = [{name: x.tobytes() for name, x in each.items()} for each in saved]
    return found


def differing(out: Path, whole: Path) -> set[str]:
    ours, theirs = contents(out), contents(whole)
    return {name for name in ours.keys() | theirs.keys() if ours.get(name) != theirs.get(name)}


def kill_and_resume(command: list[str], out: Path, aims: list[Aim], rng: random.Random) -> Iterator[str]:
    """Yields where each kill fell, and leaves the folder finished."""
    for aim in aims:
        earlier = drafts(out)
        if not run(command, out, aim, rng):
            return
        yield where_it_fell(out, earlier)
        if len(rows := logged_rows(out)) != len(set(rows)):
            raise RuntimeError(f"{out} has a log row twice.")
    run(command, out)


def try_case(case: str, bars: Path, kills: int, backend: str, seed: int) -> bool:
    command, rng, root = command_for(case, bars, backend), random.Random(f"{seed}{case}"), bars.parent / case
    run(command, whole := root / "unbroken")
    fell, unequal, aims = collections.Counter[str](), set[str](), AIMS[CASES[case].split()[0]]
    for number in itertools.takewhile(lambda _: fell.total() < kills, itertools.count()):
        plan = [AT_THE_START] * (number % 2) + aims
        fell.update(kill_and_resume(command, out := root / str(number), plan[: kills - fell.total()], rng))
        unequal |= differing(out, whole)
    lines = [
        f"{case}, {json.loads((whole / 'run.json').read_text())['ran_on'][0]}",
        f"  {fell.total()} kills: {', '.join(f'{count} {where}' for where, count in fell.most_common())}",
        f"  equal, bit for bit: {', '.join(sorted(contents(whole).keys() - unequal)) or 'nothing'}",
    ]
    if unequal:
        print(*lines, f"  DIFFERENT: {', '.join(sorted(unequal))}", sep="\n", flush=True)
        run(command, again := root / "unbroken-again")
        lines = [f"{case}: two unbroken runs differ in {', '.join(sorted(differing(again, whole))) or 'nothing'}"]
    print(*lines, sep="\n", flush=True)
    return not unequal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--kills", type=int, default=12, help="for each case")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--workers", type=int, default=1, help="cases at a time")
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the workers share a GPU
    with tempfile.TemporaryDirectory() as root, ThreadPoolExecutor(asked.workers) as pool:
        fx.named_market("signal", length=20_000).bars.to_parquet(bars := Path(root, "es.parquet"))
        results = pool.map(
            lambda case: try_case(case, bars, asked.kills, asked.backend, asked.seed), asked.cases or CASES
        )
        sys.exit(not all(list(results)))


if __name__ == "__main__":
    main()
