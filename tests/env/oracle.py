"""The trading rule a second time, in plain Python and exact fractions. It shares no code with the package."""

from dataclasses import dataclass
from fractions import Fraction
from math import floor, inf
from types import SimpleNamespace

MARKET, LIMIT, IOC = range(3)


def sign(number):
    return (number > 0) - (number < 0)


def exact(settings):
    """Each float as the decimal that was typed."""
    return SimpleNamespace(**{k: Fraction(repr(v)) if isinstance(v, float) else v for k, v in settings.items()})


@dataclass
class Episode:
    value: Fraction
    cash: Fraction
    max_equity: Fraction
    position: int = 0
    hold_time: int = 0
    best_price: int = 0
    trade_count: int = 0
    win_rate: Fraction = 0
    mean_gain: Fraction = 0
    mean_loss: Fraction = 0
    session_pnl: Fraction = 0
    halted: bool = False
    loss_streak: int = 0
    cooldown: int = 0


def kelly_cap(e, s):
    p, gain, loss = e.win_rate, e.mean_gain, e.mean_loss
    if not s.kelly_fraction or e.trade_count < max(s.kelly_min_trades, 1):
        return inf
    if gain <= loss:
        return 1
    return max(1, floor(s.kelly_fraction * p * (1 - p) * (gain - loss) * e.cash / (gain * loss))) if loss else inf


def sized(e, s, request, level, size_cap):
    if request == e.position:
        return request
    margin = s.margin_pct * level * s.tick_value
    cap = min(s.max_position, size_cap, floor(e.value / margin) if margin else inf, kelly_cap(e, s))
    return sign(request) * min(abs(request), cap) if e.value > 0 else 0


def forced_by(e, s, last, size_cap):
    """Every cause of a forced exit that applies."""
    is_free = not 0 < e.hold_time < s.min_hold_bars
    giveback, distance = sign(e.position) * (e.best_price - last.close), s.trailing_stop_base_dist
    causes = {
        "halt": e.halted,
        "hours": size_cap == 0,
        "cooldown": is_free and e.cooldown > 0,
        "stop": is_free and distance > 0 and giveback > distance * last.level,
    }
    return {cause for cause, applies in causes.items() if applies}


def is_breached(e, s):
    by_share = s.capital_floor > 0 and e.max_equity > 0 and e.value < s.capital_floor * e.max_equity
    return by_share or (s.max_drawdown_usd > 0 and e.value < e.max_equity - s.max_drawdown_usd)


def fill_price(s, d, order_type, urgency, last, bar):
    market, limit = bar.open + d * s.slippage_ticks, last.close - d * (2 - urgency)
    if order_type == IOC:
        return market if d * (bar.open - last.close) <= urgency else None
    if order_type == LIMIT and d > 0:
        return min(limit, market) if bar.low < limit else None
    if order_type == LIMIT:
        return max(limit, market) if bar.high > limit else None
    return market


def keep_books(e, s, closed, change, starts_day):
    for trade in closed:
        r = trade.pnl / trade.contracts
        e.trade_count += 1
        weight = max(Fraction(1, e.trade_count), Fraction(1, 100))
        e.win_rate += weight * ((r > 0) - e.win_rate)
        e.mean_gain += weight * (max(r, 0) - e.mean_gain)
        e.mean_loss += weight * (max(-r, 0) - e.mean_loss)
        e.loss_streak = 0 if r > 0 else e.loss_streak + 1
    e.cooldown = max(e.cooldown - 1, 0)
    if s.cooldown_bars and 0 < s.loss_streak_limit <= e.loss_streak:
        e.cooldown, e.loss_streak = s.cooldown_bars, 0
    if starts_day:
        e.session_pnl, e.halted = 0, False
    e.session_pnl += change
    e.halted |= s.session_loss_limit > 0 and e.session_pnl <= -s.session_loss_limit * (e.value - e.session_pnl)
    e.halted |= s.daily_loss_usd > 0 and e.session_pnl <= -s.daily_loss_usd


