"""What holds for any bars, orders and settings."""

import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import foxhunt_kernels as kernels
from foxhunt_jax.env import money
from foxhunt_jax.env.market import make_steps
from foxhunt_jax.env.orders import Order
from foxhunt_jax.env.state import in_lanes
from foxhunt_jax.env.step import open_ledger, step_ledger
from tests.env.scenarios import random_scenario, rules_of
from tests.env.single_step import dollars

any_seed = given(seed=st.integers(0, 2**32))
quickly = settings(max_examples=25)


def ledger_step(ledger, inputs, rules):
    return step_ledger(ledger, *inputs, rules)


def outcomes_of(scenario):
    rules, steps = rules_of(scenario.config), make_steps(scenario.bars, scenario.config.experience)
    start, orders = in_lanes(open_ledger(rules.initial_capital), 1), Order(*scenario.orders[:-1].T)
    _, outcomes = kernels.replay(ledger_step, start, (orders, steps), rules, backend="numba")
    return jax.tree.map(lambda leaf: leaf[:, 0], outcomes)


def rounding(outcomes):
    """A bound on the float32 error of each step's reward."""
    amounts = [dollars(outcomes.exited.result), dollars(outcomes.liquidated.result), outcomes.reward]
    return 2**-21 * np.abs(amounts).sum(axis=0)


def ends_flat(outcomes):
    return (outcomes.position == 0) | (outcomes.liquidated.bars_held > 0)


@quickly
@any_seed
def test_the_trade_log_sums_to_the_pnl(seed):
    result = random_scenario(seed).backtest()

    logged = money.to_units(money.from_dollars(result.trades["pnl_usd"])).sum()
    assert logged / money.UNITS_PER_DOLLAR == result.summary["total_pnl_usd"]
    assert result.summary["n_eval_trades_dropped"] == 0


@quickly
@any_seed
def test_no_trade_ends_inside_the_hold_but_a_forced_one(seed):
    trades = random_scenario(seed, min_hold_bars=5).backtest().trades

    early = trades[trades["bars_held"] < 5]
    assert set(early["exit_reason"]) <= {"floor", "daily_limit", "trading_hours", "end_of_data"}


@quickly
@any_seed
def test_each_reward_is_that_of_the_oracle(seed):
    scenario = random_scenario(seed, limits=())

    outcomes = outcomes_of(scenario)

    assert (np.abs(outcomes.reward - np.array(scenario.oracle().rewards, float)) <= rounding(outcomes)).all()


@quickly
@any_seed
def test_dense_and_trade_rewards_have_summed_alike_whenever_the_account_is_flat(seed):
    dense, by_trade = (outcomes_of(random_scenario(seed, reward=reward)) for reward in ("dense", "trade"))

    apart = np.abs(np.cumsum(dense.reward.astype(float) - by_trade.reward))
    assert (apart <= np.cumsum(rounding(dense)))[ends_flat(dense)].all()


@quickly
@any_seed
def test_by_default_the_rewards_of_an_episode_never_sum_to_more_than_its_pnl(seed):
    scenario = random_scenario(seed, hold_scale="gains", min_hold_bars=15)

    outcomes = outcomes_of(scenario)

    change = np.diff(money.to_units(outcomes.value), prepend=money.to_units(rules_of(scenario.config).initial_capital))
    episode = np.cumsum(outcomes.breached) - outcomes.breached
    assert (np.bincount(episode, outcomes.reward - rounding(outcomes) - change / money.UNITS_PER_DOLLAR) <= 0).all()


@quickly
@any_seed
def test_the_reward_settings_never_reach_the_pnl(seed):
    one = random_scenario(seed, reward="dense", hold_scale="gains").backtest()
    other = random_scenario(seed, reward="trade", hold_scale="both").backtest()

    assert one.equity.equals(other.equity)


@quickly
@any_seed
def test_later_bars_change_no_earlier_position_or_equity(seed):
    whole = random_scenario(seed)
    start = whole._replace(bars=whole.bars[:150], orders=whole.orders[:150])

    assert start.backtest().equity[:149].equals(whole.backtest().equity[:149])


@quickly
@any_seed
def test_a_backtest_keeps_the_fills_that_the_step_emitted(seed):
    scenario = random_scenario(seed)

    kept, emitted = scenario.backtest().outcomes, outcomes_of(scenario)

    assert np.array_equal(kept.breached, emitted.breached)
    for name in ("roll", "fill", "liquidation"):
        has_fill = getattr(emitted, name).contracts != 0
        assert np.array_equal(getattr(kept, name).contracts != 0, has_fill)
        for ours, theirs in zip(*(jax.tree.leaves(getattr(each, name)) for each in (kept, emitted)), strict=True):
            assert np.array_equal(ours[has_fill], theirs[has_fill])
