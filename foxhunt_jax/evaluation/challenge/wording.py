"""The summary's `challenge` as people read it, the same in the terminal and the report."""

import math
from collections.abc import Iterator
from typing import Any

from foxhunt_jax.evaluation.wording import UNDEFINED, count, counted, interval_level, money, percent, size_label

MOST_UNDECIDED = 0.05  # without a caveat
FEWEST_ATTEMPTS = 10  # independent ones, likewise
OTHER_ACCOUNT = (
    "Only the attempts follow the challenge's rules. The verdict, the P&L and the risk figures are those of one "
    "account that trades on without them."
)
REPLAYED = "By size, the orders of the policy's opening appetite are replayed, and do not follow the attempt."
NO_TRADE = "No attempt at the challenge held a position, so none could pass."


def has_traded(found: dict[str, Any]) -> bool:
    """Whether any attempt held a position. A policy in the loop can trade where its replayed orders do not."""
    could_not_be_flat = [found["pass_rate"], found["failures"]["drawdown"], found["failures"]["daily_loss"]]
    has_ended_by_trading = any(share is not None and share > 0 for share in could_not_be_flat)
    return has_ended_by_trading or any(row["largest_position"] for row in found["by_size"])


def main_figures(found: dict[str, Any], significance: float, currency: str) -> dict[str, str]:
    """Ways to end that never came up are left out, and so are fees where there are none."""
    endings = {_failure_label(name): share for name, share in found["failures"].items()}
    endings["Undecided"] = found["undecided"]
    rows = {
        "Pass rate": percent(found["pass_rate"]),
        f"Its {interval_level(significance)} interval": _interval(found),
        "The same orders on other days": percent(found["shifted_pass_rate"]),
        "Median days to pass": count(found["median_days_to_pass"]),
        **{label: percent(share) for label, share in endings.items() if share},
    }
    if found["fees_per_attempt_usd"]:
        rows["Expected fees for an attempt"] = money(found["fees_per_attempt_usd"], currency)
        rows["Expected fees until a pass"] = money(found["fees_per_pass_usd"], currency)
    return rows


def size_rows(found: dict[str, Any], currency: str) -> list[dict[str, str]]:
    """A row for each size. A column that would hold only zeros is left out."""
    by_size = found["by_size"]
    failures = [name for name in found["failures"] if any(row["failures"][name] for row in by_size)]
    as_traded = None if found["is_policy_in_the_loop"] else found["contracts"]  # such a policy varies its size

    def cells(row: dict[str, Any]) -> dict[str, str]:
        shown = {
            "Contracts": size_label(count(row["contracts"]), row["contracts"] == as_traded),
            "Pass rate": percent(row["pass_rate"]),
            "Interval": _interval(row),
            "Other days": percent(row["shifted_pass_rate"]),
            "Days to pass": count(row["median_days_to_pass"]),
            **{_failure_label(name): percent(row["failures"][name]) for name in failures},
        }
        if any(each["undecided"] for each in by_size):
            shown["Undecided"] = percent(row["undecided"])
        if found["fees_per_attempt_usd"]:
            shown["Fees until a pass"] = money(row["fees_per_pass_usd"], currency)
        return shown

    return [cells(row) for row in by_size]


def challenge_caveats(found: dict[str, Any], is_in_sample: bool, looks_ahead: bool) -> Iterator[str]:
    """`found` is from `challenge_summary`."""
    yield OTHER_ACCOUNT
    held = found["by_size"][-1]["largest_position"]
    if not has_traded(found):
        yield NO_TRADE
        return
    if math.isnan(found["pass_rate"]):
        yield "No attempt at the challenge ended before the bars did, so there is no pass rate. Give more days."
    elif is_in_sample or looks_ahead:
        cause = "the policy was trained on these bars" if is_in_sample else "the orders look ahead"
        yield f"Do not rely on the pass rate of {percent(found['pass_rate'])}, since {cause}."
    elif found["independent_attempts"] < FEWEST_ATTEMPTS:
        yield (
            f"The pass rate of {percent(found['pass_rate'])} says little. The attempts share their days, and are worth "
            f"about {counted(max(int(found['independent_attempts']), 1), 'separate one')}. Give more days."
        )
    if not math.isnan(found["pass_rate"]) and found["undecided"] > MOST_UNDECIDED:
        yield (
            f"The bars are too few to decide {percent(found['undecided'])} of the attempts at the challenge. They "
            "count as not passed, so the pass rate may be that much higher."
        )
    if found["shifted_pass_rate"] > 0 and found["pass_rate_interval"][0] <= found["shifted_pass_rate"]:
        yield (
            f"The pass rate of {percent(found['pass_rate'])} could be luck. Its interval reaches down to "
            f"{percent(found['pass_rate_interval'][0])}, and the same orders on other days pass "
            f"{percent(found['shifted_pass_rate'])} of the time."
        )
    if 0 < held < found["by_size"][-1]["contracts"]:
        yield (
            f"No attempt at the challenge held more than {counted(held, 'contract')}, whatever its size. If the firm "
            "has no such cap, check instrument.margin_pct and experience.kelly_fraction."
        )


def _failure_label(name: str) -> str:
    return f"Failed: {name.replace('_', ' ')}"


def _interval(row: dict[str, Any]) -> str:
    low, high = row["pass_rate_interval"]
    return UNDEFINED if row["pass_rate"] is None else f"{low:.0%} to {high:.0%}"
