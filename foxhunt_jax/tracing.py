"""Config sections as pytrees."""

import functools
from collections.abc import Iterable
from typing import Any

import jax

from foxhunt_jax.section import Section

StaticItems = tuple[tuple[str, Any], ...]


@functools.cache  # a type can be registered only once
def trace_floats(section: type[Section]) -> None:
    """Makes a config section a pytree. Its floats are traced, so runs that differ only in them compile once."""
    float_names = [name for name, field in section.model_fields.items() if field.annotation is float]

    def flatten(config: Section) -> tuple[list[Any], StaticItems]:
        floats = [getattr(config, name) for name in float_names]
        static = tuple((name, value) for name, value in config if name not in float_names)
        return floats, static

    def unflatten(static: StaticItems, floats: Iterable[Any]) -> Section:
        values = dict(static) | dict(zip(float_names, floats, strict=True))
        return section.model_construct(**values)  # with no validation, which a tracer would fail

    jax.tree_util.register_pytree_node(section, flatten, unflatten)
