"""From signals to each instrument's risk, as a share of the account's target."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.env.account.config import PortfolioConfig
from foxhunt_jax.features.panel.risk import Correlation

USUAL_ROWS = 256  # over which the signals' usual strength is measured
MOST_RISK = 1.5  # times the target, in any one row
ROOM_FOR_FEW = 1.5  # times the risk that each of a few uncorrelated parts needs to reach the target


def to_target(signals: NDArray, is_live: NDArray[np.bool_], correlation: Correlation) -> NDArray[np.float64]:
    """Scales `signals` so that the whole usually has a risk of 1. `correlation` has an estimate for each row.

    Scaling each row by itself would hold weak signals at the same size as strong ones.
    """
    count = np.maximum(is_live.sum(axis=1), 1)
    variance = correlation.variance(signals[:, None])[:, 0, 0]
    for_each = pd.Series(variance / count).where(variance > 0)
    usual = count * for_each.rolling(USUAL_ROWS, min_periods=1).mean().fillna(0).to_numpy()
    divisor = np.sqrt(np.maximum(usual, variance / MOST_RISK**2))
    return signals / np.maximum(divisor, 1e-15)[:, None]


def instrument_cap(is_live: NDArray[np.bool_], config: PortfolioConfig) -> NDArray[np.float64]:
    """`[rows, 1]`."""
    return _raised_for_few(config, "max_instrument_risk", is_live.sum(axis=1, keepdims=True))


def cap_classes(
    risks: NDArray, is_live: NDArray[np.bool_], correlation: Correlation, classes: list[str], config: PortfolioConfig
) -> NDArray[np.float64]:
    """Scales down each asset class whose positions together are too risky."""
    members = [np.flatnonzero(np.array(classes) == name) for name in sorted(set(classes))]
    live_classes = sum(is_live[:, columns].any(axis=1, keepdims=True) for columns in members)
    cap = _raised_for_few(config, "max_class_risk", live_classes)
    capped = risks.copy()
    for columns in members:
        among_them = correlation._replace(vectors=correlation.vectors[:, columns])
        risk = np.sqrt(among_them.variance(risks[:, None, columns])[:, 0].clip(min=0))
        capped[:, columns] *= cap / np.maximum(risk, cap)
    return capped


def _raised_for_few(config: PortfolioConfig, key: str, count: Any) -> NDArray[np.float64]:
    """The default cap would keep a few parts from reaching the target. One that the user changed stands."""
    cap = getattr(config, key)
    room = ROOM_FOR_FEW if cap == PortfolioConfig.model_fields[key].default else 0
    return np.maximum(cap, room / np.sqrt(np.maximum(count, 1)))
