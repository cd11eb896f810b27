"""One call from a portfolio's whole history to its next orders, with the account kept in a file between calls."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

from foxhunt_jax.config import Config
from foxhunt_jax.deploy.account.broker import nothing_to_resume_error
from foxhunt_jax.deploy.portfolio import account, history, price_checks, state_file
from foxhunt_jax.deploy.portfolio.account import LivePortfolio
from foxhunt_jax.deploy.portfolio.deployment import PortfolioDeployment
from foxhunt_jax.deploy.portfolio.held import read_held
from foxhunt_jax.deploy.portfolio.orders import PortfolioOrders, next_orders
from foxhunt_jax.evaluation.wording import counted
from foxhunt_jax.market.currency import DOLLAR, exact
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.policy.portfolio import Observations
from foxhunt_jax.storage.updates import read_policies
from foxhunt_jax.training.portfolio.succession import Succession
from foxhunt_jax.training.portfolio.trained import TrainedPortfolio
from foxhunt_jax.training.run import Run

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
    accepts_move: bool
    seen: Observations | None = None  # of the panel, from a caller that has them already


def predict_portfolio(run: Run, panel: Panel, config: Config, call: PortfolioCall) -> PortfolioOrders:
    """The caller holds the lock of the state file, which is written only if nothing is refused."""
    held = None if call.held is None else read_held(call.held, panel)
    if call.state is not None and call.state.exists():
        deployment, live = _restore(run, panel, config, call)
    else:
        deployment, live = _open(run, panel, config, call)
    # This comes before the new bars, or --resume would pass over a liquidation in them.
    if call.resume and not account.last_close(deployment, live).is_liquidated:
        raise nothing_to_resume_error()

    missed_rows = 0 if live.is_simulated else deployment.last_row - live.row - 1
    live = account.advance(deployment, live)
    if held is not None:
        live = account.with_held(live, held)
    if call.equity is not None:
        live = account.with_equity(deployment, live, call.equity)
    if call.resume:
        live = account.resumed(deployment, live)

    close = account.last_close(deployment, live)
    [requests] = deployment.requests(range(live.row, live.row + 1), close.chosen)
    orders = next_orders(deployment, close, requests, live.is_simulated)
    if call.state is not None:
        seen = history.seen_history(panel, deployment.succession.opening.layout.columns_read)
        positions = close.account.holding.position
        state_file.write(call.state, deployment, live._replace(placed=requests), positions, seen)
    if missed_rows > 0:
        _warn_of_missed_rows(missed_rows, call)
    return orders


def _warn_of_missed_rows(rows: int, call: PortfolioCall) -> None:
    """The broker's positions and equity replace what was assumed, so with both there is nothing to ask for."""
    lacking = [option for option, given in {"--held": call.held, "--equity": call.equity}.items() if given is None]
    if lacking:
        logger.warning(
            "No call was made for %s since the last one, so the positions of its orders are taken to have been held "
            "ever since. If the account did otherwise, call again with the broker's %s before you send these orders.",
            counted(rows, "row"),
            " and ".join(lacking),
        )


def _open(run: Run, panel: Panel, config: Config, call: PortfolioCall) -> tuple[PortfolioDeployment, LivePortfolio]:
    _check_prices(panel, None, config, call)
    seen = call.seen or run.portfolio.observe(panel, config)
    is_simulated = not call.fresh and call.held is None and call.equity is None
    opening_row = _first_unseen_row(run.portfolio, seen) if is_simulated else len(panel) - 1
    deployment = _deployment(run.portfolio, len(run.policies.handovers), seen, config, opening_row)
    live = account.open_portfolio(deployment, is_simulated)
    if call.state is None and opening_row == deployment.last_row:
        live = live._replace(chosen=None)  # an order that waits a row would never be seen, with no later call
    return deployment, live


def _first_unseen_row(trained: TrainedPortfolio, seen: Observations) -> int:
    """Where a backtest of the run begins, or the last row if none follows the training's."""
    return max(seen.risk.first_live_row, trained.last_row_in(seen.panel))


def _restore(run: Run, panel: Panel, config: Config, call: PortfolioCall) -> tuple[PortfolioDeployment, LivePortfolio]:
    assert call.state is not None
    stored = state_file.read(call.state, run, config)
    history.check_goes_on(stored.history, panel)
    live = stored.restore(panel)
    seen = call.seen or stored.opening.observe(panel, config)
    if not call.accepts_correction:
        history.check_same_past(stored.history, panel, stored.opening.layout.columns_read)
    _check_prices(panel, stored.history, config, call)
    opening_row = int(panel.time.searchsorted(stored.opened))
    return _deployment(stored.opening, stored.handovers_taken, seen, config, opening_row), live


def _check_prices(panel: Panel, seen: history.SeenHistory | None, config: Config, call: PortfolioCall) -> None:
    if not call.accepts_move and config.data.spikes != "keep":
        price_checks.check_no_bad_print(panel, seen)


def _deployment(
    opening: TrainedPortfolio, handovers_taken: int, seen: Observations, config: Config, opening_row: int
) -> PortfolioDeployment:
    later = read_policies(opening.path).handovers[handovers_taken:]
    return PortfolioDeployment(Succession(opening, later, seen, config, opening_row), handovers_taken, BACKEND)


def warn_if_far_from_capital(equity: float, capital: float) -> None:
    if not capital / FAR_FROM_CAPITAL <= equity <= capital * FAR_FROM_CAPITAL:
        logger.warning(
            "Positions are sized on experience.initial_capital, which is %s, and not on the equity of %s. Set that key "
            "to the capital that they should be sized on.",
            exact(capital, DOLLAR),
            exact(equity, DOLLAR),
        )
