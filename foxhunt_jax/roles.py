"""What a carried statistic is for, which decides what the fold boundary does to it."""

import enum
from typing import Annotated, TypeVar

T = TypeVar("T")


class Role(enum.Enum):
    NORMALIZATION = "the scale that the model was trained against: kept"
    PREDICTIVE = "a guess about the future from the past: reset"


Normalization = Annotated[T, Role.NORMALIZATION]
Predictive = Annotated[T, Role.PREDICTIVE]
