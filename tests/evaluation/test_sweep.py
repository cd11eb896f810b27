import numpy as np
import pandas as pd
import pytest

import foxhunt_jax as fx
from tests.env.scenarios import make_bars, make_config, random_bars

BARS = random_bars(np.random.default_rng(0), 400, swing=20)
POSITIONS = np.random.default_rng(1).integers(-4, 5, (100, 19)).repeat(4, axis=0)
LIMITED = make_config(initial_capital=30_000, capital_floor=0.9, min_hold_bars=5, trailing_stop_base_dist=0.001)


def test_each_row_is_the_backtest_of_its_column(backend, is_interpreted):
    length = 45 if is_interpreted else len(BARS)
    bars, positions = BARS[:length], POSITIONS[:length]

    table = fx.sweep(bars, positions, LIMITED, backend=backend)

    singles = pd.DataFrame([fx.backtest(bars, column, LIMITED, backend="numba").summary for column in positions.T])
    exact = ["total_pnl_usd", "n_trades", "floor_breaches"]
    assert table[exact].to_dict("list") == singles[exact].to_dict("list")
    np.testing.assert_allclose(table["sharpe"], singles["sharpe"], rtol=1e-9)
    np.testing.assert_allclose(table["max_drawdown"], singles["max_drawdown"], rtol=0, atol=1e-6)
    assert table["floor_breaches"].any()
    assert table.attrs["backend"] == backend


def test_rows_are_named_for_their_columns():
    bars = make_bars([20_000, 20_000, 20_010])

    table = fx.sweep(bars, pd.DataFrame({"long": 1, "flat": 0, "short": -2}, index=bars.time))

    assert table["total_pnl_usd"].to_dict() == {"long": 95.5, "flat": 0, "short": -309}


def test_batches_change_no_result(monkeypatch):
    whole = fx.sweep(BARS, POSITIONS, LIMITED)

    monkeypatch.setattr("foxhunt_jax.evaluation.record.lanes.MAX_DAILY_RECORDS", 150)

    pd.testing.assert_frame_equal(fx.sweep(BARS, POSITIONS, LIMITED), whole)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint64", "float64"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_type_and_layout_of_the_positions_change_no_result(dtype, order):
    positions = np.abs(POSITIONS)
    pd.testing.assert_frame_equal(fx.sweep(BARS, positions.astype(dtype, order)), fx.sweep(BARS, positions))


def as_a_file(tmp_path):
    rows = pd.DataFrame(POSITIONS[::4]).rename(columns=str).assign(timestamp=BARS.time[::4])
    rows.to_parquet(path := tmp_path / "positions.parquet")
    return path


@pytest.mark.parametrize(
    "given",
    [
        lambda _: POSITIONS.astype(float),
        lambda _: pd.DataFrame(POSITIONS, BARS.time).astype({0: float, 7: np.int8}),
        lambda _: pd.DataFrame(POSITIONS).assign(timestamp=BARS.time),
        as_a_file,
    ],
)
def test_positions_that_are_laid_out_a_few_at_a_time_give_the_same_contest(given, monkeypatch, tmp_path):
    whole = fx.best_of(BARS, POSITIONS)

    monkeypatch.setattr("foxhunt_jax.readers.positions.load.MOST_AT_ONCE", 0)
    monkeypatch.setattr("foxhunt_jax.evaluation.record.lanes.MAX_COPIED_REQUESTS", 7 * len(BARS))
    best = fx.best_of(BARS, given(tmp_path))

    pd.testing.assert_frame_equal(best.table, whole.table)
    assert best.backtest.summary == whole.backtest.summary


@pytest.mark.parametrize("huge", [np.int64(2**32), np.uint32(2**32 - 1), np.uint64(2**63)], ids=repr)
def test_a_request_too_large_for_int32_is_capped_and_not_wrapped(backend, huge):
    table = fx.sweep(make_bars([20_000, 20_010]), np.full((2, 1), huge), make_config(max_position=1), backend=backend)
    assert table["total_pnl_usd"].tolist() == [95.5]
    single = fx.backtest(make_bars([20_000, 20_010]), np.full(2, huge), make_config(max_position=1), backend="numba")
    assert single.summary["total_pnl_usd"] == 95.5


def test_a_first_day_of_one_bar_counts_as_a_day():
    bars, positions = BARS[16:], POSITIONS[16:, :1]
    assert fx.sweep(bars, positions)["sharpe"].item() == pytest.approx(fx.backtest(bars, positions).summary["sharpe"])


GRID = {
    "experience.trailing_stop_base_dist": [0, 0.001],
    "experience.min_hold_bars": np.array([0, 7]),
    "experience.max_position": [1, 4],
    "instrument.commission": [0.5, 9],
}


def test_each_row_of_a_sweep_over_the_rule_is_the_backtest_under_its_numbers(backend, is_interpreted):
    bars, positions = (each[: 25 if is_interpreted else None] for each in (BARS, POSITIONS[:, :2]))

    table = fx.sweep(bars, positions, LIMITED, over=GRID, backend=backend)

    assert (len(table), table.index.names) == (32, ["strategy", *GRID])
    for (strategy, *values), row in table.iterrows():
        config = LIMITED.override(dict(zip(GRID, values, strict=True)))
        single = fx.backtest(bars, positions[:, int(strategy)], config, backend="numba").summary
        assert (row["total_pnl_usd"], row["n_trades"]) == (single["total_pnl_usd"], single["n_trades"])


def test_batches_change_no_result_of_a_sweep_over_the_rule(monkeypatch):
    whole = fx.sweep(BARS, POSITIONS[:, :2], LIMITED, over=GRID)

    monkeypatch.setattr("foxhunt_jax.evaluation.record.lanes.MAX_COPIED_REQUESTS", 7 * len(BARS))

    pd.testing.assert_frame_equal(fx.sweep(BARS, POSITIONS[:, :2], LIMITED, over=GRID), whole)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"min_hold_bars": [1]}, r"nearest key .* experience\.min_hold_bars"),
        ({"experience.initial_capital": [1]}, "cannot vary"),
        ({"experience.min_hold_bars": 3}, "Give a list"),
        ({"experience.min_hold_bars": []}, "Give a list"),
        ({"experience.min_hold_bars": [2, -1]}, "nearest valid value is 0"),
        ({"instrument.commission": [1, 1e12]}, "money is exact"),
    ],
)
def test_a_bad_grid_is_refused(grid, message):
    with pytest.raises(fx.InputError, match=message):
        fx.sweep(BARS, POSITIONS, over=grid)
