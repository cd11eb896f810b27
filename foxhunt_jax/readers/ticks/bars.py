"""Ticks to the rows of bars, a piece at a time. Each label's last bar is held back, since the next may add to it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.market.clock import Exchange, Times, latest_index, run_starts
from foxhunt_jax.market.config import BarCount
from foxhunt_jax.market.prices import quotes
from foxhunt_jax.market.rows import END, EXTRA, MADE_FROM
from foxhunt_jax.readers.formats.numbers import Numbers
from foxhunt_jax.readers.ticks.cuts import Indices, session_numbers, starts_by_trades, starts_by_volume
from foxhunt_jax.readers.ticks.read import Ticks

BOOK = ("bid", "ask", "bid_size", "ask_size")

Columns = dict[str, NDArray]  # of bars: `label`, `row`, and those of the reader's rows


class Piece(NamedTuple):
    ticks: Ticks
    starts_a_file: bool


class Sampling(NamedTuple):
    """A bar is of `step` nanoseconds, unless it is `by_count`, which starts again with each session."""

    step: int
    by_count: BarCount | None
    exchange: Exchange
    sessions: tuple[str, ...]

    def periods(self, time: Times) -> NDArray:
        """Numbers that change wherever a bar must end."""
        return session_numbers(time, self.exchange, self.sessions) if self.by_count else time // self.step


class OutOfOrderError(Exception):
    """A piece has ticks from before a bar that was already under way."""


def bars_of(pieces: Iterable[Piece], sampling: Sampling) -> Iterator[Columns]:
    """The bars of each label. They do not depend on where the pieces were cut."""
    held_back: Ticks = {}
    for piece in pieces:
        ticks, starts = _cut(_merged_in_order(held_back, piece), sampling)
        is_finished = np.append(ticks["label"][starts[1:]] == ticks["label"][starts[:-1]], False)
        yield _bars(ticks, starts, is_finished, sampling)
        ends = np.append(starts[1:], len(ticks["time"]))
        unfinished = list(map(np.arange, starts[~is_finished], ends[~is_finished]))
        held_back = taken(ticks, np.concatenate(unfinished))
    if held_back:
        ticks, starts = _cut(held_back, sampling)
        yield _bars(ticks, starts, np.ones(len(starts), bool), sampling)


def taken(ticks: Ticks, indices: NDArray | slice) -> Ticks:
    return {name: values[indices] for name, values in ticks.items()}


def joined(pieces: list[Ticks]) -> Ticks:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def _merged_in_order(held_back: Ticks, piece: Piece) -> Ticks:
    """The held-back ticks and the piece's, by label and then by time. Ticks of one time keep their order."""
    ticks = joined([held_back, piece.ticks]) if held_back else piece.ticks
    label = ticks["label"]
    if (label[1:] < label[:-1]).any():
        ticks = taken(ticks, np.argsort(label.astype(np.min_scalar_type(label.max())), kind="stable"))
    time, label = ticks["time"], ticks["label"]
    goes_back = np.flatnonzero(time[1:] < time[:-1])
    if (label[goes_back] != label[goes_back + 1]).all():
        return ticks
    if held_back:
        _check_follows(held_back, piece)
    return taken(ticks, np.lexsort((time, label)))


def _check_follows(held_back: Ticks, piece: Piece) -> None:
    """A print that is a little late can still join the bar under way, but one file may not reach into another."""
    times = pd.Series(held_back["time"]).groupby(held_back["label"])
    earliest = times.max() if piece.starts_a_file else times.min()
    piece_starts = pd.Series(piece.ticks["time"]).groupby(piece.ticks["label"]).min()
    shared = earliest.index.intersection(piece_starts.index)
    if (piece_starts[shared] < earliest[shared]).any():
        raise OutOfOrderError


def _cut(ticks: Ticks, sampling: Sampling) -> tuple[Ticks, Indices]:
    """The ticks that matter, each with the book as it stood, and the first of each bar. Some bars have no trade."""
    is_new_label = run_starts(ticks["label"])
    ticks = ticks | {name: _carried_forward(ticks[name], is_new_label) for name in ticks if _is_carried_forward(name)}
    period = sampling.periods(ticks["time"])
    is_start = is_new_label | run_starts(period)
    is_trade = ~np.isnan(_prices(ticks))
    if not is_trade.all():
        matters = np.flatnonzero(is_trade | np.append(is_start[1:], True))  # a period's last quote closes its bar
        ticks, is_trade = taken(ticks, matters), is_trade[matters]
        is_start = run_starts(ticks["label"]) | run_starts(period[matters])

    starts = np.flatnonzero(is_start)
    if sampling.by_count is None:
        return ticks, starts
    if sampling.by_count.is_volume:
        return ticks, starts_by_volume(np.where(is_trade, ticks["size"], 0), starts, sampling.by_count.amount)
    return ticks, starts_by_trades(is_trade, starts, sampling.by_count.amount)


