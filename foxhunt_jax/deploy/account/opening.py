"""The account after a history of bars, which is worked out for all of them at once."""

import jax
import numpy as np

from foxhunt_jax.deploy.account.booking import FLAT, BookedBar, book
from foxhunt_jax.deploy.account.reconciliation import Reconciliation
from foxhunt_jax.deploy.account.state import LiveAccount, TradedBar
from foxhunt_jax.deploy.account.steps import as_live
from foxhunt_jax.deploy.deployment import Deployment
from foxhunt_jax.deploy.feed import checksums, contract_bars, roll_tracker
from foxhunt_jax.deploy.feed.contract_bars import ContractBar, column_key
from foxhunt_jax.deploy.feed.jumps import recent_jumps
from foxhunt_jax.deploy.feed.roll_tracker import RollTracker
from foxhunt_jax.env.challenge.attempt import open_attempt
from foxhunt_jax.env.orders import Order
from foxhunt_jax.env.resting.bracket import fresh_bracket
from foxhunt_jax.env.step import open_ledger
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.prices.liquidity import tradable_sides
from foxhunt_jax.market.rows import PRICES, UNADJUSTED
from foxhunt_jax.policy.stepwise import rows_of
from foxhunt_jax.readers.series.continuous import ContinuousSeries
from foxhunt_jax.training.problem import Problem
from foxhunt_jax.training.scoring.evaluate import steps_after_boundary, trade_span


def open_account(deployment: Deployment, problem: Problem, series: ContinuousSeries, is_fresh: bool) -> LiveAccount:
    """The account has traded as a backtest would from the first usable bar; or, if fresh, opens at the last."""
    bars = problem.bars
    span = range(len(bars) - 1 if is_fresh else problem.first_bar, len(bars))
    booked, last_order = _replay(deployment, problem, span)
    (last,) = _traded_bars(bars[-1:])
    call = Reconciliation(start=booked.before, order=last_order, request=int(booked.order.request))
    _, tape = tradable_sides(bars)
    return LiveAccount(
        last_bar=last,
        feature_state=problem.features.state,
        window=deployment.policy.window_after(problem.features.values),
        roll_tracker=_roll_tracker(deployment, series, bars, last),
        tape=tape,
        checksums=_checksums(bars[-checksums.KEPT_BARS :], deployment.data.policy_columns),
        jumps=recent_jumps(bars),
        booked=booked,
        reconciliation=call.with_bar(booked.bar, last.shift),
        steps=len(span) - 1,
        is_simulated=not is_fresh,
        standing_order=None,
        ordered_contract=last.contract,
        held_contract=last.contract,
        attempt=None if deployment.challenge is None else jax.device_get(open_attempt(deployment.challenge)),
    )


def _replay(deployment: Deployment, problem: Problem, span: range) -> tuple[BookedBar, Order]:
    """Trades the bars of `span`. Returns the last, which is booked apart, and the order that was given for it."""
    policy = deployment.policy
    ledger = open_ledger(jax.device_get(deployment.rules.initial_capital), fresh_bracket(deployment.rules))
    if len(span) > 2:
        ledger, _ = trade_span(problem, policy, span[:-1])

    step = rows_of(problem.steps, slice(-1, None))
    asked = FLAT
    permitted = FLAT
    if len(span) > 1:
        step = step._replace(size_cap=steps_after_boundary(problem, span).size_cap[-1:])
        window = policy.window_after(problem.features.values[:-1])
        choice = policy.choose(ledger, window, step, len(span) - 2)
        asked = choice.asked
        permitted = choice.permitted
    bar = as_live(deployment, rows_of(step, 0), problem.features.volatility[-2])
    return book(ledger, asked, bar, deployment.rules), permitted


def _traded_bars(bars: Bars) -> list[TradedBar]:
    fields = {name: getattr(bars, name).tolist() for name in (*PRICES, "shift", "volume", "is_roll")}
    fields["time"] = bars.time.asi8.tolist()
    fields["contract"] = [name if isinstance(name, str) else "" for name in bars.contract]
    return list(map(TradedBar, *(fields[name] for name in TradedBar._fields)))


def _checksums(bars: Bars, feature_columns: tuple[str, ...]) -> checksums.BarChecksums:
    columns = {column_key(name): values for name, values in bars.columns.items()}
    rows = []
    for number, traded in enumerate(_traded_bars(bars)):
        bar = _as_delivered(traded, {name: values[number] for name, values in columns.items()})
        rows.append(checksums.checksum_of(bar, feature_columns))
    return checksums.as_table(rows)


def _as_delivered(bar: TradedBar, columns: dict[str, float]) -> ContractBar:
    return ContractBar(
        time=bar.time,
        contract=bar.contract,
        open=bar.open + bar.shift,
        high=bar.high + bar.shift,
        low=bar.low + bar.shift,
        close=bar.close + bar.shift,
        volume=bar.volume,
        columns=columns,
    )


def _roll_tracker(deployment: Deployment, series: ContinuousSeries, bars: Bars, last: TradedBar) -> RollTracker:
    """The last trading day is gone through again, for the volumes that choose the next day's contract."""
    last_day = int(bars.trading_day[-1].astype(np.int64))
    tracker = RollTracker(
        front=last.contract,
        shift=last.shift,
        left=[name for name in bars.contract.dropna().unique() if name != last.contract],
        overlaps=contract_bars.has_overlap(series),
        day=last_day,
        volumes={},
        gaps={},
        latest={},
    )
    day_open = deployment.calendar.exchange.trading_day_open(last_day)
    for bar in contract_bars.from_series(series, bars.read_with, since=day_open):
        day = deployment.calendar.trading_day(bar.time)
        tracker = roll_tracker.record(roll_tracker.start_day(tracker, day), bar)

    has_unadjusted_closes = series.is_adjusted and UNADJUSTED in series.rows
    return tracker._replace(adjustment=last.shift if has_unadjusted_closes and not tracker.overlaps else 0)
