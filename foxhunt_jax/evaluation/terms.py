"""The terms on which bars are traded, and the sizes up to which the money stays exact."""

import logging
from typing import Any, NamedTuple

import numpy as np

from foxhunt_jax.backend import prepare_backend
from foxhunt_jax.config import Config
from foxhunt_jax.data.bars import Bars
from foxhunt_jax.data.instruments import Instrument
from foxhunt_jax.data.positions import Positions, load_positions
from foxhunt_jax.env.config import MAX_CONTRACTS, ExperienceConfig, trading_seconds
from foxhunt_jax.env.market import Bar, in_trading_hours
from foxhunt_jax.env.rules import Rules, make_rules
from foxhunt_jax.errors import InputError

# Two equities and one bar's change, all at their limits, still fit the limbs. So the first bar past a limit shows it.
MAX_EQUITY_USD = 1_500_000_000
MAX_BAR_USD = 400_000_000

logger = logging.getLogger(__name__)


class Terms(NamedTuple):
    instrument: Instrument
    experience: ExperienceConfig
    backend: str

    @property
    def rules(self) -> Rules:
        return make_rules(self.instrument, self.experience)


def make_terms(bars: Bars, config: Config, backend: str) -> Terms:
    if len(bars) < 2:
        raise InputError(f"There are {len(bars)} bars, and an order needs a next bar to fill in. Give at least 2.")
    instrument = bars.instrument.overridden(config.instrument)
    if _could_wrap(instrument, contracts=1, move=0):
        raise InputError(
            f"The tick value and costs of one contract pass the limit of ${MAX_BAR_USD:,} a bar up to which money is "
            "exact. Check instrument.multiplier, instrument.commission and instrument.slippage_ticks."
        )
    _warn_if_never_flat(bars, config.experience.trading_hours)
    return Terms(instrument, config.experience, prepare_backend(backend))


def _warn_if_never_flat(bars: Bars, hours: str) -> None:
    if trading_seconds(hours) is not None and in_trading_hours(bars.second_of_day, hours).all():
        logger.warning(
            "Every bar opens within experience.trading_hours (%s), so nothing closes a position and it is held "
            "overnight. To be flat overnight, end the hours at the open of the day's last bar.",
            hours,
        )


def given_positions(source: Any, bars: Bars, config: Config) -> Positions:
    """Stamps are read as they were for the bars, unless the config says otherwise."""
    if isinstance(source, Positions):
        return source
    stated = config.data.model_dump(exclude_defaults=True)
    return load_positions(source, bars, timezone=stated.get("positions_timezone"), stamp=stated.get("positions_stamp"))


def in_int32(request: np.ndarray) -> np.ndarray:
    """Requests of any integer type. One that is far too large stays too large, where a cast would wrap it."""
    kind, limit = np.iinfo(request.dtype), 2 * MAX_CONTRACTS
    narrow = np.empty(request.shape, np.int32)
    return request.clip(max(kind.min, -limit), min(kind.max, limit), out=narrow, casting="unsafe")


def _could_wrap(instrument: Instrument, contracts: int, move: int) -> bool:
    # The worst bar rolls, reverses at a limit price beyond a gap, and is liquidated.
    ticks = contracts * (4 * move + 5 * instrument.slippage_ticks + 4)
    return ticks >= 2**31 or ticks * instrument.tick_value + 5 * contracts * instrument.commission > MAX_BAR_USD


def check_exact(steps: Bar, instrument: Instrument, contracts: int, equity_usd: float) -> None:
    """Refuses a job whose largest position or equity could have wrapped the money's limbs."""
    if contracts > MAX_CONTRACTS:
        raise InputError(
            f"A position passes {MAX_CONTRACTS:,} contracts, the limit. Give positions in contracts, not dollars, "
            "or cap them with experience.max_position."
        )
    moves = (np.subtract(steps.open, steps.previous_close), np.subtract(steps.close, steps.open))
    largest_move = max(max(int(move.max()), -int(move.min())) for move in moves)
    if _could_wrap(instrument, contracts, largest_move):
        raise InputError(
            f"With {contracts:,} contracts and moves of up to {largest_move:,} ticks, one bar could pass the limit of "
            f"${MAX_BAR_USD:,} up to which money is exact. Trade fewer contracts, or check the prices and costs."
        )
    if equity_usd > MAX_EQUITY_USD:
        raise InputError(
            f"Equity passes ±${MAX_EQUITY_USD:,}, the limit up to which money is exact. "
            "Lower experience.initial_capital or the positions."
        )
