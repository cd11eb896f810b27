"""Which terms are worth an exact test, and how many guesses each was picked from.

The simpler a kind of term, the fewer there are of it, and the less evidence one needs.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.forecast import screening
from foxhunt_jax.forecast.protocol import Effect
from foxhunt_jax.forecast.space import SearchSpace
from foxhunt_jax.forecast.terms import (
    BEYOND_ANY,
    MOST_FACTORS,
    Factor,
    Term,
    decay_of,
    moving_averages,
    stack_factors,
)

SOFT_SIGN = (-0.25, 0.25)
HINGES = ((0, BEYOND_ANY), (-BEYOND_ANY, 0), (1, BEYOND_ANY), (-BEYOND_ANY, -1))  # at the mean, and in each tail
CURVES = 1 + 2 * len(HINGES)  # that are tried for a feature
MOST_IN_PAIRS = 48  # of the user's columns; the others enter a product once another of its factors has been found
MOST_IN_TRIPLES = 40
KINDS = 8  # of term, which share the false alarms between them


class Candidate(NamedTuple):
    term: Term
    guesses: float
    surplus: float = np.inf  # its rough t², less about what it needs


class Opening(NamedTuple):
    """A place for a new term: the parent times one more factor."""

    parent: Term
    span: int
    guesses: float  # that the parent took, since a child inherits its luck
    replaces: tuple[Term, ...]  # the terms that it would compete with


@dataclass(frozen=True, eq=False)
class TermSearch:
    """Over one fit's bars."""

    x: NDArray[np.float32]
    space: SearchSpace
    spans: Sequence[int]  # the first is 1

    def shortlist(self, residual: NDArray, openings: Mapping[Opening, NDArray], count: int) -> list[Candidate]:
        """The best few, with at most three on any one set of features, so that one effect cannot crowd out the rest.

        Each opening has the residual of the forecast without the terms that it replaces.
        """
        target = screening.as_target(residual)
        found = [*self._single_factors(residual, target), *self._products(target)]
        for opening, its_residual in openings.items():
            found += self._children(opening, its_residual)
        by_features: dict[tuple[int, ...], list[Candidate]] = {}
        for candidate in sorted(found, key=lambda candidate: -candidate.surplus):
            by_features.setdefault(tuple(factor.feature for factor in candidate.term), []).append(candidate)
        best = [candidate for group in by_features.values() for candidate in group[:3]]
        return sorted(best, key=lambda candidate: -candidate.surplus)[:count]

    def linear_evidence(self, features: Sequence[int], residual: NDArray) -> NDArray[np.float64]:
        """t² of each feature alone, `[features, rough_spans]`."""
        lines = stack_factors([Factor(feature) for feature in features])
        target = screening.as_target(residual)
        return screening.t_squared(self._codes, self._values(()), lines, target, decay_of(self.rough_spans))

    @property
    def rough_spans(self) -> Sequence[int]:
        """Every second one, since averages over neighbouring spans are much alike."""
        return self.spans[::2]

    @cached_property
    def _codes(self) -> NDArray[np.int16]:
        return screening.encode(self.x)

    @cached_property
    def _features(self) -> NDArray[np.int32]:
        return np.array(self.space.features, np.int32)

    @cached_property
    def _lines(self) -> Factor:
        return stack_factors([Factor(feature) for feature in self._features])

    @cached_property
    def _curves(self) -> Factor:
        """Each is centred on its mean. A hinge is also tried as 0 up to its bend."""
        sample = self.x[:: 1 + len(self.x) // 10_000]
        curves = []
        for low, high in (SOFT_SIGN, *HINGES):
            centres = sample.clip(low, high).mean(axis=0, dtype=np.float64)
            curves += [Factor(feature, low, high, centres[feature]) for feature in self._features]
        for low, high in HINGES:
            curves += [Factor(feature, low, high, min(low, high, key=abs)) for feature in self._features]
        return stack_factors(curves)

    def _values(self, term: Term) -> NDArray[np.float32]:
        return screening.parent_values(self._codes, term)

    def _single_factors(self, residual: NDArray, target: NDArray) -> Iterator[Candidate]:
        space = self.space
        features = len(self._features)
        guesses = np.where(np.isin(self._features, space.own), len(space.own), features).astype(float)
        guesses[self._features == space.trusted] = 1 / KINDS
        yield from self._best((), self._lines, guesses, target, self.rough_spans)
        yield from self._best((), self._curves, CURVES * features, target, self.rough_spans)
        for span in self.rough_spans:
            steps, step_guesses = self._steps((), residual, span)
            yield from self._best((), steps, step_guesses, target, [span])

    def _products(self, target: NDArray) -> Iterator[Candidate]:
        """Of whole features, none of which need tell anything alone."""
        space = self.space
        in_pairs = [*space.market, *space.own[:MOST_IN_PAIRS], *space.averages[: MOST_IN_PAIRS // 4]]
        pairs = len(in_pairs) * (len(in_pairs) + 1) / 2
        for i, feature in enumerate(in_pairs):
            partners = stack_factors([Factor(partner) for partner in in_pairs[i:]])
            yield from self._best((Factor(feature),), partners, pairs, target, self.rough_spans[:3])

        in_triples = [Factor(feature) for feature in space.own[:MOST_IN_TRIPLES]]
        triples = len(in_triples) ** 3 / 6
        for i, j in itertools.combinations(range(len(in_triples) - 1), 2):
            parent = (in_triples[i], in_triples[j])
            yield from self._best(parent, stack_factors(in_triples[j + 1 :]), triples, target, [1])

    def _children(self, opening: Opening, residual: NDArray) -> Iterator[Candidate]:
        """The last factor might be the hours or the regime in which the parent holds."""
        parent, span, guesses, _ = opening
        target = screening.as_target(residual)
        steps, step_guesses = self._steps(parent, residual, span)
        yield from self._best(parent, steps, guesses * step_guesses, target, [span])
        if parent:
            yield from self._best(parent, self._lines, guesses * len(self._features), target, [span])
            yield from self._best(parent, self._curves, guesses * len(self._features) * CURVES, target, [span])

    def _steps(self, parent: Term, residual: NDArray, span: int) -> tuple[Factor, NDArray[np.float64]]:
        """The best of each feature, as it is and then centred; and the guesses that each took."""
        # A term's past average predicts the next move as well as the term itself predicts the moves to come.
        backwards = np.ascontiguousarray(residual[::-1, None], np.float32)
        moves_to_come = moving_averages(np.zeros(1, np.float32), backwards, decay_of([span]))[::-1, 0]
        scores = self._values(parent) * screening.as_target(moves_to_come)
        steps = screening.best_steps(self._codes, self._features, scores)
        centred = steps.factors._replace(centre=steps.share.astype(np.float32))
        calendar = self.space.calendar
        rivals = np.where(np.isin(self._features, calendar), len(calendar), len(self._features))
        return Factor(*map(np.append, steps.factors, centred)), np.tile(rivals * steps.guesses, 2)

    def _best(
        self, parent: Term, factors: Factor, guesses: NDArray | float, target: NDArray, spans: Sequence[int]
    ) -> Iterator[Candidate]:
        """The few most promising of `parent` times each of `factors`."""
        evidence = screening.t_squared(self._codes, self._values(parent), factors, target, decay_of(spans)).max(axis=1)
        guesses = np.broadcast_to(guesses, evidence.shape)
        surplus = evidence - 2 * np.log(guesses)
        for i in np.argsort(-surplus, kind="stable")[: 2 + len(surplus) // 8][:8]:
            factor = Factor(*(field.item() for field in factors.take(i)))
            yield Candidate(tuple(sorted((*parent, factor))), float(guesses[i]), float(surplus[i]))


def openings(effects: Sequence[Effect], guesses: Mapping[Term, float]) -> Iterator[Opening]:
    """Each term may be given a further factor. A product or a step may have one factor replaced."""
    terms = [effect.term for effect in effects]
    for term, _, span in effects:
        if 0 < len(term) < MOST_FACTORS:
            yield Opening(term, span, guesses[term], tuple(other for other in terms if set(term) < set(other)))
        if len(term) > 1 or any(factor.is_step for factor in term):
            alike = tuple(other for other in terms if _overlap(term, other))
            for rest in itertools.combinations(term, len(term) - 1):
                yield Opening(rest, span, guesses[term] ** (len(rest) / len(term)), alike)


def _overlap(term: Term, other: Term) -> bool:
    """Whether two terms read overlapping ranges of the same features."""
    if len(term) != len(other):
        return False
    return all(a.feature == b.feature and a.low < b.high and b.low < a.high for a, b in zip(term, other, strict=True))
