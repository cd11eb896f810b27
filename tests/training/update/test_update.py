"""`Run.update`: the forward record, the refit, and a live account that carries on."""

import json
import shutil

import chex
import numpy as np
import pandas as pd
import pytest

import foxhunt_jax as fx
from foxhunt_jax.storage import files
from foxhunt_jax.storage.updates import Policies
from foxhunt_jax.training.update import job
from tests.deploy import portfolios
from tests.training.runs import following

TRAINED = 20_000  # the bars of `smoke_run`
WEEK = 35  # bars, so that all the refits share the smoke run's compilation
WEEKS = 12


@pytest.fixture(scope="module")
def frame(smoke_frame):
    return pd.concat([smoke_frame, following(smoke_frame, WEEKS * WEEK)], ignore_index=True)


def copy_of(run, path):
    return fx.Run(shutil.copytree(run.path, path))


def update(run, rows, **options):
    return run.update(fx.load_bars(rows, "ES"), progress=False, **options)


@pytest.fixture(scope="module")
def weekly(smoke_run, frame, tmp_path_factory):
    """The run after its updates, which were each given only the new bars, and a live account's orders meanwhile."""
    folder = tmp_path_factory.mktemp("weekly")
    run = copy_of(smoke_run, folder / "run")
    account = fx.Policy.start(run, frame[:TRAINED], fresh=True)
    account.save(folder / "state.json")
    orders = [account.order]
    for start in range(TRAINED, len(frame), WEEK):
        orders += [account.update(bar) for bar in frame[start : start + WEEK].to_dict("records")]
        update(run, frame[start : start + WEEK])
        account.save(folder / "latest.json")
        account = fx.Policy.load(run.path, folder / "latest.json")
    return run, pd.DataFrame(orders), folder / "state.json"


def test_a_live_account_carries_on_under_each_new_policy_with_the_forward_records_orders(weekly):
    run, live, _ = weekly
    forward = run.forward_orders
    assert forward["policy"].tolist() == [0, *np.arange(WEEKS).repeat(WEEK)]
    assert live["as_of"].tolist() == forward["timestamp"].tolist()
    assert live["held"][:-1].tolist() == forward["position"][:-1].tolist()
    assert live["equity_usd"][:-1].tolist() == forward["equity"][:-1].tolist()
    assert forward["position"].diff().abs().sum() > 4


def test_a_state_from_before_the_updates_opens_and_ends_under_the_standing_policy(weekly, frame):
    run, live, state = weekly
    account = fx.Policy.load(run.path, state)
    assert account.run.policy_number == 0
    for bar in frame[TRAINED:].to_dict("records"):
        order = account.update(bar)
    assert account.run.policy_number == WEEKS - 1
    assert order == fx.Policy.load(run.path, state.with_name("latest.json")).order
    assert order.equity_usd == live["equity_usd"].iloc[-1]


def test_a_refit_is_the_final_fit_of_a_run_that_never_had_later_bars(weekly, frame, smoke_config, tmp_path):
    run, *_ = weekly
    fresh = fx.train(fx.load_bars(frame[: TRAINED + WEEK], "ES"), smoke_config, out=tmp_path, progress=False)
    refit = fx.Run(run.path, policy_number=1)
    assert refit.data["last_timestamp"] == fresh.data["last_timestamp"]
    chex.assert_trees_all_equal(refit.final_arrays, fresh.final_arrays)


def test_the_record_sums_its_updates_and_is_in_the_report_once(weekly):
    run, *_ = weekly
    record = run.forward
    equity = run.forward_orders["equity"]
    assert record["pnl_usd"] == pytest.approx(equity.iloc[-1] - equity[0], abs=1e-6)
    assert sum(each["pnl_usd"] for each in record["updates"]) == pytest.approx(record["pnl_usd"], abs=1e-6)
    assert [(each["policy"], each["bars"]) for each in record["updates"]] == [(week, WEEK) for week in range(WEEKS)]
    assert record["low_usd"] < record["expected_usd"] < record["high_usd"]
    page = (run.path / "report.html").read_text(encoding="utf-8")
    assert page.count("<h2>Forward record</h2>") == 1
    assert f"Policy {WEEKS} stands now" in page


def test_going_back_keeps_every_policy_and_moves_a_live_account_too(weekly, frame, tmp_path):
    run = copy_of(weekly[0], tmp_path / "run")
    account = fx.Policy.load(run, weekly[2].with_name("latest.json"))
    assert run.revert().policy_number == WEEKS - 1
    assert run.revert(to=0).data["bars"] == TRAINED
    last = frame.iloc[-1]
    account.update(dict(last) | {"timestamp": last["timestamp"] + pd.Timedelta(minutes=1)})
    assert account.run.policy_number == 0
    assert run.revert(to=WEEKS).data["bars"] == len(frame)
    with pytest.raises(fx.InputError, match=f"has no policy 99. Give one from 0 to {WEEKS}"):
        run.revert(to=99)


