import dataclasses
import io
import json

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

from foxhunt_jax.cli.summary_view import show
from foxhunt_jax.evaluation.comparison.compare import compare
from foxhunt_jax.evaluation.findings import FeatureFinding, Findings, FoldFindings
from foxhunt_jax.evaluation.portfolio.backtest import backtest_panel
from foxhunt_jax.evaluation.portfolio.figures import regression
from foxhunt_jax.evaluation.portfolio.study import PortfolioStudy
from tests.evaluation.portfolios import CONFIG, PANEL, as_table, by_hand, random_requests, study_of, trend


@pytest.fixture(scope="module")
def study():
    return study_of(PANEL, trend(PANEL), folds=3)


def test_a_backtest_prints_its_figures_in_dollars():
    result = backtest_panel(by_hand(close=[100, 101, 103, 102, 106, 105]), np.array([[2], [2], [0], [0], [0], [0]]))

    assert "$8.00" in repr(result)


def test_a_reversal_is_split_between_two_trades_at_its_fill():
    panel = by_hand(close=[100, 101, 103, 102, 106, 105])

    trades = study_of(panel, np.array([[2], [2], [-1], [-1], [-1], [0]])).trades

    assert trades[["side", "bars_held", "entry_price", "exit_price", "contracts_traded"]].to_numpy().tolist() == [
        [1, 2, 101, 102, 4],
        [-1, 2, 102, 105, 2],
    ]
    assert trades["pnl_usd"].tolist() == [2 * 10 * 1 - 4 * 3, -10 * 3 - 2 * 3]
    assert trades["commission_usd"].tolist() == [4 * 2, 2 * 2]
    assert trades["exit_reason"].tolist() == ["signal", "end_of_data"]


