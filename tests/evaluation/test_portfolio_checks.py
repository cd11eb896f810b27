import dataclasses

import numpy as np
import pandas as pd
import pytest

from foxhunt_jax.env.account.ledger import book
from foxhunt_jax.evaluation.portfolio.checks import null
from foxhunt_jax.evaluation.portfolio.checks.hurdles import cut_to_depth
from foxhunt_jax.evaluation.portfolio.checks.leaks import column_leaks
from foxhunt_jax.evaluation.portfolio.checks.replays import a_bar_late
from foxhunt_jax.market.synthetic_portfolio import synthetic_portfolio
from foxhunt_jax.readers.panel.load import load_panel
from tests.evaluation.portfolios import CONFIG, FILES, PANEL, random_requests, sized, study_of, trend


def failed(study):
    return " ".join(check.sentence for check in study.verdict.checks if not check.passed)


def ahead(panel, bars):
    """The move of the bar that is so many ahead."""
    return pd.DataFrame(panel.move).shift(-bars).to_numpy()


def test_a_real_trend_is_an_edge_even_in_folds_that_are_not_much_longer_than_its_trades():
    assert failed(study_of(PANEL, trend(PANEL), folds=10, column="position")) == ""


def test_being_long_in_a_rising_market_is_no_edge():
    rise = np.rint(0.2 * PANEL.move.std(axis=0) * PANEL.has_bar).astype(np.int64).cumsum(axis=0)
    flat = load_panel(*synthetic_portfolio(seed=1, instruments=8, years=6, edge=0))
    close = flat.close + rise
    panel = dataclasses.replace(flat, open=close, high=close, low=close, close=close)

    study = study_of(panel, sized(panel, 1), config=CONFIG.override({"eval.min_trades": 1}))

    assert study.verdict.checks[0].passed
    assert study.verdict.answer == "no_edge"


@pytest.mark.parametrize("has_opens", [False, True])
def test_the_shifts_make_what_the_ledger_makes_of_the_same_risks(has_opens):
    """Of two instruments with no holidays, one of which begins late. The positions are so large that none rounds."""
    rng = np.random.default_rng(0)
    panel = PANEL.select(PANEL.symbols[:2])[300:420]
    has_bar = np.arange(120)[:, None] >= [0, 50]
    close = (panel.move * has_bar).cumsum(axis=0)
    close[:, 1] -= close[50, 1] * has_bar[:, 1]
    opens = close - has_opens * np.diff(close, axis=0, prepend=0) // 3
    free = tuple(dataclasses.replace(each, commission=0, half_spread=0) for each in panel.specifications)
    masks = {"has_bar": has_bar, "can_buy": has_bar, "can_sell": has_bar}
    panel = dataclasses.replace(panel, specifications=free, close=close, open=opens, **masks)
    config = CONFIG.override({"experience.initial_capital": 1e9, "portfolio.margin_in_daily_moves": 0})
    requests = rng.integers(-20_000, 20_000, (120, 2))
    requests[-3:] = requests[:50, 1] = 0
    study = study_of(panel, requests, config=config)
    volatility = null.risk_of_a_contract(panel)

    def replayed(shift, held, lead, bars):
        contracts = np.zeros((120, 2))
        for column, first in enumerate((0, 50)):
            delay = null.delays(120 - first, 60)[shift]
            scale = volatility[first:, column]
            contracts[first:, column] = np.roll(held[first:, column] * scale, delay) / scale
        # Two more rows, in which nothing moves, let the ledger be in position from the first move on.
        wanted = np.roll(np.pad(contracts, ((2, 0), (0, 0))), -lead, axis=0).round().astype(np.int32)
        return book(bars, wanted, config.experience, config.portfolio, "auto").pnl.sum() / 10_000

    def with_only(moves):
        """Bars that close where they open, and so earn these moves on the position that is carried in."""
        prices = np.pad(moves, ((2, 0), (0, 0))).cumsum(axis=0)
        yes = np.ones(prices.shape, bool)
        rate = np.pad(panel.rate, ((2, 0), (0, 0)), mode="edge")
        longer = PANEL.select(panel.symbols)[:122]
        masks = {"has_bar": yes, "can_buy": yes, "can_sell": yes}
        return dataclasses.replace(longer, specifications=free, close=prices, open=prices, rate=rate, **masks)

    account = study.accounts[0]
    body = panel.close - panel.open
    for shift in (0, 20, 40, 59):
        before_fill = replayed(shift, account.carried, 2, with_only(panel.move - body))
        after_fill = replayed(shift, account.book.position, 2, with_only(body))
        assert study.null.totals[shift] == pytest.approx(before_fill + after_fill, abs=1e-3 * study.null.totals.std())
    assert study.null.daily_pnl.sum() == pytest.approx(study.null.totals.mean())


def test_instruments_that_move_and_trade_together_are_shifted_together():
    panel = PANEL[:500]
    requests = random_requests(panel)
    one = panel.select(panel.symbols[:1])
    arrays = {name: np.tile(value, 2) for name, value in vars(one).items() if np.ndim(value) == 2}
    twins = dataclasses.replace(panel.select(panel.symbols[:2]), specifications=one.specifications * 2, **arrays)

    together = study_of(twins, requests[:, [0, 0]]).null.totals

    assert together == pytest.approx(2 * study_of(one, requests[:, :1]).null.totals)


def test_a_late_fill_waits_for_the_instruments_own_next_bar():
    has_bar = np.array([[True], [True], [False], [True], [True]])

    assert a_bar_late(np.array([[1], [2], [3], [4], [5]]), has_bar).ravel().tolist() == [0, 1, 1, 3, 4]