def test_going_back_passes_over_a_policy_that_was_given_up():
    def refitted(policies):
        return policies.with_refit({}, after=0, memory=None)

    policies = refitted(refitted(refitted(refitted(Policies())).back_to(1)))
    assert (policies.standing, policies.previous) == (4, 3)
    assert policies.back_to(3).previous == 1
    assert policies.back_to(1).previous == 0


class Killed(BaseException):
    pass


def test_a_kill_before_any_write_leaves_the_old_policy_or_the_new(smoke_run, weekly, frame, tmp_path, monkeypatch):
    run = copy_of(smoke_run, tmp_path / "run")
    rows = frame[: TRAINED + WEEK]
    write = files.write_together
    survived = []
    standing = []

    def killed_at_each_new_file(folder, writers, stale=()):
        if (name := next(iter(writers))) not in survived:
            survived.append(name)
            raise Killed
        write(folder, writers, stale)

    monkeypatch.setattr(files, "write_together", killed_at_each_new_file)
    for _ in range(6):
        with pytest.raises(Killed):
            update(run, rows)
        standing.append(fx.Run(run.path).policy_number)
        assert fx.Run(run.path).final_state is not None
    assert survived == [job.BEGUN_WITH, "seen_bars.parquet", job.ORDERS, job.RECORD, "policies.json", "report.html"]
    assert standing == [0, 0, 0, 0, 0, 1]
    chex.assert_trees_all_equal(update(run, rows).final_arrays, fx.Run(weekly[0].path, policy_number=1).final_arrays)
    assert "Forward record" in (run.path / "report.html").read_text(encoding="utf-8")


def test_a_run_with_no_copy_of_its_bars_goes_by_their_hash(smoke_run, frame, tmp_path):
    run = copy_of(smoke_run, tmp_path / "run")
    (run.path / "seen_bars.parquet").unlink()
    with pytest.raises(fx.InputError, match="has only a hash of its bars"):
        update(run, frame[1 : TRAINED + WEEK])
    assert update(run, frame[: TRAINED + WEEK]).policy_number == 1


def test_a_portfolio_is_refitted_and_its_account_carries_on(tmp_path_factory, tmp_path):
    run = copy_of(portfolios.trained_run(tmp_path_factory.getbasetemp()), tmp_path / "run")
    first = portfolios.LAST_TRAINED
    state = tmp_path / "state.json"
    fx.predict(portfolios.panel_until(first), run, state=state)
    for row in (first + 20, first + 40):
        orders = fx.predict(portfolios.panel_until(row), run.path, state=state)
        run.update(portfolios.panel_until(row), progress=False)

    forward = run.forward_orders
    assert forward.groupby("timestamp")["policy"].first().tolist() == [0] * 21 + [1] * 20
    last_but_one = forward[forward["timestamp"] == forward["timestamp"].unique()[-2]]
    assert json.loads(state.read_text())["state"]["portfolio"]["working"] == {
        symbol: request for symbol, request in last_but_one[["symbol", "request"]].to_numpy() if request
    }
    assert orders.as_of == forward["timestamp"].iloc[-1]
    before = fx.Run(run.path, policy_number=0).backtest(portfolios.panel_until(first + 20))
    requests = forward.pivot(index="timestamp", columns="symbol", values="request").to_numpy()
    np.testing.assert_array_equal(requests[:20], before.segments[0].book.requests[:20])
    whole = fx.Run(run.path, policy_number=0).backtest(portfolios.panel_until(first + 40), out=tmp_path / "backtest")
    assert whole.summary["trading_days"] == whole.summary["days_alive"] == run.forward["trading_days"] == 40
    assert whole.null.daily_pnl.shape == whole.tracks[0].daily_pnl.shape == (40,)
    left_out = {*run.portfolio.features} - {drift["feature"] for drift in run.forward["drift"]}
    assert left_out == {f"is_{name}" for name in run.portfolio.layout.classes} != set()

    rewritten = portfolios.TABLES.bars.copy()
    at = rewritten.index[rewritten["date"] == portfolios.DATES[500]][2]
    rewritten.loc[at, "close"] *= 1.001
    place = f"{rewritten['symbol'][at]} bar at {portfolios.DATES[500]:%Y-%m-%d}"
    with pytest.raises(fx.InputError, match=f"rewrite the past: the {place}"):
        run.update(portfolios.panel_until(first + 45, rewritten))
