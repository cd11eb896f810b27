"""One call from bars to the next order, with the account kept in a file between calls."""

import contextlib
import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from foxhunt_jax.config import Config
from foxhunt_jax.deploy.account.broker import nothing_to_resume_error
from foxhunt_jax.deploy.live_policy import AnyRun, LivePolicy
from foxhunt_jax.deploy.order import LIQUIDATED, NextOrder
from foxhunt_jax.errors import InputError
from foxhunt_jax.storage.folder import alone_with

logger = logging.getLogger(__name__)


def predict(
    bars: Any,
    run: AnyRun,
    config: Config | None = None,
    *,
    others: Any = None,
    state: str | Path | None = None,
    fresh: bool = False,
    position: int | None = None,
    fill_price: float | None = None,
    equity: float | None = None,
    resume: bool = False,
    next_bar: Any = None,
    allow_gap: bool = False,
    accept: str | Collection[str] = (),
    max_age: float | None = None,
) -> NextOrder:
    """The order that follows `bars`. It goes on from the file `state` if that exists, and else replays them all.

    `max_age` is the most seconds that may have passed since the last bar closed. The rest are as for `fx.Policy`.
    """
    with _lock(state):
        if state is not None and Path(state).exists():
            policy = _load(run, state, config, fresh=fresh, resume=resume)
            policy.update(bars, others=others, allow_gap=allow_gap, accept=accept)
        else:
            if state is not None and not fresh:
                _check_may_replay(state, position, equity)
            policy = LivePolicy.start(run, bars, config, others=others, fresh=fresh, allow_gap=allow_gap, accept=accept)

        for warning in policy.warnings:
            logger.warning("%s", warning)
        if max_age is not None:
            _check_age(policy, max_age)
        if (position, fill_price, equity) != (None, None, None):
            policy.correct(position, fill_price, equity=equity)
        if resume:
            policy.resume()
        if next_bar is not None:
            policy.expect(next_bar)
        if state is not None:
            policy.save(state)
    return policy.order


def _lock(state: str | Path | None) -> contextlib.AbstractContextManager[Any]:
    if state is None:
        return contextlib.nullcontext()
    return alone_with(Path(state), Path(f"{state}.lock"), "--state")


def _load(run: AnyRun, state: str | Path, config: Config | None, *, fresh: bool, resume: bool) -> LivePolicy:
    if fresh:
        raise InputError(
            f"--fresh opens a new account, but {state} holds one already. Leave --fresh out to go on with it, or "
            "delete the file to start again."
        )
    policy = LivePolicy.load(run, state, config)
    # This comes before the new bars, or --resume would pass over a liquidation in them.
    if resume and policy.order.reason != LIQUIDATED:
        raise nothing_to_resume_error()
    return policy


def _check_may_replay(state: str | Path, position: int | None, equity: float | None) -> None:
    """A mistyped or lost file would put a real position under the losses and limits of a simulated account."""
    if position is not None or equity is not None:
        option = "--equity" if position is None else "--position"
        raise InputError(
            f"{state} does not exist, so {option} has no account to correct. Check the path, or add --fresh to "
            "open a new account."
        )
    logger.warning("%s does not exist, so a new account trades all these bars, as in a backtest.", state)


def _check_age(policy: LivePolicy, max_age: float) -> None:
    opened = policy.order.as_of
    age = (pd.Timestamp.now("UTC") - opened).total_seconds() - policy.run.data["bar_seconds"]
    if not age <= max_age:  # which also refuses a limit of NaN
        raise InputError(
            f"The last bar is stale: it opened at {opened} and closed {age:,.0f} s ago, which is more "
            f"than --max-age {max_age:g}. Check the feed."
        )
