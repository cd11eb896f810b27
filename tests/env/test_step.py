import chex
import jax
import numpy as np
import pytest

from foxhunt_jax.env import money
from foxhunt_jax.env.fills import ROLL
from foxhunt_jax.env.limits import Reason
from foxhunt_jax.env.orders import AGGRESSIVE, IOC, LIMIT, MARKET, NORMAL, PATIENT
from foxhunt_jax.env.state import Account, Portfolio, fresh_portfolio
from foxhunt_jax.env.step import Ledger, advance, open_ledger, step_ledger
from tests.env.single_step import bar, dollars, order, portfolio, rules, take

COSTS = {"commission": 2.25, "slippage_ticks": 1}
# No field has the value that a fresh portfolio gives it.
USED = portfolio(
    value=90_000.5,
    position=2,
    cash=91_000.5,
    entry_price=20_040,
    max_equity=100_000.5,
    hold_time=2,
    cum_return=-0.1,
    step_count=70,
    best_price=20_040,
    trade_count=7,
    win_rate=0.4,
    mean_gain=10,
    mean_loss=20,
    session_pnl=-1000,
    worst_pnl=-4000,
    halted=True,
    loss_streak=3,
    cooldown=5,
    inventory_variance=0.2,
    flat_time=1,
)
ENDINGS = [(bar(is_last=True), {}), (bar(), {"capital_floor": 0.95})]
ledger_step = jax.jit(step_ledger)


def test_the_state_is_8_fields_inside_20():
    assert (len(Account._fields), len(Account._fields) + len(Portfolio._fields) - 1) == (8, 20)


def test_a_fresh_portfolio_is_its_capital_and_zeros():
    fresh = fresh_portfolio(money.from_dollars(1234.5))

    assert [dollars(getattr(fresh.account, name)) for name in ("value", "cash", "max_equity")] == [1234.5] * 3
    assert not any(jax.tree.leaves(fresh.with_account(value=0, cash=0, max_equity=0)))


@pytest.mark.parametrize(("next_bar", "limit"), ENDINGS)
def test_a_training_reset_leaves_no_field_of_the_old_episode(next_bar, limit):
    fresh = fresh_portfolio(money.from_dollars(50_000))
    assert all(old != new for old, new in zip(jax.tree.leaves(USED), jax.tree.leaves(fresh), strict=True))

    state, outcome = take(USED, 2, next_bar, initial_capital=50_000, **limit)

    chex.assert_trees_all_equal(state, fresh)
    assert outcome.breached == bool(limit)


@pytest.mark.parametrize(("next_bar", "limit"), ENDINGS)
def test_a_backtest_reset_keeps_only_the_equity_and_the_breach_count(next_bar, limit):
    ledger = Ledger(USED, money.from_dollars(100_000), np.int32(3), np.False_, np.False_)

    ledger, _ = ledger_step(ledger, order(2), next_bar, rules(**COSTS, **limit))

    chex.assert_trees_all_equal(ledger, open_ledger(money.from_dollars(89_971))._replace(breaches=3 + bool(limit)))


def test_an_account_that_restarts_with_nothing_has_a_return_of_zero():
    ledger, _ = ledger_step(open_ledger(money.from_dollars(0)), order(1), bar(), rules())
    assert ledger.portfolio.account.cum_return == 0


def test_the_last_bar_leaves_a_flat_account_to_bootstrap_from():
    arguments = money.from_dollars(100_000), order(2), bar(close=20_004, is_last=True), rules(**COSTS)

    account = jax.jit(advance)(portfolio(), *arguments)[0].account

    assert (account.position, account.hold_time) == (0, 0)
    assert dollars(account.value) == dollars(account.cash) == 100_041


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("order_type", "urgency", "open", "extreme", "price"),
    [
        (MARKET, PATIENT, 7, 7, 8),
        (LIMIT, PATIENT, 0, -2, None),
        (LIMIT, PATIENT, 0, -3, -2),
        (LIMIT, NORMAL, 0, -2, -1),
        (LIMIT, AGGRESSIVE, 3, 0, None),
        (LIMIT, AGGRESSIVE, 3, -1, 0),
        (LIMIT, NORMAL, -5, -5, -4),
        (IOC, PATIENT, 0, 0, 1),
        (IOC, PATIENT, 1, -9, None),
        (IOC, AGGRESSIVE, 2, 2, 3),
        (IOC, AGGRESSIVE, 3, 3, None),
    ],
)
def test_an_order_fills_as_its_type_says(side, order_type, urgency, open, extreme, price):
    """Prices are for a buyer, in ticks from a close of 0. A seller sees them mirrored."""
    next_bar = bar(0, side * open, **{"low" if side > 0 else "high": side * extreme})

    fill = take(portfolio(), order(side, order_type, urgency), next_bar, **COSTS)[1].fill

    assert (side * fill.price if fill.contracts else None) == price