def _is_carried_forward(name: str) -> bool:
    """Whether a value holds until another is given."""
    return name in BOOK or name.startswith(EXTRA)


def _carried_forward(values: Numbers, is_new_label: NDArray[np.bool_]) -> Numbers:
    is_blank = np.isnan(values)
    if not is_blank.any():
        return values
    return values[latest_index(~is_blank | is_new_label, before_first=0)]


def _prices(ticks: Ticks) -> Numbers:
    """Where nothing is known of trades, the bid stands for them. Unlike the middle, it is a whole tick."""
    if "price" in ticks:
        return ticks["price"]
    return np.where(ticks["bid"] < ticks["ask"], ticks["bid"], np.nan)


def _bars(ticks: Ticks, starts: Indices, is_wanted: NDArray[np.bool_], sampling: Sampling) -> Columns:
    price = _prices(ticks)
    is_trade = ~np.isnan(price)
    ends = np.append(starts[1:], len(price))
    is_wanted = is_wanted & is_trade[starts]  # of a bar's ticks, only the last can be a mere quote
    first, last = starts[is_wanted], ends[is_wanted] - 1
    last_trade = last - ~is_trade[last]

    def total(values: NDArray) -> NDArray:
        return np.add.reduceat(values if is_trade.all() else np.where(is_trade, values, 0), starts)[is_wanted]

    time = ticks["time"][first]
    bars = {
        "row": ticks["row"][first],
        "label": ticks["label"][first],
        "time": time if sampling.by_count else time - time % sampling.step,
        "open": price[first],
        "high": np.fmax.reduceat(price, starts)[is_wanted],
        "low": np.fmin.reduceat(price, starts)[is_wanted],
        "close": price[last_trade],
        "volume": total(ticks["size"]) if "size" in ticks else np.full(len(first), np.nan),
        MADE_FROM: last_trade + 1 - first,
    }
    if sampling.by_count:
        bars[END] = ticks["time"][last_trade]
    at_close = last_trade if sampling.by_count else last
    columns = _quote_columns(ticks, price, first, last_trade, at_close)
    if "price" in ticks:
        columns[quotes.TRADES] = bars[MADE_FROM].astype(np.float64)
    if "size" in ticks and ("side" in ticks or "bid" in ticks):
        columns[quotes.SIGNED_VOLUME] = total(ticks["size"] * _sides(ticks))
    own = {name: values[at_close] for name, values in ticks.items() if EXTRA in name}
    return bars | {EXTRA + name: values for name, values in columns.items()} | own


def _sides(ticks: Ticks) -> NDArray[np.int8]:
    """Where the file does not say, a trade at the ask was a purchase and one at the bid a sale."""
    if "side" in ticks:
        return ticks["side"]
    price, bid, ask = ticks["price"], ticks["bid"], ticks["ask"]
    return ((price >= ask).astype(np.int8) - (price <= bid)) * (bid < ask)


def _quote_columns(ticks: Ticks, price: Numbers, first: Indices, last_trade: Indices, last: Indices) -> Columns:
    if "bid" not in ticks:
        return {}
    open_bid, open_ask = _quote_at(ticks, price, first)
    close_bid, close_ask = _quote_at(ticks, price, last)
    columns = quotes.quote_columns(
        price[first], price[last_trade], open_bid=open_bid, open_ask=open_ask, close_bid=close_bid, close_ask=close_ask
    )
    if "bid_size" in ticks:
        columns[quotes.BOOK_IMBALANCE] = quotes.book_imbalance(ticks["bid_size"][last], ticks["ask_size"][last])
    return columns


def _quote_at(ticks: Ticks, price: Numbers, at: Indices) -> tuple[Numbers, Numbers]:
    """A trade beyond the quote shows that the quote is gone, as when one order sweeps several prices."""
    bid, ask = ticks["bid"][at], ticks["ask"][at]
    is_quote = bid < ask
    return np.where(is_quote, np.fmin(bid, price[at]), np.nan), np.where(is_quote, np.fmax(ask, price[at]), np.nan)
