"""The NautilusTrader strategy. It passes events between the venue, the policy and the books."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import pandas as pd
from nautilus_trader.model import Bar, OmsType, QuoteTick, StrategyId
from nautilus_trader.trading import Strategy, StrategyConfig

from foxhunt_jax.config import Config
from foxhunt_jax.deploy.feed.contract_bars import stamp
from foxhunt_jax.deploy.live_policy import AnyRun, as_run
from foxhunt_jax.deploy.nautilus.backlog import BarBacklog
from foxhunt_jax.deploy.nautilus.books import FILL_COLUMNS, fill_row
from foxhunt_jax.deploy.nautilus.contracts import ContractIds, VenueContracts, check_same_contract
from foxhunt_jax.deploy.nautilus.deciders.instrument import Columns, InstrumentDecider, bar_type
from foxhunt_jax.deploy.nautilus.deciders.portfolio import PanelSource, PortfolioDecider
from foxhunt_jax.deploy.nautilus.execution.gateway import OrderGateway
from foxhunt_jax.deploy.nautilus.execution.manager import OrderManager
from foxhunt_jax.deploy.nautilus.halting import KillSwitch
from foxhunt_jax.deploy.nautilus.opening import check_books_fit, new_books, open_policy, venue_account
from foxhunt_jax.deploy.nautilus.reconciliation import Reconciler
from foxhunt_jax.deploy.nautilus.safeguards import Cause, HaltError, Safeguards, check_may_trade
from foxhunt_jax.deploy.nautilus.state_folder import StateFolder
from foxhunt_jax.deploy.order import AttemptReport
from foxhunt_jax.deploy.portfolio.loading import check_no_panel_files
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.clock import MINUTE, SECOND
from foxhunt_jax.market.currency import exact

logger = logging.getLogger(__name__)


class PolicyStrategy(Strategy):
    """Trades a run's policy in NautilusTrader: in its backtest engine, its sandbox, or a broker's adapter.

    `history` warms the policy up, and is anything that `load_bars` reads. A portfolio's is its whole table, which is
    read again, with `instruments` and `fx`, whenever their files change.

    `contracts` are the venue's ids, such as "ESH5.CME", and for a portfolio a mapping to them from each symbol. `rolls`
    maps a contract to the time of the last bar before it is held. Without it, one instrument rolls by volume.

    `state` is the folder that carries the account through a restart. Give None only where the venue starts afresh too.
    `columns` is called with each new bar as a dict, and returns the run's feature columns for it. `built_from`, such as
    "5-SECOND", has NautilusTrader build the run's bars from shorter ones. `account` is needed where the broker is not
    the contracts' venue. `capital` is the part of its balance to trade, and by default all of it.
    """

    def __new__(cls, *_: Any, **__: Any) -> Self:
        return super().__new__(cls)  # which would take the arguments for a config

    def __init__(
        self,
        run: AnyRun,
        history: Any,
        contracts: ContractIds | Mapping[str, ContractIds],
        *,
        state: str | Path | None,
        rolls: Mapping[Any, Any] | None = None,
        columns: Columns | None = None,
        built_from: str | None = None,
        account: str | None = None,
        capital: float | None = None,
        safeguards: Safeguards | None = None,
        trade_without_edge: bool = False,
        config: Config | None = None,
        others: Any = None,
        instruments: Any = None,
        fx: Any = None,
    ) -> None:
        self._run = as_run(run)
        if self._run.is_portfolio != isinstance(contracts, Mapping):
            raise InputError("Give a portfolio's contracts as a mapping from each symbol, and else as a list.")
        symbol = str(self._run.config.instrument.symbol)
        by_symbol = contracts if isinstance(contracts, Mapping) else {symbol: contracts}
        self._contracts = VenueContracts(by_symbol, rolls or {})
        super().__init__(_strategy_config(self._contracts))
        if account is not None:
            check_may_trade(self._run, account, trade_without_edge)

        self._built_from = built_from
        self._account = account
        self._capital = capital
        self._safeguards = safeguards or Safeguards()
        self._trades_without_edge = trade_without_edge
        self._folder = None if state is None else StateFolder(Path(state))
        self._stored_books = None if self._folder is None else self._folder.read_books()
        self._fill_rows: list[tuple[Any, ...]] = []
        self._rejections = 0
        self._has_started = False
        self._is_live = False  # whether the feed has brought a close since this start
        self._quote_time = 0
        self._decider: InstrumentDecider | PortfolioDecider
        if self._run.is_portfolio:
            config = self._run.checked(config)
            source = PanelSource(self._run, config, history, instruments, fx)
            state_file = None if self._folder is None else self._folder.policy
            self._decider = PortfolioDecider(self._run, config, source, self._contracts, self._safeguards, state_file)
        else:
            check_no_panel_files(self._run, instruments, fx)
            policy = open_policy(self._run, history, config, others, self._folder, self._stored_books)
            state_file = None if self._folder is None else self._folder.next_policy
            self._decider = InstrumentDecider(policy, self._contracts, self._safeguards, columns, state_file)

    @property
    def fills(self) -> pd.DataFrame:
        """Those since this start, as in `fills.csv`. One in the bar that has not closed has no reference price yet."""
        books = self._books
        coming = [books.plan.time + self._decider.step]
        latest = [fill_row(fill, self._contracts.symbol[fill.contract], coming) for fill in books.fills]
        return pd.DataFrame(self._fill_rows + latest, columns=FILL_COLUMNS)

    @property
    def attempt(self) -> AttemptReport | None:
        """How the attempt at the run's `[challenge]` stands, if it has one."""
        return self._decider.attempt if isinstance(self._decider, InstrumentDecider) else None

    @property
    def halt_message(self) -> str | None:
        """Why the strategy has halted, or None while it trades."""
        return self._kill_switch.message if self._has_started else None

    @property
    def halt_reason(self) -> str | None:
        return self._kill_switch.reason if self._has_started else None

    @property
    def halt_cause(self) -> Cause | None:
        return self._books.halt

    @property
    def is_waiting(self) -> bool:
        """Whether a request to the venue has not been answered yet."""
        return self._gateway.has_unanswered or self._backlog.is_waiting

    def close_positions(self, reason: str) -> None:
        """Closes them all as their markets allow, and trades no more until the next start."""
        self._orders.may_trade = False
        self._orders.closing_reason = self._orders.closing_reason or reason
        self._sync(*self._contracts.by_symbol)

    # Starting and stopping.

    def on_start(self) -> None:
        """What is refused here stops the node before any order is touched."""
        account = venue_account(self.cache, self._account, self._contracts)
        self.account_id = account.id
        check_may_trade(self._run, str(account.id), self._trades_without_edge)
        for contract, value in self._decider.values.items():
            at_venue = self.cache.instrument(self._contracts.ids[contract])
            check_same_contract(contract, at_venue, value.multiplier, value.currency)
        books = self._books = self._stored_books or new_books(account, self._capital, self._decider)
        check_books_fit(books, account.id, self._contracts)
        self._gateway = OrderGateway(self, self._contracts, books, self._safeguards, self._decider.step)
        self._orders = OrderManager(self._gateway, self._contracts, books, self._decider.exits)
        self._backlog = BarBacklog(self, self._contracts, self._decider.step)
        self._kill_switch = KillSwitch(books, self._orders, self._folder, self._safeguards, self._save_and_sync)
        self._has_started = True
        self._reconciler = Reconciler(self.cache, account.id, self._contracts, self._gateway, books)
        self._reconciler.read_orders(is_new_account=self._stored_books is None)
        self._reconciler.mark_unknown_contracts()
        self._start_time = self._last_allowance = self.clock.timestamp_ns()

        with self._kill_switch.on_error():
            self._kill_switch.restore(self._reconciler)
            if books.halt is None:
                self._check_account()
                self._reconciler.settle_equity(self._decider.values, self._decider.currency, self._safeguards)
        self._save_and_sync()
        self._subscribe()

    def on_stop(self) -> None:
        """Positions stay open, under their stops."""
        self._orders.may_trade = False
        self._orders.closing_reason = None
        with self._kill_switch.on_error():
            self._orders.cancel_all_but_stops()
        self._save()
        if self._folder is not None:
            self._folder.lock.__exit__(None, None, None)

    def _subscribe(self) -> None:
        for contract, instrument_id in self._contracts.ids.items():
            self.subscribe_quotes(instrument_id)
            if isinstance(self._decider, InstrumentDecider):
                self.subscribe_bars(bar_type(contract, self._decider.step // SECOND, self._built_from))
        interval = min(max(self._decider.step // 12, SECOND), MINUTE, self._patience / 2)
        self.clock.set_timer_ns("safeguards", int(interval))

    @property
    def _patience(self) -> float:
        return self._safeguards.patience(self._run.is_portfolio)

    # The market.

    def on_bar(self, bar: Bar) -> None:
        assert isinstance(self._decider, InstrumentDecider)
        if not self._orders.may_trade:
            self._gateway.needs_quotes &= bool(self._gateway.quotes)
            self._sync(*self._contracts.by_symbol)
            return
        with self._kill_switch.on_error():
            self._backlog.add_live(bar)
            if not self._is_live:
                self._request_missed_bars(self._decider.time_of(bar))
            self._take_bars()

    def on_historical_bars(self, bars: Sequence[Bar]) -> None:
        assert isinstance(self._decider, InstrumentDecider)
        self._backlog.add_missed(bars, self._decider.time_of)
        with self._kill_switch.on_error():
            self._take_bars()

    def _request_missed_bars(self, until: int) -> None:
        assert isinstance(self._decider, InstrumentDecider)
        self._backlog.request_missed(self._decider.next_bar, until)

    def _take_bars(self) -> None:
        assert isinstance(self._decider, InstrumentDecider)
        if self._backlog.is_waiting or not self._orders.may_trade:
            return
        missed, live = self._backlog.take()
        self._kill_switch.check_stop_file()
        self._reconciler.check_positions()
        rows = self._decider.take(missed + live, self._books)
        if rows is None:
            return
        self._is_live |= bool(live)
        self._gateway.needs_quotes = bool(self._gateway.quotes)  # a feed of bars alone trades at the close
        if live:
            self._gateway.quotes.clear()
        self._start_bar(rows)

    def on_quote(self, quote: QuoteTick) -> None:
        contract = str(quote.instrument_id)
        self._quote_time = quote.ts_event
        with self._kill_switch.on_error():
            if self._orders.may_trade and isinstance(self._decider, PortfolioDecider):
                self._take_rows(self._decider, quote.ts_event)
            elif self._orders.may_trade and not self._is_live and not self._backlog.has_requested:
                self._gateway.quotes[contract] = quote  # a backtest answers the request before it returns
                self._request_missed_bars(quote.ts_event)
        self._gateway.quotes[contract] = quote
        self._sync(self._contracts.symbol[contract])

    def _take_rows(self, decider: PortfolioDecider, now: int) -> None:
        panel = decider.closed_rows(now, self._books)
        if panel is not None:
            self._kill_switch.check_stop_file()
            self._reconciler.check_positions()
            rows = decider.take(panel, self._gateway.quotes, self._books)
            self._gateway.quotes.clear()
            self._start_bar(rows)

    def _start_bar(self, rows: list[tuple[Any, ...]]) -> None:
        """The plan is saved before any of its orders is sent."""
        books = self._books
        self._fill_rows += rows
        if rows and self._folder is not None:
            self._folder.append_fills(books, rows)
        plan = self._decider.plan(books)
        self._gateway.start_bar(plan)
        books.resumed_from = None
        if self._decider.is_breached:
            equity = exact(books.equity, self._decider.currency)
            limit = "the run's capital floor or drawdown limit" if self.attempt is None else "a limit of the challenge"
            raise HaltError(Cause.BREACH, f"The equity of {equity} is past {limit}.")
        self._gateway.check_none_stuck()
        self._save_and_sync()

    # The venue's answers. `on_order_event` is not used, since it is also called from inside `submit_order`.

    def on_order_filled(self, event: Any) -> None:
        self._rejections = 0
        self._gateway.track(self.cache.order(event.client_order_id))
        self._reconciler.mark_unknown_contracts()
        with self._kill_switch.on_error():
            self._reconciler.check_positions()
        self._save()
        self._on_answer(event)

    def on_order_rejected(self, event: Any) -> None:
        logger.warning("The order %s was rejected: %s", event.client_order_id, event.reason)
        self._rejections += 1
        if self._rejections >= self._safeguards.max_rejections:
            what_happened = f"{self._rejections} in a row were rejected, the last because: {event.reason}"
            self._kill_switch.halt(HaltError(Cause.REJECTIONS, what_happened.removesuffix(".") + "."))
        self._on_answer(event)

    def on_order_cancel_rejected(self, event: Any) -> None:
        """It is asked for again, so it counts as an order."""
        self._gateway.sent[str(event.instrument_id)] += 1
        self._on_answer(event)

    def _on_answer(self, event: Any) -> None:
        if (contract := str(event.instrument_id)) in self._contracts.ids:
            self._sync(self._contracts.symbol[contract])

    on_order_denied = on_order_rejected
    on_order_modify_rejected = on_order_cancel_rejected
    on_order_accepted = on_order_updated = on_order_canceled = on_order_expired = _on_answer

    def _sync(self, *symbols: str) -> None:
        # An order that was decided on old bars, or before this start, may be out of date.
        self._orders.is_plan_current = self._is_live or self._quote_time < self._books.plan.expires
        for symbol in symbols:
            with self._kill_switch.on_error():
                self._orders.sync(symbol)

    # Safeguards.

    def on_time_event(self, _: Any) -> None:
        now = self.clock.timestamp_ns()
        if self._books.halt is None:
            with self._kill_switch.on_error():
                self._check_account()
                self._check_feed(now)
        elif now - self._last_allowance >= MINUTE:
            self._last_allowance = now
            self._gateway.allow_one_more()
            self._save()  # in case the halt could not be written before
        self._reconciler.mark_unknown_contracts()
        self._sync(*self._contracts.by_symbol)

    def _check_account(self) -> None:
        self._kill_switch.check_stop_file()
        self._reconciler.check_positions()
        self._reconciler.check_orders()

    def _check_feed(self, now: int) -> None:
        step = self._decider.step
        if isinstance(self._decider, PortfolioDecider):
            self._decider.source.refresh()
            due = self._books.plan.time + 2 * step
        else:
            due = self._decider.next_bar + step
        if not self._is_live:
            due = max(due, self._start_time + step)
        if now - due > self._patience:
            raise HaltError(Cause.STALE_FEED, f"A bar was due at {stamp(due).floor('s')}, and none has come.")

    def _save(self) -> None:
        if self._folder is not None:
            with self._kill_switch.on_error():
                self._folder.write_books(self._books)

    def _save_and_sync(self) -> None:
        self._save()
        self._sync(*self._contracts.by_symbol)


def _strategy_config(contracts: VenueContracts) -> StrategyConfig:
    """After a restart the venue's orders belong to no strategy, so this one claims all those in its contracts."""
    return StrategyConfig(
        strategy_id=StrategyId("FOXHUNT-001"),
        oms_type=OmsType.NETTING,
        external_order_instrument_ids=list(contracts.ids.values()),
    )
