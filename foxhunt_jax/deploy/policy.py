"""A run's final policy, fed bar by bar. It gives orders, and sends none."""

from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
import pandas as pd

from foxhunt_jax.backend import prepare_backend
from foxhunt_jax.config import Config
from foxhunt_jax.data import clock
from foxhunt_jax.data.clock import Exchange
from foxhunt_jax.data.gather import WITH_PLACEHOLDERS
from foxhunt_jax.data.instruments import resolve_instrument
from foxhunt_jax.data.load import to_bars
from foxhunt_jax.data.series import UNFINISHED, Series, read_series
from foxhunt_jax.data.spellings import DAY
from foxhunt_jax.deploy import broker, intake, quotes, state_file
from foxhunt_jax.deploy.desk import Desk, State, decide, next_order, upcoming
from foxhunt_jax.deploy.finished import check_finished
from foxhunt_jax.deploy.hours import usual_hours
from foxhunt_jax.deploy.opening import opening_state
from foxhunt_jax.deploy.order import NextOrder
from foxhunt_jax.deploy.quotes import Placeholder, Quote, stamp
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
    rules = on_cpu(make_rules(instrument, experience)._replace(stops_on_breach=np.True_))
    trained = run.final_state
    times = np.unique(pd.DatetimeIndex(run.equity["timestamp"]).as_unit("ns").asi8)
    hours = usual_hours(times, run.data["bar_seconds"], exchange, instrument.timezone)
    greedy = Greedy(trained, rules)
    return Desk(config, instrument, experience, rules, trained, greedy, hours, run.extensions, _rolls(config, exchange))


