"""A venue for the real live node that keeps its orders in a file, and misbehaves on request."""

import itertools
import math
import os
import pickle
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from nautilus_trader import model
from nautilus_trader.common import Environment, LoggerConfig, LogLevel
from nautilus_trader.config import DataClientConfig, ExecutionClientConfig, LiveRiskEngineConfig
from nautilus_trader.live import BarsResponse, LiveExecutionEngineConfig, LiveNode
from nautilus_trader.live.clients import DataClientFactory, ExecutionClient, ExecutionClientFactory
from nautilus_trader.model import OrderSide, OrderStatus, OrderType

import foxhunt_jax as fx
from foxhunt_jax.deploy.nautilus import PolicyStrategy, Safeguards
from foxhunt_jax.deploy.nautilus.execution.orders import price_of
from foxhunt_jax.deploy.nautilus.replay.player import Player
from foxhunt_jax.deploy.nautilus.replay.sandbox import TapeClient, build_node
from foxhunt_jax.deploy.nautilus.replay.tape import instrument_tape
from foxhunt_jax.market.instrument import InstrumentConfig
from foxhunt_jax.readers.load import to_bars
from foxhunt_jax.readers.series.build import read_series

SIM = model.Venue("SIM")
USD = model.Currency.from_str("USD")
HISTORY = 200  # bars
COMMISSION = 2.25
# The account opens at its full size, and the node's clock is not the bars'.
CONFIG = fx.Config().override({"experience.order_types": ["market"], "eval.warmup_bars": 0})
BRACKET = CONFIG.override(
    {"experience.stop_loss_ticks": 8, "experience.take_profit_ticks": 10, "experience.stop_trails": True}
)
NO_CLOCK = Safeguards(stale_seconds=math.inf)


@dataclass
class RestingOrder:
    contract: str
    quantity: int  # negative to sell
    kind: str
    price: float | None
    status: str = "ACCEPTED"
    fills: list = field(default_factory=list)  # of signed contracts, a price, and the number of the tape's row

    @property
    def left(self):
        return self.quantity - sum(fill[0] for fill in self.fills)

    @property
    def is_open(self):
        return self.status == "ACCEPTED" and self.left != 0


@dataclass
class VenueState:
    balance: float = 250_000.0
    row: int = 0  # of the tape: the first whose bars have not closed
    orders: dict = field(default_factory=dict)  # by the client's id
    resent: list = field(default_factory=list)  # ids that came a second time
    naked_rows: list = field(default_factory=list)  # at whose close the stops did not match the position

    @property
    def fills(self):
        return [(name, each.contract, *fill) for name, each in self.orders.items() for fill in each.fills]

    def position(self, contract=None):
        return sum(quantity for _, own, quantity, *_ in self.fills if contract in (None, own))

    def working(self, kind=None):
        return [each for each in self.orders.values() if each.is_open and kind in (None, each.kind)]


