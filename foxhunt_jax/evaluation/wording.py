"""Figures as people read them, the same in the terminal, the notebook and the report."""

import math
from collections.abc import Callable
from functools import partial

UNDEFINED = "undefined"


def number(value: float | None, pattern: str = ",.2f") -> str:
    return UNDEFINED if value is None or not math.isfinite(value) else format(value, pattern).replace("-", "−")


def dollars(value: float | None) -> str:
    text = number(value, "z,.0f" if value and abs(value) >= 1000 else "z,.2f")
    return text if text == UNDEFINED else f"${text}".replace("$−", "−$")


def count(value: float | None) -> str:
    """A mean over seeds need not be whole."""
    return number(value, ",.1f").removesuffix(".0")


def counted(value: float, noun: str) -> str:
    return f"{count(value)} {noun}{'' if value == 1 else 's'}"


percent = partial(number, pattern=".1%")

HEADLINES = {"edge": "Edge", "no_edge": "No edge", None: "No verdict: in sample"}
LABELS: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "total_pnl_usd": ("Net P&L", dollars),
    "sharpe": ("Sharpe ratio", number),
    "max_drawdown": ("Deepest drawdown", percent),
    "n_trades": ("Trades", count),
    "trading_days": ("Trading days", count),
    "floor_breaches": ("Floor breaches", count),
    "gross_pnl_usd": ("Gross P&L", dollars),
    "commission_usd": ("Commission", dollars),
    "slippage_usd": ("Slippage", dollars),
    "sortino": ("Sortino ratio", number),
    "max_drawdown_usd": ("Deepest drawdown, dollars", dollars),
    "longest_drawdown_days": ("Longest drawdown, days", count),
    "profit_factor": ("Profit factor", number),
    "win_rate": ("Winning trades", percent),
    "exposure": ("Bars with a position", percent),
    "turnover": ("Contracts traded a day", count),
    "bars_per_trade": ("Bars per trade", count),
}
KEY_FIGURES = tuple(LABELS)[:6]


def labelled(figures: dict, names: tuple[str, ...] = tuple(LABELS)) -> dict[str, str]:
    return {LABELS[name][0]: LABELS[name][1](figures[name]) for name in names}
