"""The `[direct]` table."""

from foxhunt_jax.section import Section


class DirectConfig(Section):
    members: int = 8
    """Networks, each from its own seed, whose signals are averaged."""