class Venue:
    """Subclass it, and override a method, to make it misbehave."""

    account = "SIM-001"
    fill_size = 10**6  # the most contracts in one fill
    repeats = 1  # how often each fill is reported

    def __init__(self, folder, run, rows, config=CONFIG):
        self.folder = Path(folder)
        self.run = run
        self.config = run.checked(config)
        series = read_series(rows, InstrumentConfig(symbol="ES"), self.config.data, to_trade=True)
        self.bars = to_bars(series, self.config.data)
        self.history = rows[rows["timestamp"] < self.bars.time[HISTORY]]
        self.tape = instrument_tape(self.bars, series, HISTORY - 1)
        self.rows = list(self.tape.rows)
        self.file = self.folder / "venue.pickle"
        self.state = pickle.loads(self.file.read_bytes()) if self.file.exists() else VenueState()
        self.quotes = {}

    def before_row(self, number, row):
        return row

    def rejection(self, order):
        """Why a new order is rejected, if it is."""

    def may_fill(self, order):
        return True

    def may_cancel(self, order):
        return True

    def reported(self):
        return self.state.orders

    def after_accepting(self, name):
        pass

    def strategy(self, **options):
        usual = {"state": self.folder / "state", "rolls": self.tape.rolls, "columns": self.tape.columns}
        usual |= {"safeguards": NO_CLOCK, "config": self.config}
        return PolicyStrategy(self.run, self.history, list(self.tape.listed), **usual | options)

    def trade(self, until, **options):
        """Starts a trader, plays up to the row `until`, and stops it. Returns its strategy."""
        strategy = self.strategy(**options)
        self.until = until
        venue = self

        class Feed(DataClientFactory):
            @staticmethod
            def create(**parts):
                venue.feed = VenueFeed(**parts, venue=SIM)
                return venue.feed

        class Broker(ExecutionClientFactory):
            @staticmethod
            def create(**parts):
                terms = {"account_type": model.AccountType.MARGIN, "oms_type": model.OmsType.NETTING}
                venue.broker = VenueClient(**parts, **terms, venue=SIM, account_id=model.AccountId(venue.account))
                return venue.broker

        node = build_node(
            lambda: (
                LiveNode.builder("test", model.TraderId("FOXHUNT-001"), Environment.LIVE)
                .with_logging(LoggerConfig(stdout_level=LogLevel.ERROR))
                .with_exec_engine_config(LiveExecutionEngineConfig(reconciliation_startup_delay_secs=0))
                .with_risk_engine_config(LiveRiskEngineConfig(bypass=True))
                .with_delay_post_stop_secs(0)
                .add_data_client("SIM", Feed, DataClientConfig())
                .add_exec_client("SIM", Broker, ExecutionClientConfig())
            )
        )
        self.player = Player(self.tape, strategy, node.cache, self.publish, self.feed.clock.timestamp_ns)
        self.instruments = self.player.instruments
        self.feed.player = self.feed.owner = self.broker.owner = self
        self.feed.stop_node = node.handle().stop
        self.trader = strategy
        node.add_strategy(strategy)
        try:
            node.run()
        finally:
            node.dispose()
            del node  # a thread may have only one, and a traceback would keep this one
        if self.feed.error:
            raise self.feed.error
        return strategy

    async def play(self):
        """After the last row, the next one opens, so that the last decision is traded."""
        for number in range(self.state.row, self.until):
            self.playing = number
            await self.player.play_row(self.before_row(number, self.rows[number]))
        if self.until < len(self.rows):
            self.playing = self.until
            row = self.rows[self.until]
            opening = [bar._replace(high=bar.open, low=bar.open, close=bar.open) for bar in row.quoted]
            await self.player.play_row(row._replace(quoted=opening, delivered=[]))

    def publish(self, event):
        if isinstance(event, model.QuoteTick):
            self.quotes[str(event.instrument_id)] = (float(event.bid_price), float(event.ask_price))
            for name in list(self.state.orders):
                self.match(name)
        elif isinstance(event, model.Bar) and self.state.row == self.playing:
            if sum(each.left for each in self.state.working("STOP_MARKET")) != -self.state.position():
                self.state.naked_rows.append(self.playing)
            self.state.row += 1
            self.save()
        self.feed._handle_data(event)

    def match(self, name):
        order = self.state.orders[name]
        if not order.is_open or order.contract not in self.quotes or not self.may_fill(order):
            return
        side = 1 if order.quantity > 0 else -1
        price = self.quotes[order.contract][side > 0]
        beyond = 0 if order.price is None else side * (price - order.price)
        is_reached = beyond >= 0 if order.kind == "STOP_MARKET" else beyond <= 0
        while is_reached and order.left:
            order.fills.append((side * min(abs(order.left), self.fill_size), price, self.state.row))
            self.save()
            for _ in range(self.repeats):
                self.broker.send_fill(name, order)

    def cancel(self, name):
        self.state.orders[name].status = "CANCELED"
        self.save()
        self.broker.generate_order_canceled(self.broker.order(name), model.VenueOrderId(name), self.broker.now)

    def save(self):
        draft = self.file.with_suffix(f".{os.getpid()}")
        draft.write_bytes(pickle.dumps(self.state))
        draft.replace(self.file)


class VenueFeed(TapeClient):
    async def _request_bars(self, request):
        venue = self.owner
        closed = [(bar, row.time) for row in venue.rows[: venue.state.row] for bar in row.delivered]
        bars = [venue.player._bar(*each) for each in closed if each[0].contract == str(request.bar_type.instrument_id)]
        bars = [model.Bar.from_dict(bar.to_dict() | {"ts_init": bar.ts_event}) for bar in bars]
        span = (request.start_ns, request.end_ns)
        now = self.clock.timestamp_ns()
        self._handle_response(BarsResponse(self.client_id, request.bar_type, bars, request.request_id, now, *span))


