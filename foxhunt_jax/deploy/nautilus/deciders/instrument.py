"""From a venue's bars to the plan for one instrument, through `LivePolicy`."""

import dataclasses
import itertools
import logging
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from nautilus_trader.model import Bar, BarType

from foxhunt_jax.deploy.feed.contract_bars import stamp
from foxhunt_jax.deploy.nautilus.books import ROLL, Aim, Books, OrderPlan, PointValue, VenueFill, fill_row
from foxhunt_jax.deploy.nautilus.contracts import VenueContracts
from foxhunt_jax.deploy.nautilus.deciders.venue_policy import VenuePolicy
from foxhunt_jax.deploy.nautilus.safeguards import Cause, HaltError, Safeguards, refused_bar
from foxhunt_jax.deploy.order import LIQUIDATED, AttemptReport, Exits
from foxhunt_jax.errors import InputError, listed
from foxhunt_jax.market.clock import DAY, MINUTE, month_number
from foxhunt_jax.market.config import DataConfig
from foxhunt_jax.market.rows import PRICES
from foxhunt_jax.readers.contracts import parse_label

Columns = Callable[[dict[str, Any]], Mapping[str, Any]]

UNITS = {"DAY": 86_400, "HOUR": 3_600, "MINUTE": 60, "SECOND": 1}

logger = logging.getLogger(__name__)


def check_are_time_bars(data: DataConfig) -> None:
    if data.irregular:
        raise InputError(
            "The run was trained on bars by trades, volume or range, and only bars by time are traded through "
            "NautilusTrader. Use foxhunt predict, or fx.Policy."
        )


def bar_type(contract: str, bar_seconds: int, built_from: str | None = None) -> BarType:
    """The venue's own bars, or those that NautilusTrader builds from shorter ones of the venue's."""
    unit = next(unit for unit, seconds in UNITS.items() if bar_seconds % seconds == 0)
    source = "EXTERNAL" if built_from is None else f"INTERNAL@{built_from}-EXTERNAL"
    try:
        return BarType.from_str(f"{contract}-{bar_seconds // UNITS[unit]}-{unit}-LAST-{source}")
    except ValueError as error:
        raise InputError(f"NautilusTrader has no such bars of {bar_seconds} s: {error}") from None


