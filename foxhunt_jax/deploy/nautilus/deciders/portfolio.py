"""From the user's table of bars to the plan for a portfolio, through `predict`.

A portfolio's policy reads years of back-adjusted prices, carry and exchange rates, which no venue's feed has. So it
decides on the table, as `predict` does, and the venue's quotes tell the time and mark the positions.
"""

import logging
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from nautilus_trader.model import QuoteTick
from numpy.typing import NDArray

from foxhunt_jax.config import Config
from foxhunt_jax.deploy.nautilus.books import Aim, Books, OrderPlan, PointValue, VenueFill, fill_row
from foxhunt_jax.deploy.nautilus.contracts import VenueContracts
from foxhunt_jax.deploy.nautilus.safeguards import Cause, HaltError, Safeguards, refused_bar
from foxhunt_jax.deploy.order import Exits
from foxhunt_jax.deploy.portfolio.loading import panel_for
from foxhunt_jax.deploy.portfolio.orders import PortfolioOrders
from foxhunt_jax.deploy.portfolio.predict import PortfolioCall, predict_portfolio, warn_if_far_from_capital
from foxhunt_jax.deploy.portfolio.price_checks import find_bad_print, usual_moves
from foxhunt_jax.errors import InputError, listed
from foxhunt_jax.market.clock import SECOND, latest_index
from foxhunt_jax.market.currency import DOLLAR
from foxhunt_jax.market.panel import UNITS, Panel
from foxhunt_jax.training.run import Run

QUOTE_REACH = 10  # usual moves beyond the table's, from which a quote is not believed

logger = logging.getLogger(__name__)


class PanelSource:
    """Bars, instruments and rates, which are read again whenever one of their files has changed."""

    def __init__(self, run: Run, config: Config, bars: Any, instruments: Any, fx: Any) -> None:
        may_warn = not isinstance(bars, Panel)  # a replay gives one, and its backtest has warned already
        self._read = lambda: run.portfolio.observe(
            panel_for(run, bars, instruments, fx, config), config, may_warn=may_warn
        )
        given = [*(bars if isinstance(bars, list | tuple) else [bars]), instruments, fx]
        self._paths = [Path(each) for each in given if isinstance(each, str | os.PathLike)]
        self._load()

    def refresh(self) -> None:
        if self._change_times() != self._read_at:
            self._load()

    def _load(self) -> None:
        self._read_at = self._change_times()
        self.seen = self._read()
        self.panel = self.seen.panel
        self.times = self.panel.time.asi8
        for warning in self.panel.warnings if self._paths else ():
            logger.warning("%s", warning)

    def _change_times(self) -> list[int]:
        files = [file for path in self._paths for file in (path, *path.glob("*"))]
        return [file.stat().st_mtime_ns for file in files if file.exists()]


