"""The terms on which an account trades a panel, and the checks on what it is asked to trade."""

import dataclasses
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.backend import prepare_backend
from foxhunt_jax.env.account import limits
from foxhunt_jax.env.account.bars import PanelBars, Valuation, has_later_bar, most_exact_contracts, read_bars
from foxhunt_jax.env.account.config import PortfolioConfig
from foxhunt_jax.env.account.margin import contract_margin_usd
from foxhunt_jax.env.account.position import COUNTER, PositionLimits, position_limits
from foxhunt_jax.env.config import MAX_CONTRACTS, ExperienceConfig
from foxhunt_jax.env.money import to_units
from foxhunt_jax.env.rules import Rules, make_rules
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.clock import NO_ROW, latest_index
from foxhunt_jax.market.instrument import InstrumentConfig
from foxhunt_jax.market.panel import Panel


class AccountTerms(NamedTuple):
    """All that is the same for any requests."""

    bars: PanelBars
    valuation: Valuation
    margin_usd: NDArray[np.float64] | None  # [rows, instruments], of one contract
    has_later_bar: NDArray[np.bool_]  # [rows, instruments]
    last_bar_row: NDArray[np.int64] | None  # [rows, instruments], if there is a daily limit
    starts_day: NDArray[np.bool_]  # [rows]
    checks_floor_in_bar: bool  # at the open too, and a breach is liquidated at once
    rules: Rules
    position_limits: PositionLimits
    backend: str

    @property
    def capital(self) -> int:
        return int(to_units(self.rules.initial_capital))


def with_costs_and_margin(panel: Panel, config: InstrumentConfig) -> Panel:
    """With the commission and the margin that `config` gives, if any, laid over those of every instrument."""
    given = config.model_dump(include={"commission", "margin_pct"}, exclude_none=True)
    specifications = tuple(dataclasses.replace(each, **given) for each in panel.specifications)
    return dataclasses.replace(panel, specifications=specifications)


def account_terms(
    panel: Panel, requests: NDArray, experience: ExperienceConfig, portfolio: PortfolioConfig, backend: str
) -> AccountTerms:
    """Refuses `requests`, `[strategies, rows, instruments]`, unless they can be traded exactly."""
    limits.check_supported(experience)
    _check_shape(panel, requests)
    bars, valuation = read_bars(panel)
    _check_sizes(panel, requests, experience.contract_limit, most_exact_contracts(bars, valuation))
    rules = make_rules(COUNTER, experience)
    return AccountTerms(
        bars=bars,
        valuation=valuation,
        margin_usd=contract_margin_usd(panel, portfolio),
        has_later_bar=has_later_bar(panel),
        last_bar_row=_last_bar_row(panel) if rules.has_daily_limit else None,
        starts_day=np.append(True, panel.trading_day[1:] != panel.trading_day[:-1]),
        checks_floor_in_bar=rules.has_floor and limits.liquidates_at_once(panel),
        rules=rules,
        position_limits=position_limits(experience),
        backend=prepare_backend(backend),
    )


def _last_bar_row(panel: Panel) -> NDArray[np.int64]:
    """Before an instrument's first bar, the row itself."""
    row = latest_index(panel.has_bar)
    return np.where(row == NO_ROW, np.arange(len(panel))[:, None], row)


def _check_shape(panel: Panel, requests: NDArray) -> None:
    if len(panel) < 2:
        raise InputError(f"There are {len(panel)} rows, and an order needs a next bar to fill in. Give at least 2.")
    if requests.shape[1:] != panel.has_bar.shape:
        raise InputError(
            f"The positions have the shape {requests.shape[1:]}. Give one for each of the panel's {len(panel):,} rows "
            f"and {len(panel.symbols)} instruments."
        )
    if not np.issubdtype(requests.dtype, np.integer):
        raise InputError(f"The positions are of type {requests.dtype}. Give whole contracts, as integers.")


def _largest(requests: NDArray[np.integer], cap: int) -> int:
    return min(max(int(requests.max(initial=0)), -int(requests.min(initial=0))), cap)


def _check_sizes(panel: Panel, requests: NDArray[np.integer], cap: int, most_exact: NDArray[np.int64]) -> None:
    allowed = np.minimum(most_exact, MAX_CONTRACTS)
    for instrument in np.flatnonzero(allowed < _largest(requests, cap)):
        symbol = panel.symbols[instrument]
        contracts = _largest(requests[..., instrument], cap)
        if contracts > MAX_CONTRACTS:
            raise InputError(
                f"A position in {symbol} passes {MAX_CONTRACTS:,} contracts, the limit. Give positions in contracts, "
                "not dollars, or cap them with experience.max_position."
            )
        if contracts > most_exact[instrument]:
            raise InputError(
                f"With {contracts:,} contracts, one bar of {symbol} could pass the limit up to which money is exact. "
                f"Trade at most {most_exact[instrument]:,}, or check its prices, multiplier and costs."
            )