class VenueClient(ExecutionClient):
    @property
    def now(self):
        return self.clock.timestamp_ns()

    def order(self, name):
        return self.cache.order(model.ClientOrderId(name))

    async def _connect(self):
        """The balance counts closed trades alone."""
        state = self.owner.state
        cash = -sum(quantity * price * 50 + abs(quantity) * COMMISSION for _, _, quantity, price, _ in state.fills)
        cost = sum(state.position(contract) * self.entry_price(contract) * 50 for contract in self.owner.instruments)
        total = model.Money(state.balance + cash + cost, USD)
        self.generate_account_state([model.AccountBalance(total, model.Money(0, USD), total)], [], True, self.now)

    async def _disconnect(self):
        pass

    def entry_price(self, contract):
        position, price = 0, 0.0
        for _, own, quantity, paid, _ in sorted(self.owner.state.fills, key=lambda fill: fill[-1]):
            if own == contract:
                if position * (position + quantity) <= 0:
                    price = paid
                elif position * quantity > 0:
                    price = (position * price + quantity * paid) / (position + quantity)
                position += quantity
        return price

    async def _submit_order(self, command):
        venue, order, name = self.owner, command.order, str(command.client_order_id)
        self.generate_order_submitted(order)
        if name in venue.state.orders:
            venue.state.resent.append(name)
            venue.save()
            return self.generate_order_rejected(order, "duplicate id", self.now, False)
        quantity = int(order.quantity) * (1 if order.is_buy else -1)
        resting = RestingOrder(str(order.instrument_id), quantity, order.order_type.name, price_of(order))
        venue.state.orders[name] = resting
        if reason := venue.rejection(resting):
            resting.status = "REJECTED"
            venue.save()
            return self.generate_order_rejected(order, reason, self.now, False)
        venue.save()
        self.generate_order_accepted(order, model.VenueOrderId(name), self.now)
        venue.after_accepting(name)
        venue.match(name)

    async def _modify_order(self, command):
        name = str(command.client_order_id)
        resting = self.owner.state.orders[name]
        if resting.is_open:
            resting.quantity = int(math.copysign(int(command.quantity), resting.quantity))
            resting.price = float(command.trigger_price or command.price)
            self.owner.save()
            changes = (command.quantity, command.price, command.trigger_price, None)
            self.generate_order_updated(self.order(name), model.VenueOrderId(name), *changes, self.now)

    async def _cancel_order(self, command):
        name = str(command.client_order_id)
        resting = self.owner.state.orders[name]
        if resting.is_open and self.owner.may_cancel(resting):
            self.owner.cancel(name)
        elif resting.is_open:  # too late: it has filled
            self.owner.state.orders[name].kind = "MARKET"
            self.owner.match(name)

    def fill_report(self, name, order, number):
        quantity, price, row = order.fills[number]
        instrument = self.owner.instruments[order.contract]
        return model.FillReport(
            self.account_id,
            instrument.id,
            model.VenueOrderId(name),
            model.TradeId(f"T{list(self.owner.state.orders).index(name)}-{number}"),
            OrderSide.BUY if quantity > 0 else OrderSide.SELL,
            instrument.make_qty(abs(quantity)),
            instrument.make_price(price),
            model.Money(abs(quantity) * COMMISSION, USD),
            model.LiquiditySide.TAKER,
            self.owner.rows[row].time + 1000 * list(self.owner.state.orders).index(name) + number,
            self.now,
            model.ClientOrderId(name),
        )

    def send_fill(self, name, order):
        fill = self.fill_report(name, order, len(order.fills) - 1)
        if self.order(name) is None:
            return self._handle_report(self.status_report(name, order), [fill])
        terms = (fill.trade_id, fill.last_qty, fill.last_px, USD, fill.commission, fill.liquidity_side, fill.ts_event)
        self.generate_order_filled(self.order(name), fill.venue_order_id, None, *terms)

    def status_report(self, name, order):
        instrument = self.owner.instruments[order.contract]
        filled = abs(order.quantity - order.left)
        status = "FILLED" if not order.left else "PARTIALLY_FILLED" if filled and order.is_open else order.status
        prices = {}
        if order.kind == "STOP_MARKET":
            prices = {"trigger_price": instrument.make_price(order.price), "trigger_type": model.TriggerType.DEFAULT}
        elif order.kind == "LIMIT":
            prices = {"price": instrument.make_price(order.price)}
        return model.OrderStatusReport(
            self.account_id,
            instrument.id,
            model.VenueOrderId(name),
            OrderSide.BUY if order.quantity > 0 else OrderSide.SELL,
            getattr(OrderType, order.kind),
            model.TimeInForce.GTC,
            getattr(OrderStatus, status),
            instrument.make_qty(abs(order.quantity)),
            instrument.make_qty(filled),
            *[self.owner.rows[0].time] * 2,
            self.now,
            client_order_id=model.ClientOrderId(name),
            avg_px=Decimal(str(order.fills[-1][1])) if order.fills else None,
            **prices,
        )

    async def _generate_order_status_reports(self, _):
        return list(itertools.starmap(self.status_report, self.owner.reported().items()))

    async def _generate_fill_reports(self, _):
        orders = self.owner.reported().items()
        return [self.fill_report(name, order, number) for name, order in orders for number in range(len(order.fills))]

    async def _generate_position_status_reports(self, _):
        reports = []
        for contract, instrument in self.owner.instruments.items():
            position = self.owner.state.position(contract)
            side = model.PositionSide.from_str(["FLAT", "LONG", "SHORT"][(position > 0) - (position < 0)])
            price = Decimal(f"{self.entry_price(contract):.8f}") if position else None
            size = instrument.make_qty(abs(position))
            terms = (self.account_id, instrument.id, side, size, self.now, self.now)
            reports.append(model.PositionStatusReport(*terms, avg_px_open=price))
        return reports
