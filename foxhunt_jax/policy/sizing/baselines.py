"""The classic rules, under the same risk target, caps and whole contracts as a policy."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.config import Config
from foxhunt_jax.features.panel.risk import make_risk_model
from foxhunt_jax.features.panel.rules import Histories, classic_signals
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.policy.sizing.sizer import Sizer


def baseline_requests(panel: Panel, config: Config, spans: Sequence[range]) -> dict[str, list[NDArray[np.int32]]]:
    """By rule, the requests over each span, from a flat account.

    The last is the rule that a policy starts from, divided by the correlations as a policy's signals are. Without it,
    what that sizing earns would be credited to learning.
    """
    sizer = Sizer(panel, make_risk_model(panel, config.portfolio.warmup_bars), config)
    rules = {name: signals.to_numpy() for name, signals in classic_signals(Histories(panel)).items()}
    requests = {name: [sizer.requests(rules[name][: span.stop], span) for span in spans] for name in rules}
    classic = rules.get("trend_and_carry", rules["trend"])
    diversified = [sizer.requests(sizer.diversified(classic[: span.stop], span), span) for span in spans]
    return requests | {"diversified_rule": diversified}
