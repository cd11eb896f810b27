"""Look-ahead in a panel's columns, and in positions across many instruments.

Values are tested in all the instruments together, and then in each alone, by the tests of a single market.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.evaluation.checks.leaks.columns import CURE, describe, is_vouched
from foxhunt_jax.evaluation.checks.leaks.find import clearest, every_leak
from foxhunt_jax.evaluation.checks.leaks.price_path import LEAST_ROWS, Leak, PricePath, path_through
from foxhunt_jax.evaluation.portfolio.account import PortfolioTrack
from foxhunt_jax.evaluation.portfolio.checks.pooled import Pool, pooled_leaks
from foxhunt_jax.market.panel import UNITS, Panel

# A market that closes late truly predicts the next close of one that closes early, and on bars with only a close no
# order can earn that move. So a value must explain this much of its variance to be called a leak.
NEXT_CLOSE_IN_ONE = 0.45
NEXT_CLOSE_IN_ALL = 0.1
NEXT_BAR_IN_ALL = 0.01  # where bars have opens; as for one market, since a bounce predicts nearly this much
EXACT = 1 - 1e-7  # a correlation that only rounding keeps from 1


class PanelPaths(NamedTuple):
    """The instruments of a panel that have enough bars to test."""

    panel: Panel
    paths: dict[int, PricePath]  # by column
    pool: Pool


def markets_of(panel: Panel) -> PanelPaths:
    rows = {column: np.flatnonzero(has_bar) for column, has_bar in enumerate(panel.has_bar.T)}
    paths = {
        column: path_through(bars, panel.time, panel.trading_day, panel.close[:, column], panel.volume[:, column])
        for column, bars in rows.items()
        if len(bars) > LEAST_ROWS
    }
    return PanelPaths(panel, paths, Pool(list(paths.values())))


def column_leaks(panel: Panel, names: Sequence[str], vouched: Sequence[str]) -> list[str]:
    """A sentence for each of the panel's columns in `names` that looks ahead, but for those that are `vouched` for."""
    to_test = [name for name in names if not is_vouched(name, vouched)]
    if not to_test:
        return []
    markets = markets_of(panel)
    sentences = []
    for name in to_test:
        subject = f"The column {name!r}"
        if symbol := _back_adjusted_in(markets, panel.columns[name]):
            sentences.append(
                f"{subject} looks ahead: in {symbol} it follows the level of a back-adjusted price, which is set by "
                "the rolls that come later. Use its changes, or the unadjusted close. If every value really was known "
                "at its bar's close, name the column in eval.vouched_columns."
            )
        elif finding := _leak_in(markets, panel.columns[name], subject, tried=len(to_test)):
            sentences.append(f"{finding} {CURE}")
    return sentences


def position_leaks(
    panel: Panel, tracks: Sequence[PortfolioTrack], features: Sequence[str], vouched: Sequence[str]
) -> Iterator[str]:
    """A sentence if the seeds' mean request looks ahead.

    A policy can do so only through the user's columns. Each was tested alone, but several can leak together.
    """
    accounts = tracks[0].accounts
    column = accounts[0].column
    sources = features if column is None else [column]
    if not sources or any(is_vouched(name, vouched) for name in sources):
        return
    requests = np.full(panel.has_bar.shape, np.nan)
    for fold, account in enumerate(accounts):
        requests[account.span] = np.mean([track.accounts[fold].book.requests for track in tracks], axis=0)
    rows = slice(accounts[0].span.start, accounts[-1].span.stop)
    subject = "The policy" if column is None else f"The column {column!r}"
    cure = f"Check how its columns were made: {', '.join(features)}." if column is None else CURE
    if finding := _leak_in(markets_of(panel[rows]), requests[rows], subject, tried=1):
        yield f"{finding} {cure}"


def _leak_in(markets: PanelPaths, values: NDArray[np.float64], subject: str, tried: int) -> str | None:
    """`tried` is how many columns are being tested together."""
    panel = markets.panel
    levels = {column: values[path.bars, column] for column, path in markets.paths.items()}
    if len(levels) > 1:
        least = NEXT_BAR_IN_ALL if panel.has_opens.all() else NEXT_CLOSE_IN_ALL
        if leak := _clearest_of(pooled_leaks(markets.pool, list(levels.values()), tried), least):
            return describe(subject, leak)
    # The tests' smallest chances are too small on real prices, which shows among dozens of instruments. So each
    # counts as more than one try. A leak that they all share is left to the pooled test.
    tries = tried * len(levels) ** 2
    for column, level in levels.items():
        least = 0 if panel.has_opens[column] else NEXT_CLOSE_IN_ONE
        if leak := _clearest_of(every_leak(markets.paths[column], level, tries), least):
            return describe(f"{subject}, in {panel.symbols[column]},", leak)
    return None


def _clearest_of(leaks: Iterable[Leak], least_of_next_bar: float) -> Leak | None:
    return clearest(leak for leak in leaks if leak.bars_ahead > 1 or leak.excess > least_of_next_bar)


def _back_adjusted_in(markets: PanelPaths, values: NDArray[np.float64]) -> str | None:
    """The first symbol whose values rise and fall with its adjusted price, through its rolls, or with the adjustment.

    No test of statistics can see this leak, which is one constant for the whole history. A series that starts at 0 or
    at the traded price was adjusted forwards, and is honest.
    """
    panel = markets.panel
    for column, path in markets.paths.items():
        rows = path.bars[np.isfinite(values[path.bars, column])]
        level = values[rows, column]
        multiplier = panel.specifications[column].multiplier
        adjusted = panel.close[rows, column] / (UNITS * multiplier)
        traded = panel.notional[rows, column] / multiplier
        if len(rows) < LEAST_ROWS or _follows(level, traded):
            continue
        if np.isclose(level[0], [0, adjusted[0], traded[0]]).any():
            continue
        has_rolls = panel.is_roll[rows, column].any()
        if _follows(level, adjusted) or (has_rolls and _follows(level, adjusted - traded)):
            return panel.symbols[column]
    return None


def _follows(values: NDArray[np.float64], price: NDArray[np.float64]) -> bool:
    """Exactly, in a straight line or in rank, as a logarithm does."""
    pair = pd.DataFrame({"values": values, "price": price.round(6)})
    return any(abs(pair.corr(method).iloc[0, 1]) > EXACT for method in ("pearson", "spearman"))
