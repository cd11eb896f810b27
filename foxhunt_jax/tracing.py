"""Config sections as pytrees."""

import functools
from typing import Any, TypeVar

import jax

from foxhunt_jax.section import Section

S = TypeVar("S", bound=type[Section])


@functools.cache
def trace_floats(section: S) -> S:
    """Makes a config section a pytree. Its floats are traced, so runs that differ only in them compile once."""
    traced = [name for name, field in section.model_fields.items() if field.annotation is float]

    def flatten(config: Section) -> tuple[list[Any], tuple[Any, ...]]:
        return [getattr(config, name) for name in traced], tuple(item for item in config if item[0] not in traced)

    def unflatten(static: tuple[Any, ...], floats: Any) -> Section:
        return section.model_construct(**dict(static), **dict(zip(traced, floats, strict=True)))

    jax.tree_util.register_pytree_node(section, flatten, unflatten)
    return section
