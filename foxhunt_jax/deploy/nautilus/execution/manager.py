"""Which order comes next: the resting ones, then a roll, and then the trade that the policy asked for."""

from typing import Any

from foxhunt_jax.deploy.nautilus.books import ROLL, Aim, Books, VenueFill
from foxhunt_jax.deploy.nautilus.contracts import VenueContracts
from foxhunt_jax.deploy.nautilus.execution.gateway import OrderGateway
from foxhunt_jax.deploy.nautilus.execution.orders import (
    STOP_LOSS,
    TAKE_PROFIT,
    OrderName,
    OrderRole,
    OrderTicket,
    price_of,
)
from foxhunt_jax.deploy.nautilus.execution.resting import PolicyExits, RestingOrders


class OrderManager:
    def __init__(self, gateway: OrderGateway, contracts: VenueContracts, books: Books, exits: PolicyExits) -> None:
        self.closing_reason: str | None = None  # set while every position is to be closed
        self.may_trade = True
        self.is_plan_current = False
        self._gateway = gateway
        self._contracts = contracts
        self._books = books
        self._resting = RestingOrders(gateway, books, exits)

    def sync(self, symbol: str) -> None:
        """Protects what is held in one instrument, and then sends the next order toward its aim."""
        contracts = self._contracts.by_symbol[symbol]
        is_busy = False
        for contract in contracts:
            working = self._gateway.open_orders(contract)
            is_busy |= self._cancel_old_trades(working)
            is_busy |= self._resting.protect(symbol, contract, working, self.may_trade)
        if is_busy:
            return
        if self.closing_reason is not None:
            for contract in contracts:
                ticket = OrderTicket(-self._gateway.position(contract), self.closing_reason)
                self._gateway.submit_if_tradable(contract, OrderRole.CLOSE, ticket)
        elif self.may_trade and self.is_plan_current and symbol in self._books.plan.aims:
            self._trade(contracts, self._books.plan.aims[symbol])

    def cancel_all_but_stops(self) -> None:
        """A target that filled with nobody watching would leave its stop to open a position."""
        for contract in self._contracts.ids:
            for name, order in self._gateway.open_orders(contract).items():
                if name.role != OrderRole.STOP:
                    self._gateway.cancel(order)

    def _cancel_old_trades(self, working: dict[OrderName, Any]) -> bool:
        """Returns whether an order is still working that could change the position."""
        for name, order in working.items():
            is_overtaken = price_of(order) is not None and bool(self._exits_filled([name.contract]))
            is_over = name.time != self._books.plan.time or not self.may_trade or is_overtaken
            if name.role == OrderRole.TRADE and is_over:
                self._gateway.cancel(order)
        return any(name.role in (OrderRole.TRADE, OrderRole.CLOSE) for name in working)

    def _exits_filled(self, contracts: list[str]) -> list[VenueFill]:
        """Of stops and targets, in this bar."""
        return [fill for fill in self._books.fills if fill.contract in contracts and fill.resting_price is not None]

    def _is_aim_still_wanted(self, aim: Aim, contracts: list[str]) -> bool:
        """An exit ends the bar's trading, unless it only did the first half of a reversal at the market."""
        exits = self._exits_filled(contracts)
        reverses = (fill.reason in (STOP_LOSS, TAKE_PROFIT) and fill.quantity * aim.position > 0 for fill in exits)
        return not exits or (aim.order_type == "market" and all(reverses))

    def _trade(self, contracts: list[str], aim: Aim) -> None:
        """A roll comes first. The new contract is bought only as far as the old one has been sold."""
        books = self._books
        left_behind = [each for each in contracts if each != aim.contract and self._gateway.position(each)]
        are_pending = [self._trade_once(each, OrderTicket(-self._gateway.position(each), ROLL)) for each in left_behind]
        if any(are_pending):
            return
        roll_ids = {str(OrderName(books.plan.time, contract, OrderRole.TRADE, ROLL)) for contract in contracts}
        rolled_out = -sum(fill.quantity for fill in books.fills if fill.order_id in roll_ids)
        if self._trade_once(aim.contract, OrderTicket(rolled_out, ROLL)):
            return
        if not left_behind and self._is_aim_still_wanted(aim, contracts):
            quantity = aim.position - self._gateway.position(aim.contract)
            self._trade_once(aim.contract, OrderTicket(quantity, aim.reason, aim.order_type, aim.limit_price))

    def _trade_once(self, contract: str, ticket: OrderTicket) -> bool:
        """Returns whether the order has yet to be done. It has one id, so it is never sent a second time."""
        name = OrderName(self._books.plan.time, contract, OrderRole.TRADE, ticket.reason)
        if not ticket.quantity or self._gateway.is_used(name):
            return False
        if self._gateway.can_trade(contract, ticket.quantity):
            self._gateway.submit(name, ticket)
        return True
