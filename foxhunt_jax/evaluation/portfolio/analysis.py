"""A portfolio's accounts by fold and seed, and the tests that they are put to."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foxhunt_jax.config import Config
from foxhunt_jax.env.account.history import Book
from foxhunt_jax.evaluation.assessment import Assessment
from foxhunt_jax.evaluation.checks.hurdles import Hurdle
from foxhunt_jax.evaluation.checks.null import NullDistribution
from foxhunt_jax.evaluation.checks.stress import Stress
from foxhunt_jax.evaluation.portfolio.account import PortfolioAccount, PortfolioTrack
from foxhunt_jax.evaluation.portfolio.checks.hurdles import portfolio_hurdles
from foxhunt_jax.evaluation.portfolio.checks.leaks import position_leaks
from foxhunt_jax.evaluation.portfolio.checks.null import portfolio_null
from foxhunt_jax.evaluation.portfolio.checks.replays import portfolio_baselines, portfolio_stress
from foxhunt_jax.evaluation.portfolio.figures import breakdown, portfolio_figures, regression
from foxhunt_jax.evaluation.record.figures import Figures
from foxhunt_jax.evaluation.record.track import mean_daily_pnl
from foxhunt_jax.evaluation.risk.breaches import LimitsReached
from foxhunt_jax.evaluation.statistics import sharpe
from foxhunt_jax.evaluation.wording import LABELS, counted, number, percent
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.policy.sizing.sizer import is_delayed

VOLATILITY_TOLERANCE = 0.2  # of the target
SCALES = (0.25, 0.5, 0.75, 1, 1.5, 2)  # of the positions, at which to give the drawdown to expect


class PortfolioSegment(NamedTuple):
    """One seed's account over one fold's evaluation rows, from `initial_capital`."""

    fold: int
    seed: int
    span: range  # the book's rows in the whole panel
    book: Book


@dataclass(frozen=True, eq=False, repr=False)
class PortfolioAnalysis(Assessment):
    panel: Panel  # the whole history, from which volatilities and the baselines' signals are known
    segments: Sequence[PortfolioSegment]
    config: Config
    _: KW_ONLY
    column: str | None = None  # the name of the user's positions; None for a policy's
    follows_training: bool = False  # as in `PortfolioTrack`

    def __post_init__(self) -> None:
        super().__post_init__()
        spans = {segment.fold: segment.span for segment in self.segments}
        for fold, seed, span, book in self.segments:
            if span != spans[fold] or not self.panel.time[span.start : span.stop].equals(book.panel.time):
                raise ValueError(f"The book of fold {fold}, seed {seed} is not of the panel's rows {spans[fold]}.")

    @cached_property
    def accounts(self) -> list[PortfolioAccount]:
        return [PortfolioAccount(segment.book, segment.span, self.column) for segment in self.segments]

    @cached_property
    def tracks(self) -> list[PortfolioTrack]:
        """One for each of `seed_numbers`."""
        judged = self.accounts if self.column is None else [each.from_first_request() for each in self.accounts]
        accounts = {(each.fold, each.seed): account for each, account in zip(self.segments, judged, strict=True)}
        return [
            PortfolioTrack([accounts[fold, seed] for fold in self.fold_numbers], self.follows_training)
            for seed in self.seed_numbers
        ]

    @cached_property
    def positions(self) -> pd.DataFrame:
        """A row for each bar of each instrument, with its fold and seed if there are several."""
        return self._stacked([account.positions for account in self.accounts])

    @cached_property
    def by_class(self) -> pd.DataFrame:
        """P&L, costs and risk, with a row for each asset class."""
        return breakdown(self.tracks, self.panel.asset_classes, self.config.eval.min_days)

    @cached_property
    def by_instrument(self) -> pd.DataFrame:
        """The same for each instrument."""
        table = breakdown(self.tracks, self.panel.symbols, self.config.eval.min_days)
        return table.assign(asset_class=pd.Series(self.panel.asset_classes, self.panel.symbols))

    @cached_property
    def baselines(self) -> pd.DataFrame:
        return portfolio_baselines(self.panel, self.tracks[0], self.config)

    @cached_property
    def baseline_sharpes(self) -> Figures:
        ratios = sharpe(self.baselines.to_numpy(), self.config.eval.min_days, self.tracks[0].days_a_year)
        return dict(zip(self.baselines, ratios.tolist(), strict=True))

    @cached_property
    def null(self) -> NullDistribution:
        return portfolio_null(self.panel, self.tracks)

    @cached_property
    def stress(self) -> Stress:
        return portfolio_stress(self.tracks, self.config)

    def _figures_of(self, track: PortfolioTrack) -> Figures:
        return portfolio_figures(track, self.config)

    def _find_hurdles(self) -> Iterator[Hurdle]:
        return portfolio_hurdles(self.panel, self.tracks, self.null, self.config)

    def _leaks_in_positions(self) -> Iterator[str]:
        return position_leaks(self.panel, self.tracks, self.features, self.config.eval.vouched_columns)

    def _limits_reached(self, account: PortfolioAccount) -> LimitsReached:
        book = account.book
        lacks_margin = account.curve.clip(min=0) < book.margin_usd
        return LimitsReached(book.is_breached, book.is_halted, lacks_margin, cannot_trade=np.zeros_like(lacks_margin))

    def _sizes(self) -> list[dict[str, float]]:
        return [{"scale": scale} for scale in SCALES]

    def _further_summary(self) -> dict[str, Any]:
        daily_pnl = mean_daily_pnl(self.tracks)
        return {
            "baseline_sharpes": self.baseline_sharpes,
            "regression": regression(daily_pnl, self.baselines, self.tracks[0]),
            "bar_seconds": self.panel.bar_seconds,
            "by_class": self.by_class.to_dict("index"),
            "by_instrument": self.by_instrument.to_dict("index"),
        }

    def _further_caveats(self) -> Iterator[str]:
        figures = self.figures
        realised, target = figures["annual_volatility"], figures["target_volatility"]
        if figures["n_trades"] and abs(realised / target - 1) > VOLATILITY_TOLERANCE:
            yield f"Its volatility was {percent(realised)} a year, against a target of {percent(target)}."
        if figures["margin_cuts"]:
            yield f"The margin was not enough for the orders at {counted(figures['margin_cuts'], 'close')}."
        if self.config.eval.spread_ticks not in ("auto", 0):
            yield "A portfolio has no one tick, so eval.spread_ticks only says to trust each instrument's half spread."
        higher = {name: ratio for name, ratio in self.baseline_sharpes.items() if ratio > figures["sharpe"] > 0}
        if higher:
            best = max(higher, key=higher.__getitem__)
            yield f"The {LABELS[best][0].lower()} baseline had a higher Sharpe ratio: {number(higher[best])}."
        yield from self._caveats_on_the_data()

    def _caveats_on_the_data(self) -> Iterator[str]:
        panel = self.panel
        never_held = self.by_instrument.index[self.by_instrument["n_trades"] == 0]
        if self.column is None and len(never_held):
            yield (
                f"It never held {counted(len(never_held), 'instrument')}, such as {never_held[0]}. An instrument is "
                "left out while its signal is too weak to pay its costs, or to round to one contract at this "
                "experience.initial_capital, and until it has warmed up."
            )
        if self.column is not None and is_delayed(panel).any():
            yield (
                "Your positions fill at the next daily open, which in one market can come before another's close. "
                "If they read other markets' closes, give them a day later."
            )
        if self.verdict.answer == "edge" and len(panel.symbols) > 1:
            yield (
                "No test allows for instruments that were picked because they survived, or for costs that were "
                "higher in the past."
            )
        if self.verdict.answer == "edge" and not (panel.volume > 0).any():
            yield "The bars have no volume, so nothing shows that the markets could have taken these sizes."
