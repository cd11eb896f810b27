"""Trains with each number of the config at each of its bounds: python bounds.py [KEY_PREFIX ...]

Each must give a result whose money adds up, or one clear refusal.
"""

import math
import sys
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import foxhunt_jax as fx
from foxhunt_jax.section import TINIEST

SMALL = {
    "data.feature_columns": ["signal", "decoy"],
    "inventory.penalty_usd": 1.0,
    "eval.mode": "online",
    "train.folds": 1,
    "train.total_steps": 8192,
    "train.checkpoints": 1,
    "dqn.batches": 2,
}
PPO = {"train.agent": "ppo"}
DQN = {"train.agent": "dqn"} | {f"dqn.{key}": True for key in ("iqn", "iql", "ensemble", "use_per")}
AGENTS = {"dqn": [DQN], "learner": [PPO, DQN]}
# Their upper ends only make more work, which a machine has the time and memory for or is refused.
TOO_LONG = [("train.total_steps", 10**12), ("train.seeds", 1024)]
SIZES = ("learner.lanes", "network.width", "network.blocks", "ppo.epochs", "ppo.minibatches", "dqn.capacity")


class Bound(NamedTuple):
    key: str
    inside: float  # the last value that the bound allows
    outside: float | None  # the first that it does not; None where the key has no such bound


def bounds() -> Iterator[Bound]:
    """The lower and then the upper end of every number, from the config's JSON schema."""
    for table, field in fx.Config.model_fields.items():
        for key, schema in type(field.default).model_json_schema()["properties"].items():
            for kind in schema.get("anyOf", [schema]):
                if kind.get("type") in ("integer", "number"):
                    yield _bound(f"{table}.{key}", kind, "minimum", "exclusiveMinimum", outward=-1)
                    yield _bound(f"{table}.{key}", kind, "maximum", "exclusiveMaximum", outward=1)


def _bound(key: str, schema: dict, inclusive: str, exclusive: str, outward: int) -> Bound:
    is_whole = schema["type"] == "integer"

    def neighbour(number: float, sign: int) -> float:
        return number + sign if is_whole else math.nextafter(number, sign * math.inf)

    if exclusive in schema:
        limit = schema[exclusive]
        return Bound(key, inside=neighbour(limit, -outward) if limit else TINIEST, outside=limit)
    if inclusive in schema:
        limit = schema[inclusive]
        return Bound(key, inside=limit, outside=neighbour(limit, outward))
    huge = 10**30 if is_whole else sys.float_info.max
    return Bound(key, inside=outward * huge, outside=None)


def cases() -> Iterator[tuple[str, dict]]:
    """A number that is traced takes each end alone. Those that compile anew take their ends together."""
    ends = list(bounds())
    for key, value, _ in ends:
        if is_compiled(key) or (key, value) in TOO_LONG or key.startswith("tune."):
            continue
        table = key.partition(".")[0]
        for agent in AGENTS.get(table, [PPO]):
            yield f"{key} = {value!r} ({agent['train.agent']})", agent | {key: value}
    least = {key: value for key, value, _ in ends[::2] if is_compiled(key)}
    least |= {"network.tower": "attention", "train.total_steps": 99}
    most = {key: value for key, value, _ in ends[1::2] if is_compiled(key) and key not in SIZES}
    most |= {"dqn.batches": 1, "dqn.batch_size": 8, "dqn.capacity": 8192}
    for agent in (PPO, DQN):
        yield f"least ({agent['train.agent']})", agent | least
        yield f"most ({agent['train.agent']})", agent | most


def is_compiled(key: str) -> bool:
    """Whether another value makes another program."""
    table, _, name = key.partition(".")
    is_whole = type(getattr(fx.Config(), table)).model_fields[name].annotation is int
    return key == "experience.exposure_levels" or (is_whole and table not in ("experience", "train", "eval"))


def outcome(bars: fx.Bars, settings: dict) -> str:
    with tempfile.TemporaryDirectory() as out:
        try:
            run = fx.train(bars, fx.Config.load("smoketest", SMALL | settings), out=out, progress=False)
        except fx.InputError as error:
            return f"refused: {error}"
        except Exception as error:
            return f"FAULT: {error!r}"
        return judge(run)


def judge(run: fx.Run) -> str:
    columns = [*run.train_diag.drop(columns="validation_pnl_usd").items(), *run.eval_diag.items()]
    if broken := [name for name, column in columns if not np.isfinite(column.astype(float)).all()]:
        return f"FAULT: not finite in the logs: {broken}"
    if skipped := run.train_diag["skipped_updates"].max():
        return f"FAULT: {skipped} updates were skipped"
    if round(run.trades["pnl_usd"].sum() - run.summary["total_pnl_usd"], 4) != 0:
        return "FAULT: the trades do not sum to the P&L"
    return "a result"


def main(*prefixes: str) -> None:
    bars = fx.load_bars(fx.named_market("signal", length=4000).bars, "ES")
    for name, settings in cases():
        if not prefixes or name.startswith(prefixes):
            print(f"{name}: {outcome(bars, settings)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
