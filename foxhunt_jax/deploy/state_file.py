"""A policy's state as JSON, in which every number comes back bit for bit."""

import hashlib
import json
from itertools import starmap
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from foxhunt_jax.data.clock import Exchange, index
from foxhunt_jax.data.features import empty_memory
from foxhunt_jax.data.instruments import Instrument
from foxhunt_jax.data.liquidity import Tape
from foxhunt_jax.deploy import migrations
from foxhunt_jax.deploy.books import BLANK_BOOKS, FLAT
from foxhunt_jax.deploy.catch_up import CatchUp, Report
from foxhunt_jax.deploy.chain import Chain
from foxhunt_jax.deploy.desk import Desk, Mark, Plan, State
from foxhunt_jax.deploy.jumps import Jumps
from foxhunt_jax.deploy.quotes import Quote
from foxhunt_jax.deploy.view import View
from foxhunt_jax.env.config import ExperienceConfig
from foxhunt_jax.env.market import Bar
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.files import write_text
from foxhunt_jax.training.greedy import BLANK_BAR, BLANK_CHOICE, BLANK_LEDGER

FORMAT = 2


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _listed(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(jax.device_get(tree))
    return {jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(x).tolist() for path, x in leaves}


def _filled(template: Any, listed: dict[str, Any]) -> Any:
    leaves, tree = jax.tree.flatten(template)
    named = zip(_listed(template), leaves, strict=True)
    return jax.tree.unflatten(tree, [np.array(listed[name], x.dtype) for name, x in named])


def _weights(desk: Desk) -> list[Any]:
    return list(_listed((desk.trained.learner.weights, desk.trained.forecast, desk.trained.carried.scaler)).values())


def _terms(instrument: Instrument, experience: ExperienceConfig, warmup_bars: int) -> dict[str, Any]:
    """The settings that give a state its meaning. A live account stays flat whatever `on_breach` says."""
    limits = experience.model_dump(exclude={"on_breach"})
    return {"instrument": instrument.model_dump(), "experience": limits, "warmup_bars": warmup_bars}


def _terms_of(desk: Desk) -> dict[str, Any]:
    return _terms(desk.instrument, desk.experience, desk.config.eval.warmup_bars)


def _is_of(desk: Desk, body: dict[str, Any]) -> bool:
    """The stored settings go through today's models, so that a key that was added since takes its default."""
    if "policy" in body:
        return any(body["policy"] == _digest([_weights(desk), x]) for x in migrations.format_1_terms(_terms_of(desk)))
    stored = body["terms"]
    instrument = Instrument.checked(stored["instrument"])
    terms = _terms(instrument, ExperienceConfig.checked(stored["experience"]), stored["warmup_bars"])
    return body["weights"] == _digest(_weights(desk)) and terms == _terms_of(desk)


def _listed_bars(bars: tuple[Bar, ...]) -> dict[str, list[Any]]:
    return dict(zip(Bar._fields, (np.array(field).tolist() for field in zip(*bars, strict=True)), strict=False))


def _filled_bars(listed: dict[str, list[Any]]) -> tuple[Bar, ...]:
    return tuple(map(Bar, *_filled(BLANK_BAR, listed))) if listed else ()


def _listed_catch_up(catch_up: CatchUp) -> dict[str, Any]:
    trees = {name: _listed(getattr(catch_up, name)) for name in ("start", "order", "unliquidated", "confirmed")}
    bars = {name: _listed_bars(getattr(catch_up, name)) for name in ("bars", "unconfirmed")}
    return catch_up._asdict() | trees | bars


def _filled_catch_up(listed: dict[str, Any]) -> CatchUp:
    return CatchUp(
        start=_filled(BLANK_LEDGER, listed["start"]),
        order=_filled(FLAT, listed["order"]),
        bars=_filled_bars(listed["bars"]),
        shifts=tuple(listed["shifts"]),
        report=Report(*listed["report"]),
        unliquidated=_filled(BLANK_LEDGER, listed["unliquidated"]) if listed["unliquidated"] else None,
        confirmed=_filled(BLANK_LEDGER, listed["confirmed"]) if listed["confirmed"] else None,
        unconfirmed=_filled_bars(listed["unconfirmed"]),
    )


def write(path: Path, desk: Desk, state: State) -> None:
    assert state.plan is not None
    history, latest = state.view.history, [quote._replace(columns={}) for quote in state.chain.latest.values()]
    body = {
        "weights": _digest(_weights(desk)),
        "terms": _terms_of(desk),
        "exchange": desk.hours.exchange,
        "last": state.last._asdict(),
        "steps": state.steps,
        "named": state.named,
        "held_in": state.held_in,
        "plan": state.plan._replace(choice=_listed(state.plan.choice))._asdict(),  # type: ignore[arg-type]
        "books": _listed(state.books),
        "chain": state.chain._asdict() | {"latest": latest},
        "memory": _listed(state.view.memory),
        "window": state.view.window.tolist(),
        "history": None if history is None else [history.index.asi8.tolist(), history.to_dict("list")],
        "catch_up": _listed_catch_up(state.catch_up),
        "is_simulated": state.is_simulated,
        "tape": state.tape._asdict(),
        "seen": state.seen.tolist(),
        "jumps": state.jumps,
    }
    write_text(path, json.dumps({"format": FORMAT, "sha256": _digest(body), "state": body}))


def read(path: Path) -> dict[str, Any]:
    cure = "Restore a copy, or start a new state with the broker's position."
    try:
        file = json.loads(path.read_text(encoding="utf-8"))
        version = file["format"]
        is_known = version in (1, FORMAT)
        is_whole = is_known and file["sha256"] == _digest(file["state"])
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not a state of `predict`, or is damaged. {cure}") from None
    if not is_known:
        raise InputError(f"{path} has format {version}, and this release reads {FORMAT}. Use the one that wrote it.")
    if not is_whole:
        raise InputError(f"{path} has been changed since it was written. {cure}")
    return migrations.from_format_1(file["state"]) if version == 1 else file["state"]


def exchange_of(body: dict[str, Any]) -> Exchange:
    return Exchange(*body["exchange"])


def restore(path: Path, body: dict[str, Any], desk: Desk) -> State:
    if not _is_of(desk, body):
        raise InputError(
            f"{path} is the state of another run, or of other costs or limits. Give the same ones, or start a new "
            "state with the broker's position."
        )
    latest = {quote.contract: quote for quote in starmap(Quote, body["chain"]["latest"])}
    history = body["history"] and pd.DataFrame(body["history"][1], index(np.array(body["history"][0])))
    return State(
        chain=Chain(**body["chain"] | {"latest": latest}),
        view=View(_filled(empty_memory(), body["memory"]), np.array(body["window"]), history),
        books=_filled(BLANK_BOOKS, body["books"]),
        last=Mark(**body["last"]),
        steps=body["steps"],
        named=body["named"],
        held_in=body["held_in"],
        plan=Plan(**body["plan"] | {"choice": _filled(BLANK_CHOICE, body["plan"]["choice"])}),
        catch_up=_filled_catch_up(body["catch_up"]),
        is_simulated=body["is_simulated"],
        tape=Tape(**body["tape"]),
        seen=np.array(body["seen"], np.int64).reshape(-1, 4),
        jumps=Jumps(*map(tuple, body["jumps"])),
    )
