"""Plays a tape to a node, one event at a time, waiting for every order to be answered before the next."""

import asyncio
import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from nautilus_trader import model
from nautilus_trader.common import Cache

from foxhunt_jax.deploy.nautilus.deciders.instrument import bar_type
from foxhunt_jax.deploy.nautilus.execution.orders import OrderRole, is_stop, parse_name, price_of
from foxhunt_jax.deploy.nautilus.replay.tape import (
    END_OF_DATA,
    DeliveredBar,
    ListedContract,
    MarketTape,
    QuotedBar,
    TapeRow,
)
from foxhunt_jax.deploy.nautilus.strategy import PolicyStrategy
from foxhunt_jax.market.clock import SECOND

ANY_SIZE = 10**6  # contracts, since the rule has no market impact
NEVER = 2**62  # nanoseconds


def make_instrument(contract: str, listed: ListedContract) -> model.FuturesContract:
    instrument_id = model.InstrumentId.from_str(contract)
    tick = model.Price.from_str(f"{Decimal(f'{listed.tick:.12g}'):f}")
    return model.FuturesContract(
        instrument_id=instrument_id,
        raw_symbol=instrument_id.symbol,
        asset_class=model.AssetClass.INDEX,
        underlying=listed.symbol,
        activation_ns=0,
        expiration_ns=NEVER,
        currency=model.Currency.from_str(listed.currency),
        price_precision=tick.precision,
        price_increment=tick,
        multiplier=model.Quantity.from_str(f"{Decimal(f'{listed.multiplier:.12g}'):f}"),
        lot_size=model.Quantity.from_int(1),
        ts_event=0,
        ts_init=0,
    )


class Player:
    """`publish` hands the node one event, and `now` is the node's clock."""

    def __init__(
        self,
        tape: MarketTape,
        strategy: PolicyStrategy,
        cache: Cache,
        publish: Callable[[Any], None],
        now: Callable[[], int],
    ) -> None:
        self.instruments = {contract: make_instrument(contract, each) for contract, each in tape.listed.items()}
        self._tape = tape
        self._strategy = strategy
        self._cache = cache
        self._publish = publish
        self._now = now
        self._last_quoted: dict[str, QuotedBar] = {}
        self._time = 0  # of the last quote
        self._markers = 0

    async def play(self) -> None:
        """To the end, or to a halt. Any position is then closed at the last close, as in a backtest."""
        for row in self._tape.rows:
            await self.play_row(row)
            if self._strategy.halt_message is not None:
                break
        self._strategy.close_positions(END_OF_DATA)
        await self._send([self._closing_quote(bar) for bar in self._last_quoted.values()])

    async def play_row(self, row: TapeRow) -> None:
        self._time = max(self._time, row.time)
        self._last_quoted |= {bar.contract: bar for bar in row.quoted}
        await self._send([self._opening_quote(bar) for bar in row.quoted])
        for bar in row.quoted:
            if bar.low < bar.high:
                for quote in self._path(bar):
                    await self._send([quote])
        if not row.delivered:  # a portfolio is marked by its quotes
            await self._send([self._closing_quote(bar, can_trade=False) for bar in row.quoted if bar.close != bar.open])
        await self._send([self._bar(bar, row.time) for bar in row.delivered])

    def _path(self, bar: QuotedBar) -> Iterator[model.QuoteTick]:
        """A quote at each order that the bar's range reaches."""
        tick = self._tape.listed[bar.contract].tick
        low, high = bar.low, bar.high
        visited = set()
        while True:
            orders = self._cache.orders_open(instrument_id=self.instruments[bar.contract].id)
            reached = [
                each for each in orders if each.client_order_id not in visited and _reaches(each, low, high, tick)
            ]
            if not reached:
                return
            order = _first_met(reached)
            visited.add(order.client_order_id)
            side = 1 if order.is_buy else -1
            if is_stop(order):
                spread = bar.spreads.buy_at_open if order.is_buy else bar.spreads.sell_at_open
                price = float(order.trigger_price) + side * spread
            else:
                price = float(order.price) - side * tick
                # The far end of the range may have come before this fill, so only the close is known to follow it.
                low, high = (low, max(bar.close, price)) if order.is_buy else (min(bar.close, price), high)
            yield self._quote(bar.contract, price, price, bar.can_buy, bar.can_sell)

    def _opening_quote(self, bar: QuotedBar) -> model.QuoteTick:
        bid = bar.open - bar.spreads.sell_at_open
        ask = bar.open + bar.spreads.buy_at_open
        return self._quote(bar.contract, bid, ask, bar.can_buy, bar.can_sell)

    def _closing_quote(self, bar: QuotedBar, can_trade: bool = True) -> model.QuoteTick:
        bid = bar.close - bar.spreads.sell_at_close
        ask = bar.close + bar.spreads.buy_at_close
        return self._quote(bar.contract, bid, ask, can_trade, can_trade)

    def _quote(self, contract: str, bid: float, ask: float, can_buy: bool, can_sell: bool) -> model.QuoteTick:
        instrument = self.instruments[contract]
        self._time += 1
        prices = instrument.make_price(bid), instrument.make_price(ask)
        sizes = model.Quantity.from_int(ANY_SIZE * can_sell), model.Quantity.from_int(ANY_SIZE * can_buy)
        return model.QuoteTick(instrument.id, *prices, *sizes, self._time, self._now())

    def _bar(self, bar: DeliveredBar, time: int) -> model.Bar:
        opening, high, low, close = map(self.instruments[bar.contract].make_price, bar.prices)
        volume = model.Quantity(0 if math.isnan(bar.volume) else bar.volume, 0)
        kind = bar_type(bar.contract, self._tape.step // SECOND)
        return model.Bar(kind, opening, high, low, close, volume, time + self._tape.step, self._now())

    async def _send(self, events: list[Any]) -> None:
        if not events:
            return
        for event in events:
            self._publish(event)
        await self._drain()
        while self._strategy.is_waiting:
            await self._drain()

    async def _drain(self) -> None:
        """The node takes orders and their answers before any data. So when this marker has arrived, they all have."""
        instrument = next(iter(self.instruments.values()))
        self._markers += 1
        self._publish(model.IndexPriceUpdate(instrument.id, instrument.price_increment, self._markers, self._markers))
        while (latest := self._cache.index_price(instrument.id)) is None or latest.ts_event < self._markers:
            await asyncio.sleep(0)


def _first_met(orders: list[Any]) -> Any:
    """As the rule assumes the worse, the market heads for a stop first, and for a target last."""

    def heading(order: Any) -> int:
        return 1 if order.is_buy == is_stop(order) else -1

    def is_target(order: Any) -> bool:
        name = parse_name(str(order.client_order_id))
        return name is not None and name.role == OrderRole.TARGET

    way = heading(min(orders, key=lambda order: (not is_stop(order), is_target(order))))
    return min((order for order in orders if heading(order) == way), key=lambda order: way * (price_of(order) or 0))


def _reaches(order: Any, low: float, high: float, tick: float) -> bool:
    """A stop needs a touch, and a limit order a trade beyond its price."""
    price = price_of(order)
    if price is None:
        return False
    if is_stop(order):
        return (high - price if order.is_buy else price - low) > -tick / 2
    beyond = price - low if order.is_buy else high - price
    return beyond > tick / 2
