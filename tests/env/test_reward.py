import pytest

from tests.env.single_step import bar, portfolio, take


def open_trade(result, bars_held):
    return portfolio(100_000, cash=100_000 - result, position=1, hold_time=bars_held)


@pytest.mark.parametrize(
    ("result", "bars_held", "settings", "paid"),
    [
        (100, 1, {"min_hold_bars": 5}, 20),
        (100, 3, {"min_hold_bars": 5}, 60),
        (100, 5, {"min_hold_bars": 5}, 100),
        (100, 9, {"min_hold_bars": 5}, 100),
        (100, 1, {"min_hold_bars": 50}, 10),
        (100, 1, {"min_hold_bars": 0}, 100),
        (-100, 1, {"min_hold_bars": 5}, -100),
        (-100, 1, {"min_hold_bars": 5, "hold_scale": "both"}, -20),
    ],
)
@pytest.mark.parametrize("reward", ["trade", "dense"])
def test_a_trade_cut_short_of_its_hold_is_scaled(reward, result, bars_held, settings, paid):
    _, outcome = take(open_trade(result, bars_held), 1, bar(size_cap=0), reward=reward, **settings)

    paid_earlier = result if reward == "dense" else 0
    assert outcome.reward + paid_earlier == pytest.approx(paid, rel=1e-6)


@pytest.mark.parametrize(("reward", "paid"), [("dense", 35.25), ("trade", 0)])
def test_only_the_dense_reward_pays_while_a_trade_is_open(reward, paid):
    _, outcome = take(portfolio(), 1, bar(close=20_004), reward=reward, commission=2.25, slippage_ticks=1)
    assert outcome.reward == pytest.approx(paid)


def test_a_liquidation_counts_the_bar_that_it_ends():
    _, outcome = take(open_trade(100, 2), 1, bar(is_last=True), reward="trade", min_hold_bars=5)
    assert outcome.reward == pytest.approx(60)


def test_two_trades_that_close_in_one_bar_each_have_their_own_scale():
    _, outcome = take(open_trade(100, 5), -1, bar(close=19_996, is_last=True), reward="trade", min_hold_bars=5)
    assert outcome.reward == pytest.approx(100 + 0.2 * 50)
