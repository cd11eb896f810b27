"""A feed that is followed a bar at a time rolls as the loader does with the whole file."""

import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from foxhunt_jax.deploy.feed.contract_bars import ContractBar
from foxhunt_jax.deploy.feed.roll_tracker import RollTracker, follow, record
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.clock import DAY, HOUR
from foxhunt_jax.readers.load import load_bars

CONTRACTS = MARCH, JUNE, SEPTEMBER = ["YMH24", "YMM24", "YMU24"]  # a tick of YM is a point
FIRST_OPEN = pd.Timestamp("2024-03-04 14:00Z").value
HOURS = range(3)


def bar_of(contract, day, hour, volume=1, opening=0, close=0):
    """Each contract trades about 50 points above the one before."""
    level = 39_000 + 50 * CONTRACTS.index(contract)
    prices = (level + opening, level + 10, level - 10, level + close)
    return ContractBar(FIRST_OPEN + day * DAY + hour * HOUR, contract, *prices, volume=volume, columns={})


def loaded(feed, **keys):
    """The time, the contract and the shift of each bar that a backtest trades."""
    table = pd.DataFrame(feed)[["time", "contract", "open", "high", "low", "close", "volume"]]
    bars = load_bars(table.assign(time=pd.to_datetime(table["time"], utc=True)), "YM", **keys)
    return list(zip(bars.time.asi8.tolist(), bars.contract, bars.shift.tolist(), strict=True))


def followed(feed, front, overlaps, is_adjusted=False):
    """The same of a live account. It is told its first contract, as it is by the history that it opens on."""
    first, *rest = feed
    tracker = RollTracker(front, 0, [], overlaps, day=first.time // DAY, volumes={}, gaps={}, latest={})
    trackers = [record(tracker, first)]
    for bar in rest:
        trackers.append(follow(trackers[-1], bar, bar.time // DAY, is_adjusted))
    pairs = zip(feed, trackers, strict=True)
    return [(bar.time, bar.contract, tracker.shift) for bar, tracker in pairs if bar.contract == tracker.front]


moves = st.integers(-9, 9)


@st.composite
def overlapping_feeds(draw):
    """Once a day all contracts have a bar. At other times any may be missing, and they arrive in any order."""
    feed = []
    for day in range(draw(st.integers(2, 5))):
        shared_hour = draw(st.sampled_from(HOURS))
        for hour in HOURS:
            fewest = len(CONTRACTS) if hour == shared_hour else 1
            for contract in draw(st.permutations(CONTRACTS))[: draw(st.integers(fewest, len(CONTRACTS)))]:
                feed.append(bar_of(contract, day, hour, draw(st.integers(0, 4)), draw(moves), draw(moves)))
    return feed


@st.composite
def stitched_feeds(draw):
    """One contract at a time, which may change at any bar."""
    times = [(day, hour) for day in range(3) for hour in HOURS]
    numbers = sorted(draw(st.lists(st.integers(0, 2), min_size=len(times), max_size=len(times))))
    pairs = zip(numbers, times, strict=True)
    return [bar_of(CONTRACTS[number], *time, opening=draw(moves), close=draw(moves)) for number, time in pairs]


def rolls_on_a_tie(feed, traded):
    """Whether a contract took over with the same volume as another that could have."""
    bars = pd.DataFrame(feed)
    volumes = bars.groupby([bars["time"] // DAY, "contract"])["volume"].sum()
    fronts = {time // DAY: contract for time, contract, _ in traded}
    first_day = min(fronts)
    for day in range(first_day + 1, max(fronts) + 1):
        earlier_fronts = {fronts[earlier] for earlier in range(first_day, day)}
        candidates = volumes[day - 1].drop(list(earlier_fronts))
        if fronts[day] != fronts[day - 1] and (candidates == candidates.max()).sum() > 1:
            return True
    return False


@settings(max_examples=150)
@given(feed=overlapping_feeds())
def test_overlapping_contracts_roll_on_the_same_bars_and_by_the_same_gaps_as_in_a_file(feed):
    assume(any(bar.volume for bar in feed))
    expected = loaded(feed)
    assume(not rolls_on_a_tie(feed, expected))

    assert followed(feed, front=expected[0][1], overlaps=True) == expected


@settings(max_examples=50)
@given(feed=stitched_feeds(), is_adjusted=st.booleans())
def test_one_contract_at_a_time_rolls_on_the_same_bars_and_by_the_same_gaps_as_in_a_file(feed, is_adjusted):
    expected = loaded(feed, rolls="none") if is_adjusted else loaded(feed)

    assert followed(feed, front=feed[0].contract, overlaps=False, is_adjusted=is_adjusted) == expected


def feed_of(*days):
    """From each day's volumes by contract. Every contract that is given has a bar in every hour of that day."""
    return [
        bar_of(contract, day, hour, volume)
        for day, volumes in enumerate(days)
        for hour in HOURS
        for contract, volume in volumes.items()
    ]


def contracts_by_day(traded):
    return {(time - FIRST_OPEN) // DAY: contract for time, contract, _ in traded}


def test_a_feed_leaves_a_contract_that_has_no_more_bars_a_day_after_a_file_does():
    feed = feed_of({MARCH: 9, JUNE: 1}, {JUNE: 1}, {JUNE: 1})

    assert contracts_by_day(loaded(feed)) == {0: MARCH, 1: JUNE, 2: JUNE}
    assert contracts_by_day(followed(feed, MARCH, overlaps=True)) == {0: MARCH, 2: JUNE}


def test_a_feed_refuses_a_roll_to_a_contract_that_has_had_no_bar_beside_the_front_one():
    feed = [*feed_of({MARCH: 9, JUNE: 1}), bar_of(MARCH, 1, 0), bar_of(SEPTEMBER, 1, 1, 9), bar_of(SEPTEMBER, 2, 0)]

    assert contracts_by_day(loaded(feed)) == {0: MARCH, 1: MARCH, 2: SEPTEMBER}
    with pytest.raises(InputError, match="the roll's gap is unknown"):
        followed(feed, MARCH, overlaps=True)


def test_a_tie_between_two_new_contracts_goes_to_the_nearer_in_a_file_and_to_the_first_given_in_a_feed():
    feed = feed_of({MARCH: 9, JUNE: 1, SEPTEMBER: 1}, *[{SEPTEMBER: 5, JUNE: 5, MARCH: 1}] * 2)

    assert contracts_by_day(loaded(feed))[2] == JUNE
    assert contracts_by_day(followed(feed, MARCH, overlaps=True))[2] == SEPTEMBER