class InstrumentDecider:
    def __init__(
        self,
        policy: VenuePolicy,
        contracts: VenueContracts,
        safeguards: Safeguards,
        columns: Columns | None,
        state_file: Path | None,
    ) -> None:
        if columns is None and (needed := policy.deployment.data.policy_columns):
            raise InputError(
                f"The policy reads {listed(needed)}. Give columns=, a function that returns them for a bar."
            )
        check_are_time_bars(policy.deployment.data)
        instrument = policy.deployment.instrument
        self.step = policy.deployment.calendar.step
        self.currency = instrument.currency
        self.values = dict.fromkeys(contracts.ids, PointValue(instrument.multiplier, instrument.currency))
        self._policy = policy
        self._order = policy.order  # kept, since it takes a while to work out
        self._symbol = instrument.symbol
        self._contracts = contracts
        self._safeguards = safeguards
        self._columns = columns
        self._state_file = state_file
        self._marks: dict[str, float] = {}  # closes since the last decision
        self._exits: dict[tuple[int, float | None], Exits] = {}  # of this bar, by the position and its fill's price
        self._names_contracts = policy.order.contract is not None
        self._is_scheduled = not policy.rolls_by_volume
        if self._is_scheduled:
            contracts.check_is_scheduled(self._symbol)
        elif contracts.has_rolls:
            raise InputError("The history has several contracts at a time, so their volumes decide. Leave out rolls.")
        self._next_contract()

    @property
    def next_bar(self) -> int:
        """When it is due to open."""
        return self._order.for_bar.value

    def open_account(self, books: Books) -> None:
        self._order = self._policy.correct(0, equity=books.equity)
        if self._is_scheduled:
            books.marks[self._contracts.held_in(self._symbol, self._policy.last_bar.time)] = self._policy.last_close
        elif self._order.contract == self._policy.last_bar.contract:
            books.marks[self._next_contract()] = self._policy.last_close
        books.plan = self._plan(books)

    def time_of(self, bar: Bar) -> int:
        """Its open. NautilusTrader stamps a bar at its close, or a moment before or after."""
        if self.step < DAY:
            grain = math.gcd(self.step, MINUTE)
            return (bar.ts_event + 1 - self.step) // grain * grain
        calendar = self._policy.deployment.calendar
        day, _ = calendar.locate(bar.ts_event - self.step // 2)
        return int(calendar.exchange.day_open(np.array([day]))[0]) + calendar.opens[0]

    def take(self, bars: list[Bar], books: Books) -> list[tuple[Any, ...]] | None:
        """If the bars bring a new close of the traded contract, books it, and returns its rows for `fills.csv`."""
        distinct = {(self.time_of(bar), _contract_of(bar)): bar for bar in bars}
        bars = [distinct[time, contract] for time, contract in sorted(distinct) if time >= books.plan.time]
        given = [bar for bar in bars if self._is_for_policy(bar)]
        traded_before = self._next_contract()
        self._update(given, books)
        self._marks |= {_contract_of(bar): float(bar.close) for bar in bars}

        closed = [bar for bar in bars if books.plan.time < self.time_of(bar) <= self._policy.last_bar.time]
        if not closed:
            if dropped := [bar for bar in given if _contract_of(bar) == traded_before]:
                time = stamp(self.time_of(dropped[-1]))
                raise HaltError(Cause.BAD_BAR, f"The bar at {time} is a bad print, with placeholders for prices.")
            return None
        return self._close_bar(closed, books)

    def plan(self, books: Books) -> OrderPlan:
        """After `take` has booked a close. Lifting a halt forgives a breach only if that was its cause."""
        if books.resumed_from == Cause.BREACH and self._order.reason == LIQUIDATED:
            self._order = self._policy.resume()
        return self._plan(books)

    @property
    def attempt(self) -> AttemptReport | None:
        return self._order.attempt

    @property
    def is_breached(self) -> bool:
        return self._order.reason == LIQUIDATED

    def exits(self, books: Books, contract: str, position: int) -> Exits:
        """In the contract's own prices. A policy that has failed is not asked, so that a stop still rests."""
        has_exits = self._order.exits is not None and books.halt != Cause.ERROR
        basis = self._basis(contract, books) if has_exits else None
        if basis is None:
            return Exits(-position)
        entries = [fill for fill in books.fills if fill.contract == contract and fill.is_of_policys_order]
        key = (position, _average_price(entries, lambda _: basis))
        if key not in self._exits:
            self._exits[key] = self._policy.exits(*key)
        exits = self._exits[key]
        stop, target = (None if price is None else price + basis for price in (exits.stop, exits.target))
        return dataclasses.replace(exits, stop=stop, target=target)

    def _is_for_policy(self, bar: Bar) -> bool:
        """A bar that comes again, or after a later one, is passed over."""
        time = self.time_of(bar)
        contract = _contract_of(bar)
        if self._is_scheduled:
            return time > self._policy.last_bar.time and contract == self._contracts.held_in(self._symbol, time)
        return self._policy.is_new(time, self._policy_name(contract, time))

    def _update(self, bars: list[Bar], books: Books) -> None:
        """A short gap is a quiet spell. A longer one is refused, unless the calendar or the user explains it."""
        if not bars:
            return
        self._exits.clear()
        rows = [self._row(bar) for bar in bars]
        is_short_gap = self.time_of(bars[0]) - self.next_bar <= self._safeguards.patience(is_portfolio=False)
        allow_gap = is_short_gap or books.resumed_from is not None
        accept = ["finished", "move"] if books.resumed_from == Cause.BAD_BAR else ["finished"]
        try:
            self._order = self._policy.update(rows, allow_gap=allow_gap, accept=accept)
        except InputError as error:
            raise refused_bar(error) from None

    def _row(self, bar: Bar) -> dict[str, Any]:
        time = self.time_of(bar)
        contract = _contract_of(bar)
        row = {"timestamp": stamp(time), **{name: float(getattr(bar, name)) for name in (*PRICES, "volume")}}
        if self._names_contracts:
            row["symbol"], _, row["contract"] = self._policy_name(contract, time).partition(" ")
        else:
            row["is_roll"] = contract != self._contracts.held_in(self._symbol, self._policy.last_bar.time)
        if self._columns is not None:
            row |= self._columns(row)
        for name in self._policy.deployment.data.policy_columns:
            if name.lower() not in map(str.lower, row):
                raise HaltError(Cause.BAD_BAR, f"The policy reads {name}, and `columns` gave none for {stamp(time)}.")
        return row

    def _policy_name(self, contract: str, time: int) -> str:
        """Such as ESH25, for the venue's ESH5."""
        symbol = self._contracts.ids[contract].symbol.value
        return parse_label(f"{symbol}\t\t\t", month_number(time // DAY)).name or symbol

    def _next_contract(self) -> str:
        """The one to hold in the coming bar."""
        time = self._policy.last_bar.time
        if self._is_scheduled:
            return self._contracts.held_in(self._symbol, time + 1)
        wanted = self._order.contract
        for contract in self._contracts.ids:
            if self._policy_name(contract, time) == wanted:
                return contract
        raise InputError(f"The policy trades {wanted}, which is not among the contracts. Add it.")

    def _close_bar(self, bars: list[Bar], books: Books) -> list[tuple[Any, ...]]:
        aimed_at = books.plan.aims[self._symbol].contract
        traded = [bar for bar in bars if _contract_of(bar) == aimed_at] or bars
        times = [self.time_of(bar) for bar in traded]
        gap = float(traded[0].open) - books.marks.get(_contract_of(traded[0]), math.nan)
        fills = books.fills
        rows = [fill_row(fill, self._symbol, times, books.marks.get(fill.contract, math.nan) + gap) for fill in fills]

        held = sum(books.held.values())
        books.close_bar(self._marks, self.values)
        self._marks = {}
        self._correct(books, held, [fill for fill in fills if fill.reason != ROLL])
        return rows

    def _correct(self, books: Books, held: int, fills: list[VenueFill]) -> None:
        """Tells the policy what really happened to the `held` contracts, unless that is what it assumed."""
        order = self._order
        position = sum(books.held.values())
        rests_orders = order.exits is not None
        if (position, books.equity) != (order.held, order.equity_usd):
            message = "The bar at %s left a position of %d and an equity of %.2f, where the rule assumed %d and %.2f."
            logger.info(message, order.as_of, position, books.equity, order.held, order.equity_usd)
        elif not (fills and rests_orders):  # a stop and a target depend on the price of the fill
            return

        def price_of(own: list[VenueFill]) -> float | None:
            return _average_price(own, lambda contract: books.marks[contract] - self._policy.last_close)

        fills = fills if books.resumed_from is None else []
        ordered = [fill for fill in fills if fill.is_of_policys_order]
        exits = list(itertools.takewhile(lambda fill: not fill.is_of_policys_order, reversed(fills)))
        aim = books.plan.aims[self._symbol].position
        if rests_orders and exits and not position and (held or aim):
            price = None if aim in (0, held) else price_of(ordered)
            self._order = self._policy.correct(0, price, exit_price=price_of(exits), equity=books.equity)
        else:
            deciding = [fill for fill in ordered or fills if fill.quantity * (position - held) > 0]
            self._order = self._policy.correct(position, price_of(deciding), equity=books.equity)

    def _plan(self, books: Books) -> OrderPlan:
        self._exits.clear()
        order = self._order
        contract = self._next_contract()
        order_type = "market" if order.limit_price is None else order.order_type
        limit_price = self._at_venue(order.limit_price, contract, books)
        stop_distance = self._safeguards.stop_distance(self._policy.usual_move, self.step)
        aim = Aim(contract, order.position, order.reason, stop_distance, order_type, limit_price)
        if self._state_file is not None:  # last, since books that are written after it must have its plan
            self._policy.save(self._state_file)
        return OrderPlan(order.as_of.value, expires=self.next_bar + self.step, aims={self._symbol: aim})

    def _at_venue(self, price: float | None, contract: str, books: Books) -> float | None:
        if price is None:
            return None
        basis = self._basis(contract, books)
        if basis is None:
            raise HaltError(Cause.STALE_FEED, f"{contract} is to be traded, and has had no bar.")
        return price + basis

    def _basis(self, contract: str, books: Books) -> float | None:
        """The contract's prices less those of the policy's order, or None if that is not known.

        Until a scheduled roll's first bar has closed, the policy's prices are the old contract's.
        """
        if self._is_scheduled:
            priced_in = self._contracts.held_in(self._symbol, self._policy.last_bar.time)
        else:
            priced_in = self._next_contract()
        if contract == priced_in:
            return 0.0
        if contract not in books.marks or priced_in not in books.marks:
            return None
        return books.marks[contract] - books.marks[priced_in]


def _average_price(fills: list[VenueFill], basis_of: Callable[[str], float]) -> float | None:
    """In the policy's prices. None with no fills."""
    if not fills:
        return None
    prices = [fill.price - basis_of(fill.contract) for fill in fills]
    return float(np.average(prices, weights=[abs(fill.quantity) for fill in fills]))


def _contract_of(bar: Bar) -> str:
    return str(bar.bar_type.instrument_id)