class PortfolioDecider:
    currency = DOLLAR

    def __init__(
        self,
        run: Run,
        config: Config,
        source: PanelSource,
        contracts: VenueContracts,
        safeguards: Safeguards,
        state_file: Path | None,
    ) -> None:
        if state_file is None:  # `predict` keeps a portfolio's account only in a file
            self._scratch = tempfile.TemporaryDirectory()
            state_file = Path(self._scratch.name, "policy.json")
        self.source = source
        self.step = source.panel.bar_seconds * SECOND
        self._run = run
        self._config = config
        self._contracts = contracts
        self._safeguards = safeguards
        self._state_file = state_file
        self._orders: PortfolioOrders | None = None
        if unmatched := sorted(contracts.by_symbol.keys() ^ {*source.panel.symbols}):
            raise InputError(f"{listed(unmatched)}: in only one of the bars and the contracts. Give each in both.")
        for symbol in contracts.by_symbol:
            contracts.check_is_scheduled(symbol)
        self.values = self._point_values(source.panel)

    def open_account(self, books: Books) -> None:
        """The first quote says which row is the latest, and the account opens there."""
        self._state_file.unlink(missing_ok=True)
        panel = self.source.panel
        self._measure_moves(panel)
        # This plan is never traded. It gives a stop to a position that the venue holds already.
        books.plan = OrderPlan(aims={symbol: self._aim(symbol, 0, 0, "signal") for symbol in panel.symbols})

    def closed_rows(self, now: int, books: Books) -> Panel | None:
        """The table up to `now`, if it has a row that is new. A daily bar counts from the end of its date in UTC."""
        time = self.source.times
        count = int(time.searchsorted(now - self.step, side="right"))
        return self.source.panel[:count] if count and time[count - 1] > books.plan.time else None

    def take(self, panel: Panel, quotes: dict[str, QuoteTick], books: Books) -> list[tuple[Any, ...]]:
        """Books the rows that are new, and returns their rows for `fills.csv`."""
        last = len(panel) - 1
        first = int(panel.time.asi8.searchsorted(books.plan.time, side="right")) if books.plan.time else last
        if books.resumed_from != Cause.BAD_BAR and self._config.data.spikes != "keep":
            is_new = panel.has_bar & (np.arange(len(panel)) >= first)[:, None]
            if bad_print := find_bad_print(panel, is_new):
                raise HaltError(Cause.BAD_BAR, bad_print)
        rows = [self._fill_row(fill, panel, first) for fill in books.fills]
        self._measure_moves(panel)
        self.values = self._point_values(panel)
        books.close_bar(self._marks(panel, first, quotes, books), self.values)
        self._predict(panel, books)
        return rows

    def plan(self, books: Books) -> OrderPlan:
        assert self._orders is not None
        time = self._orders.as_of.value
        aims = {each.symbol: self._aim(each.symbol, time, each.position, each.reason) for each in self._orders.orders}
        patience = min(self._safeguards.patience(is_portfolio=True), 2**60)
        return OrderPlan(time, expires=time + 2 * self.step + int(patience), aims=aims)

    @property
    def is_breached(self) -> bool:
        return self._orders is not None and self._orders.is_liquidated

    def exits(self, books: Books, contract: str, position: int) -> Exits:
        """A portfolio's rule has no resting orders."""
        return Exits(-position)

    def _marks(self, panel: Panel, first: int, quotes: dict[str, QuoteTick], books: Books) -> dict[str, float]:
        """The contracts' prices, by their last quotes. The rows from `first` on are new.

        A position with no quote, as after a restart, moves as the table does. So does one whose quote is a bad print,
        or has a placeholder for a side, since its mark sets the equity and the protective stop.
        """
        moves = (panel.close[-1] - panel.close[first - 1]) / _units_a_point(panel)
        move_of = {contract: moves[panel.symbols.index(symbol)] for contract, symbol in self._contracts.symbol.items()}
        marks = {contract: books.marks[contract] + move_of[contract] for contract in books.held}
        positions = books.positions
        for contract, quote in quotes.items():
            sides = np.array([float(quote.bid_price), float(quote.ask_price)])
            reach = abs(move_of[contract]) + QUOTE_REACH * self._usual_moves[self._contracts.symbol[contract]]
            if contract in positions and np.abs(sides - books.last_price(contract)).max() > reach:
                logger.warning("%s is quoted at %g to %g, far from its bars, so that is ignored.", contract, *sides)
            else:
                marks[contract] = float(sides.mean())
        return marks

    def _measure_moves(self, panel: Panel) -> None:
        self._usual_moves = dict(zip(panel.symbols, usual_moves(panel.close) / _units_a_point(panel), strict=True))

    def _aim(self, symbol: str, time: int, position: int, reason: str) -> Aim:
        distance = self._safeguards.stop_distance(float(self._usual_moves[symbol]), self.step)
        return Aim(self._contracts.held_in(symbol, time + 1), position, reason, distance)

    def _predict(self, panel: Panel, books: Books) -> None:
        if self._orders is None:  # once for each start
            warn_if_far_from_capital(books.equity, self._config.experience.initial_capital)
        held = dict.fromkeys(panel.symbols, 0)
        for contract, position in books.held.items():
            held[self._contracts.symbol[contract]] += position
        call = PortfolioCall(
            state=self._state_file,
            fresh=not self._state_file.exists(),
            held=held,
            equity=books.equity,
            resume=books.resumed_from == Cause.BREACH,
            accepts_correction=books.resumed_from == Cause.BAD_BAR,
            accepts_move=True,  # `take` has checked, before the prices could mark the books
            seen=self.source.seen.until(len(panel)),
        )
        try:
            self._orders = predict_portfolio(self._run, panel, self._config, call)
        except InputError as error:
            raise refused_bar(error) from None

    def _point_values(self, panel: Panel) -> dict[str, PointValue]:
        """At the rate of each instrument's last bar."""
        last_bars = latest_index(panel.has_bar)[-1]
        return {
            contract: PointValue(each.multiplier, each.currency, float(panel.rate[last_bars[column], column]))
            for column, each in enumerate(panel.specifications)
            for contract in self._contracts.by_symbol[each.symbol]
        }

    def _fill_row(self, fill: VenueFill, panel: Panel, first: int) -> tuple[Any, ...]:
        """The table has no price of the contract that a roll leaves."""
        symbol = self._contracts.symbol[fill.contract]
        column = panel.symbols.index(symbol)
        times = panel.time.asi8[first:].tolist()
        if not panel.has_bar[first, column] or fill.contract != self._contracts.held_in(symbol, times[0]):
            return fill_row(fill, symbol, times)
        money = panel.notional[first, column] + (panel.open[first, column] - panel.close[first, column]) / UNITS
        return fill_row(fill, symbol, times, float(money / panel.specifications[column].multiplier))


def _units_a_point(panel: Panel) -> NDArray[np.float64]:
    return UNITS * panel.multipliers
