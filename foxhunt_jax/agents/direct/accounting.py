"""The account's P&L as a differentiable function of fractional requests. A test holds it to the exact ledger."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array

from foxhunt_jax.market.panel import Panel


class Quotes(NamedTuple):
    """`[rows, instruments]`, in dollars for one contract."""

    gap: Array  # from the last close to the fill
    body: Array  # from the fill to the close
    cost: Array
    can_trade: Array  # bool
    is_roll: Array  # bool


def quotes_of(panel: Panel) -> Quotes:
    def dollars(units: np.ndarray) -> np.ndarray:
        return np.nan_to_num(panel.in_dollars(units)).astype(np.float32)

    body = panel.close - panel.open
    can_trade = panel.can_buy & panel.can_sell
    return Quotes(dollars(panel.move - body), dollars(body), dollars(panel.cost_units), can_trade, panel.is_roll)


def linear_recurrence(kept: Array, added: Array) -> Array:
    """`y[t] = kept[t] × y[t − 1] + added[t]` from 0, in parallel over time."""

    def combine(earlier: tuple[Array, Array], later: tuple[Array, Array]) -> tuple[Array, Array]:
        return earlier[0] * later[0], earlier[1] * later[0] + later[1]

    return jax.lax.associative_scan(combine, (kept, added))[1]


def previous(rows: Array) -> Array:
    """One row later, with 0 in the first."""
    return jnp.concatenate([jnp.zeros_like(rows[:1]), rows[:-1]])


def net_pnl(requests: Array, quotes: Quotes) -> Array:
    """`[rows]`, from a flat account with no limits. A request fills in its instrument's next bar."""
    fills = jnp.float32(quotes.can_trade)
    position = linear_recurrence(1 - fills, fills * previous(requests))
    before = previous(position)
    traded = jnp.abs(position - before) + 2 * jnp.abs(before) * quotes.is_roll
    return jnp.sum(before * quotes.gap + position * quotes.body - traded * quotes.cost, axis=-1)
