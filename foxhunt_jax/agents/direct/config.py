"""The `[direct]` table."""

from typing import Annotated

from pydantic import Field

from foxhunt_jax.agents.config import Rate, Weight
from foxhunt_jax.section import Section


class DirectConfig(Section):
    members: Annotated[int, Field(ge=1, le=256)] = 8
    """Networks, each from its own seed, whose signals are averaged."""
    width: Annotated[int, Field(ge=1, le=1024)] = 16
    """Hidden units in each."""
    updates: Annotated[int, Field(ge=1, le=10**7)] = 160
    """Gradient steps in each fold."""
    windows: Annotated[int, Field(ge=1, le=1024)] = 8
    """Stretches of 200 rows, each with all the instruments, over which one step measures the Sharpe ratio."""
    learning_rate: Rate = 8e-3
    """The learning rate at the first step. It falls to 0 along a cosine."""
    cost_multiple: Weight = 2.0
    """What costs are multiplied by in training only. Fast patterns are the likeliest to fade, so they must pay more."""
    weight_decay: Weight = 1.0
    """What the squared weights cost, in units of the Sharpe ratio. It is divided by the bars over 200,000."""
    ridge: Weight = 0.1
    """What the squared output weights add to the variance of the P&L. It is divided likewise."""