class AccountHistory:
    """Runs on construction. `orders[t]` is (request, order type, urgency), sent at the close of `bars[t]`."""

    def __init__(self, settings, bars, orders):
        s = self.settings = exact(settings)
        self.episode = Episode(*[Fraction(s.initial_capital)] * 3)
        self.equity, self.positions, self.rewards = [self.episode.value], [0], []
        self.trades, self.breaches, self.is_trapped = [], 0, False
        for self.t in range(1, len(bars)):
            self.step(bars[self.t - 1], bars[self.t], *orders[self.t - 1], is_last=self.t == len(bars) - 1)

    def step(self, last, bar, request, order_type, urgency, is_last):
        e, s, before, n_trades = self.episode, self.settings, self.episode.value, len(self.trades)
        size_cap = s.max_position if bar.in_hours else 0
        stops = s.on_breach == "stop" or (s.on_breach == "auto" and s.max_drawdown_usd > 0)
        target = 0 if self.breaches and stops else sized(e, s, request, last.level, size_cap)
        if 0 < e.hold_time < s.min_hold_bars and sign(target) != sign(e.position):
            target = e.position
        causes = forced_by(e, s, last, size_cap)

        e.value += e.position * (bar.open - last.close) * s.tick_value
        if bar.is_roll and e.position:
            self.pay(2 * abs(e.position), 2 * abs(e.position) * s.slippage_ticks)
        if breached := self.is_trapped or is_breached(e, s):
            causes.add("floor")
        if causes:
            target, order_type = 0, MARKET
        price = fill_price(s, sign(target - e.position), order_type, urgency, last, bar)
        if target != e.position and price is not None and bar.traded:
            self.move_to(target, price, bar.open, causes)

        e.value += e.position * (bar.close - bar.open) * s.tick_value
        e.hold_time = e.hold_time + 1 if e.position else 0
        e.best_price = max(e.best_price, bar.close) if e.position > 0 else min(e.best_price, bar.close)
        e.max_equity = max(e.max_equity, e.value)
        breached |= is_breached(e, s)
        self.is_trapped = breached and e.position != 0 and not bar.traded and not is_last
        breached &= not self.is_trapped
        if breached or is_last:
            price = bar.close - sign(e.position) * s.slippage_ticks
            self.move_to(0, price, bar.close, {"floor" if breached else "end"})
            self.episode, self.breaches = Episode(e.value, e.value, e.value), self.breaches + breached
        else:
            keep_books(e, s, self.trades[n_trades:], e.value - before, bar.starts_day)
        self.rewards.append(self.reward(self.trades[n_trades:], e.value - before))
        self.equity.append(e.value)
        self.positions.append(e.position)

    def move_to(self, target, price, mark, causes):
        e = self.episode
        if e.position and sign(target) != sign(e.position):
            self.pay(abs(e.position), e.position * (mark - price))
            ending = {"exit_bar": self.t, "exit_price": price, "bars_held": e.hold_time, "causes": causes}
            self.trades.append(SimpleNamespace(**self.open, **ending, pnl=e.value - e.cash, contracts=abs(e.position)))
            e.position, e.hold_time, e.cash = 0, 0, e.value
        if target and not e.position:
            e.best_price = price
            self.open = {
                "entry_bar": self.t,
                "entry_price": price,
                "side": sign(target),
                "sides": 0,
                "slipped_ticks": 0,
            }
        if target != e.position:
            self.pay(abs(target - e.position), (target - e.position) * (price - mark))
            e.position = target

    def pay(self, sides, ticks_lost):
        self.episode.value -= sides * self.settings.commission + ticks_lost * self.settings.tick_value
        self.open["sides"] += sides
        self.open["slipped_ticks"] += max(ticks_lost, 0)

    def reward(self, closed, change):
        scaled = sum(self.scale(trade) * trade.pnl for trade in closed)
        return scaled if self.settings.reward == "trade" else change + scaled - sum(trade.pnl for trade in closed)

    def scale(self, trade):
        s = self.settings
        if not s.min_hold_bars or (trade.pnl < 0 and s.hold_scale == "gains"):
            return 1
        return min(max(Fraction(trade.bars_held, s.min_hold_bars), Fraction(1, 10)), 1)
