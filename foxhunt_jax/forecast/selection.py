"""Stepwise regression that takes a term only on more evidence than the luckiest of its rivals would show in noise.

The target is one bar's move, so no two targets overlap, and t-statistics need no purging or embargo to be valid.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from foxhunt_jax.forecast.candidates import KINDS, Candidate
from foxhunt_jax.forecast.moments import regressors

MOST_TERMS = 24
MOST_COLUMNS = 48  # a term has a column for each span that it acts through
GUESSES_AT_ONCE = 2  # for acting on the next bar alone; acting through an average takes as many again for each span
LEAST_CREDENCE = 0.2  # of a rival, beside the likeliest
LEAST_NOVELTY = 0.05  # the share of a new term's variance that the chosen ones must leave unexplained
LEAST_NOVELTY_OF_A_SPAN = 0.005


class Regression(NamedTuple):
    """A column for each term and span."""

    gram: NDArray[np.float64]  # [columns, columns]
    with_moves: NDArray[np.float64]  # [columns]
    noise: NDArray[np.float64]  # [columns], the variance of a move, as it bears on each column's weight
    term: NDArray[np.int64]  # [columns]
    guesses: NDArray[np.float64]  # [columns]


def select(
    x: NDArray[np.float32],
    moves: NDArray[np.float32],
    residual: NDArray[np.float32],
    candidates: Sequence[Candidate],
    spans: Sequence[int],
    false_alarm_rate: float,
) -> NDArray[np.float64]:
    """Weights `[candidates, spans]`, most of them 0. `residual` is what an earlier fit left of `moves`."""
    regression = _regress(x, moves, residual, candidates, spans)
    chosen: list[int] = []
    for _ in range(MOST_COLUMNS):
        surplus = _surplus(regression, chosen, false_alarm_rate)
        if surplus.max() <= 0:
            break
        chosen.append(int(surplus.argmax()))

    chosen = _without_needless(regression, chosen, false_alarm_rate)
    return _averaged_over_rivals(regression, chosen, false_alarm_rate).reshape(len(candidates), len(spans))


def _regress(
    x: NDArray, moves: NDArray, residual: NDArray, candidates: Sequence[Candidate], spans: Sequence[int]
) -> Regression:
    columns = len(candidates) * len(spans)
    gram = np.zeros((columns, columns))
    with_moves = np.zeros(columns)
    by_block = []
    for rows, z in regressors(x, [candidate.term for candidate in candidates], spans):
        block_gram = z.T @ z
        gram += block_gram
        with_moves += moves[rows] @ z
        by_block.append([block_gram.diagonal().copy(), residual[rows] @ z, residual[rows] ** 2 @ z**2])

    span_guesses = np.where(np.array(spans) == 1, GUESSES_AT_ONCE, len(spans))
    return Regression(
        gram=gram,
        with_moves=with_moves,
        noise=np.maximum(_noise(*np.array(by_block, np.float64).swapaxes(0, 1)), np.mean(residual**2) + 1e-9),
        term=np.arange(columns) // len(spans),
        guesses=np.outer([candidate.guesses for candidate in candidates], span_guesses).ravel(),
    )


def _noise(energy: NDArray, with_residual: NDArray, squared_products: NDArray) -> NDArray[np.float64]:
    """From sums by block. It is the larger of White's estimate and that from how the blocks disagree.

    So an effect that comes and goes, or that one episode made, needs more evidence than a steady one.
    """
    total_energy = energy.sum(axis=0) + 1e-9
    slope = with_residual.sum(axis=0) / total_energy
    disagreement = np.sum((with_residual - slope * energy) ** 2, axis=0)
    return np.maximum(squared_products.sum(axis=0), disagreement) / total_energy


def _hurdles(regression: Regression, others: Sequence[int], false_alarm_rate: float) -> NDArray[np.float64]:
    """The t² that each column needs beside `others`. As in Benjamini and Hochberg's test, each find lowers it."""
    terms = np.unique(regression.term[list(others)])
    spans = np.count_nonzero(regression.term == 0)
    guesses = np.where(np.isin(regression.term, terms), np.minimum(regression.guesses, spans), regression.guesses)
    chance = false_alarm_rate * (1 + len(terms)) / (KINDS * guesses)
    return scipy.special.ndtri(np.minimum(chance, false_alarm_rate) / 2) ** 2


