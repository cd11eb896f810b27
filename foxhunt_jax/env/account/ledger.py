"""One account that trades many instruments: whole contracts, exact money, and the limits that they share."""

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.backend import prepare_backend
from foxhunt_jax.env.account.bars import check_sizes
from foxhunt_jax.env.account.config import PortfolioConfig
from foxhunt_jax.env.account.history import Book
from foxhunt_jax.env.account.limits import check_supported
from foxhunt_jax.env.account.settlement import AccountTerms, account_terms, settle
from foxhunt_jax.env.config import ExperienceConfig
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.panel import Panel


def book(
    panel: Panel, requests: NDArray[np.int32], experience: ExperienceConfig, portfolio: PortfolioConfig, backend: str
) -> Book:
    """Trades `requests`, `[rows, instruments]`: the positions that are wanted at each row's close."""
    terms = _checked_terms(panel, requests[None], experience, portfolio, backend)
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
    terms = _checked_terms(panel, requests, experience, portfolio, backend)
    return np.stack([settle(terms, each).pnl.sum(axis=1) for each in requests])


def _checked_terms(
    panel: Panel, requests: NDArray, experience: ExperienceConfig, portfolio: PortfolioConfig, backend: str
) -> AccountTerms:
    check_supported(experience)
    if len(panel) < 2:
        raise InputError(f"There are {len(panel)} rows, and an order needs a next bar to fill in. Give at least 2.")
    if requests.shape[1:] != panel.has_bar.shape:
        raise InputError(
            f"The positions have the shape {requests.shape[1:]}. Give one for each of the panel's {len(panel):,} rows "
            f"and {len(panel.symbols)} instruments."
        )
    if not np.issubdtype(requests.dtype, np.integer):
        raise InputError(f"The positions are of type {requests.dtype}. Give whole contracts, as integers.")
    terms = account_terms(panel, experience, portfolio, prepare_backend(backend))
    largest = np.maximum(requests.max(axis=(0, 1)), -requests.min(axis=(0, 1)).astype(np.float64))
    check_sizes(panel, terms.bars, terms.valuation, np.minimum(largest, experience.contract_limit).astype(np.int64))
    return terms
