"""The fold boundary: what a learner keeps, and what it forgets, when it moves on to new bars."""

from typing import Any, NamedTuple, TypeVar, get_type_hints

import numpy as np

from foxhunt_jax.carry.clamp import Clamp
from foxhunt_jax.carry.popart import PopArt
from foxhunt_jax.carry.regime import Inventory, Regime
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.resting.bracket import Bracket
from foxhunt_jax.env.state import Portfolio
from foxhunt_jax.features.scaling import Scaler
from foxhunt_jax.roles import Predictive, Role

T = TypeVar("T")


class CarriedState(NamedTuple):
    """Every statistic that outlives a step. Each declares its role where it is defined."""

    scaler: Scaler
    clamp: Clamp
    popart: PopArt
    regime: Regime
    inventory: Inventory
    portfolios: Portfolio  # [lanes]
    brackets: Predictive[Bracket | None] = None  # [lanes], if a stop or a target is set


def cross_boundary(carried: T, fresh: T) -> T:
    """Takes the predictive fields from `fresh`, and keeps the others of `carried`. Both are one kind of NamedTuple."""
    record: Any = type(carried)
    annotations = get_type_hints(record, include_extras=True)

    def cross_field(name: str) -> Any:
        role = _role_of(annotations[name])
        value = getattr(carried, name)
        if role is Role.PREDICTIVE:
            return getattr(fresh, name)
        if role is not None:
            return value
        if hasattr(value, "_fields"):  # a NamedTuple, whose own fields have the roles
            return cross_boundary(value, getattr(fresh, name))
        raise TypeError(f"{record.__name__}.{name} has no role. Annotate it as Normalization[...] or Predictive[...].")

    return record(**{name: cross_field(name) for name in record._fields})


def _role_of(annotation: Any) -> Role | None:
    marks = getattr(annotation, "__metadata__", ())
    return next((mark for mark in marks if isinstance(mark, Role)), None)


def warm_up_cap(step: Any, max_position: int, warmup_bars: int) -> Any:
    """The size cap `step` bars after the boundary. An account with no Kelly record yet starts at one contract."""
    if warmup_bars == 0:
        return max_position
    return 1 + (max_position - 1) * np.minimum(step, warmup_bars) // warmup_bars


def warm_up(steps: Bar, max_position: int, warmup_bars: int) -> Bar:
    """`steps`, with their size caps lowered for the warm-up. They begin at the boundary."""
    bars_since_boundary = np.arange(len(steps.size_cap))
    cap = warm_up_cap(bars_since_boundary, max_position, warmup_bars)
    return steps._replace(size_cap=np.minimum(steps.size_cap, cap).astype(np.int32))
