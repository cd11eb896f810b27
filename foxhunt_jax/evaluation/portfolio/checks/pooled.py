"""Look-ahead in all of a panel's instruments at once. A leak too faint to show in one can pay well across dozens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from foxhunt_jax.evaluation.checks.leaks.find import rows_to_test, standardised
from foxhunt_jax.evaluation.checks.leaks.price_path import LEAST_ROWS, Horizon, Leak, PricePath, sample
from foxhunt_jax.evaluation.checks.leaks.variance import CHANCE_OF_FIT, Signal, beyond_neighbours, in_longer_moves

FURTHEST_SINGLE_BAR = 32
LONGEST_MOVE = 256  # bars
LEAST_CORRELATION = 0.03  # with a single bar; real markets' own moves reach about half of this
MOST_CELLS = 2**19


@dataclass(frozen=True, eq=False)
class Pool:
    """The instruments' paths, laid end to end."""

    paths: Sequence[PricePath]

    @cached_property
    def joined(self) -> PricePath:
        fields = ("bars", "time", "trading_day", "close", "volume", "moves")
        arrays: dict[str, Any] = {name: np.concatenate([getattr(each, name) for each in self.paths]) for name in fields}
        return PricePath(**arrays)

    @cached_property
    def bars_left(self) -> NDArray[np.intp]:
        """After each bar, of its own instrument."""
        return np.concatenate([np.arange(len(path.bars))[::-1] for path in self.paths])

    @cached_property
    def longest_move(self) -> int:
        """Instruments move together, so each must have room for many such moves of its own."""
        return int(min(np.median([len(path.bars) for path in self.paths]) // 24, LONGEST_MOVE))

    @cached_property
    def horizons(self) -> list[Horizon]:
        return [each for each in self.joined.horizons(including=2) if each.bars <= self.longest_move]


def pooled_leaks(pool: Pool, levels: Sequence[NDArray[np.float64]], tried: int) -> Iterator[Leak]:
    """`levels` has the values at the bars of each of the pool's paths."""
    level = np.concatenate([_scaled(each) for each in levels])
    change = np.concatenate([_scaled(np.diff(each, prepend=np.nan)) for each in levels])
    valued = np.flatnonzero(np.isfinite(level) & np.isfinite(change))
    changed = valued[change[valued] != 0]
    if len(changed) < LEAST_ROWS:
        return
    for rows in rows_to_test(changed, valued):
        many = sample(rows, MOST_CELLS)
        for values in (level, change):
            yield from _in_single_bars(pool, many, standardised(values[many]), tried)
        few = sample(rows)
        signal = Signal(few, standardised(level[few]), standardised(change[few]))
        yield from in_longer_moves(pool.joined, signal, pool.horizons, tried)


def _scaled(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Not centred: the mean of an instrument's whole history would itself look ahead."""
    known = values[np.isfinite(values)]
    return values / np.sqrt(np.mean(known**2)) if known.any() else np.full(len(values), np.nan)


def _in_single_bars(pool: Pool, rows: NDArray[np.intp], values: NDArray[np.float64], tried: int) -> Iterator[Leak]:
    """A drift moves neighbouring bars alike, and a leaked bar stands alone. Errors count each date as one draw."""
    furthest = min(FURTHEST_SINGLE_BAR, 3 * pool.longest_move)
    dates, date = np.unique(pool.joined.bars[rows], return_inverse=True)
    if furthest < 1 or len(dates) < LEAST_ROWS:
        return
    moves = np.append(pool.joined.moves, np.zeros(furthest + 1)) / (pool.joined.moves.std() or 1)
    bars_left = pool.bars_left[rows]

    def ahead(lead: int) -> NDArray[np.float64]:
        return moves[rows + lead] * (bars_left >= lead)

    correlation = np.array([values @ ahead(lead) for lead in range(1, furthest + 2)]) / len(rows)
    alone = beyond_neighbours(correlation)
    errors = -scipy.special.stdtrit(len(dates) - 2, CHANCE_OF_FIT / (tried * furthest))
    for lead in (np.flatnonzero(alone > LEAST_CORRELATION) + 1).tolist():
        by_date = np.bincount(date, values * (ahead(lead) - correlation[lead - 1] * values))
        error = float(np.linalg.norm(by_date)) / len(rows)
        if (excess := float(alone[lead - 1])) - errors * error > LEAST_CORRELATION:
            yield Leak(lead, "variance", excess**2, 2 * excess * error)
