"""Small portfolios, and strategies to trade them with."""

from itertools import pairwise

import numpy as np
import pandas as pd

from foxhunt_jax.config import Config
from foxhunt_jax.env.account.ledger import book
from foxhunt_jax.evaluation.portfolio.analysis import PortfolioSegment
from foxhunt_jax.evaluation.portfolio.study import PortfolioStudy
from foxhunt_jax.features.panel.volatility import daily_volatility_usd
from foxhunt_jax.market.synthetic_portfolio import synthetic_portfolio
from foxhunt_jax.readers.panel.load import load_panel

CONFIG = Config.load("plain", {"experience.initial_capital": 10_000_000})
FILES = synthetic_portfolio(seed=1, instruments=8, years=6, edge=2)
PANEL = load_panel(*FILES)


def by_hand(close, freq="B"):
    """A point is $10, and a contract pays $2 and $1 of spread on each side."""
    dates = pd.date_range("2020-01-06", periods=len(close), freq=freq)
    bars = pd.DataFrame({"date": dates, "symbol": "A", "close": close, "unadjusted_close": close})
    terms = {"asset_class": "Bond", "currency": "USD", "multiplier": 10, "commission": 2, "half_spread": 0.1}
    return load_panel(bars, pd.DataFrame([{"symbol": "A", **terms}]))


def sized(panel, risk):
    return np.nan_to_num(15_000 * risk / daily_volatility_usd(panel)).round().astype(np.int32)


def trend(panel):
    close = pd.DataFrame(panel.close)
    return sized(panel, np.sign(close.ewm(span=16).mean() - close.ewm(span=64).mean()).to_numpy())


def random_requests(panel):
    return sized(panel, np.random.default_rng(0).integers(-1, 2, panel.close.shape))


def as_table(panel, requests):
    rows, columns = np.nonzero(panel.has_bar)
    symbols = np.array(panel.symbols)[columns]
    return pd.DataFrame({"date": panel.trading_day[rows], "symbol": symbols, "position": requests[rows, columns]})


def study_of(panel, requests, folds=1, config=CONFIG, **keywords):
    cuts = [slice(*ends) for ends in pairwise(np.linspace(0, len(panel), folds + 1).astype(int))]
    books = [book(panel[cut], requests[cut], config.experience, config.portfolio, "auto") for cut in cuts]
    segments = [PortfolioSegment(fold, 0, range(cut.start, cut.stop), books[fold]) for fold, cut in enumerate(cuts)]
    windows = [{"eval_start": str(each.panel.time[0]), "eval_end": str(each.panel.time[-1])} for each in books]
    return PortfolioStudy(panel, segments, config, folds=windows if folds > 1 else (), **keywords)
