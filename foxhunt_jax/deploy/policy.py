"""A run's final policy, fed bar by bar. It gives orders, and sends none."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
import pandas as pd

from foxhunt_jax.backend import prepare_backend
from foxhunt_jax.config import Config
from foxhunt_jax.data.clock import Exchange
from foxhunt_jax.data.instruments import resolve_instrument
from foxhunt_jax.data.load import to_bars
from foxhunt_jax.data.series import UNFINISHED, Series, read_series
from foxhunt_jax.deploy import quotes, state_file
from foxhunt_jax.deploy.books import with_real_fill
from foxhunt_jax.deploy.chain import is_new
from foxhunt_jax.deploy.desk import Desk, State, decide, next_order, take, upcoming
from foxhunt_jax.deploy.hours import usual_hours
from foxhunt_jax.deploy.opening import opening_state
from foxhunt_jax.deploy.order import NextOrder
from foxhunt_jax.deploy.quotes import Quote, stamp
from foxhunt_jax.env.config import MAX_CONTRACTS
from foxhunt_jax.env.policy import observe_ledger
from foxhunt_jax.env.rules import make_rules
from foxhunt_jax.errors import InputError
from foxhunt_jax.training.greedy import BLANK_BAR, Greedy, on_cpu
from foxhunt_jax.training.run import Run

AnyRun = Run | str | Path
_observe = jax.jit(observe_ledger)


def as_run(run: AnyRun) -> Run:
    return run if isinstance(run, Run) else Run(Path(run))


def _make_desk(run: Run, config: Config, exchange: Exchange) -> Desk:
    prepare_backend("xla")
    instrument, experience = resolve_instrument(config.instrument), config.experience.for_learner()
    rules, trained = on_cpu(make_rules(instrument, experience)), run.final_state
    times = np.unique(pd.DatetimeIndex(run.equity["timestamp"]).as_unit("ns").asi8)
    hours = usual_hours(times, run.data["bar_seconds"], exchange, instrument.timezone)
    return Desk(config, instrument, experience, rules, trained, Greedy(trained, rules), hours, run.extensions)


def _read(source: Any, config: Config, allow_gap: bool, known_step: int | None = None) -> Series:
    series = read_series(source, config.instrument, config.data, to_trade=True, known_step=known_step)
    if not allow_gap and any(UNFINISHED in warning for warning in series.journal.warnings):
        raise InputError(
            f"{series.journal.files}: the last bar of {config.data.resample} is unfinished. Wait for its close, or, "
            "if nothing traded at its end, pass --allow-gap."
        )
    return series


class Policy:
    """Made by `start` or `load`. A call that raises leaves it as it was."""

    def __init__(self, run: Run, desk: Desk, state: State, warnings: tuple[str, ...] = ()) -> None:
        self.run, self._desk = run, desk
        self.warnings = warnings  # what the reader doubted about the bars that were last given
        self._settle(state, None)

    @classmethod
    def start(
        cls, run: AnyRun, history: Any, config: Config | None = None, *, fresh: bool = False, allow_gap: bool = False
    ) -> Self:
        """After `history`, which is anything that `load_bars` reads.

        The account has traded those bars as `Run.backtest` does. If `fresh`, they only warm the features, and it
        opens flat at the last.
        """
        config = (run := as_run(run)).checked(config)
        series = _read(history, config, allow_gap)
        problem = run.problem(to_bars(series, config.data), config, "xla", least=1)
        desk = _make_desk(run, config, series.calendar.exchange)
        return cls(run, desk, opening_state(desk, problem, series, fresh), problem.bars.warnings)

    @classmethod
    def load(cls, run: AnyRun, path: str | Path, config: Config | None = None) -> Self:
        """As it was at `save`."""
        run, body = as_run(run), state_file.read(Path(path))
        desk = _make_desk(run, run.checked(config), state_file.exchange_of(body))
        return cls(run, desk, state_file.restore(Path(path), body, desk))

    def save(self, path: str | Path) -> None:
        state_file.write(Path(path), self._desk, self._state)

    @property
    def order(self) -> NextOrder:
        """The one that stands for the next bar."""
        return next_order(self._desk, self._state)

    def update(self, bars: Any, *, allow_gap: bool = False) -> NextOrder:
        """Takes finished bars: a mapping, a list of mappings, or anything that `load_bars` reads.

        Those already seen are passed over. `allow_gap` says that nothing traded in any that are skipped.
        """
        state, (given, overlaps, warnings) = self._state, self._quotes(bars, allow_gap)
        if given and given[-1].time < state.chain.time:
            raise self._stale(given[-1].time)
        state = state._replace(chain=state.chain._replace(overlaps=state.chain.overlaps or overlaps))
        for quote in given:
            if is_new(state.chain, quote):
                state = take(self._desk, state, quote, allow_gap)
        order, self.warnings = self._settle(state, None), warnings
        return order

    def correct(self, position: int, fill_price: float | None = None) -> NextOrder:
        """Takes the broker's position at the last bar's close, and the average price of its fills in that bar."""
        desk, state = self._desk, self._state
        if not abs(position) <= MAX_CONTRACTS or position % 1:
            raise InputError(f"The position cannot be {position}. Give whole contracts, negative when short.")
        price = None if fill_price is None else self._nearest_tick(fill_price)
        books = with_real_fill(state.books, int(position), price, desk.rules)
        assert state.plan is not None
        return self._settle(state._replace(books=books), state.plan.time)

    def expect(self, next_bar: Any) -> NextOrder:
        """Says when the next bar opens, where that is not as usual, as after an early close."""
        return self._settle(self._state, quotes.instant(next_bar, self._desk.config.data.timezone))

    @property
    def observation(self) -> dict[str, np.ndarray]:
        """The inputs of the exported model for the next bar, as a batch of one."""
        last, ledger = self._state.last, self._state.books.ledger
        bar = BLANK_BAR._replace(previous_close=np.int32(last.close), level=np.int32(abs(last.close + last.shift)))
        account, portfolio = ledger.portfolio.account, np.array(_observe(ledger, bar, self._desk.rules))
        inputs = {"features": self._state.view.window, "portfolio": portfolio}
        inputs |= {"position": account.position, "hold_time": account.hold_time}
        return {name: np.array(value)[None] for name, value in inputs.items()}

    def _settle(self, state: State, next_bar: int | None) -> NextOrder:
        desk, plan = self._desk, state.plan
        if plan is None or next_bar is not None:
            plan = decide(desk, state, desk.hours.after(state.last.time) if next_bar is None else next_bar)
        self._state = state._replace(plan=plan, named=upcoming(desk, state, plan.time).front)
        return self.order

    def _nearest_tick(self, price: float) -> int:
        """Shifted. A price far from the bar's is most likely a slip of the hand, or another contract's."""
        last, tick = self._state.last, self._desk.instrument.tick_size
        shifted = round(price / tick) - last.shift if math.isfinite(price) else None
        reach = max(abs(last.close + last.shift) // 20, 10 * (last.high - last.low), 100)
        if shifted is None or abs(shifted - last.close) > reach:
            close = (last.close + last.shift) * tick
            raise InputError(f"A fill at {price} is far from the last close, {close:.13g}. Give its price in points.")
        return shifted

    def _quotes(self, bars: Any, allow_gap: bool) -> tuple[list[Quote], bool, tuple[str, ...]]:
        """In order of time; whether two contracts share one; and the reader's warnings."""
        desk, rows = self._desk, [bars] if isinstance(bars, Mapping | pd.Series) else bars
        if isinstance(rows, list) and all(isinstance(row, Mapping | pd.Series) for row in rows):
            parsed = (quotes.from_mapping(row, desk.instrument, desk.config.data.timezone) for row in rows)
            given = sorted(filter(None, parsed), key=lambda quote: quote.time)
            return given, len({quote[:2] for quote in given}) > len({quote.time for quote in given}), ()
        series = _read(bars, desk.config, allow_gap, None if desk.config.data.resample else desk.hours.step)
        self.run.check_fits(loaded := to_bars(series, desk.config.data))
        if not (given := quotes.from_series(series, desk.config.data, since=self._state.chain.time)):
            raise self._stale(int(series.rows["time"].iloc[-1]))
        first_row = int(series.every_contract["time"].min())
        if not allow_gap and self._state.chain.time < (opens := int(series.rows["time"].iloc[0])) < first_row:
            raise InputError(
                f"The start of the bar at {stamp(opens)} is missing: the rows begin at {stamp(first_row)}. "
                "Give earlier rows, or, if nothing traded then, pass --allow-gap."
            )
        return given, quotes.overlaps(series), loaded.warnings

    def _stale(self, time: int) -> InputError:
        return InputError(
            f"The newest bar given is stale: it is at {stamp(time)}, and the one at {stamp(self._state.chain.time)} "
            "has been seen. Give the latest bars."
        )