def test_a_reversal_books_its_closing_contracts_first():
    state = portfolio(100_000, cash=99_900, position=2, hold_time=6)

    state, outcome = take(state, -3, bar(20_000, 20_002, 19_990), **COSTS)

    account = state.account
    assert (outcome.exited.bars_held, dollars(outcome.exited.result)) == (6, 120.5)
    assert (dollars(account.cash), dollars(account.value)) == (100_020.5, 100_426.25)
    assert (account.entry_price, state.best_price, account.hold_time) == (20_001, 19_990, 1)


def test_resizing_keeps_the_trade_and_its_entry():
    state = portfolio(100_000, cash=99_900, position=2, hold_time=6, entry_price=19_996)

    account = take(state, 4, **COSTS)[0].account

    assert (account.entry_price, account.hold_time, dollars(account.cash)) == (19_996, 7, 99_900)


def test_one_bar_can_close_two_trades():
    _, outcome = take(portfolio(position=1, hold_time=3), -1, bar(close=19_996, is_last=True), **COSTS)

    closed = [(trade.bars_held, dollars(trade.result)) for trade in (outcome.exited, outcome.liquidated)]
    assert closed == [(3, -14.75), (1, 20.5)]


@pytest.mark.parametrize(("before", "after", "cost"), [(-3, -3, 88.5), (0, 1, 14.75), (1, 0, 44.25)])
def test_a_roll_costs_two_sides_of_what_was_open_before_it(before, after, cost):
    _, outcome = take(portfolio(position=before, hold_time=abs(before)), after, bar(is_roll=True), **COSTS)
    assert dollars(outcome.value) == 100_000 - cost


@pytest.mark.parametrize(
    ("trades", "result", "means", "streak"),
    [
        (0, 300, (1, 150, 0), 0),
        (3, 300, (0.625, 67.5, 15), 0),
        (3, 0, (0.375, 30, 15), 3),
        (500, -200, (0.495, 39.6, 20.8), 3),
    ],
)
def test_a_closed_trade_moves_the_means_by_its_result_a_contract(trades, result, means, streak):
    record = {"trade_count": trades, "win_rate": 0.5, "mean_gain": 40, "mean_loss": 20, "loss_streak": 2}

    state, _ = take(portfolio(100_000, cash=100_000 - result, position=2, hold_time=1, **record), 0)

    assert (state.win_rate, state.mean_gain, state.mean_loss) == pytest.approx(means, rel=1e-6)
    assert (state.trade_count, state.loss_streak) == (trades + 1, streak)


def test_the_books_follow_each_bar():
    state, _ = take(portfolio(flat_time=5), 2, bar(close=19_960), initial_capital=100_000)
    assert (state.inventory_variance, state.account.cum_return) == pytest.approx((0.0025, -0.01))
    assert (state.flat_time, state.account.step_count, dollars(state.session_pnl)) == (0, 1, -1000)

    state, _ = take(state, 0, bar(19_960, 19_980, starts_day=True), initial_capital=100_000)
    assert (dollars(state.session_pnl), dollars(state.worst_pnl), state.flat_time) == (500, -1000, 1)


def described(fill):
    return int(fill.contracts), int(fill.price), int(fill.slippage), dollars(fill.commission), int(fill.reason)


def test_a_bar_that_rolls_reverses_and_breaches_emits_three_fills_that_explain_its_equity():
    long = portfolio(position=2, hold_time=1)
    next_bar = bar(20_000, open=20_002, close=20_042, is_roll=True)

    _, outcome = take(long, -3, next_bar, commission=2.25, slippage_ticks=1, max_drawdown_usd=1000)

    assert described(outcome.roll) == (4, 20_002, 1, 2.25, ROLL)
    assert described(outcome.fill) == (-5, 20_001, 1, 2.25, Reason.SIGNAL)
    assert described(outcome.liquidation) == (3, 20_043, 1, 2.25, Reason.FLOOR)
    assert dollars(outcome.value) == 100_000 + (2 * 2 - 3 * 40) * 12.5 - (4 + 5 + 3) * (12.5 + 2.25)


def test_a_limit_order_that_beats_the_open_has_negative_slippage():
    _, outcome = take(portfolio(), order(1, LIMIT, PATIENT), bar(low=19_997), commission=2.25, slippage_ticks=1)

    assert described(outcome.fill) == (1, 19_998, -2, 2.25, Reason.SIGNAL)
    assert (outcome.roll.contracts, outcome.liquidation.contracts) == (0, 0)


def test_a_fill_has_its_orders_type_unless_an_exit_was_forced():
    long = portfolio(position=1, hold_time=1)
    exit_by_limit = order(0, LIMIT, PATIENT)

    _, as_asked = take(long, exit_by_limit, bar(high=20_003))
    _, after_hours = take(long, exit_by_limit, bar(high=20_003, size_cap=0))
    _, through_the_floor = take(long, exit_by_limit, bar(20_000, open=19_000), max_drawdown_usd=1000)

    assert (as_asked.fill.contracts, as_asked.fill.order_type) == (-1, LIMIT)
    assert (after_hours.fill.contracts, after_hours.fill.order_type) == (-1, MARKET)
    assert (through_the_floor.fill.contracts, through_the_floor.fill.order_type) == (-1, MARKET)
