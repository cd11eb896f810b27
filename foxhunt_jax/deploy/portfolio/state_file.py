"""A live portfolio as JSON. It holds symbols and times, since a corrected history may move the columns and the rows."""

from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from foxhunt_jax.config import Config
from foxhunt_jax.deploy import state_file
from foxhunt_jax.deploy.portfolio.account import LivePortfolio
from foxhunt_jax.deploy.portfolio.deployment import PortfolioDeployment, Positions
from foxhunt_jax.deploy.portfolio.held import held_without_bars_error
from foxhunt_jax.deploy.portfolio.history import SeenBars, SeenHistory
from foxhunt_jax.env.account.limits import Standing
from foxhunt_jax.env.account.position import Holding
from foxhunt_jax.env.account.settlement import AccountAtClose
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.clock import NO_ROW
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.policy.portfolio import SignalModel
from foxhunt_jax.section import difference
from foxhunt_jax.storage.migrations.state_files import Json, digest, upgrade_portfolio
from foxhunt_jax.training.portfolio.trained import TrainedPortfolio
from foxhunt_jax.training.run import Run

BY_INSTRUMENT = ("working", "chosen", "placed", "held")  # fields of `LivePortfolio`
SCALARS = ("is_simulated", "equity", "is_resumed")
START_AGAIN = "Give the same, or start a new state with --fresh, --held and --equity."


class StoredPortfolio(NamedTuple):
    opened: pd.Timestamp
    opening: TrainedPortfolio  # the policy that stood then
    handovers_taken: int  # by then
    history: SeenHistory
    account: Json

    def restore(self, panel: Panel) -> LivePortfolio:
        """On a panel that has the last row that was seen. An instrument that is new to it is flat."""
        account = self.account
        self._check_has_bars(panel)
        holding = Holding(*(_in_columns(account[name], panel) for name in Holding._fields))
        standing = account["standing"] | {"last_halted_row": _row_at(account["last_halt"], panel)}
        by_instrument: Json = {
            name: None if account[name] is None else _in_columns(account[name], panel) for name in BY_INSTRUMENT
        }
        return LivePortfolio(
            row=panel.time.get_loc(self.history.last),
            before=AccountAtClose(holding, Standing(*(np.asarray(standing[name]) for name in Standing._fields))),
            **by_instrument,
            **{name: account[name] for name in SCALARS},
        )

    def _check_has_bars(self, panel: Panel) -> None:
        if without_bars := self.account["held_last"].keys() - {*panel.symbols}:
            raise held_without_bars_error(min(without_bars), panel)


def write(path: Path, deployment: PortfolioDeployment, live: LivePortfolio, held: Positions, seen: SeenHistory) -> None:
    """`held` is what the account holds at its last close."""
    panel = deployment.panel
    standing = {name: np.asarray(value).item() for name, value in live.before.standing._asdict().items()}
    last_halted_row = standing.pop("last_halted_row")
    by_instrument = live.before.holding._asdict() | {name: getattr(live, name) for name in BY_INSTRUMENT}
    account = {
        **{name: None if values is None else _by_symbol(values, panel) for name, values in by_instrument.items()},
        **{name: getattr(live, name) for name in SCALARS},
        "held_last": _by_symbol(held, panel),
        "standing": standing,
        "last_halt": None if last_halted_row == NO_ROW else panel.time[last_halted_row].isoformat(),
    }
    body = {
        "weights": _weights(deployment.succession.opening.model),
        "policy_number": deployment.succession.opening.number,
        "handovers_taken": deployment.handovers_taken,
        "terms": _terms(deployment.config),
        "opened": panel.time[deployment.opening_row].isoformat(),
        "history": {"first": seen.first.isoformat(), "last": seen.last.isoformat(), "by_symbol": seen.by_symbol},
        state_file.PORTFOLIO: account,
    }
    state_file.write_body(path, body)


def read(path: Path, run: Run, config: Config) -> StoredPortfolio:
    """Refuses the state of another run, or of other sizing or limits."""
    file = state_file.read(path, is_portfolio=True)
    opening = file.at_own_policy(run).portfolio
    body = upgrade_portfolio(file.body, file.format)
    if body["weights"] != _weights(opening.model):
        raise InputError(f"{path} is the state of another run. {START_AGAIN}")
    stored_terms = _terms(Config.checked(body["terms"]))  # so that a key that was added since takes its default
    if change := difference(stored_terms, _terms(config)):
        raise InputError(f"{path} was opened under other settings: {change}. {START_AGAIN}")
    seen = body["history"]
    by_symbol = {symbol: SeenBars(*each) for symbol, each in seen["by_symbol"].items()}
    history = SeenHistory(pd.Timestamp(seen["first"]), pd.Timestamp(seen["last"]), by_symbol)
    return StoredPortfolio(
        pd.Timestamp(body["opened"]), opening, file.handovers_taken, history, body[state_file.PORTFOLIO]
    )


def _weights(model: SignalModel) -> str:
    return digest([np.asarray(leaf).tolist() for leaf in jax.tree.leaves(model)])


def _terms(config: Config) -> Json:
    """A live account stays flat whatever `on_breach` says."""
    return config.model_dump(mode="json", include={"experience", "portfolio"}, exclude={"experience": {"on_breach"}})


def _by_symbol(values: Positions, panel: Panel) -> dict[str, int]:
    """Zeros are left out."""
    return {symbol: value for symbol, value in zip(panel.symbols, np.asarray(values).tolist(), strict=True) if value}


def _in_columns(by_symbol: dict[str, int], panel: Panel) -> Positions:
    return np.array([by_symbol.get(symbol, 0) for symbol in panel.symbols], np.int32)


def _row_at(time: str | None, panel: Panel) -> int:
    return NO_ROW if time is None else int(panel.time.searchsorted(pd.Timestamp(time), side="right")) - 1
