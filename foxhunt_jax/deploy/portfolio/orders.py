"""A portfolio's orders for the next bar: the policy's requests, as the account's limits leave them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.deploy.order import LIQUIDATED
from foxhunt_jax.deploy.portfolio.account import LastClose
from foxhunt_jax.deploy.portfolio.deployment import PortfolioDeployment, Positions
from foxhunt_jax.env.money import UNITS_PER_DOLLAR
from foxhunt_jax.errors import listed
from foxhunt_jax.market.clock import NO_ROW, latest_index
from foxhunt_jax.market.currency import DOLLAR, exact

STAYS_FLAT = (
    "The account has breached its capital floor or drawdown limit: close all that is open, and stay flat. To trade on "
    "with the equity that is left, pass --resume once."
)


class InstrumentOrder(NamedTuple):
    """A market order for one instrument's next bar."""

    symbol: str
    held: int
    """The contracts that the account is taken to hold now; negative when short."""
    position: int
    """The contracts to hold, after the account's limits."""
    quantity: int
    """`position − held`: to buy, or when negative to sell. With 0 there is nothing to send."""
    request: int
    """The contracts that the policy asked for, before those limits."""
    last_bar: pd.Timestamp
    """When its last bar opens. A daily bar has the midnight of its date."""
    has_latest_bar: bool
    """Whether that is the account's `as_of`. If not, its market was closed or its bar has not arrived."""
    reason: str
    """Either "signal", or why the position is not that of a signal on the latest bar."""


@dataclass(frozen=True)
class PortfolioOrders:
    """What `predict` returns for a portfolio's run."""

    as_of: pd.Timestamp
    """When the last bar of any instrument opens."""
    orders: tuple[InstrumentOrder, ...]
    """One for each instrument, in alphabetical order."""
    equity_usd: float
    peak_usd: float
    is_liquidated: bool
    """The account has breached its capital floor or drawdown limit, and stays flat until it is resumed."""
    is_simulated: bool
    """It has never been given the broker's positions or equity, so it is for paper trading."""

    @property
    def notes(self) -> list[str]:
        """What to know before sending the orders."""
        notes = [STAYS_FLAT] if self.is_liquidated else []
        if self.is_simulated:
            notes.append("The account is simulated. For orders to send, give --held and --equity, or --fresh.")
        behind = [each.symbol for each in self.orders if not each.has_latest_bar and each.reason != "stale"]
        if behind:
            notes.append(
                f"{listed(behind)}: no bar yet for {time_text(self.as_of)}. Unless the market was closed, call again "
                "when it has arrived."
            )
        return notes

    def to_frame(self) -> pd.DataFrame:
        """A row for each instrument, by symbol."""
        return pd.DataFrame(self.orders).set_index("symbol")

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        orders = [each._asdict() | {"last_bar": _iso(each.last_bar)} for each in self.orders]
        return vars(self) | {"as_of": self.as_of.isoformat(), "orders": orders}

    def __str__(self) -> str:
        columns = ["symbol", "held", "position", "quantity", "last_bar", "reason"]
        table = pd.DataFrame(self.orders)[columns]
        table["last_bar"] = [time_text(each.last_bar) for each in self.orders]
        headline = f"Market orders for the bar after {time_text(self.as_of)}."
        return f"{headline} Equity: {exact(self.equity_usd, DOLLAR)}.\n{table.to_string(index=False)}"


def _iso(time: pd.Timestamp) -> str | None:
    return None if pd.isna(time) else time.isoformat()


def time_text(time: pd.Timestamp) -> str:
    if pd.isna(time):
        return "none"
    return f"{time:%Y-%m-%d}" if time == time.normalize() else f"{time:%Y-%m-%d %H:%M:%S} UTC"


def next_orders(
    deployment: PortfolioDeployment, close: LastClose, requests: Positions, is_simulated: bool
) -> PortfolioOrders:
    """`requests` are placed at the deployment's last row, where the account stands as `close` says."""
    panel = deployment.panel
    entries, _ = deployment.book(close.account, deployment.last_row, requests[None])
    held = np.asarray(close.account.holding.position)
    positions = entries.position[-1]
    last_rows = latest_index(panel.has_bar)[-1]
    reasons = _reasons(deployment, close, last_rows, positions != requests, bool(entries.was_cut[-1]))
    orders = tuple(
        InstrumentOrder(
            symbol=symbol,
            held=int(held[column]),
            position=int(positions[column]),
            quantity=int(positions[column] - held[column]),
            request=int(requests[column]),
            last_bar=pd.NaT if last_rows[column] == NO_ROW else panel.time[last_rows[column]],
            has_latest_bar=bool(panel.has_bar[-1, column]),
            reason=str(reasons[column]),
        )
        for column, symbol in enumerate(panel.symbols)
    )
    standing = close.account.standing
    return PortfolioOrders(
        as_of=panel.time[-1],
        orders=orders,
        equity_usd=int(standing.equity) / UNITS_PER_DOLLAR,
        peak_usd=int(standing.peak) / UNITS_PER_DOLLAR,
        is_liquidated=close.is_liquidated,
        is_simulated=is_simulated,
    )


def _reasons(
    deployment: PortfolioDeployment, close: LastClose, last_rows: NDArray, is_limited: NDArray[np.bool_], is_cut: bool
) -> NDArray[np.str_]:
    """The first that applies. They only name what the ledger and the policy have done."""
    panel = deployment.panel
    applies = {
        LIQUIDATED: close.is_liquidated,
        "daily_limit": is_limited & (close.account.standing.last_halted_row >= last_rows),
        "margin": is_limited & is_cut,
        "min_hold": is_limited,
        "warming_up": panel.has_bar.sum(axis=0) <= deployment.config.portfolio.warmup_bars,
        "stale": ~deployment.seen.risk.is_live[-1],
        "no_bar": ~panel.has_bar[-1],
    }
    return np.select(list(applies.values()), list(applies), "signal")
