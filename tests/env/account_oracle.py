"""An account of many instruments in plain Python and exact decimals, from the raw frames. It shares no code."""

import bisect
import math
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction

import pandas as pd

UNITS = 10_000
DAY = 86_400  # times are in seconds
MARGIN_TIE = 1 - Fraction(1, 2**22)


def exact(number):
    return Decimal(repr(float(number)))


def to_units(amount):
    return math.floor(amount * UNITS + Decimal("0.5"))


def seconds(stamps):
    return (pd.to_datetime(stamps, utc=True) - pd.Timestamp(0, tz="UTC")) // pd.Timedelta(seconds=1)


def sign(number):
    return (number > 0) - (number < 0)


@dataclass
class Market:
    """One instrument, and the account's position in it."""

    spec: dict
    bars: dict  # by time
    rates: list  # of (when it is known, dollars)
    rate: float = math.nan
    close: int | None = None
    bar: dict | None = None  # the latest
    position: int = 0
    bars_held: int = 0
    owes_exit: bool = False
    squared_moves: list = field(default_factory=list)
    fast_sums: tuple = (0.0, 0.0)
    slow_sums: tuple = (0.0, 0.0)

    def __post_init__(self):
        self.last_time = max(self.bars)
        self.first_close = exact(self.bars[min(self.bars)]["close"])
        self.multiplier = exact(self.spec["multiplier"])
        spread = exact(self.spec["half_spread"]) * self.multiplier
        self.cost = to_units(exact(self.spec["commission"])) + to_units(spread)

    def price(self, points):
        return to_units((exact(points) - self.first_close) * self.multiplier)

    def learn_rate(self, now):
        known = bisect.bisect_right(self.rates, (now, math.inf))
        self.rate = 1.0 if self.spec["currency"] == "USD" else self.rates[known - 1][1] if known else math.nan

    def dollars(self, amount):
        """The product is a float64, and a tie goes to the even unit."""
        return round(amount * self.rate) if amount else 0

    def learn_move(self, move):
        def with_sample(sums, sample, span):
            decay = 1 - 2 / (span + 1)
            return sums[0] * decay + sample, sums[1] * decay + 1

        self.squared_moves.append(move**2)
        self.fast_sums = with_sample(self.fast_sums, move**2, 35)
        if len(self.squared_moves) >= 20:
            self.slow_sums = with_sample(self.slow_sums, math.sqrt(self.fast_sums[0] / self.fast_sums[1]), 2500)

    def margin(self, daily_moves):
        """Of one contract, in units of a dollar. Without a `margin_pct`, it is right for daily bars only."""
        if self.bar is None:
            return 0
        if not pd.isna(share := self.spec.get("margin_pct")):
            notional = abs(exact(self.bar["unadjusted_close"])) * self.multiplier
            return float(exact(share) * notional * UNITS) * self.rate
        if len(self.squared_moves) < 20:
            move = math.sqrt(sum(self.squared_moves) / max(len(self.squared_moves), 1))
        else:
            move = 0.7 * math.sqrt(self.fast_sums[0] / self.fast_sums[1]) + 0.3 * self.slow_sums[0] / self.slow_sums[1]
        return daily_moves * move * self.rate


def read_markets(bars, instruments, fx):
    markets = []
    for spec in instruments.sort_values("symbol").to_dict("records"):
        own = bars[bars["symbol"] == spec["symbol"]].to_dict("records")
        rates = fx[fx["currency"] == spec["currency"]].dropna()
        known = sorted(zip(seconds(rates["date"]) + DAY, rates["usd"], strict=True))
        markets.append(Market(spec, {bar["time"]: bar for bar in own}, known))
    return markets


def placed_orders(markets, wanted, time, equity, experience, daily_moves):
    """The requests at the close of the row at `time`, after the position cap and the margin."""
    cap = math.inf if experience.max_position == "none" else experience.max_position
    wanted = [
        max(-cap, min(cap, each)) * (time < market.last_time) for market, each in zip(markets, wanted, strict=True)
    ]
    if wanted == [market.position for market in markets]:
        return wanted
    if equity <= 0:
        return [0] * len(markets)
    pairs = zip(markets, wanted, strict=True)
    needed = MARGIN_TIE * Fraction(math.fsum(abs(each) * market.margin(daily_moves) for market, each in pairs if each))
    return wanted if needed <= equity else [int(each * equity / needed) for each in wanted]


