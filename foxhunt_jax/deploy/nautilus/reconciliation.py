"""Compares the books with the venue: its positions, its orders and its equity."""

from typing import Any

from nautilus_trader.common import Cache
from nautilus_trader.model import AccountId

from foxhunt_jax.deploy.nautilus.books import Books, PointValue
from foxhunt_jax.deploy.nautilus.contracts import VenueContracts
from foxhunt_jax.deploy.nautilus.execution.gateway import OrderGateway
from foxhunt_jax.deploy.nautilus.execution.orders import parse_name
from foxhunt_jax.deploy.nautilus.safeguards import Cause, HaltError, Safeguards
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.currency import exact


class Reconciler:
    def __init__(
        self, cache: Cache, account: AccountId, contracts: VenueContracts, gateway: OrderGateway, books: Books
    ) -> None:
        self._cache = cache
        self._account = account
        self._contracts = contracts
        self._gateway = gateway
        self._books = books

    def read_orders(self, is_new_account: bool) -> None:
        """Books what filled while the process was down. A new account owns none of what filled before it."""
        for order in self._cache.orders(account_id=self._account):
            if is_new_account:
                self._books.booked[str(order.client_order_id)] = int(order.filled_qty)
            self._gateway.track(order)

    def check_positions(self) -> None:
        self._gateway.track_all()
        explained = self._books.positions
        at_venue = self._venue_positions()
        for contract in sorted(explained.keys() | at_venue.keys()):
            if explained.get(contract, 0) != at_venue.get(contract, 0):
                raise HaltError(
                    Cause.POSITION,
                    f"The venue holds {at_venue.get(contract, 0)} {contract}, and the strategy's fills add up to "
                    f"{explained.get(contract, 0)}.",
                )

    def check_orders(self) -> None:
        for order in self._cache.orders_open(account_id=self._account):
            if str(order.instrument_id) in self._contracts.ids and parse_name(str(order.client_order_id)) is None:
                raise HaltError(
                    Cause.POSITION,
                    f"The order {order.client_order_id} in {order.instrument_id} is not the strategy's. Cancel it.",
                )

    def mark_unknown_contracts(self) -> None:
        """A position that the strategy did not open needs a price too, from which to set its stop."""
        for position in self._open_positions():
            self._books.marks.setdefault(str(position.instrument_id), position.avg_px_open)

    def adopt_positions(self) -> None:
        books = self._books
        explained = books.positions
        at_venue = self._venue_positions()
        for contract in explained.keys() | at_venue.keys():
            books.marks.setdefault(contract, books.last_price(contract))
            books.held[contract] = books.held.get(contract, 0) + at_venue.get(contract, 0) - explained.get(contract, 0)

    def settle_equity(self, values: dict[str, PointValue], currency: str, safeguards: Safeguards) -> None:
        """With no position open, a small difference is booked: it is fees and interest.

        Venues differ on whether a balance counts open trades, so with a position it is only checked, and loosely.
        After a halt any difference is accepted: a loss as the strategy's own, and a gain as a deposit.
        """
        books = self._books
        booked = books.equity_at({}, values)
        at_venue = venue_balance(self._cache.account(self._account), currency, values) - books.other_equity
        difference = at_venue - booked
        if abs(difference) <= safeguards.equity_tolerance * abs(booked) + self._open_risk(values):
            if not books.positions:
                books.equity += difference
        elif books.resumed_from is None:
            figures = f"{exact(at_venue, currency)}, and the strategy's fills leave {exact(booked, currency)}"
            raise HaltError(Cause.EQUITY, f"The venue's balance is {figures}.")
        else:
            books.equity += min(difference, 0)
            books.other_equity += max(difference, 0)

    def _open_risk(self, values: dict[str, PointValue]) -> float:
        """What the open trades have made or lost so far, and what they could have moved since the last price."""
        risk = 0.0
        for position in self._open_positions():
            contract = str(position.instrument_id)
            aim = self._books.plan.aims.get(self._contracts.symbol[contract])
            points = abs(self._books.last_price(contract) - position.avg_px_open) + (aim.stop_distance if aim else 0)
            risk += abs(position.signed_qty) * points * values[contract].multiplier * values[contract].rate
        return risk

    def _open_positions(self) -> list[Any]:
        positions = self._cache.positions_open(account_id=self._account)
        return [position for position in positions if str(position.instrument_id) in self._contracts.ids]

    def _venue_positions(self) -> dict[str, int]:
        contracts = {str(position.instrument_id) for position in self._open_positions()}
        return {contract: self._gateway.position(contract) for contract in contracts}


def venue_balance(account: Any, currency: str, values: dict[str, PointValue]) -> float:
    """In `currency`, with the balances in the currencies that the contracts are traded in."""
    balances = {each.code: float(amount) for each, amount in account.balances_total().items()}
    if currency not in balances:
        raise InputError(
            f"The run keeps its account in {currency}, and {account.id} has no balance in that. Give another account."
        )
    rates = {value.currency: value.rate for value in values.values()} | {currency: 1.0}
    return sum(amount * rates[code] for code, amount in balances.items() if code in rates)
