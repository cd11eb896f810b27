"""What a forecast has found, in the user's own column names and units."""

from collections.abc import Sequence

import numpy as np

from foxhunt_jax.features.scaling import Scaler
from foxhunt_jax.forecast.protocol import Effect
from foxhunt_jax.forecast.terms import BEYOND_ANY, Factor

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def describe_effect(effect: Effect, names: Sequence[str], scaler: Scaler) -> str:
    """Such as "up with imbalance, after bars whose time_of_day is 08:30 to 09:00, averaged over 80 bars"."""
    slopes = [_describe_slope(factor, names, scaler) for factor in effect.term if not factor.is_step]
    conditions = [_describe_range(factor, names, scaler) for factor in effect.term if factor.is_step]
    words = ["up" if effect.weight > 0 else "down"]
    if not effect.term:
        return f"{words[0]} at all times"
    if slopes:
        words.append(f"with {' × '.join(slopes)}")
    if conditions:
        words.append(f"after bars whose {' and '.join(conditions)}")
    return " ".join(words) + (f", averaged over {effect.span} bars" if effect.span > 1 else "")


def format_value(name: str, value: float) -> str:
    """Of the feature `name`."""
    if name.startswith("time_of_day"):
        minutes = round(60 * float(np.clip(value, 0, 24)))
        return f"{minutes // 60:02}:{minutes % 60:02}"
    if name == "time_of_week":
        day = int(np.clip(value, 0, 6))
        return f"{WEEKDAYS[day]} {format_value('time_of_day', 24 * (value - day))}"
    return f"{value:.4g}".replace("-", "−")


def _describe_slope(factor: Factor, names: Sequence[str], scaler: Scaler) -> str:
    limits = _limits(factor, names, scaler)
    return f"{names[factor.feature]} ({limits})" if limits else names[factor.feature]


def _describe_range(factor: Factor, names: Sequence[str], scaler: Scaler) -> str:
    return f"{names[factor.feature]} is {_limits(factor, names, scaler) or 'anything'}"


def _limits(factor: Factor, names: Sequence[str], scaler: Scaler) -> str:
    mean = float(scaler.mean[:, factor.feature].sum(dtype=np.float64))
    spread = float(scaler.spread[factor.feature])
    low, high = (format_value(names[factor.feature], mean + spread * end) for end in (factor.low, factor.high))
    has_low = factor.low > -BEYOND_ANY
    has_high = factor.high < BEYOND_ANY
    if has_low and has_high:
        return f"{low} to {high}"
    return f"above {low}" if has_low else f"below {high}" if has_high else ""
