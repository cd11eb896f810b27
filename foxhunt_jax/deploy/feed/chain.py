"""Which contract is traded, followed a bar at a time to the same rolls that the loader finds in a whole file."""

from typing import NamedTuple

import numpy as np

from foxhunt_jax.deploy.feed.quotes import Quote, stamp
from foxhunt_jax.deploy.feed.seen import changed_bar
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.rolls import front_contracts


class Chain(NamedTuple):
    front: str
    shift: int  # ticks; a shifted price plus this is the front contract's own
    left: list[str]
    overlaps: bool  # whether the feed has several contracts at once; if not, it is followed wherever it goes
    day: int
    volumes: dict[str, float]  # so far in that trading day
    gaps: dict[str, int]  # each contract's close less the front's, when both last had a bar
    latest: dict[str, Quote]  # the bars of the newest time
    adjustment: int = 0  # the latest bar's

    @property
    def time(self) -> int:
        return next(iter(self.latest.values())).time


def on_day(chain: Chain, day: int) -> Chain:
    """The chain as trading day `day` begins, which is known before its first bar."""
    if day == chain.day:
        return chain
    if chain.overlaps:
        names = [chain.front, *(name for name in chain.volumes if name != chain.front and name not in chain.left)]
        volumes = np.array([[chain.volumes.get(name, -1) for name in names]])
        leader = names[max(front_contracts(volumes, volumes >= 0)[0], 0)]
        if leader != chain.front:
            chain = _rolled(chain, leader, _gap(chain, leader))
    return chain._replace(day=day, volumes={})


def _gap(chain: Chain, leader: str) -> int:
    if leader not in chain.gaps:
        raise InputError(
            f"{leader} has become the busiest contract, but has had no bar at the same time as {chain.front}, so the "
            "roll's gap is unknown. Start a new state from bars that hold both."
        )
    return chain.gaps[leader]


def _rolled(chain: Chain, front: str, gap: int) -> Chain:
    left = [*chain.left, chain.front] if front != chain.front else chain.left
    return chain._replace(front=front, shift=chain.shift + gap, left=left, gaps={})


def tally(chain: Chain, quote: Quote) -> Chain:
    """Counts a bar toward its contract's volume, and toward the gap that a roll to it would have."""
    latest = {name: bar for name, bar in chain.latest.items() if bar.time == quote.time} | {quote.contract: quote}
    volume = chain.volumes.get(quote.contract, 0) + (quote.volume if quote.volume > 0 else 0)
    front = latest.get(chain.front)
    return chain._replace(
        overlaps=chain.overlaps or len(latest) > 1,
        volumes=chain.volumes | {quote.contract: volume},
        gaps=chain.gaps | ({name: bar.close - front.close for name, bar in latest.items()} if front else {}),
        latest=latest,
    )


def in_own_prices(chain: Chain, quote: Quote) -> Quote:
    """A bar that has no unadjusted close is taken to be adjusted as the one before it was."""
    return quote if quote.adjustment is not None or not chain.adjustment else quote.unadjusted(chain.adjustment)


def follow(chain: Chain, quote: Quote, day: int, is_adjusted: bool) -> Chain:
    """The chain after a bar that it has not seen. If the feed `is_adjusted`, a jump at a roll is a real move."""
    if bool(quote.contract) != bool(chain.front):
        raise InputError(
            f"The bar at {stamp(quote.time)} is of {quote.contract or 'no named contract'}, and those before it were "
            f"of {chain.front or 'none'}. Name the contract in all bars, or in none."
        )
    chain = on_day(chain, day)
    if chain.overlaps or quote.time == chain.time:
        return tally(chain, quote)
    if quote.contract in chain.left:
        raise InputError(f"The bar at {stamp(quote.time)} goes back to {quote.contract}. Give {chain.front}.")
    adjustment = quote.adjustment or 0
    if is_adjusted or adjustment or chain.adjustment:
        chain = _rolled(chain, quote.contract, adjustment - chain.adjustment)._replace(adjustment=adjustment)
    elif quote.contract != chain.front or quote.is_roll:
        chain = _rolled(chain, quote.contract, quote.open - chain.latest[chain.front].close)
    return tally(chain, quote)


def is_new(chain: Chain, quote: Quote) -> bool:
    return quote.time > chain.time or (quote.time == chain.time and quote.contract not in chain.latest)


def repeated(chain: Chain, quote: Quote, accepts_correction: bool) -> Chain:
    """The chain after a bar that is not new. One of the newest time that differs from what was seen is refused."""
    if quote.time != chain.time:
        return chain
    if not accepts_correction and not quote.repeats(chain.latest[quote.contract]):
        raise changed_bar(quote.time)
    # Back-adjusted prices are all adjusted again at a roll, and the next bar's shift is measured from this one's.
    adjustment = 0 if chain.overlaps else quote.adjustment or 0
    return chain._replace(latest=chain.latest | {quote.contract: quote}, adjustment=adjustment)
