"""The fold boundary: what a learner keeps, and what it forgets, when it moves on to new bars."""

from typing import Any, NamedTuple, TypeVar, get_type_hints

import numpy as np

from foxhunt_jax.carry.clamp import Clamp
from foxhunt_jax.carry.popart import PopArt
from foxhunt_jax.carry.regime import Inventory, Regime
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.state import Portfolio
from foxhunt_jax.features.scaling import Scaler
from foxhunt_jax.roles import Role

T = TypeVar("T")


class Carried(NamedTuple):
    """Every statistic that outlives a step. Each declares its role where it is defined."""

    scaler: Scaler
    clamp: Clamp
    popart: PopArt
    regime: Regime
    inventory: Inventory
    portfolios: Portfolio  # [lanes]


def cross_boundary(carried: T, fresh: T) -> T:
    """Takes the predictive fields from `fresh`, and keeps the others of `carried`."""
    tree: Any = type(carried)
    hints = get_type_hints(tree, include_extras=True)

    def cross(name: str) -> Any:
        old, new = getattr(carried, name), getattr(fresh, name)
        if roles := [mark for mark in getattr(hints[name], "__metadata__", ()) if isinstance(mark, Role)]:
            return new if roles[0] is Role.PREDICTIVE else old
        if hasattr(old, "_fields"):
            return cross_boundary(old, new)
        raise TypeError(f"{tree.__name__}.{name} has no role. Annotate it as Normalization[...] or Predictive[...].")

    return tree(*map(cross, tree._fields))


def warm_up_cap(step: Any, max_position: int, warmup_bars: int) -> Any:
    """The size cap `step` bars after the boundary. An account with no Kelly record yet starts small."""
    if warmup_bars == 0:
        return max_position
    return 1 + (max_position - 1) * np.minimum(step, warmup_bars) // warmup_bars


def warm_up(steps: Bar, max_position: int, warmup_bars: int, first: int = 0) -> Bar:
    cap = warm_up_cap(first + np.arange(len(steps.size_cap)), max_position, warmup_bars)
    return steps._replace(size_cap=np.minimum(steps.size_cap, cap).astype(np.int32))
