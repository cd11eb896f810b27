import dataclasses
import io
import json

import numpy as np
import pytest
from rich.console import Console

import foxhunt_jax as fx
from foxhunt_jax.cli import summary_view
from foxhunt_jax.env.challenge.attempt import Status
from foxhunt_jax.env.challenge.config import ChallengeConfig
from foxhunt_jax.evaluation.challenge import outcomes
from foxhunt_jax.evaluation.challenge.orders import order_history
from foxhunt_jax.evaluation.challenge.outcomes import Attempts
from foxhunt_jax.evaluation.config import EvalConfig
from foxhunt_jax.evaluation.record.packed import unpack_order
from tests.conftest import IS_SLOW
from tests.evaluation.accounts import FREE, bars_of, days_of, market, plain, walk_forward

RUNNING, PASSED, DRAWDOWN, DAILY_LOSS, OUT_OF_DAYS = Status


def attempts_of(*endings):
    """One a day, from pairs of a status and its days."""
    status, days = np.array(endings, np.int32).T
    return Attempts(np.arange(len(days)).astype("M8[D]"), status, days)


def challenge(target, drawdown, overrides=None, **keys):
    keys = {"profit_target_usd": target, "drawdown_usd": drawdown, "drawdown": "static", **keys}
    return plain({**FREE, "challenge": keys, **(overrides or {})})


def always_long(bars, config, **keywords):
    return fx.backtest(bars, np.ones(len(bars), int), config, **keywords).study


def test_an_attempt_that_was_cut_off_passes_its_weight_to_those_that_lasted_longer():
    attempts = attempts_of((DRAWDOWN, 3), (PASSED, 1), (RUNNING, 3), (PASSED, 1), (RUNNING, 1))

    # Half end on the first day, and the only one that was seen for longer fails. Of those that ended, 2 in 3 passed.
    assert outcomes.ending_chances(attempts)[[PASSED, DRAWDOWN]].tolist() == [[0.5, 0, 0], [0, 0, 0.5]]
    assert outcomes.pass_rate(attempts) == 0.5


def test_what_stays_undecided_is_no_pass_but_is_within_the_interval():
    attempts = attempts_of(*[(PASSED, 1), (RUNNING, 9)] * 50)
    figures = outcomes.attempt_figures(attempts, ChallengeConfig(), 0.05)
    assert (figures["pass_rate"], figures["undecided"], figures["pass_rate_interval"][1]) == (0.5, 0.5, 1)


def test_fees_are_paid_for_each_period_that_an_attempt_begins():
    attempts = attempts_of((PASSED, 2), (PASSED, 6), (PASSED, 7), (DRAWDOWN, 5), (DAILY_LOSS, 1))
    monthly = ChallengeConfig(profit_target_usd=1, drawdown_usd=1, fee_usd=100, fee_days=5)
    figures = outcomes.attempt_figures(attempts, monthly, 0.05)
    assert (figures["fees_per_attempt_usd"], figures["fees_per_pass_usd"]) == (140, 233.3333)
    assert (figures["median_days_to_pass"], figures["mean_days_to_pass"]) == (6, pytest.approx(5))
    assert figures["failures"] == {"drawdown": 0.2, "daily_loss": 0.2, "out_of_days": 0}


def test_more_seeds_on_the_same_days_do_not_narrow_the_interval():
    attempts = attempts_of(*[(PASSED, 2), (PASSED, 1), (DRAWDOWN, 3), (DRAWDOWN, 2), (DRAWDOWN, 1)] * 20)
    five_seeds = outcomes.pooled([attempts] * 5)
    assert outcomes.pass_rate_interval(five_seeds, 0.05) == pytest.approx(outcomes.pass_rate_interval(attempts, 0.05))


def coin_attempts(rng, days, target, drawdown):
    """From every day of a walk that moves by 1 a day."""
    walk = np.append(0, rng.choice([-1, 1], days).cumsum())
    made = np.triu(walk[1:] - walk[:-1, None])
    has_ended = (made >= target) | (made <= -drawdown)
    first = np.arange(days)
    last = np.where(has_ended.any(axis=1), has_ended.argmax(axis=1), days - 1)
    status = np.select([made[first, last] >= target, made[first, last] <= -drawdown], [PASSED, DRAWDOWN], RUNNING)
    return Attempts(first.astype("M8[D]"), status, last - first + 1)


