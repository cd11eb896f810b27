"""Refusing a job whose features are of no use, or whose out-of-sample results would have seen the future."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from foxhunt_jax.config import Config
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.checks.leaks.columns import describe_column, leaking_columns
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.training.problem import Problem


def check_read_with(bars: Bars | Panel, config: Config) -> None:
    """Refuses a config that chooses other bars than these, such as one that holds the last months back."""
    for key in ("start", "end", "resample"):
        wanted = getattr(config.data, key)
        if wanted is not None and wanted != getattr(bars.read_with, key):
            raise InputError(
                f"data.{key} is {wanted!r}, but the bars were not loaded that way. "
                "Load them with fx.load_bars(..., config=config.data)."
            )


def feature_leaks(problem: Problem) -> Iterator[str]:
    """A sentence for each of the user's features that looks ahead."""
    ready = problem.features.first_ready
    for name, leak in leaking_columns(problem.bars[ready:], problem.own_features, problem.config.eval.vouched_columns):
        yield describe_column(name, leak)


def check_features(problem: Problem) -> None:
    """Refuses a column that never changes, which is surely a mistake, and any feature that looks ahead."""
    for name in problem.config.data.policy_columns:
        values = problem.own_features[name]
        if (values == values[0]).all():
            raise InputError(f"The column {name!r} is {values[0]:g} at every bar, so it tells nothing. Leave it out.")
    if sentence := next(feature_leaks(problem), None):
        raise InputError(sentence)


def in_sample_note(
    time: pd.DatetimeIndex, trained_on: Mapping[str, Any], cure: str = "give only later bars"
) -> str | None:
    """Why these bars give no verdict. Those before training's give none, as the policy has seen their future."""
    first = pd.Timestamp(trained_on["first_timestamp"])
    last = pd.Timestamp(trained_on["last_timestamp"])
    seen = int((time <= last).sum())
    if seen <= 1:  # the account opens at the first bar's close, so nothing is earned in that bar
        return None
    count = "All" if seen == len(time) else f"{seen:,}"
    kind = "in sample" if time[-1] >= first else "older than the policy's training"
    return (
        f"{count} of these {len(time):,} bars are {kind}: the policy was trained on {first:%Y-%m-%d %H:%M} to "
        f"{last:%Y-%m-%d %H:%M} UTC. For a verdict, {cure}."
    )


def check_unseen_by_search(config: Config, start: pd.Timestamp) -> None:
    """`start` is when the evaluation begins."""
    seen_until = config.tune.seen_until
    if seen_until is not None and start <= seen_until:
        raise InputError(
            f"Evaluation would start at {start}, but this config was picked by a search on bars up to {seen_until} "
            "(tune.seen_until), which would flatter it. Lower train.eval_share, give later bars, or search again."
        )
