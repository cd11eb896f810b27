import dataclasses
import html
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import foxhunt_jax as fx
from foxhunt_jax.evaluation.comparison.paired import paired_test
from tests.evaluation.accounts import market, plain, walk_forward

STORED = Path(__file__).parents[1] / "stored"
HOSTILE = "<img src=x onerror=alert(1)> $body [bold]"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("compare")
    bars, reference = market("signal")
    as_nq = fx.load_bars(bars.to_frame(), "NQ", resample="5min")
    late = pd.DataFrame({"timestamp": bars.time, "position": reference})[20_000:]
    fx.backtest(bars, reference, plain(), out=root / "good")
    fx.backtest(bars, np.roll(reference, 5000), plain({"eval.trials": 7}), out=root / "lucky")
    fx.backtest(bars, late, plain(), out=root / "late")
    fx.backtest(as_nq, reference[4::5], plain(), out=root / "nq")
    folds = walk_forward(bars[5000:], [reference[5000:], reference[5000:] // 2], plain({"instrument.symbol": "ES"}))
    folds.save(root / "folds")
    (root / "folds" / "config.toml").write_text(folds.config.to_toml())
    dataclasses.replace(fx.backtest(bars, 2 * reference, plain()).study, in_sample="Seen.").save(root / "seen")
    return root, folds


@pytest.fixture(autouse=True)
def among_the_folders(folders, monkeypatch):
    monkeypatch.chdir(folders[0])


def test_a_real_edge_is_ahead_of_luck_with_every_trial_counted():
    comparison = fx.compare(["lucky", "good"])

    assert comparison.headline == "good is ahead, and shows an edge"
    assert (comparison.trials, comparison.cautions) == (8, [])
    assert comparison.table["shared_pnl_usd"].tolist() == comparison.table["total_pnl_usd"].tolist()
    assert comparison.differences.to_dict("index") == {"eval.trials": {"lucky": "7", "good": "1"}}


def test_days_are_those_of_the_study_with_folds_added_and_seeds_averaged(folders):
    _, study = folders
    comparison = fx.compare(["good", "folds"])

    assert comparison.daily_pnl.index.tolist() == pd.DatetimeIndex(study.tracks[0].days).tolist()
    np.testing.assert_allclose(
        comparison.daily_pnl["folds"], np.mean([each.daily_pnl for each in study.tracks], axis=0)
    )
    assert "They cover different days" in comparison.cautions[0]


def test_a_day_that_one_covers_in_part_counts_only_that_part():
    equity = pd.read_parquet("good/equity.parquet")["equity"]
    assert fx.compare(["good", "folds"]).daily_pnl["good"].sum() == pytest.approx(equity.iloc[-1] - equity.iloc[5000])


def test_the_days_before_a_file_of_positions_begins_are_not_shared():
    comparison = fx.compare(["good", "late"])
    assert (comparison.headline, comparison.summary["best"]) == ("No test", None)
    assert "They share 4 trading days, too few to tell: it takes 10" in comparison.findings[0].sentence


def test_other_instruments_and_bars_are_pointed_out():
    cautions = " ".join(fx.compare(["good", "nq"]).cautions)
    assert "different instruments" in cautions and "good, ES; nq, NQ" in cautions
    assert "good, 60 s; nq, 300 s" in cautions


def test_a_result_in_sample_is_shown_and_counted_but_cannot_win():
    comparison = fx.compare(["seen", "good", "lucky"])

    assert comparison.table["total_pnl_usd"].idxmax() == "seen"
    assert (comparison.test.best, comparison.trials) == ("good", 9)
    assert comparison.cautions[0].startswith("seen is in sample")
    assert "nothing to test" in fx.compare(["seen", "good"]).findings[0].sentence


def test_a_copy_is_not_behind_its_original(tmp_path):
    comparison = fx.compare(["good", shutil.copytree("good", tmp_path / "copy")])
    assert not comparison.is_better
    assert "made the same" in comparison.findings[0].sentence


def test_a_profit_is_no_edge_against_the_folders_own_verdict(tmp_path):
    refuted = shutil.copytree("good", tmp_path / "refuted")
    summary = json.loads((refuted / "eval_summary.json").read_text())
    (refuted / "eval_summary.json").write_text(json.dumps(summary | {"verdict": "no_edge"}))

    assert fx.compare([refuted, "lucky"]).headline.endswith("is ahead, but shows no edge")


def claims(rng, days, results, hidden_trials):
    """Whether any is made for results with no edge, of which the first was itself the best of `hidden_trials`."""
    pnl = 100 * rng.standard_t(4, (days, hidden_trials + results - 1))
    picked = pnl[:, :hidden_trials].sum(axis=0).argmax()
    daily = pd.DataFrame(np.column_stack([pnl[:, picked], pnl[:, hidden_trials:]]))
    test = paired_test(daily, pnl.shape[1], 0.05)
    return test.over_zero.is_clear or any(lead.is_clear for lead in test.over_others.values())


@pytest.mark.parametrize(("days", "results", "hidden_trials"), [(10, 2, 1), (60, 2, 1), (30, 6, 1), (30, 2, 50)])
def test_the_best_of_several_with_no_edge_is_called_ahead_or_an_edge_under_5_times_in_100(days, results, hidden_trials):
    rng = np.random.default_rng(0)
    assert np.mean([claims(rng, days, results, hidden_trials) for _ in range(600)]) <= 0.05


def test_pairing_finds_a_small_steady_lead_under_a_large_shared_noise():
    rng = np.random.default_rng(0)
    shared = rng.normal(0, 1000, 60)
    test = paired_test(pd.DataFrame({"a": shared, "b": shared + rng.normal(20, 20, 60)}), 2, 0.05)
    assert (test.best, test.over_others["a"].is_clear, test.over_zero.is_clear) == ("b", True, False)


def test_runs_of_earlier_releases_are_compared_and_left_as_they_were():
    runs = [STORED / "format1" / "ppo", STORED / "release-0.2.0" / "ppo", fx.Run(STORED / "release-0.2.0" / "dqn")]
    files_before = sorted(STORED.rglob("*"))

    comparison = fx.compare([*runs, "good"])

    assert comparison.table["total_pnl_usd"].tolist()[:2] == [-460, 3577.5]
    assert [result.by_bar["pnl"].sum() for result in comparison.results[:2]] == [-460, 3577.5]
    assert comparison.differences.loc["train.agent"].tolist() == ["ppo", "ppo", "dqn", ""]
    assert "They share 0 trading days" in comparison.findings[0].sentence
    assert sorted(STORED.rglob("*")) == files_before


@pytest.mark.parametrize(("name", "cause"), [("search", "results of `tune`"), ("unfinished", "has not finished")])
def test_a_folder_with_no_results_is_refused(name, cause):
    with pytest.raises(fx.InputError, match=cause):
        fx.compare(["good", STORED / "release-0.2.0" / name])


@pytest.mark.parametrize("name", ["eval_summary.json", "equity.parquet"])
def test_damaged_results_are_refused(name, tmp_path):
    damaged = shutil.copytree("good", tmp_path / "damaged")
    (damaged / name).write_text("[")
    with pytest.raises(fx.InputError, match="are damaged"):
        fx.compare(["good", damaged])


def test_the_page_has_the_curves_and_a_users_text_stays_text(tmp_path):
    named = shutil.copytree("good", tmp_path / HOSTILE)

    comparison = fx.compare([named, "lucky"], out=tmp_path)

    body = (tmp_path / "comparison.html").read_text(encoding="utf-8").partition("<script>")[0]
    charts = [json.loads(html.unescape(text)) for text in re.findall(r'data-figure="(.*?)"', body)]
    assert html.escape(comparison.headline) in body and "<img" not in body
    assert [[trace["name"] for trace in chart["data"]] for chart in charts] == [
        [html.escape(str(named)), "lucky"],
        ["over lucky"],
    ]


def test_the_page_replaces_an_earlier_one_and_never_a_report(tmp_path):
    fx.compare(["good", "lucky"], out=tmp_path / "page.html")
    fx.compare(["good", "late"], out=tmp_path / "page.html")

    assert "<h1>No test</h1>" in (tmp_path / "page.html").read_text(encoding="utf-8")
    with pytest.raises(fx.InputError, match="would be overwritten"):
        fx.compare(["good", "lucky"], out="good/report.html")
