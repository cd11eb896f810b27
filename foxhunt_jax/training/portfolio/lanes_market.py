"""A panel's training rows as one series for the lanes: the instruments end to end, each in its own volatilities."""

from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.agents.agent import MarketData
from foxhunt_jax.env.config import ExperienceConfig
from foxhunt_jax.env.market import ANY_SIZE, Bar
from foxhunt_jax.env.rules import Rules, make_rules
from foxhunt_jax.errors import InputError
from foxhunt_jax.features.panel.volatility import LARGEST_MOVE, bar_volatility
from foxhunt_jax.market.instrument import costless_instrument
from foxhunt_jax.policy.lanes import PooledForecast
from foxhunt_jax.policy.portfolio import Observations
from foxhunt_jax.policy.sizing.sizer import is_delayed

VOLATILITY_TICKS = 10_000  # a forecast is a few hundredths of a volatility, and must not round to nothing
LARGEST_COST = 1  # volatility, where the `cost` feature stops too

# One contract moves by $100 in a usual bar. It has no costs of its own, since each bar brings them.
RISK_UNIT = costless_instrument("RISK", tick_value=0.01)


class Decisions(NamedTuple):
    """The closes at which the lanes decide, one instrument after another. Arrays are `[decisions]`."""

    row: NDArray[np.intp]
    instrument: NDArray[np.intp]
    move: NDArray[np.float64]  # in volatilities, from the order's fill to the next order's
    cost: NDArray[np.float64]  # in volatilities
    can_buy: NDArray[np.bool_]  # in the bar of the fill
    can_sell: NDArray[np.bool_]
    is_roll: NDArray[np.bool_]

    def series_ends(self, instruments: int) -> NDArray[np.int32]:
        """The last decision of each instrument. One that has none ends where the one before it does."""
        return np.bincount(self.instrument, minlength=instruments).cumsum().astype(np.int32) - 1

    def features_in(self, seen: Observations) -> NDArray[np.float32]:
        return seen.features.values[self.row, self.instrument]


def lane_rules(experience: ExperienceConfig) -> Rules:
    """One contract for each exposure level, and no limits: those belong to the account that the instruments share."""
    unlimited = ExperienceConfig(
        initial_capital=100_000_000,
        max_position=experience.exposure_levels // 2,
        order_types=("market",),
        exposure_levels=experience.exposure_levels,
        min_hold_bars=0,
        trailing_stop_base_dist=0,
        capital_floor=0,
        kelly_fraction=0,
        session_loss_limit=0,
        loss_streak_limit=0,
    )
    return make_rules(RISK_UNIT, unlimited)


def decisions_in(seen: Observations, rows: range, rollout_bars: int) -> Decisions:
    """Reads no row past `rows`. An instrument with too few decisions for one rollout is left out."""
    volatility = bar_volatility(seen.panel[: rows.stop])
    by_instrument = [_of_instrument(seen, rows, index, column) for index, column in enumerate(volatility.T)]
    long_enough = [each for each in by_instrument if len(each.row) > rollout_bars]
    if not long_enough:
        raise InputError(
            f"No instrument has the {rollout_bars + 1} training bars after its warm-up that a rollout needs. "
            "Give earlier bars, begin the evaluation later, or lower learner.rollout_bars."
        )
    return Decisions(*map(np.concatenate, zip(*long_enough, strict=True)))


def _of_instrument(seen: Observations, rows: range, index: int, volatility: NDArray[np.float64]) -> Decisions:
    """Its holidays are skipped, and so are its last closes, whose orders would still be held past the rows."""
    panel = seen.panel
    bars = np.flatnonzero(panel.has_bar[: rows.stop, index])
    fill_bars = np.searchsorted(bars, bars + is_delayed(panel)[index], side="right")
    fills = bars[fill_bars[fill_bars < len(bars)]]
    closes = bars[: max(len(fills) - 1, 0)]

    is_kept = (closes >= rows.start) & seen.risk.is_live[closes, index]
    row = closes[is_kept]
    fill = fills[:-1][is_kept]
    move = np.diff(panel.open[fills, index])[is_kept] / volatility[row]
    return Decisions(
        row=row,
        instrument=np.full(len(row), index),
        move=move.clip(-LARGEST_MOVE, LARGEST_MOVE),
        cost=np.minimum(panel.cost_units[index] / volatility[row], LARGEST_COST),
        can_buy=panel.can_buy[fill, index],
        can_sell=panel.can_sell[fill, index],
        is_roll=panel.is_roll[fill, index],
    )


def lane_market(
    seen: Observations, decisions: Decisions, forecast: PooledForecast, forecast_weight: float
) -> MarketData:
    """It is padded to the panel's live bars, so that every fold has the same shapes.

    The forecast is blended into the prices themselves. The normaliser then follows the rewards that the learner gets,
    where a day's realised move would set a scale some thirty times too wide.
    """
    features = decisions.features_in(seen)
    expected = features @ forecast.move
    move = forecast_weight * expected + (1 - forecast_weight) * decisions.move
    market = MarketData(
        inputs=forecast.network_inputs(features),
        steps=_steps(decisions, np.rint(VOLATILITY_TICKS * move).astype(np.int32)),
        expected=VOLATILITY_TICKS * np.column_stack([expected, np.ones_like(expected)]),
        costs=(VOLATILITY_TICKS * RISK_UNIT.tick_value * decisions.cost).astype(np.float32),
    )
    padding = int(np.count_nonzero(seen.risk.is_live & seen.panel.has_bar)) - len(move)
    return jax.tree.map(lambda field: np.pad(field, [(0, padding)] + [(0, 0)] * (field.ndim - 1)), market)


def _steps(decisions: Decisions, move_ticks: NDArray[np.int32]) -> Bar:
    """A step runs from one fill to the next, so an order is paid at once for the move that it decides.

    Each starts from a price of 0. Only stops and margin read a price's level, and the lanes have neither.
    """
    zero = np.zeros_like(move_ticks)
    never = np.zeros(len(move_ticks), bool)
    return Bar(
        previous_close=zero,
        level=zero,
        open=zero,
        high=np.maximum(move_ticks, 0),
        low=np.minimum(move_ticks, 0),
        close=move_ticks,
        size_cap=zero + ANY_SIZE,
        max_buy=decisions.can_buy * ANY_SIZE,
        max_sell=decisions.can_sell * ANY_SIZE,
        is_roll=decisions.is_roll,
        starts_day=never,
        is_last=never,
    )
