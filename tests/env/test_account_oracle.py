"""The ledger of a portfolio against an independent one, to the last $0.0001."""

import functools
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import foxhunt_jax as fx
from foxhunt_jax.env.account import strategies
from foxhunt_jax.env.account.ledger import book, pnl_of_many
from tests.env import account_oracle
from tests.env.account_markets import Frames, random_frames, random_requests

DATA = os.environ.get("FOXHUNT_TEST_DATA")
LIMITS = {
    "none": {},
    "position": {"max_position": 7, "min_hold_bars": 5},
    "floor": {"capital_floor": 0.95},
    "drawdown": {"max_drawdown_usd": 60_000},
    "restart": {"max_drawdown_usd": 20_000, "on_breach": "restart"},
    "session": {"session_loss_limit": 0.01},
    "daily_loss": {"daily_loss_usd": 15_000, "min_hold_bars": 3},
    "ruin": {"initial_capital": 5_000},
    "all": {"initial_capital": 200_000, "capital_floor": 0.9, "daily_loss_usd": 6_000, "min_hold_bars": 2},
}
MARKETS = {
    "closes": {},
    "daily_opens": {"has_opens": True},
    "hourly_opens": {"has_opens": True, "is_daily": False},
    "hourly_closes": {"is_daily": False},
}


def config_with(limits):
    keys = {"initial_capital": 1_000_000, **limits}
    return fx.Config.load("plain", {f"experience.{key}": value for key, value in keys.items()})


@functools.cache
def market(name, rows, margin_pct):
    frames = random_frames(rows, margin_pct=margin_pct, **MARKETS[name])
    return frames, frames.panel()


def oracle(frames, requests, config):
    bar_length = account_oracle.DAY if "date" in frames.bars else 3600
    return account_oracle.trade(*frames, requests.tolist(), config.experience, bar_length=bar_length)


def checked_book(panel, requests, config, backend, expected):
    booked = book(panel, requests, config.experience, config.portfolio, backend)
    for name in ("position", "traded", "pnl", "costs"):
        np.testing.assert_array_equal(getattr(booked, name), expected[name], err_msg=name)
    assert np.flatnonzero(booked.is_breached).tolist() == expected["breaches"]
    assert np.flatnonzero(booked.is_halted).tolist() == expected["halts"]
    return booked


def random_book(name, rows, margin_pct, limits, backend="numba", largest=20):
    frames, panel = market(name, rows, margin_pct)
    requests, config = random_requests(panel.has_bar.shape, largest), config_with(limits)
    return checked_book(panel, requests, config, backend, oracle(frames, requests, config))


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("name", MARKETS)
def test_each_limit_acts_as_in_the_oracle(name, limit):
    booked = random_book(name, 200, 0.1 if limit == "all" else 0.0, LIMITS[limit])

    assert booked.is_breached.any() == (limit in ("floor", "drawdown", "restart", "all"))
    assert booked.is_halted.any() == (limit in ("session", "daily_loss", "all"))
    assert booked.is_cut.any() == (limit == "all")
    assert (booked.equity_usd <= 0).any() == (limit == "ruin")


@pytest.mark.parametrize("margin_pct", [0.1, None])
def test_margin_that_binds_in_almost_every_row_is_as_in_the_oracle(margin_pct):
    booked = random_book(
        "closes", 700, margin_pct, {"initial_capital": 1e8}, largest=50_000 if margin_pct is None else 20_000
    )

    assert booked.is_cut.mean() > 0.5


@pytest.mark.parametrize("limit", ["none", "all"])
def test_every_back_end_is_as_the_oracle(backend, is_interpreted, limit):
    if is_interpreted and limit == "all":
        pytest.skip("takes too many passes for an interpreter")
    random_book("closes", 24 if is_interpreted else 700, 0.1, LIMITS[limit], backend)
    if not is_interpreted:
        random_book("hourly_opens", 200, 0.1, LIMITS[limit], backend)


@pytest.mark.parametrize("name", ["closes", "daily_opens"])
def test_a_billion_dollars_in_yen_is_exact(name):
    booked = random_book(name, 200, 0.0, {"initial_capital": 1e9}, largest=100_000)

    yen = booked.pnl[:, 0] / booked.panel.rate[:, 0] / 10_000
    assert np.abs(yen).max() > 2**32


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("name", ["closes", "hourly_opens"])
def test_many_strategies_give_the_pnl_of_their_books(name, limit, monkeypatch):
    monkeypatch.setattr(strategies, "MAX_COPIED_REQUESTS", 1)
    _, panel = market(name, 200, 0.1)
    config = config_with(LIMITS[limit])
    requests = np.stack([random_requests(panel.has_bar.shape, size, seed=size) for size in (0, 1, 2, 3, 10, 100)])
    account = (config.experience, config.portfolio, "numba")

    books = [book(panel, each, *account).pnl.sum(axis=1) for each in requests]

    np.testing.assert_array_equal(pnl_of_many(panel, requests, *account), books)


def test_many_strategies_are_the_same_on_every_back_end(backend, is_interpreted):
    _, panel = market("closes", 24 if is_interpreted else 700, 0.1)
    panel = panel.select(["BOND", "CORN"])
    requests, config = random_requests((5, *panel.has_bar.shape), largest=3), config_with({})

    books = [book(panel, each, config.experience, config.portfolio, "numba").pnl.sum(axis=1) for each in requests]

    np.testing.assert_array_equal(pnl_of_many(panel, requests, config.experience, config.portfolio, backend), books)


@functools.cache
def real_market():
    folder = Path(DATA) / "daily"
    bars, rates = (pd.read_parquet(folder / f"{name}.parquet") for name in ("bars", "fx"))
    frames = Frames(bars, pd.read_csv(folder / "instruments.csv"), rates)
    panel = frames.panel()
    requests = random_requests(panel.has_bar.shape, largest=300)
    config = config_with({"initial_capital": 1e9, "capital_floor": 0.97, "daily_loss_usd": 4_000_000})
    return panel, requests, config, oracle(frames, requests, config)


@pytest.mark.skipif(not DATA, reason="needs FOXHUNT_TEST_DATA")
def test_all_the_real_instruments_are_as_in_the_oracle(backend, is_interpreted):
    if is_interpreted:
        pytest.skip("too long for an interpreter")
    panel, requests, config, expected = real_market()

    booked = checked_book(panel, requests, config, backend, expected)

    assert len(panel.symbols) == 66
    assert booked.is_breached.any()
    assert booked.is_halted.any()
