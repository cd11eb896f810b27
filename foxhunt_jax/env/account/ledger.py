"""One account that trades many instruments: whole contracts, exact money, and the limits that they share."""

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.env.account.config import PortfolioConfig
from foxhunt_jax.env.account.history import Book
from foxhunt_jax.env.account.settlement import settle
from foxhunt_jax.env.account.strategies import trade_strategies
from foxhunt_jax.env.account.terms import account_terms
from foxhunt_jax.env.config import ExperienceConfig
from foxhunt_jax.market.panel import Panel


def book(
    panel: Panel, requests: NDArray[np.int32], experience: ExperienceConfig, portfolio: PortfolioConfig, backend: str
) -> Book:
    """Trades `requests`, `[rows, instruments]`: the positions that are wanted at each row's close."""
    terms = account_terms(panel, requests[None], experience, portfolio, backend)
    entries = settle(terms, requests)
    margin_usd = np.full(len(panel), np.nan)
    if terms.margin_usd is not None:
        margin_usd = (np.abs(entries.closing_position) * terms.margin_usd).sum(axis=1)
    return Book(
        panel=panel,
        capital=terms.capital,
        backend=terms.backend,
        requests=requests,
        position=entries.position,
        traded=entries.traded,
        pnl=entries.pnl,
        costs=-terms.valuation.dollar_units(0, entries.traded),
        margin_usd=margin_usd,
        is_cut=np.append(entries.was_cut[1:], False),
        is_halted=entries.is_halted,
        is_breached=entries.is_breached,
    )


def pnl_of_many(
    panel: Panel, requests: NDArray[np.int32], experience: ExperienceConfig, portfolio: PortfolioConfig, backend: str
) -> NDArray[np.int64]:
    """Each row's P&L as `book` gives it, `[strategies, rows]`, from requests `[strategies, rows, instruments]`."""
    return trade_strategies(account_terms(panel, requests, experience, portfolio, backend), requests).pnl