def _surplus(regression: Regression, chosen: list[int], false_alarm_rate: float) -> NDArray[np.float64]:
    """Each column's t² beside the chosen ones, less its hurdle."""
    gram = regression.gram
    projection = np.linalg.solve(gram[np.ix_(chosen, chosen)], gram[chosen])  # [chosen, columns]
    energy = gram.diagonal() - np.sum(projection * gram[chosen], axis=0)
    with_residual = regression.with_moves - regression.with_moves[chosen] @ projection
    terms = np.unique(regression.term[chosen])
    novelty = np.where(np.isin(regression.term, terms), LEAST_NOVELTY_OF_A_SPAN, LEAST_NOVELTY)
    is_open = energy > novelty * gram.diagonal() + 1e-6
    if len(terms) == MOST_TERMS:
        is_open &= np.isin(regression.term, terms)

    evidence = with_residual**2 / (regression.noise * np.where(is_open, energy, np.inf))
    return evidence - _hurdles(regression, chosen, false_alarm_rate)


def _evidence_ratios(regression: Regression, chosen: list[int], false_alarm_rate: float) -> NDArray[np.float64]:
    """Each chosen column's t² beside the others, over its hurdle."""
    inverse = np.linalg.inv(regression.gram[np.ix_(chosen, chosen)])
    weights = inverse @ regression.with_moves[chosen]
    evidence = weights**2 / (regression.noise[chosen] * inverse.diagonal())
    hurdles = [_hurdles(regression, [*{*chosen} - {column}], false_alarm_rate)[column] for column in chosen]
    return evidence / hurdles


def _without_needless(regression: Regression, chosen: list[int], false_alarm_rate: float) -> list[int]:
    """Drops the columns that later ones have made needless."""
    chosen = list(chosen)
    while chosen and (ratios := _evidence_ratios(regression, chosen, false_alarm_rate)).min() <= 1:
        del chosen[ratios.argmin()]
    return chosen


def _shrunk_weights(regression: Regression, chosen: list[int], share_kept: NDArray) -> NDArray[np.float64]:
    """`[columns]`. The penalty on each leaves that share of its weight, were the others not penalised."""
    gram = regression.gram[np.ix_(chosen, chosen)]
    penalty = (1 / share_kept - 1) / np.linalg.inv(gram).diagonal()
    weights = np.zeros(len(regression.term))
    weights[chosen] = np.linalg.solve(gram + np.diag(penalty), regression.with_moves[chosen])
    return weights


def _averaged_over_rivals(regression: Regression, chosen: list[int], false_alarm_rate: float) -> NDArray[np.float64]:
    """`[columns]`. Where the bars cannot tell a chosen column from one much like it, they share its weight."""
    if not chosen:
        return np.zeros(len(regression.term))
    # A column that only just passed was probably lucky, and keeps almost nothing. A clear one keeps almost all.
    share_kept = 1 - _evidence_ratios(regression, chosen, false_alarm_rate) ** -2
    weights = _shrunk_weights(regression, chosen, share_kept)
    averaged = weights.copy()
    for place in range(len(chosen)):
        before, after = chosen[:place], chosen[place + 1 :]
        surplus = _surplus(regression, before + after, false_alarm_rate)
        credence = np.exp((surplus - surplus.max()) / 2)
        rivals = np.flatnonzero((credence > LEAST_CREDENCE) & (surplus > 0))
        swaps = [_shrunk_weights(regression, [*before, int(rival), *after], share_kept) - weights for rival in rivals]
        with_rivals = averaged + credence[rivals] / credence[rivals].sum() @ np.reshape(swaps, (-1, len(weights)))
        if len(np.unique(regression.term[with_rivals != 0])) <= MOST_TERMS:
            averaged = with_rivals
    return averaged
