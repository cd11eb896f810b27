"""What every section of the config shares."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from foxhunt_jax.errors import InputError, nearest

TINIEST = 1e-30  # the learners and the rule compute in float32, where much less is 0 or has no reciprocal


class Section(BaseModel):
    """A table of the config: immutable, hashable, and strict about keys. A field's docstring is its manual entry."""

    # With `use_attribute_docstrings`, every process would search its modules for each section's source, and parse it.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _is_no_stray_switch(cls, value: Any, info: ValidationInfo) -> Any:
        """Pydantic reads `true` as 1, which would set a stop at 100% for someone who meant to turn it on."""
        kind = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and bool not in (kind, *get_args(kind)):
            raise ValueError("it takes a value, not true or false")
        return value

    @field_validator("*")
    @classmethod
    def _is_not_lost_in_float32(cls, value: Any) -> Any:
        if isinstance(value, float) and 0 < abs(value) < TINIEST:
            raise ValueError(f"it is too near 0 to compute with; the nearest valid value is {TINIEST}")
        return value

    @classmethod
    def checked(cls, keys: Mapping[str, Any]) -> Self:
        """The section with these keys. The first that is wrong is refused, with the nearest valid one named."""
        try:
            return cls.model_validate(keys)
        except ValidationError as error:
            raise InputError(_explain(error.errors()[0], list(cls.dotted_keys()))) from None

    @classmethod
    def dotted_keys(cls) -> Iterator[str]:
        for name, field in cls.model_fields.items():
            if isinstance(field.default, Section):
                yield from (f"{name}.{key}" for key in field.default.dotted_keys())
            else:
                yield name


def without_float_noise(dollars: float) -> float:
    """The whole number of $0.0001 that arithmetic such as `1.9 * 3` has just missed. Any other amount is unchanged."""
    whole = round(dollars, 4)
    return whole if math.isclose(dollars, whole, rel_tol=1e-14, abs_tol=1e-9) else dollars


def difference(old: Mapping[str, Any], new: Mapping[str, Any], *, prefix: str = "") -> str:
    """Names each key of nested tables whose value has changed. Empty if none has."""
    changes = []
    for key, value in new.items():
        was = old.get(key)
        if was == value:
            continue
        if isinstance(value, dict) and isinstance(was, dict):
            changes.append(difference(was, value, prefix=f"{prefix}{key}."))
        else:
            changes.append(f"{prefix}{key} was {_shown(was)} and is now {_shown(value)}")
    return "; ".join(changes)


def _shown(value: Any) -> str:
    if value is None:
        return "unset"
    return repr(value) if isinstance(value, str) else str(value)


def _explain(error: Mapping[str, Any], keys: list[str]) -> str:
    """One of pydantic's errors, in the config's own words."""
    name = ".".join(map(str, error["loc"]))
    value = error["input"]
    if error["type"] == "extra_forbidden":
        return _explain_unknown_key(name, value, keys)
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "it must").rstrip(".")
    if isinstance(value, dict):  # a check of a whole table names its keys itself
        return f"{message}."
    # Pydantic's location goes on into the members of a union or a list.
    key = next((key for key in keys if f"{name}.".startswith(f"{key}.")), name)
    explanation = f"{key} cannot be {value!r}: {message}."
    context = error.get("ctx", {})
    bound = context.get("ge", context.get("le"))
    return explanation if bound is None else f"{explanation} The nearest valid value is {bound}."


def _explain_unknown_key(name: str, value: Any, keys: list[str]) -> str:
    if isinstance(value, dict) and value:  # an unknown table is named by its first key
        name += f".{next(iter(value))}"
    in_other_tables = [key for key in keys if key.rpartition(".")[2] == name.rpartition(".")[2]]
    return f"{name} is not a key of the config. The nearest is {nearest(name, in_other_tables or keys)}."
