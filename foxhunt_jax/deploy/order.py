"""The order for the next bar, as a broker would take it."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import pandas as pd

from foxhunt_jax.env.orders import IOC, LIMIT, Order, limit_price
from foxhunt_jax.market.instrument import Instrument

LIQUIDATED = "liquidated"
POSITION_CAP = "position_cap"
STAYS_FLAT = (
    "The account has breached its capital floor or drawdown limit, and stays flat. To trade on with the equity that "
    "is left, pass --resume once, or call policy.resume()."
)


@dataclass(frozen=True)
class NextOrder:
    as_of: pd.Timestamp
    """The open of the last bar that was seen."""
    for_bar: pd.Timestamp
    """The open of the bar that it works in. Cancel what has not filled when that bar closes."""
    contract: str | None
    """The contract to trade, if the bars name any."""
    position: int
    """The contracts to hold; negative when short."""
    held: int
    """The contracts that the account is taken to hold now, once any liquidation is done."""
    quantity: int
    """`position − held`: to buy, or when negative to sell. With 0 there is nothing to send."""
    order_type: str
    urgency: str
    limit_price: float | None
    """In that contract's own prices; None for a market order, and when there is nothing to send."""
    reason: str
    """Either "signal", or the limit that forces the position."""
    roll_from: str | None
    """First move the `held` contracts from this one to `contract`."""
    liquidate: bool
    """The last bar breached the capital floor or the drawdown limit: first close all that is open, at the market."""
    equity_usd: float

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"as_of": self.as_of.isoformat(), "for_bar": self.for_bar.isoformat()}

    def __str__(self) -> str:
        contract = self.contract or ("contract" if abs(self.quantity) == 1 else "contracts")
        price = "" if self.limit_price is None else f" at {self.limit_price}"
        trade = f"{'Buy' if self.quantity > 0 else 'Sell'} {abs(self.quantity)} {contract}, {self.order_type}{price}"
        lines = [
            self.liquidate and "The floor is breached: first close all that is open, at the market.",
            self.roll_from and f"First roll the position of {self.held} from {self.roll_from} to {self.contract}.",
            f"{trade if self.quantity else 'No order'} in the bar that opens at {self.for_bar:%Y-%m-%d %H:%M:%S} UTC.",
            f"Position: {self.position} ({self.reason}), from {self.held}. Equity: ${self.equity_usd:,.2f}.",
            self.reason == LIQUIDATED and STAYS_FLAT,
        ]
        return "\n".join(line for line in lines if line)


def worst_price(order: Order, quantity: int, close: int, instrument: Instrument) -> float | None:
    """In points. An ioc order's is the worst at which the rule fills it, slippage included."""
    direction, urgency = (quantity > 0) - (quantity < 0), int(order.urgency)
    prices = {
        LIMIT: limit_price(close, direction, urgency),
        IOC: close + direction * (urgency + instrument.slippage_ticks),
    }
    price = prices.get(int(order.order_type)) if quantity else None
    return None if price is None else float(f"{price * instrument.tick_size:.13g}")
