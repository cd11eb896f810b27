import numpy as np
import pandas as pd
import pytest

import foxhunt_jax as fx
from foxhunt_jax.errors import InputError
from foxhunt_jax.evaluation.portfolio.backtest import backtest_panel
from foxhunt_jax.evaluation.portfolio.sweep import sweep_panel, sweep_panel_daily_pnl
from tests.env.account_markets import random_frames, random_requests

CONFIG = fx.Config.load("plain", {"experience.initial_capital": 1_000_000, "experience.capital_floor": 0.9})


@pytest.fixture(scope="module")
def panel():
    return random_frames(200).panel()


@pytest.fixture(scope="module")
def requests(panel):
    requests = np.stack([random_requests(panel.has_bar.shape, size, seed=size) for size in (1, 2, 3, 4, 40)])
    requests[:, :70] = 0
    return requests


def test_each_row_has_the_figures_of_its_backtest(panel, requests):
    table = sweep_panel(panel, requests, CONFIG, backend="numba")

    assert table.columns.tolist() == ["total_pnl_usd", "sharpe", "max_drawdown", "n_trades", "floor_breaches"]
    assert table.attrs["backend"] == "numba"
    assert (table["floor_breaches"] > 0).tolist() == [False] * 4 + [True]
    for strategy in (2, 4):
        summary = backtest_panel(panel, requests[strategy], CONFIG, backend="numba").summary
        assert table.iloc[strategy].to_dict() == pytest.approx({name: summary[name] for name in table})


def test_the_daily_pnl_begins_with_the_positions_and_adds_up_to_the_totals(panel, requests):
    daily_pnl = sweep_panel_daily_pnl(panel, requests, CONFIG)

    assert daily_pnl.index[0] == panel.trading_day[70]
    np.testing.assert_allclose(daily_pnl.sum(), sweep_panel(panel, requests, CONFIG)["total_pnl_usd"])


def test_a_grid_trades_each_strategy_under_every_combination(panel, requests):
    over = {"experience.max_position": [1, "none"], "instrument.commission": [0, 50], "instrument.margin_pct": [0.9]}

    table = sweep_panel(panel, requests, CONFIG, over)

    assert table.index.names == ["strategy", *over]
    assert table.loc[table.index[-1][0], "total_pnl_usd"].nunique() == 4
    alone = sweep_panel(panel, requests, CONFIG.override(dict(zip(over, (1, 50, 0.9), strict=True))))
    pd.testing.assert_frame_equal(table.xs((1, 50, 0.9), level=list(over)), alone)


@pytest.mark.parametrize(
    ("over", "message"),
    [({"experience.kelly_fraction": [0.5]}, "cannot vary"), ({"experience.max_position": 3}, "Give a list")],
)
def test_a_grid_that_cannot_be_swept_is_refused(panel, requests, over, message):
    with pytest.raises(InputError, match=message):
        sweep_panel(panel, requests, CONFIG, over)