@pytest.mark.parametrize(("target", "drawdown"), [(3, 2), (1, 6), (7, 3)])
def test_over_many_years_the_rate_is_unbiased_and_the_interval_covers_it(target, drawdown):
    rng = np.random.default_rng(0)
    years = [coin_attempts(rng, 250, target, drawdown) for _ in range(200)]
    truth = drawdown / (target + drawdown)
    low, high = np.transpose([outcomes.pass_rate_interval(year, 0.05) for year in years])
    assert np.mean([outcomes.pass_rate(year) for year in years]) == pytest.approx(truth, abs=0.035)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.9
    assert np.mean(high - low) < 0.75


def test_with_no_edge_and_no_costs_the_pass_rate_is_the_drawdowns_share_of_the_way():
    rng = np.random.default_rng(0)
    bars = days_of(rng.choice([-0.25, 0.25], (2500, 60)))
    sides = rng.choice([-1, 1], len(bars) // 10).repeat(10)
    found = fx.backtest(bars, sides, challenge(150, 75, {"eval.sizes": [1, 2, 3]})).study.challenge

    for row in found["by_size"]:  # each size's tick divides both distances, so no attempt overshoots
        assert row["pass_rate"] == pytest.approx(1 / 3, abs=0.03)
        assert row["shifted_pass_rate"] == pytest.approx(1 / 3, abs=0.04)


def test_each_day_starts_an_attempt_at_each_size_on_every_back_end(backend, is_interpreted):
    if (is_interpreted or backend == "xla") and not IS_SLOW:
        pytest.skip("takes seconds to compile or interpret; set FOXHUNT_TEST_SLOW=1")
    # One contract makes $100, $100, -$250, $50 and $50.
    bars = days_of([[0, 0, move] for move in (2, 2, -5, 1, 1)])
    found = always_long(bars, challenge(200, 150, {"eval.sizes": [2]}), backend=backend).challenge
    one, two = found["by_size"]

    # One contract: a pass in 2 days, a failure in 2, a failure in 1, and two that are cut off after 1 day and 0.
    assert (one["pass_rate"], one["failures"]["drawdown"], one["attempts_cut_off"]) == (0.375, 0.625, 2)
    # Two contracts: two passes in 1 day, a failure in 1, a pass in 2, and one that is cut off.
    assert (two["pass_rate"], two["median_days_to_pass"], two["largest_position"]) == (0.75, 1, 2)
    assert {name: found[name] for name in one} == one


def test_a_steady_gain_always_passes_even_where_the_bars_end_in_the_middle_of_a_day():
    bars = days_of(np.full((30, 8), 0.25))[:-5]
    found = always_long(bars, challenge(250, 100)).challenge
    assert (found["pass_rate"], found["undecided"], found["median_days_to_pass"]) == (1, 0, 3)


def test_an_attempt_goes_on_into_the_next_fold():
    bars = days_of(np.tile([0, 0, 1], (12, 1)))
    study = walk_forward(bars, [np.ones(len(bars), int)] * 2, challenge(400, 100), folds=3)
    assert (study.challenge["pass_rate"], study.challenge["median_days_to_pass"]) == (1, 8)
    assert study.challenge["attempts"] == 24


def test_folds_join_although_their_bars_are_made_of_different_numbers_of_finer_ones():
    minutes = days_of(np.tile([1, -2, 2, -2, 2, 0], (4, 1))).to_frame().reset_index()
    bars = fx.load_bars(minutes.drop([13, 14, 16, 17, 19, 20, 22, 23]), "ES", resample="3min", rolls="none")
    study = walk_forward(bars, [np.ones(len(bars), int)], challenge(50, 1000))
    history = order_history(study.tracks[0], study.config.experience, study.config.challenge)
    assert [(part.high >= part.low).tolist()[2:4] for part in history.steps.parts[:2]] == [[True, True], [True, False]]


def test_a_shift_takes_another_days_orders_at_the_same_time_of_day():
    bars = days_of(np.tile([0.25, -0.25], (3, 2)))
    study = fx.backtest(bars, np.arange(1, 13), challenge(1, 1)).study
    history = order_history(study.tracks[0], study.config.experience, study.config.challenge)
    second_day = np.arange(3, 7)
    assert unpack_order(history.shifted(second_day, np.array([0, 1])).order.T).request.tolist() == [
        [4, 5, 6, 7],
        [8, 9, 10, 11],
    ]


def test_long_attempts_leave_time_for_fewer_shifted_ones(monkeypatch):
    monkeypatch.setattr("foxhunt_jax.evaluation.challenge.summary.SHIFTED_STEPS", 100_000)
    found = always_long(days_of(np.tile([0.25, -0.25], (99, 10))), challenge(9000, 9000, {"eval.sizes": [1]})).challenge
    assert found["shifted_attempts"] == 100  # none ends, so the mean one takes 50 days of 20 bars


def test_a_real_edge_passes_more_often_than_its_orders_on_other_days(tmp_path):
    bars, reference = market("signal")
    keys = {"profit_target_usd": 3000, "drawdown_usd": 2000, "fee_usd": 100}
    fx.backtest(bars, np.sign(reference), plain({"challenge": keys}), out=tmp_path)
    found = json.loads((tmp_path / "eval_summary.json").read_text())["challenge"]
    assert found["pass_rate_interval"][0] > found["shifted_pass_rate"]
    assert [row["contracts"] for row in found["by_size"]] == list(range(1, 11))
    assert found["fees_per_pass_usd"] == pytest.approx(100 / found["pass_rate"])


def test_with_no_attempt_decided_there_is_no_pass_rate():
    summary = always_long(bars_of([5000, 5001, 5002, 5001]), challenge(9000, 9000)).summary
    assert (summary["challenge"]["pass_rate"], summary["challenge"]["shifted_pass_rate"]) == (None, None)
    assert any("there is no pass rate" in caveat for caveat in summary["caveats"])


@pytest.mark.parametrize(
    ("days", "doubt", "note"),
    [
        (6, {}, "The pass rate of 100.0% says little. The attempts share their days, and are worth about 3 separate"),
        (30, {"in_sample": "All are."}, "Do not rely on the pass rate of 100.0%, since the policy was trained"),
        (30, {"feature_leaks": ["One does."]}, "Do not rely on the pass rate of 100.0%, since the orders look ahead"),
    ],
)
def test_a_pass_rate_that_cannot_be_relied_on_says_so(days, doubt, note):
    study = dataclasses.replace(always_long(days_of(np.full((days, 4), 0.25)), challenge(75, 500)), **doubt)
    assert any(caveat.startswith(note) for caveat in study.summary["caveats"])


def test_a_margin_that_caps_the_sizes_is_pointed_out():
    limits = {"instrument.margin_pct": 0.06, "experience.initial_capital": 50_000}
    summary = always_long(days_of(np.full((5, 4), 0.25)), challenge(500, 500, limits)).summary
    assert any("held more than 3 contracts" in caveat for caveat in summary["caveats"])


def test_the_sizes_include_the_one_that_was_traded():
    assert EvalConfig().sizes_around(4) == list(range(1, 11))
    assert EvalConfig().sizes_around(50) == list(range(10, 101, 10))
    assert EvalConfig(sizes=7).sizes_around(2) == [2, 7]


@pytest.mark.parametrize("position", [0, 1])
def test_attempts_that_never_traded_show_no_rate_no_interval_and_no_sizes(position, tmp_path):
    bars = fx.load_bars(fx.named_market("noise", length=5000).bars, "ES")
    study = fx.backtest(bars, np.full(len(bars), position), challenge(300, 200, max_days=2), out=tmp_path).study
    console = Console(file=io.StringIO(), width=400)
    summary_view.show(study, console)

    for shown in (console.file.getvalue(), (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert ("No attempt at the challenge held a position" in shown) == (position == 0)
        assert ("Its 90% interval" in shown) == ("Days to pass" in shown) == (position == 1)
    assert len(study.summary["challenge"]["pass_rate_interval"]) == 2
