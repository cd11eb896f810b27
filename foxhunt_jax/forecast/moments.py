"""Sums of products of terms and moves, by block of bars: all that a regression needs, in bounded memory."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.forecast.terms import TINY, Term, decay_of, moving_averages, stack_terms, term_values

BLOCKS = 48


def blocks_of(bars: int) -> list[slice]:
    ends = np.unique(np.linspace(0, bars, BLOCKS + 1).astype(int))
    return list(map(slice, ends[:-1], ends[1:]))


def regressors(x: NDArray[np.float32], terms: Sequence[Term], spans: Sequence[int]) -> Iterator[tuple[slice, NDArray]]:
    """Each block's bars, and for them the average of each term over each span: `[bars, terms × spans]`."""
    factors = stack_terms(terms)
    decays = np.tile(decay_of(spans), len(terms))
    averages = np.zeros((1, len(decays)), np.float32)
    for rows in blocks_of(len(x)):
        values = (term_values(factors, x[rows]) + TINY).repeat(len(spans), axis=1)
        averages = moving_averages(averages[-1], np.ascontiguousarray(values), decays)
        yield rows, averages
