"""Config sections as pytrees."""

import functools
from typing import Any

import jax

from foxhunt_jax.section import Section


@functools.cache  # a type can be registered only once
def trace_floats(section: type[Section]) -> None:
    """Makes a config section a pytree. Its floats are traced, so runs that differ only in them compile once."""
    traced = [name for name, field in section.model_fields.items() if field.annotation is float]

    def flatten(config: Section) -> tuple[list[Any], tuple[Any, ...]]:
        return [getattr(config, name) for name in traced], tuple(item for item in config if item[0] not in traced)

    def unflatten(static: tuple[Any, ...], floats: Any) -> Section:
        return section.model_construct(**dict(static), **dict(zip(traced, floats, strict=True)))

    jax.tree_util.register_pytree_node(section, flatten, unflatten)