def trade(bars, instruments, fx, requests, experience, daily_moves=4, bar_length=DAY):
    """A list for each row, by name: `position`, `traded`, `pnl` and `costs`, and the rows of breaches and halts."""
    stamp = "date" if "date" in bars else "timestamp"
    bars = bars.assign(time=seconds(bars[stamp])).drop(columns=stamp)
    markets = read_markets(bars, instruments, fx)
    times = sorted(set(bars["time"]))
    acts_at_once = bar_length < DAY or (len(markets) == 1 and "open" in bars)

    def is_under_floor(value):
        past_drawdown = experience.max_drawdown_usd and peak - value > exact(experience.max_drawdown_usd) * UNITS
        return past_drawdown or (
            experience.capital_floor and peak > 0 and value < exact(experience.capital_floor) * peak
        )

    def is_day_lost(loss):
        past_dollars = experience.daily_loss_usd and loss >= exact(experience.daily_loss_usd) * UNITS
        share = exact(experience.session_loss_limit)
        return past_dollars or (share and loss >= share * day_opening)

    equity = peak = day_opening = to_units(exact(experience.initial_capital))
    is_halted = is_closing = is_stopped = False
    orders = [0] * len(markets)
    history = {name: [] for name in ("position", "traded", "pnl", "costs", "breaches", "halts")}
    for row, time in enumerate(times):
        was_closing = is_closing
        gains, traded, positions = [0] * len(markets), [0] * len(markets), [market.position for market in markets]
        trading = [(i, market, market.bars[time]) for i, market in enumerate(markets) if time in market.bars]

        def row_pnl(gains=gains, traded=traded):
            each = zip(markets, gains, traded, strict=True)
            return [market.dollars(gain - count * market.cost) for market, gain, count in each]

        for market in markets:
            market.learn_rate(time + bar_length)
        for i, market, bar in trading:
            if market.position:
                gains[i] = market.position * (market.price(bar.get("open", bar["close"])) - market.close)
                traded[i] = 2 * abs(market.position) * (bar["contract"] != market.bar["contract"])
        is_closing = is_closing or (acts_at_once and is_under_floor(equity + sum(row_pnl())))

        for i, market, bar in trading:
            target = orders[i]
            if 0 < market.bars_held < experience.min_hold_bars and sign(target) != sign(market.position):
                target = market.position
            if is_closing or market.owes_exit:
                target = 0
            if bar.get("volume") == 0:
                target = market.position
            close = market.price(bar["close"])
            gains[i] += target * (close - market.price(bar["open"])) if "open" in bar else 0
            traded[i] += abs(target - market.position)
            market.bars_held = abs(sign(target)) + market.bars_held * (sign(target) == sign(market.position))
            if market.close is not None:
                market.learn_move(close - market.close)
            market.position, market.close, market.bar, market.owes_exit = target, close, bar, False
            positions[i] = target

        if acts_at_once:
            peak = max(peak, marked := equity + sum(row_pnl()))
            is_closing = is_closing or is_under_floor(marked)
        for i, market, bar in trading:
            if time == market.last_time or (acts_at_once and is_closing and bar.get("volume") != 0):
                traded[i] += abs(market.position)
                market.position = market.bars_held = 0
        if row and time // DAY != times[row - 1] // DAY:
            day_opening, is_halted = equity, False
        pnl = row_pnl()
        equity += sum(pnl)
        if not acts_at_once:
            peak = max(peak, equity)
            is_closing = is_closing or is_under_floor(equity)

        if is_closing and not was_closing:
            history["breaches"].append(row)
        if not is_halted and is_day_lost(day_opening - equity):
            history["halts"].append(row)
            is_halted = True
        for market in markets:
            market.owes_exit = is_halted or (market.owes_exit and market.bar is not None)
        if is_closing and not any(market.position for market in markets):
            peak = day_opening = equity
            is_halted = is_closing = False
            is_stopped = experience.on_breach == "stop" or (
                experience.on_breach == "auto" and experience.max_drawdown_usd
            )
            for market in markets:
                market.owes_exit = False

        wanted = [0] * len(markets) if is_stopped else requests[row]
        orders = placed_orders(markets, wanted, time, equity, experience, daily_moves)
        history["position"].append(positions)
        history["traded"].append(traded)
        history["pnl"].append(pnl)
        history["costs"].append([market.dollars(n * market.cost) for market, n in zip(markets, traded, strict=True)])
    return history
