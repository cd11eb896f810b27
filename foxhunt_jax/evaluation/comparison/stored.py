"""The results in a run's folder or a backtest's, whichever release wrote them."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foxhunt_jax.config import Config
from foxhunt_jax.errors import InputError
from foxhunt_jax.market import clock
from foxhunt_jax.market.clock import SECOND, Exchange, usual_step
from foxhunt_jax.market.hours.closures import Closures
from foxhunt_jax.market.hours.usual import kept_closures, with_trading_days
from foxhunt_jax.market.instrument import resolve_instrument
from foxhunt_jax.storage import folder

RESULT_FILES = ("eval_summary.json", "equity.parquet")
NEEDED_FIGURES = ("verdict", "total_pnl_usd", "trading_days")
MOST_NAMED = 4


class StoredResult(NamedTuple):
    name: str  # the folder, as the user wrote it
    config: Config
    manifest: dict[str, Any] | None  # None for a backtest
    summary: dict[str, Any]
    by_bar: pd.DataFrame  # `pnl` in dollars, a mean over the seeds, and `day`; indexed by each bar's open

    @property
    def is_in_sample(self) -> bool:
        return self.summary["verdict"] is None

    @property
    def symbols(self) -> list[str]:
        return list(self.summary.get("by_instrument", [str(self.config.instrument.symbol)]))

    @property
    def traded(self) -> str:
        """Its symbols, or the count of them if they are many."""
        return ", ".join(self.symbols) if len(self.symbols) <= MOST_NAMED else f"{len(self.symbols)} instruments"

    @property
    def bar_seconds(self) -> int:
        if "bar_seconds" in self.summary:
            return self.summary["bar_seconds"]
        if self.manifest:
            return self.manifest["data"]["bar_seconds"]
        return (clock.usual_step(self.by_bar.index.asi8) or 0) // SECOND


def read_result(path: Path) -> StoredResult:
    manifest = folder.read_manifest(path) if (path / folder.MANIFEST).exists() else None
    _check_has_results(path, manifest)
    config = Config.checked(manifest["config"]) if manifest else Config.load(path / "config.toml")
    try:
        summary = json.loads((path / "eval_summary.json").read_text(encoding="utf-8"))
        figures = {name: summary[name] for name in NEEDED_FIGURES}
        equity = pd.read_parquet(path / "equity.parquet")
        pnl = _pnl_by_bar(equity)
    except (OSError, ValueError, KeyError, TypeError) as error:
        reason = str(error).partition("\n")[0][:120]
        raise InputError(
            f"The results in {path} are damaged ({reason}). Run the command that wrote them again."
        ) from None

    day = _trading_days(equity, pnl.index, config)
    # The days before a file of positions begins are no choice of its strategy's, and its summary leaves them out.
    first_day = np.unique(day)[-int(figures["trading_days"]) :][0]
    by_bar = pd.DataFrame({"pnl": pnl, "day": day})[day >= first_day]
    return StoredResult(str(path), config, manifest, summary, by_bar)


def _trading_days(equity: pd.DataFrame, time: pd.DatetimeIndex, config: Config) -> np.ndarray:
    """A portfolio has no one exchange to ask, so its rows name their days."""
    if "trading_day" in equity:
        return equity.groupby("timestamp")["trading_day"].first().to_numpy().astype("M8[D]")
    instrument = resolve_instrument(config.instrument)
    exchange = Exchange.of(instrument)
    if config.data.trading_days == "calendar":
        step = usual_step(time.asi8) or SECOND
        kept = kept_closures(time.asi8, step, exchange, Closures.of(instrument.model_dump()))
        exchange = with_trading_days(exchange, time.asi8, step, kept)
    return exchange.day(time.asi8).astype("M8[D]")


def _check_has_results(path: Path, manifest: dict[str, Any] | None) -> None:
    cure = "Give the --out of a train or of a backtest."
    if not path.is_dir():
        raise InputError(f"{path} {'is not a folder' if path.exists() else 'does not exist'}. {cure}")
    if manifest and manifest["job"] != "train":
        raise InputError(f"{path} holds the results of `{manifest['job']}`, which has no P&L out of sample. {cure}")
    missing = [name for name in RESULT_FILES if not (path / name).exists()]
    if missing and manifest:
        raise folder.unfinished_error(path)
    if missing:
        raise InputError(f"{path} is neither a run nor a backtest: it has no {missing[0]}. {cure}")


def _pnl_by_bar(equity: pd.DataFrame) -> pd.Series:
    """Each fold of each seed is an account of its own, which makes nothing in its first bar."""
    accounts = [name for name in ("fold", "seed") if name in equity]
    change = equity.groupby(accounts)["equity"].diff() if accounts else equity["equity"].diff()
    time = pd.DatetimeIndex(equity["timestamp"]).as_unit("ns")
    return pd.Series(change.fillna(0).to_numpy(), time).groupby(level=0).mean()