@pytest.mark.parametrize("has_opens", [False, True])
@pytest.mark.parametrize("limits", [{}, {"experience.capital_floor": 0.99, "experience.session_loss_limit": 0.004}])
def test_trades_positions_and_parts_each_add_up_to_the_total(limits, has_opens):
    panel = PANEL[:400]
    if has_opens:
        opens = np.where(panel.has_bar, panel.close - panel.move // 2, panel.close)
        panel = dataclasses.replace(panel, open=opens, has_opens=~panel.has_opens, bar_seconds=3600)
    study = study_of(panel, random_requests(panel), config=CONFIG.override(limits))
    figures = study.figures

    assert bool(figures["floor_breaches"]) == bool(limits)
    assert figures["n_eval_trades_dropped"] == 0
    assert study.trades["contracts_traded"].sum() == study.segments[0].book.traded.sum()
    assert set(study.trades["exit_reason"]) - {"signal", "end_of_data"} == (
        {"floor", "daily_limit"} if limits else set()
    )
    parts = (study.by_class["total_pnl_usd"], study.by_instrument["total_pnl_usd"])
    for pnl in (study.trades["pnl_usd"], study.positions["pnl_usd"], *parts):
        assert pnl.sum() == pytest.approx(figures["total_pnl_usd"], abs=1e-3)
    assert study.equity["costs"].sum() == pytest.approx(figures["commission_usd"] + figures["slippage_usd"])
    assert study.by_class["risk_share"].sum() == pytest.approx(1)


def test_returns_are_on_the_initial_capital_and_a_fuller_calendar_does_not_raise_the_sharpe_ratio(study):
    returns = study.equity.groupby("fold")["equity"].diff().fillna(0) / CONFIG.experience.initial_capital
    made = returns.cumsum()

    assert study.figures["days_a_year"] == pytest.approx(261, abs=1)
    assert study.figures["sharpe"] == pytest.approx(np.sqrt(252) * returns.mean() / returns.std())
    assert study.figures["annual_volatility"] == pytest.approx(np.sqrt(261) * returns.std(), rel=0.005)
    assert study.figures["max_drawdown"] == pytest.approx((made.cummax() - made).max())


def test_weekly_bars_are_annualised_by_weeks():
    close = 100 + np.random.default_rng(0).integers(-2, 3, 104).cumsum()
    study = study_of(by_hand(close, freq="W-FRI"), np.ones((104, 1), int))
    pnl = study.equity["equity"].diff().fillna(0)

    assert study.figures["sharpe"] == pytest.approx(np.sqrt(52.2) * pnl.mean() / pnl.std(), rel=0.01)


def test_leverage_is_the_notional_value_over_the_capital():
    study = study_of(by_hand(close=[100, 101, 103, 102]), np.full((4, 1), -2))

    assert (study.equity["leverage"] * CONFIG.experience.initial_capital).round().tolist() == [0, 2020, 2060, 0]


def test_the_regression_finds_the_alpha_and_the_betas_that_were_put_in(study):
    track = study.tracks[0]
    rng = np.random.default_rng(0)
    baselines = pd.DataFrame({"long": rng.normal(0, 1000, 10_000), "trend": 0.0})
    pnl = 20 + 0.5 * baselines["long"].to_numpy() + rng.normal(0, 100, 10_000)

    fit = regression(pnl, baselines, track)

    assert fit["betas"] == pytest.approx({"long": 0.5, "trend": np.nan}, abs=0.005, nan_ok=True)
    assert fit["annual_alpha"] == pytest.approx(20 * 261 / track.capital, rel=0.15)
    assert fit["alpha_t_statistic"] == pytest.approx(20, rel=0.15)
    assert fit["residual_sharpe"] == pytest.approx(0.2 * np.sqrt(252), rel=0.15)
    assert np.isnan(regression(baselines["long"].to_numpy(), baselines, track)["alpha_t_statistic"])


def test_seeds_are_averaged_and_a_runs_findings_are_shown(study, tmp_path):
    flat = study_of(PANEL, np.zeros(PANEL.close.shape, np.int32), folds=3)
    segments = [*study.segments, *(segment._replace(seed=1) for segment in flat.segments)]
    found = FeatureFinding("trend_64", 1000, -0.5, 0.5, np.nan, "with it", [(-1, -0.5), (1, 0.5)])
    findings = Findings([FoldFindings(0, 0, [found], True, False)], None, {})

    both = PortfolioStudy(PANEL, segments, CONFIG, folds=study.folds, findings=findings).save(tmp_path)

    assert both.summary["total_pnl_usd"] == pytest.approx(study.summary["total_pnl_usd"] / 2)
    assert both.null.totals == pytest.approx(study.null.totals / 2)
    assert "Position by trend_64" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_instruments_that_were_never_held_are_put_down_first_to_signal_and_cost():
    requests = np.ones(PANEL.close.shape, np.int32)
    requests[:, 1] = 0

    [caveat] = [each for each in study_of(PANEL, requests).summary["caveats"] if "never held" in each]

    assert f"1 instrument, such as {PANEL.symbols[1]}." in caveat and "too weak to pay its costs" in caveat


def test_a_book_must_be_of_its_span(study):
    with pytest.raises(ValueError, match="not of the panel's rows"):
        PortfolioStudy(PANEL, [study.segments[0]._replace(span=study.segments[1].span)], CONFIG)


def test_a_run_is_saved_with_its_folds(study, tmp_path):
    study.save(tmp_path)
    summary = json.loads((tmp_path / "eval_summary.json").read_text())

    assert summary == study.summary
    assert list(summary["baseline_sharpes"]) == [
        "long",
        "momentum",
        "trend",
        "carry",
        "trend_and_carry",
        "diversified_rule",
    ]
    assert list(summary["by_instrument"]) == PANEL.symbols
    assert pd.read_csv(tmp_path / "trades.csv")["pnl_usd"].sum() == pytest.approx(summary["total_pnl_usd"])
    assert list(pd.read_parquet(tmp_path / "positions.parquet")) == [
        *("timestamp", "symbol", "position", "pnl_usd", "costs", "fold", "seed")
    ]


def test_a_flat_portfolio_has_a_report_and_no_ratios(tmp_path):
    panel = PANEL[:5]

    summary = backtest_panel(panel, as_table(panel, np.zeros(panel.close.shape, int)), out=tmp_path).study.summary

    assert (summary["verdict"], summary["sharpe"], summary["regression"]["annual_alpha"]) == ("no_edge", None, None)


def test_the_best_of_several_counts_them_all_and_stored_results_can_be_compared(tmp_path):
    panel = PANEL[:500]
    drifting, wandering = trend(panel), random_requests(panel)
    drifting[:100] = wandering[:100] = 0
    several = as_table(panel, wandering).rename(columns={"position": "random"}).assign(trend=drifting[panel.has_bar])

    best = backtest_panel(panel, several, CONFIG, out=tmp_path / "best")
    backtest_panel(panel, as_table(panel, wandering), CONFIG, out=tmp_path / "random")
    comparison = compare([tmp_path / "best", tmp_path / "random"], out=tmp_path)

    assert (best.winner, best.study.summary["evidence"]["trials"]) == ("trend", 2)
    assert (len(best.equity), best.summary["trading_days"]) == (500, 400)
    assert best.table.loc["trend", "total_pnl_usd"] == best.summary["total_pnl_usd"]
    assert best.table.loc["trend", "sharpe"] == pytest.approx(best.summary["sharpe"])
    assert comparison.table["shared_pnl_usd"].tolist() == pytest.approx(best.table["total_pnl_usd"][::-1].tolist())
    assert (comparison.trials, comparison.cautions) == (3, [])

    again = backtest_panel(panel, as_table(panel, drifting), CONFIG, out=tmp_path / "random")
    assert again.study.summary["evidence"]["trials"] == 2


def test_symbols_and_classes_stay_text_in_the_page_the_terminal_and_the_csv(tmp_path):
    text = '=[bold]<a href="x">y</a>'
    first, *others = PANEL.specifications
    renamed = dataclasses.replace(first, symbol=text, asset_class=text)
    panel = dataclasses.replace(PANEL[:100], specifications=(renamed, *others))
    study = study_of(panel, random_requests(panel)).save(tmp_path)
    terminal = io.StringIO()

    show(study, Console(file=terminal, width=200))
    body = (tmp_path / "report.html").read_text(encoding="utf-8").partition("<script>")[0]

    assert text in terminal.getvalue()
    assert f"'{text}" in set(pd.read_csv(tmp_path / "trades.csv")["symbol"])
    assert "<a href" not in body
    assert "\\u003ca href" not in body  # as plotly would get it
    assert "&lt;a href=&quot;x&quot;&gt;" in body
