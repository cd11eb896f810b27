"""One call from a portfolio's whole history to its next orders, with the account kept in a file between calls."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

from foxhunt_jax.config import Config
from foxhunt_jax.deploy.account.broker import nothing_to_resume_error
from foxhunt_jax.deploy.order import dollars_and_cents
from foxhunt_jax.deploy.portfolio import account, history, state_file
from foxhunt_jax.deploy.portfolio.account import LivePortfolio
from foxhunt_jax.deploy.portfolio.deployment import PortfolioDeployment
from foxhunt_jax.deploy.portfolio.held import read_held
from foxhunt_jax.deploy.portfolio.orders import PortfolioOrders, next_orders
from foxhunt_jax.features.panel.inputs import InputLayout
from foxhunt_jax.market.panel import CARRY, Panel
from foxhunt_jax.policy.portfolio import Observations, PortfolioPolicy
from foxhunt_jax.training.portfolio.trained import TrainedPortfolio

BACKEND = "numba"  # all book alike, and this one compiles nothing for the size of a call
FAR_FROM_CAPITAL = 1.5  # as a factor

logger = logging.getLogger(__name__)


class PortfolioCall(NamedTuple):
    """The options of `predict`."""

    state: Path | None
    fresh: bool
    held: Any
    equity: float | None
    resume: bool
    accepts_correction: bool


def predict_portfolio(trained: TrainedPortfolio, panel: Panel, config: Config, call: PortfolioCall) -> PortfolioOrders:
    """The caller holds the lock of the state file, which is written only if nothing is refused."""
    held = None if call.held is None else read_held(call.held, panel)
    policy = PortfolioPolicy(trained.model, config)
    if call.state is not None and call.state.exists():
        deployment, live = _restore(trained, policy, panel, call)
    else:
        deployment, live = _open(trained, policy, panel, call)
    # This comes before the new bars, or --resume would pass over a liquidation in them.
    if call.resume and not account.last_close(deployment, live).is_liquidated:
        raise nothing_to_resume_error()

    live = account.advance(deployment, live)
    if held is not None:
        live = account.with_held(live, held)
    if call.equity is not None:
        live = account.with_equity(deployment, live, call.equity)
        _warn_if_far_from_capital(call.equity, config.experience.initial_capital)
    if call.resume:
        live = account.resumed(deployment, live)

    close = account.last_close(deployment, live)
    [requests] = deployment.requests(range(live.row, live.row + 1), close.chosen)
    orders = next_orders(deployment, close, requests, live.is_simulated)
    if call.state is not None:
        seen = history.seen_history(panel, _columns_read(trained.layout))
        positions = close.account.holding.position
        state_file.write(call.state, deployment, live._replace(placed=requests), positions, seen)
    return orders


def _open(
    trained: TrainedPortfolio, policy: PortfolioPolicy, panel: Panel, call: PortfolioCall
) -> tuple[PortfolioDeployment, LivePortfolio]:
    seen = trained.observe(panel, policy.config)
    is_simulated = not call.fresh and call.held is None and call.equity is None
    opening_row = _first_unseen_row(trained, seen) if is_simulated else len(panel) - 1
    deployment = PortfolioDeployment(policy, seen, opening_row, BACKEND)
    live = account.open_portfolio(deployment, is_simulated)
    if call.state is None and opening_row == deployment.last_row:
        live = live._replace(chosen=None)  # an order that waits a row would never be seen, with no later call
    return deployment, live


def _first_unseen_row(trained: TrainedPortfolio, seen: Observations) -> int:
    """Where a backtest of the run begins, or the last row if none follows the training's."""
    first_live = int(seen.risk.is_live.any(axis=1).argmax())
    last_trained = int(seen.panel.time.searchsorted(trained.data["last_timestamp"], side="right")) - 1
    return max(first_live, last_trained)


def _restore(
    trained: TrainedPortfolio, policy: PortfolioPolicy, panel: Panel, call: PortfolioCall
) -> tuple[PortfolioDeployment, LivePortfolio]:
    assert call.state is not None
    stored = state_file.read(call.state, policy)
    history.check_goes_on(stored.history, panel)
    live = stored.restore(panel)
    seen = trained.observe(panel, policy.config)
    if not call.accepts_correction:
        history.check_same_past(stored.history, panel, _columns_read(trained.layout))
    return PortfolioDeployment(policy, seen, int(panel.time.searchsorted(stored.opened)), BACKEND), live


def _columns_read(layout: InputLayout) -> list[str]:
    return [*layout.columns, *[CARRY] * layout.has_carry]


def _warn_if_far_from_capital(equity: float, capital: float) -> None:
    if not capital / FAR_FROM_CAPITAL <= equity <= capital * FAR_FROM_CAPITAL:
        logger.warning(
            "Positions are sized on experience.initial_capital, which is %s, and not on the equity of %s. Set that key "
            "to the capital that they should be sized on.",
            dollars_and_cents(capital),
            dollars_and_cents(equity),
        )
