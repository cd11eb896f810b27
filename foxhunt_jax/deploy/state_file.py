"""A policy's state as JSON, in which every number comes back bit for bit."""

import hashlib
import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from foxhunt_jax.data.clock import Exchange, index
from foxhunt_jax.data.features import empty_memory
from foxhunt_jax.deploy.books import BLANK_BOOKS
from foxhunt_jax.deploy.chain import Chain
from foxhunt_jax.deploy.desk import Desk, Mark, Plan, State
from foxhunt_jax.deploy.quotes import Quote
from foxhunt_jax.deploy.view import View
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.files import write_text
from foxhunt_jax.training.greedy import BLANK_CHOICE

FORMAT = 1


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _listed(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(jax.device_get(tree))
    return {jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(x).tolist() for path, x in leaves}


def _filled(template: Any, listed: dict[str, Any]) -> Any:
    leaves, tree = jax.tree.flatten(template)
    named = zip(_listed(template), leaves, strict=True)
    return jax.tree.unflatten(tree, [np.array(listed[name], x.dtype) for name, x in named])


def _policy(desk: Desk) -> str:
    """A hash of all that gives the state its meaning."""
    trained = desk.trained.learner.weights, desk.trained.forecast, desk.trained.carried.scaler
    terms = desk.instrument.model_dump(), desk.experience.model_dump(), desk.config.eval.warmup_bars
    return _digest([list(_listed(trained).values()), terms])


def write(path: Path, desk: Desk, state: State) -> None:
    assert state.plan is not None
    history, latest = state.view.history, [quote._replace(columns={}) for quote in state.chain.latest.values()]
    body = {
        "policy": _policy(desk),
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
    }
    write_text(path, json.dumps({"format": FORMAT, "sha256": _digest(body), "state": body}))


def read(path: Path) -> dict[str, Any]:
    cure = "Restore a copy, or start a new state with the broker's position."
    try:
        file = json.loads(path.read_text(encoding="utf-8"))
        version, is_whole = file["format"], file["format"] != FORMAT or file["sha256"] == _digest(file["state"])
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not a state of `predict`, or is damaged. {cure}") from None
    if version != FORMAT:
        raise InputError(f"{path} has format {version}, and this release reads {FORMAT}. Use the one that wrote it.")
    if not is_whole:
        raise InputError(f"{path} has been changed since it was written. {cure}")
    return file["state"]


def exchange_of(body: dict[str, Any]) -> Exchange:
    return Exchange(*body["exchange"])


def restore(path: Path, body: dict[str, Any], desk: Desk) -> State:
    if body["policy"] != _policy(desk):
        raise InputError(
            f"{path} is the state of another run, or of other costs or limits. Give the same ones, or start a new "
            "state with the broker's position."
        )
    latest = {quote.contract: quote for quote in map(Quote._make, body["chain"]["latest"])}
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
    )
