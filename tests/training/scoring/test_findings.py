"""What a run says that it found, and the choices that it makes for itself."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

import foxhunt_jax as fx
from foxhunt_jax.cli.app import main
from foxhunt_jax.evaluation.findings import FinalFindings, Findings, FoldFindings
from foxhunt_jax.evaluation.significance import deflated_sharpe, smallest_detectable_sharpe
from foxhunt_jax.market.synthetic import MOVES, tick_walk
from foxhunt_jax.training.defaults import choose_defaults
from foxhunt_jax.training.extensions import NO_EXTENSIONS
from foxhunt_jax.training.scoring.explain import half_life
from foxhunt_jax.training.scoring.thresholds import threshold_sides
from tests.deploy.markets import by_time, untrained_run
from tests.training.runs import SMOKETEST, train

BARS = 20_000  # as in `smoke_frame`, whose compiled code these runs share


def with_drift(frame, drift):
    draws = np.random.default_rng(7).uniform(-MOVES, MOVES, (len(frame), MOVES))
    return frame.assign(**tick_walk(draws < np.append(0, drift[:-1])[:, None]))


@pytest.fixture
def typed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "400")

    def train_on(frame, options=SMOKETEST):
        frame.to_parquet("bars.parquet")
        monkeypatch.setattr(sys, "argv", ["foxhunt", "train", "bars.parquet", "--out", "run", *options.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        return stop.value.code, printed.err if stop.value.code else printed.out

    return train_on


@pytest.fixture(scope="module")
def news(smoke_frame):
    """`signal` fires for one bar, and the price drifts for 30."""
    random = np.random.default_rng(0)
    fired = random.choice([-1, 1], BARS) * (random.random(BARS) < 0.01)
    return with_drift(smoke_frame, np.sign(np.convolve(fired, np.ones(30))[:BARS])).assign(signal=fired)


@pytest.fixture(scope="module")
def news_run(news, smoke_config, tmp_path_factory):
    config = smoke_config.override({"train.total_steps": 300_000})
    return train(fx.load_bars(news, "ES"), config, tmp_path_factory.mktemp("news") / "run")


def test_the_true_column_comes_first_with_its_direction_and_its_horizon(news_run):
    table = fx.Run(news_run.path).explain()
    first = table.groupby("fold").first()

    assert news_run.summary["total_pnl_usd"] > 0.5 * news_run.summary["baselines"]["forecast_thresholds"] > 0
    assert first["feature"].tolist() == ["signal", "signal"]
    assert first["pnl_lost_usd"].sum() > 0.8 * news_run.summary["total_pnl_usd"]
    assert (first["position_when_high"] > 1).all() and (first["position_when_low"] < -1).all()
    assert first["horizon_bars"].between(8, 30).all()
    assert table.loc[table["feature"] == "decoy", "pnl_lost_usd"].tolist() == [0, 0]
    assert "What the policy trades on" in (news_run.path / "report.html").read_text()


def test_a_forecast_with_memory_gives_the_backtests_orders_live_across_a_restart_and_in_onnx(news, news_run, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = onnxruntime.InferenceSession(fx.export(news_run, tmp_path / "policy.onnx", memory_output=True))
    expected = news_run.backtest(fx.load_bars(news[:2601], "ES")).equity[-601:-1]
    policy = fx.Policy.start(news_run, news[:2000])
    *_, memory = model.run(None, policy.observation)
    held, requests = [], []
    for number, bars in enumerate(by_time(news[2000:2600])):
        if number == 300:
            policy.save(tmp_path / "state.json")
            policy = fx.Policy.load(news_run, tmp_path / "state.json")
        held.append(policy.update(bars).held)
        np.testing.assert_allclose(memory, policy.observation["memory"], atol=1e-6)
        _, request, _, memory = model.run(None, policy.observation | {"memory": memory})
        requests.append(request.item())

    assert memory.any() and len(set(held)) > 1
    assert held == expected["position"].tolist()
    assert requests == expected["request"].tolist()


def test_with_nothing_to_learn_it_says_so_first_and_stays_flat(typed, smoke_frame):
    status, printed = typed(with_drift(smoke_frame, np.zeros(BARS)))
    summary = fx.Run("run").summary

    assert status == 0 and printed.startswith("Nothing was learned")
    assert (summary["verdict"], summary["n_trades"], summary["exposure"]) == ("no_edge", 0, 0)
    assert "The smallest Sharpe ratio that 6 trading days could have shown is 14.3" in printed
    assert "needed a Sharpe ratio before costs of about" in printed
    assert "experience.trailing_stop_base_dist" in printed
    assert "The final policy" not in printed


def test_a_final_policy_that_trades_where_no_fold_did_is_said_to_be_untested(
    typed, smoke_frame, smoke_bars, smoke_config
):
    last_fold = fx.folds(smoke_bars, smoke_config)[-1].validation.rows.start
    drift = smoke_frame["signal"].to_numpy() * (np.arange(BARS) >= last_fold)

    _, printed = typed(with_drift(smoke_frame, drift))
    run = fx.Run("run")
    [caveat] = [each for each in run.summary["caveats"] if each.startswith("The final policy")]

    assert run.summary["n_trades"] == 0
    assert "trades on its forecast" in caveat and "to go up with signal" in caveat
    assert caveat.endswith("No fold traded, so nothing that it does was tested out of sample.")
    assert "No fold traded" in printed and "No fold traded" in (run.path / "report.html").read_text()


@pytest.mark.parametrize(
    ("has_forecast", "has_traded", "final", "words"),
    [
        (True, True, FinalFindings([], stays_flat=True), "stays flat, since no feature predicted"),
        (False, True, FinalFindings(["up with a"], False), "up with a. No fold's forecast found anything"),
        (True, False, FinalFindings(list("abcde"), False), "go a; b; c; and 2 more terms. No fold traded"),
        (False, False, FinalFindings([], stays_flat=False), "may trade on any of its inputs. No fold traded"),
        (True, True, FinalFindings(["up with a"], False), None),
        (False, False, FinalFindings([], stays_flat=True), None),
    ],
)
def test_the_final_policy_gets_a_caveat_only_where_it_is_unlike_the_folds(has_forecast, has_traded, final, words):
    findings = Findings([FoldFindings(0, 0, [], has_forecast, stayed_flat=False)], None, {}, final)

    assert [words in caveat for caveat in findings.caveats(has_traded)] == ([True] if words else [])


@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_a_final_policy_whose_forecast_is_empty_stays_flat_whatever_its_weights(agent, tmp_path):
    rows = fx.named_market("noise", length=1500).bars
    run = untrained_run(tmp_path, rows, {"train.agent": agent, "train.may_stay_flat": True})

    assert not run.backtest(fx.load_bars(rows, "ES")).equity["request"].any()


def test_a_policy_that_lacks_the_margin_is_not_said_to_have_learned_nothing(smoke_bars, smoke_config, tmp_path):
    run = train(smoke_bars, smoke_config.override({"experience.initial_capital": 500}), tmp_path)

    assert run.study.nothing_learned is None
    assert any("could hold none" in caveat for caveat in run.summary["caveats"])


def test_a_steady_drift_is_named(smoke_frame, smoke_config, tmp_path):
    run = train(fx.load_bars(with_drift(smoke_frame, np.full(BARS, 0.5)), "ES"), smoke_config, tmp_path)

    assert run.explain().iloc[0][["feature", "found"]].tolist() == ["(drift)", "up at all times"]


def test_a_policy_may_not_be_given_order_types_that_it_never_placed(smoke_run, smoke_bars):
    with pytest.raises(fx.InputError, match="not trained with limit orders"):
        smoke_run.backtest(smoke_bars, fx.Config.load("default", ["experience.order_types=market,limit"]))


def test_a_fold_whose_edge_turned_before_validation_stays_flat(smoke_frame, smoke_bars, smoke_config, tmp_path):
    turn = fx.folds(smoke_bars, smoke_config)[0].validation.rows.start
    drift = smoke_frame["signal"].to_numpy() * np.where(np.arange(BARS) < turn, 1.0, -1.0)

    run = train(fx.load_bars(with_drift(smoke_frame, drift), "ES"), smoke_config, tmp_path)

    assert run.train_diag.query("fold == 0")["validation_pnl_usd"].dropna().iloc[-1] < 0
    assert not run.equity.query("fold == 0")["request"].any()


def test_the_users_own_forecast_is_traded_in_any_unit(typed, smoke_frame):
    frame = with_drift(smoke_frame, smoke_frame["signal"].to_numpy()).assign(mine=1e-6 * smoke_frame["signal"])

    status, printed = typed(frame, "--instrument ES --config smoketest --set data.forecast_column=mine")

    assert status == 0 and "expects the price to go up with mine" in printed
    assert fx.Run("run").summary["total_pnl_usd"] > 0
    long_since = frame.index[frame["signal"].rolling(20).min() == 1]
    assert fx.predict(frame[: long_since[-1] + 1], "run").position == 4


@pytest.mark.parametrize(
    ("column", "cause"), [(7, "'decoy' is 7 at every bar"), (np.nan, "decoy"), ("up", "decoy")], ids=str
)
def test_a_column_that_tells_nothing_is_refused(typed, smoke_frame, column, cause):
    status, printed = typed(smoke_frame.assign(decoy=column))

    assert status == 2 and cause in printed


def test_more_columns_than_the_limit_are_refused(typed, smoke_frame):
    columns = pd.DataFrame(np.random.default_rng(0).random((300, 1001))).add_prefix("x")
    options = f"--instrument ES --set data.feature_columns={','.join(columns)}"

    status, printed = typed(smoke_frame[:300].join(columns), options)

    assert status == 2 and "1,001 feature columns, and the most is 1,000" in printed


def test_a_learner_places_only_market_orders_unless_told(smoke_run, smoke_bars, smoke_config, tmp_path):
    told = train(smoke_bars, smoke_config.override(["experience.order_types=Limit,ioc"]), tmp_path)

    assert set(smoke_run.equity["order_type"]) == {"market"}
    assert "market" not in set(told.backtest(smoke_bars).equity["order_type"][:-1])


def test_given_positions_may_not_use_an_order_type_that_is_left_out(smoke_bars):
    positions = pd.DataFrame({"timestamp": smoke_bars.time[:1], "position": 1, "order_type": "limit"})

    with pytest.raises(fx.InputError, match="limit orders"):
        fx.backtest(smoke_bars, positions, fx.Config.load("plain", {"experience.order_types": ["market"]}))


def zigzag(ticks, bar_size, symbol="ES", bars=3000):
    close = 5000 + 0.25 * ticks * (np.arange(bars) % 2)
    time = pd.date_range("2010-01-04", periods=bars, freq=bar_size, tz="UTC")
    prices = dict.fromkeys(("open", "high", "low", "close"), close)
    return fx.load_bars(pd.DataFrame({"timestamp": time, **prices, "volume": 1000}), symbol, rolls="none")


@pytest.mark.parametrize(
    ("ticks", "bar_size", "symbol", "expected"),
    [
        (4, "1min", "ES", [4, 0.005, 500]),
        (40, "1min", "NQ", [1, 0.05, 500]),
        (1, "1min", "MES", [50, 0.0012, 500]),  # a tenth of the volume, when it reverses
        (40, "1h", "ES", [1, 0.05, 8]),
        (80, "B", "ES", [2, 0.1, 0]),
    ],
)
def test_the_size_the_stop_and_the_warm_up_follow_the_bars(ticks, bar_size, symbol, expected):
    chosen = choose_defaults(zigzag(ticks, bar_size, symbol), fx.Config(), NO_EXTENSIONS)

    assert list(chosen.values())[:3] == expected


def test_a_given_setting_stands_even_where_it_equals_the_usual_default():
    config = fx.Config.load("default", {"experience.max_position": 4, "learner.forecast_weight": 0})

    chosen = choose_defaults(zigzag(40, "1h"), config, NO_EXTENSIONS)

    assert "experience.max_position" not in chosen and chosen["network.inputs"] == "all"


def test_the_chosen_settings_are_recorded_and_shown(smoke_run):
    chosen = json.loads((smoke_run.path / "run.json").read_text())["defaults"]

    assert "experience.trailing_stop_base_dist" in (smoke_run.path / "report.html").read_text()
    assert chosen["experience.trailing_stop_base_dist"] == smoke_run.config.experience.trailing_stop_base_dist != 0.005


@pytest.mark.parametrize(
    ("exit", "sides"), [(-1, [0, 1, 1, 1, -1, -1]), (0, [0, 1, 1, 0, -1, 0]), (0.5, [0, 1, 0, 0, -1, 0])]
)
def test_thresholds_hold_a_position_until_the_exit(exit, sides):
    assert threshold_sides(np.array([0.5, 2, 0.3, -0.5, -2, 0.1]), 1, exit).tolist() == sides


def test_the_half_life_of_a_pulse_is_half_its_length():
    assert half_life(np.repeat([0.0, 1.0, 0.0], 21)) == 11


@pytest.mark.parametrize("trials", [1, 50])
def test_days_with_the_smallest_detectable_sharpe_ratio_only_just_pass(trials):
    noise = np.random.default_rng(0).normal(size=500)
    daily = (noise - noise.mean()) / noise.std(ddof=1) + smallest_detectable_sharpe(500, trials, 0.05) / np.sqrt(252)

    assert deflated_sharpe(daily, trials) == pytest.approx(0.95, abs=0.005)
