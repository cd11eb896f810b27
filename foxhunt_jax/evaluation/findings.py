"""What a run's policies trade on, as its report, its summary and `Run.explain` give it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foxhunt_jax.evaluation.wording import counted, money, number

FILE = "explanation.json"
SHOWN = 3  # features in each fold, in the terminal
MOST_FOLDS_SHOWN = 4
NO_FEATURE = "no feature added to the P&L"
COLUMNS = (
    *("fold", "seed", "feature", "pnl_lost_usd", "position_when_low", "position_when_high", "horizon_bars", "found"),
)


class FeatureFinding(NamedTuple):
    """Of one feature, on one fold's evaluation bars."""

    feature: str
    pnl_lost_usd: float  # when the policy is run without it
    position_when_low: float  # the mean request, with the feature half a standard deviation or more under its mean
    position_when_high: float
    horizon_bars: float  # after which its part of the forecast has half faded; NaN if it has no part
    found: str  # that part, in words
    response: Sequence[tuple[float, float]]  # pairs of the feature's value and the mean request around it


class FoldFindings(NamedTuple):
    fold: int
    seed: int
    features: Sequence[FeatureFinding]  # the most valuable first
    has_forecast: bool  # whether any feature predicted the training bars' moves
    stayed_flat: bool  # by choice on the validation bars
    reads_features: bool = False  # whether the network reads them itself, and not only through the forecast

    @property
    def worth_showing(self) -> list[FeatureFinding]:
        """A feature that only tells the network of costs or hours moves the P&L by chance, and is no edge."""
        return [row for row in self.features if row.found or (row.pnl_lost_usd and self.reads_features)]


class FinalFindings(NamedTuple):
    """Of a final fit or a refit. It has no evaluation bars, so only its forecast can be read."""

    found: Sequence[str]  # each thing that its forecast expects, in words
    stays_flat: bool  # because that is nothing

    @property
    def description(self) -> str:
        """What the policy does, to follow its name."""
        if self.stays_flat:
            return "stays flat, since no feature predicted the moves of the bars that it was fitted on."
        if not self.found:
            return "has a forecast that found nothing, but is not held flat, so it may trade on any of its inputs."
        terms = list(self.found[:SHOWN])
        if len(self.found) > SHOWN:
            terms.append(f"and {counted(len(self.found) - SHOWN, 'more term')}")
        expected = "; ".join(terms)
        return f"trades on its forecast, wherever that seems worth the costs. It expects the price to go {expected}."


class Findings(NamedTuple):
    folds: Sequence[FoldFindings]
    threshold_pnl: pd.Series | None  # by trading day, of the forecast traded alone; a portfolio has no forecast
    defaults: Mapping[str, Any]  # by dotted key, the settings that the job chose for itself
    final: FinalFindings | None = None  # a portfolio has none

    def records(self) -> list[dict[str, Any]]:
        """A row for each fold, seed and feature."""
        return [{"fold": each.fold, "seed": each.seed, **row._asdict()} for each in self.folds for row in each.features]

    @property
    def why_flat(self) -> str:
        """For a run that made no trade."""
        if any(each.has_forecast and each.stayed_flat for each in self.folds):
            return "Nothing was learned that held on the validation bars, so the policy stayed flat."
        if any(each.has_forecast for each in self.folds):
            return "Nothing was learned that paid its costs, so the policy stayed flat."
        return "Nothing was learned: no feature predicted the training bars' moves, so the policy stayed flat."

    def caveats(self, has_traded: bool) -> Iterator[str]:
        """`has_traded` is whether any fold made a trade."""
        yield from self._where_the_final_policy_differs(has_traded)
        flat = sorted({each.fold for each in self.folds if each.stayed_flat and each.has_forecast})
        if flat:
            yield (
                f"In fold {', '.join(map(str, flat))} the policy lost money on the validation bars, and so stayed "
                "flat. The final fit has no validation bars to stop it, and trades if its own forecast finds anything."
            )

    def _where_the_final_policy_differs(self, has_traded: bool) -> Iterator[str]:
        """The verdict is of the folds' policies, and a reader takes it for that of the one that they will run."""
        if self.final is None:
            return
        final = f"The final policy, which predict and paper run, {self.final.description}"
        if self.final.stays_flat:
            if has_traded:
                yield f"{final} The trades and figures here are those of the folds' policies."
        elif not has_traded:
            yield f"{final} No fold traded, so nothing that it does was tested out of sample."
        elif self.final.found and not any(each.has_forecast for each in self.folds):
            yield f"{final} No fold's forecast found anything, so nothing that it does was tested out of sample."

    @property
    def of_first_seed(self) -> list[FoldFindings]:
        return [each for each in self.folds if each.seed == self.folds[0].seed]

    def sentences(self, currency: str) -> list[tuple[str, str]]:
        """For each fold of the first seed, its name and what it trades on. Many folds are summed up instead."""
        folds = self.of_first_seed
        shown = [(f"Fold {each.fold}", _in_words(each, currency)) for each in folds]
        return (
            shown if len(folds) <= MOST_FOLDS_SHOWN else [("All folds", _totals_in_words(folds, currency)), shown[-1]]
        )


def most_valuable(rows: Iterable[FeatureFinding]) -> list[tuple[str, float]]:
    """Each feature whose P&L lost adds up to more than 0, with that total, the largest first."""
    totals: dict[str, float] = {}
    for row in rows:
        totals[row.feature] = totals.get(row.feature, 0) + row.pnl_lost_usd
    return sorted(((name, total) for name, total in totals.items() if total > 0), key=lambda pair: -pair[1])


def _totals_in_words(folds: Sequence[FoldFindings], currency: str) -> str:
    best = most_valuable(row for each in folds for row in each.worth_showing)[: 2 * SHOWN]
    return "\n".join(f"{name}: {money(total, currency)} lost without it" for name, total in best) or NO_FEATURE


def _in_words(findings: FoldFindings, currency: str) -> str:
    valuable = [row for row in findings.worth_showing if row.pnl_lost_usd > 0]
    if findings.stayed_flat:
        found = "; ".join(list(dict.fromkeys(row.found for row in findings.features if row.found))[:2])
        return f"stayed flat; the forecast had found: {found}" if found else "stayed flat; nothing was found"
    if not valuable:
        return NO_FEATURE
    lines = [_describe(row, currency) for row in valuable[:SHOWN]]
    if len(valuable) > SHOWN:
        lines.append(f"and {counted(len(valuable) - SHOWN, 'more feature')}")
    return "\n".join(lines)


def _describe(row: FeatureFinding, currency: str) -> str:
    parts = [f"{row.feature}: {money(row.pnl_lost_usd, currency)} lost without it"]
    if row.found:
        parts.append(f"expects the price to go {row.found}")
    low, high = (number(position, "+z.1f") for position in (row.position_when_low, row.position_when_high))
    if np.isfinite([row.position_when_low, row.position_when_high]).all():
        parts.append(f"mean position {low} when low and {high} when high")
    if np.isfinite(row.horizon_bars):
        parts.append(f"horizon {counted(row.horizon_bars, 'bar')}")
    return "; ".join(parts)


def as_frame(records: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    numbers = dict.fromkeys(COLUMNS[3:-1], float)
    return pd.DataFrame(list(records), columns=list(COLUMNS)).astype(numbers)
