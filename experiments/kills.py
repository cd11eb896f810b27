"""Kills `train` and `tune` at random moments, runs the same command again, and compares with an unbroken run.

python kills.py [--kills 12] [--backend auto] [--workers 1] [--seed 0] [CASE ...]

A case's kills fall on one folder, one after another, until its command gets to the end. Then a new folder is begun.
"""

import argparse
import collections
import contextlib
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
from functools import partial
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


class Trigger(NamedTuple):
    """A kill comes up to `seconds` after one of the first few changes to the files that match `pattern`."""

    pattern: str
    changes: int
    seconds: float


TRIGGERS = {
    "train": [
        Trigger("checkpoints/*/*.draft/*.orbax-checkpoint-tmp*", 3, 0.05),  # while Orbax gathers the arrays
        Trigger("train_diag.jsonl", 12, 0.1),
        Trigger("checkpoints/*/*.draft/*/ocdbt.process_0/d/*", 3, 0.02),  # from their first bytes to our rename
        Trigger(".[ert][!u]*.*.[0-9]*", 5, 0.001),  # a result's draft
    ],
    "tune": [
        Trigger("study.journal", 4, 0.001),
        Trigger(".locks/*", 4, 0.2),
        Trigger("study.journal", 4, 0.2),
        Trigger("*trials.csv*", 1, 0.002),
    ],
}
AT_THE_START = Trigger("*", 3, 0.01)


def command_for(case: str, bars: Path, backend: str) -> list[str]:
    verb, *options = CASES[case].split()
    return [sys.executable, "-m", "foxhunt_jax", verb, str(bars), *SMALL.split(), *options, "--backend", backend]


def files_and_sizes(out: Path, pattern: str) -> set[tuple[Path, int]]:
    found = set()
    with contextlib.suppress(FileNotFoundError):  # a draft is soon gone
        for path in out.glob(pattern):
            found.add((path, path.stat().st_size if path.is_file() else 0))
    return found


def kill_on(trigger: Trigger, process: subprocess.Popen, out: Path, rng: random.Random) -> None:
    seen = files_and_sizes(out, trigger.pattern)
    changes_left = rng.randint(1, trigger.changes)
    while changes_left and process.poll() is None:
        time.sleep(0.001)
        if new := files_and_sizes(out, trigger.pattern) - seen:
            changes_left -= 1
            seen |= new
    time.sleep(rng.uniform(0, trigger.seconds))
    process.kill()


def run(command: list[str], out: Path, trigger: Trigger | None = None, rng: random.Random | None = None) -> bool:
    """Whether the command was killed. If not, it has finished."""
    with tempfile.TemporaryFile("w+") as output:
        with subprocess.Popen([*command, "--out", str(out)], stdout=output, stderr=output) as process:
            if trigger and rng:
                kill_on(trigger, process, out, rng)
        output.seek(0)
        text = output.read()
    if "damaged" in text or process.returncode not in (0, -signal.SIGKILL):
        raise RuntimeError(f"{' '.join(command)} ended with {process.returncode}:\n{text}")
    return process.returncode != 0


def drafts(out: Path) -> set[tuple[Path, int]]:
    """With their times, since a checkpoint's draft has the same name when it is tried again."""
    paths = [*out.glob("checkpoints/*/*.draft"), *out.glob(".*.*.[0-9]*")]
    return {(path, path.stat().st_mtime_ns) for path in paths}


def phase_when_killed(out: Path, earlier_drafts: set[tuple[Path, int]]) -> str:
    """As far as the folder shows."""
    new_drafts = drafts(out) - earlier_drafts
    if any(path.suffix == ".draft" for path, _ in new_drafts):
        return "inside a checkpoint"
    if new_drafts:
        return "inside the writing of a file"
    if any(out.glob("*_summary.json")):
        return "after the results"
    if any((out / name).exists() for name in ("eval_diag.jsonl", "trials.csv")):
        return "among the results"
    if any((out / name).exists() for name in ("train_diag.jsonl", ".locks/0")):
        return "in training"
    return "at the start"


