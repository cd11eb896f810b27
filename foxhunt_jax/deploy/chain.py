"""Which contract is traded, followed a bar at a time to the same rolls that the loader finds in a whole file."""

from typing import NamedTuple

import numpy as np

from foxhunt_jax.data.rolls import front_contracts
from foxhunt_jax.deploy.quotes import Quote, stamp
from foxhunt_jax.errors import InputError


class Chain(NamedTuple):
    front: str
    shift: int  # ticks; a shifted price plus this is the front contract's own
    left: list[str]
    overlaps: bool  # whether the feed has several contracts at once; if not, it is followed wherever it goes
    day: int
    volumes: dict[str, float]  # so far in that trading day
    gaps: dict[str, int]  # each contract's close less the front's, when both last had a bar
    latest: dict[str, Quote]  # the bars of the newest time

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


def follow(chain: Chain, quote: Quote, day: int) -> Chain:
    """The chain after a bar that it has not seen."""
    if bool(quote.contract) != bool(chain.front):
        raise InputError(
            f"The bar at {stamp(quote.time)} is of {quote.contract or 'no named contract'}, and those before it were "
            f"of {chain.front or 'none'}. Name the contract in all bars, or in none."
        )
    chain = on_day(chain, day)
    if not chain.overlaps and quote.time > chain.time and (quote.contract != chain.front or quote.is_roll):
        if quote.contract in chain.left:
            raise InputError(f"The bar at {stamp(quote.time)} goes back to {quote.contract}. Give {chain.front}.")
        chain = _rolled(chain, quote.contract, quote.open - chain.latest[chain.front].close)
    return tally(chain, quote)


def is_new(chain: Chain, quote: Quote) -> bool:
    """Whether a bar has not been seen. One that differs from what was seen is refused."""
    if quote.time != chain.time:
        return quote.time > chain.time
    if (seen := chain.latest.get(quote.contract)) is not None and not quote.repeats(seen):
        raise InputError(
            f"The bar at {stamp(quote.time)} differs from the one already given for that time. Give only finished "
            "bars. If the first was wrong, start a new state from the corrected bars."
        )
    return seen is None