def test_what_a_bar_cannot_fill_is_asked_for_again():
    requests = np.array([[5], [5], [5], [-5], [0]], np.int32)
    depth = np.array([[9], [2], [0], [9], [4]], np.int32)

    assert cut_to_depth(requests, depth).ravel().tolist()[:4] == [2, 2, 5, 1]


def test_an_edge_must_survive_the_volume():
    thin = dataclasses.replace(PANEL, volume=np.where(PANEL.has_bar, 5, np.nan).astype(np.float32))

    assert "when no fill takes more than 10.0% of its bar's volume" in failed(study_of(thin, trend(thin)))


def with_opens(opens, close):
    """Two instruments with no holidays and no rolls, in dollars a contract. Trading them is free."""
    panel = PANEL.select(PANEL.symbols[:2])
    opens, close = (np.rint(10_000 * price).astype(np.int64) for price in (opens, close))
    wick = np.random.default_rng(0).integers(0, 500_000, (2, *close.shape))
    yes = np.ones(close.shape, bool)
    return dataclasses.replace(
        panel,
        specifications=tuple(dataclasses.replace(each, commission=0, half_spread=0) for each in panel.specifications),
        **{"open": opens, "close": close, "has_opens": yes[0], "rate": 1.0 * yes, "notional": 1e5 * yes},
        **{"high": np.maximum(opens, close) + wick[0], "low": np.minimum(opens, close) - wick[1]},
        **{"has_bar": yes, "can_buy": yes, "can_sell": yes, "is_roll": ~yes},
    )


def test_the_bounce_between_bid_and_ask_is_no_edge():
    rng = np.random.default_rng(0)
    side = rng.choice([-1, 1], (len(PANEL), 2))
    close = rng.normal(0, 30, side.shape).cumsum(axis=0) + 150 * side
    panel = with_opens(np.vstack([close[:1], close[:-1]]), close)
    middle = panel.close - 1_500_000 * side
    high, low = np.maximum(panel.open, middle + 1_500_000), np.minimum(panel.open, middle - 1_500_000)
    panel = dataclasses.replace(panel, high=high, low=low)
    requests = -side.astype(np.int32)

    assert "wider than those charged in 2 of the instruments" in failed(study_of(panel, requests))
    assert failed(study_of(panel, requests, config=CONFIG.override({"eval.spread_ticks": 0}))) == ""


def test_a_profit_from_unmarked_rolls_is_no_edge():
    rng = np.random.default_rng(0)
    row = np.arange(len(PANEL))[:, None]
    gaps = np.where(row % 21 == 20, 500, 0) + rng.normal(0, 5, (len(PANEL), 2))
    body = rng.normal(0, 100, gaps.shape)
    close = (gaps + body).cumsum(axis=0)
    panel = with_opens(close - body, close)
    requests = np.tile(row % 21 == 18, 2).astype(np.int32)
    adjusted = dataclasses.replace(panel, read_with=panel.read_with.model_copy(update={"rolls": "none"}))
    config = CONFIG.override({"eval.significance": 0.1})

    assert "in which an unmarked roll could hide" in failed(study_of(panel, requests, config=config))
    assert failed(study_of(adjusted, requests, config=config)) == ""


def test_an_account_that_breaks_its_drawdown_limit_has_no_edge_and_one_that_keeps_it_may():
    def limited(dollars):
        return study_of(PANEL, trend(PANEL), config=CONFIG.override({"experience.max_drawdown_usd": dollars}))

    assert "broke its drawdown limit" in failed(limited(200_000))
    assert failed(limited(9_000_000)) == ""


def leaks_of(values, vouched=()):
    return " ".join(column_leaks(dataclasses.replace(PANEL, columns={"mine": values}), ["mine"], vouched))


def wide(name):
    return FILES.bars.pivot(index="date", columns="symbol", values=name)[PANEL.symbols].ffill().to_numpy()


CLOSE = pd.DataFrame(PANEL.close)
NOISE = np.random.default_rng(0).standard_normal(PANEL.close.shape) * PANEL.move.std(axis=0)


@pytest.mark.parametrize(
    ("values", "finding"),
    [
        (ahead(PANEL, 1), "'mine' looks ahead by about 1 bar"),
        (ahead(PANEL, 2), "'mine' looks ahead by about 2 bars"),
        (ahead(PANEL, 2) + 6 * NOISE, "'mine' looks ahead by about 2 bars"),
        ((CLOSE.rolling(21, center=True).mean() - CLOSE).to_numpy(), "'mine' looks ahead"),
        (np.where(np.arange(8) == 3, ahead(PANEL, 2), np.nan), "looks ahead by about 2 bars"),
        (np.where(np.arange(8) == 3, ahead(PANEL, 1), NOISE), f"in {PANEL.symbols[3]}, looks ahead"),
        (wide("close"), "back-adjusted"),
        (wide("close") - wide("unadjusted_close"), "back-adjusted"),
    ],
)
def test_a_column_that_looks_ahead_is_found_unless_it_is_vouched_for(values, finding):
    assert finding in leaks_of(values)
    assert leaks_of(values, vouched=["Mine"]) == ""


@pytest.mark.parametrize("values", [PANEL.columns["carry"], wide("unadjusted_close"), CLOSE.to_numpy(float)])
def test_an_honest_column_is_no_leak(values):
    assert leaks_of(values) == ""


def test_positions_that_look_ahead_have_no_edge():
    requests = sized(PANEL, np.sign(ahead(PANEL, 2)))

    assert "'position' looks ahead by about 2 bars" in failed(study_of(PANEL, requests, column="position"))
    assert "The policy looks ahead" in failed(study_of(PANEL, requests, folds=2, features=["mine"]))
