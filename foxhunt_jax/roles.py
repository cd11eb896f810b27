"""What a carried statistic is for, which decides what the fold boundary does to it."""

import enum
from typing import Annotated, TypeVar

T = TypeVar("T")


class Role(enum.Enum):
    NORMALIZATION = "the scale that the model was trained against: kept"
    LEARNED = "what training has found: kept by a warm start"
    PREDICTIVE = "a guess about the future from the past: reset"


Normalization = Annotated[T, Role.NORMALIZATION]
Learned = Annotated[T, Role.LEARNED]
Predictive = Annotated[T, Role.PREDICTIVE]