def _rolls(config: Config, exchange: Exchange) -> tuple[int, ...]:
    """The times in `data.rolls`, read as the loader does: a bare date is the start of that trading day."""
    moments = config.data.rolls if isinstance(config.data.rolls, tuple) else ()
    zone = "UTC" if exchange == clock.DATES else config.data.timezone or "UTC"
    return tuple(
        int(exchange.day_open(np.array([clock.instant(moment, "UTC") // DAY]))[0])
        if clock.is_bare_date(moment)
        else clock.instant(moment, zone)
        for moment in moments
    )


def _read(source: Any, config: Config, allow_gap: bool, accept: frozenset[str], step: int | None = None) -> Series:
    data = config.data.model_copy(update={"spikes": "keep"}) if "move" in accept else config.data
    series = read_series(source, config.instrument, data, to_trade=True, known_step=step)
    journal = series.journal
    if not allow_gap and any(UNFINISHED in warning for warning in journal.warnings):
        raise InputError(
            f"{journal.files}: the last bar of {config.data.resample} is unfinished. Wait for its close, or, "
            "if nothing traded at its end, pass --allow-gap."
        )
    has_last_row = series.every_contract.index.max() == sum(source.length for source in journal.sources) - 1
    if not allow_gap and not has_last_row and journal.dropped[WITH_PLACEHOLDERS] and not data.end:
        raise _no_prices(f"{journal.files}: the last row")
    return series


def _no_prices(bar: str) -> InputError:
    return InputError(
        f"{bar} is a bad print, with placeholders for prices. Give the right bar, or, if nothing traded then, pass "
        "--allow-gap."
    )


class Policy:
    """Made by `start` or `load`. A call that raises leaves it as it was."""

    def __init__(self, run: Run, desk: Desk, state: State, warnings: tuple[str, ...] = ()) -> None:
        self.run, self._desk = run, desk
        self.warnings = warnings  # what the reader doubted about the bars that were last given
        self._settle(state, None)

    @classmethod
    def start(
        cls,
        run: AnyRun,
        history: Any,
        config: Config | None = None,
        *,
        fresh: bool = False,
        allow_gap: bool = False,
        accept: str | Collection[str] = (),
    ) -> Self:
        """After `history`, which is anything that `load_bars` reads.

        The account has traded those bars as `Run.backtest` does, up to any liquidation. If `fresh`, they only warm the
        features, and it opens flat at the last.
        """
        config = (run := as_run(run)).checked(config)
        accepted = intake.accepted(accept)
        series = _read(history, config, allow_gap, accepted)
        problem = run.problem(to_bars(series, config.data), config, "xla", least=1)
        desk = _make_desk(run, config, series.calendar.exchange)
        state = opening_state(desk, problem, series, fresh)
        last = state.last
        check_finished(state.chain.time, desk.hours, desk.instrument, "finished" in accepted)
        if "move" not in accepted:
            close = int(problem.bars.close[-2]) + last.shift
            prices = (last.low + last.shift, last.high + last.shift)
            intake.check_no_spike(desk, last.time, prices, close, problem.features.volatility[-2])
            intake.check_no_wild_move(desk, last.time, prices, close, problem.features.volatility[-2])
        return cls(run, desk, state, problem.bars.warnings)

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

    def update(self, bars: Any, *, allow_gap: bool = False, accept: str | Collection[str] = ()) -> NextOrder:
        """Takes finished bars: a mapping, a list of mappings, or anything that `load_bars` reads.

        Those already seen are passed over. `allow_gap` says that nothing traded in any that are skipped. `accept` names
        what would be refused but is right: a "move", a "roll", a vendor's "correction", or a bar "finished" early.
        """
        accepted = intake.accepted(accept)
        given, overlaps, warnings = self._quotes(bars, allow_gap, accepted)
        state = self._state
        if given and given[-1].time < state.chain.time:
            raise self._stale(given[-1].time)
        if overlaps and not state.chain.overlaps:
            state = state._replace(chain=state.chain._replace(overlaps=True))
        order = self._settle(intake.with_quotes(self._desk, state, given, allow_gap, accepted), None)
        self.warnings = warnings
        return order

    def correct(
        self, position: int | None = None, fill_price: float | None = None, *, equity: float | None = None
    ) -> NextOrder:
        """Takes the broker's position and equity at the last close, and the average price of its latest fills."""
        assert self._state.plan is not None
        state = broker.corrected(self._desk, self._state, position, fill_price, equity)
        return self._settle(state, self._state.plan.time)

    def resume(self) -> NextOrder:
        """Lets a liquidated account trade again. The equity that is left is its new capital and peak."""
        assert self._state.plan is not None
        return self._settle(broker.resumed(self._state), self._state.plan.time)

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

    def _quotes(self, bars: Any, allow_gap: bool, accept: frozenset[str]) -> tuple[list[Quote], bool, tuple[str, ...]]:
        """In order of time; whether two contracts share one; and the reader's warnings."""
        rows = [bars] if isinstance(bars, Mapping | pd.Series) else bars
        if isinstance(rows, list) and all(isinstance(row, Mapping | pd.Series) for row in rows):
            given = self._quotes_of_mappings(rows, allow_gap)
            return given, len({quote[:2] for quote in given}) > len({quote.time for quote in given}), ()
        desk, newest = self._desk, self._state.chain.time
        data = desk.config.data
        series = _read(bars, desk.config, allow_gap, accept, None if data.resample else desk.hours.step)
        self.run.check_fits(loaded := to_bars(series, data))
        opens, first_row = int(series.rows["time"].iloc[0]), int(series.every_contract["time"].min())
        if not allow_gap and newest < opens < first_row:
            raise InputError(
                f"The start of the bar at {stamp(opens)} is missing: the rows begin at {stamp(first_row)}. "
                "Give earlier rows, or, if nothing traded then, pass --allow-gap."
            )
        since = int(self._state.seen[:, 0].min(initial=newest))
        if data.resample and opens <= newest and (opens < first_row or data.start):
            # Only a part of that bar is given again, so it would seem to have changed.
            second = series.rows["time"].iloc[1] if len(series.rows) > 1 else opens + desk.hours.step
            since = max(since, int(second))
        given = quotes.from_series(series, data, since)
        if not given and series.rows["time"].iloc[-1] < newest:
            raise self._stale(int(series.rows["time"].iloc[-1]))
        return given, quotes.overlaps(series), loaded.warnings

    def _quotes_of_mappings(self, rows: list[Mapping[str, Any]], allow_gap: bool) -> list[Quote]:
        """Placeholders are dropped, as by the loader, but no order can follow from a newest bar that is one."""
        desk = self._desk
        has_no_prices = partial(intake.has_no_prices, desk, self._state)
        parsed = [quotes.from_mapping(row, desk.instrument, desk.config.data.timezone, has_no_prices) for row in rows]
        given = sorted((each for each in parsed if isinstance(each, Quote)), key=lambda quote: quote.time)
        newest = max(given[-1].time if given else 0, self._state.chain.time)
        for each in parsed:
            if isinstance(each, Placeholder) and each.time > newest and not allow_gap:
                raise _no_prices(f"The bar at {stamp(each.time)}")
        return given

    def _stale(self, time: int) -> InputError:
        return InputError(
            f"The newest bar given is stale: it is at {stamp(time)}, and the one at {stamp(self._state.chain.time)} "
            "has been seen. Give the latest bars."
        )
