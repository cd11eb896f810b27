"""Marks for the fields of carried state. A field's role decides what the fold boundary does to it."""

import enum
from typing import Annotated, TypeVar

T = TypeVar("T")


class Role(enum.Enum):
    NORMALIZATION = "a scale that the model was trained against, which is kept"
    LEARNED = "a result of training, which a warm start keeps"
    PREDICTIVE = "an estimate of the future from past bars, which is reset"


Normalization = Annotated[T, Role.NORMALIZATION]
Learned = Annotated[T, Role.LEARNED]
Predictive = Annotated[T, Role.PREDICTIVE]