def logged_rows(out: Path) -> list[tuple[int, int]]:
    log = out / "train_diag.jsonl"
    if not log.exists():
        return []
    whole_lines = log.read_text().split("\n")[:-1]
    return [(row["fold"], row["steps"]) for row in map(json.loads, whole_lines)]


def contents(out: Path) -> dict[str, object]:
    """Every result, and each job's newest checkpoint. Optuna's journal has times in it, so its trials are counted."""
    found: dict[str, object] = {path.name: path.read_bytes() for path in out.glob("[!.]*.*")}
    if journal := found.pop("study.journal", None):
        found["stored trials"] = sum("user_attrs" in json.loads(line) for line in journal.splitlines())
    if jobs := sorted(out.glob("checkpoints/*")):
        saved = [checkpoints.load_latest(job) for job in jobs]
        found["weights and optimisers"] = [{name: x.tobytes() for name, x in arrays.items()} for arrays in saved]
    return found


def differing(out: Path, unbroken: Path) -> set[str]:
    ours = contents(out)
    theirs = contents(unbroken)
    return {name for name in ours.keys() | theirs.keys() if ours.get(name) != theirs.get(name)}


def kill_and_resume(command: list[str], out: Path, triggers: list[Trigger], rng: random.Random) -> Iterator[str]:
    """Yields the phase that each kill came in, and leaves the folder finished."""
    for trigger in triggers:
        earlier_drafts = drafts(out)
        if not run(command, out, trigger, rng):
            return
        yield phase_when_killed(out, earlier_drafts)
        rows = logged_rows(out)
        if len(rows) != len(set(rows)):
            raise RuntimeError(f"{out} has a log row twice.")
    run(command, out)


def try_case(case: str, bars: Path, kills: int, backend: str, seed: int) -> bool:
    """Whether every folder that was killed ends as the unbroken one does."""
    command = command_for(case, bars, backend)
    rng = random.Random(f"{seed}{case}")
    unbroken = bars.parent / case / "unbroken"
    run(command, unbroken)

    phases = collections.Counter[str]()
    unequal = set[str]()
    number = 0
    while phases.total() < kills:
        triggers = TRIGGERS[CASES[case].split()[0]]
        if number % 2:
            triggers = [AT_THE_START, *triggers]
        out = unbroken.with_name(str(number))
        phases.update(kill_and_resume(command, out, triggers[: kills - phases.total()], rng))
        unequal |= differing(out, unbroken)
        number += 1

    print(describe(case, unbroken, phases, unequal), flush=True)
    if unequal:
        again = unbroken.with_name("unbroken-again")
        run(command, again)
        print(f"{case}: two unbroken runs differ in {listed(differing(again, unbroken))}", flush=True)
    return not unequal


def describe(case: str, unbroken: Path, phases: collections.Counter[str], unequal: set[str]) -> str:
    machine = json.loads((unbroken / "run.json").read_text())["ran_on"][0]
    by_phase = ", ".join(f"{count} {phase}" for phase, count in phases.most_common())
    lines = [
        f"{case}, {machine}",
        f"  {phases.total()} kills: {by_phase}",
        f"  equal, bit for bit: {listed(contents(unbroken).keys() - unequal)}",
    ]
    if unequal:
        lines.append(f"  DIFFERENT: {listed(unequal)}")
    return "\n".join(lines)


def listed(names: set[str]) -> str:
    return ", ".join(sorted(names)) or "nothing"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--kills", type=int, default=12, help="for each case")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--workers", type=int, default=1, help="cases at a time")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the workers share a GPU
    with tempfile.TemporaryDirectory() as root, ThreadPoolExecutor(options.workers) as pool:
        bars = Path(root, "es.parquet")
        fx.named_market("signal", length=20_000).bars.to_parquet(bars)
        try_one = partial(try_case, bars=bars, kills=options.kills, backend=options.backend, seed=options.seed)
        passed = list(pool.map(try_one, options.cases or CASES))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
