"""State files of earlier formats, brought to the present one."""

from typing import Any

from foxhunt_jax.data.liquidity import Tape
from foxhunt_jax.deploy.jumps import Jumps
from foxhunt_jax.deploy.quotes import Quote
from foxhunt_jax.deploy.seen import seen_of
from foxhunt_jax.env.market import ANY_SIZE

_FORMAT_1_INSTRUMENT = [
    *("symbol", "multiplier", "tick_size", "margin_pct", "commission", "slippage_ticks", "timezone", "day_start"),
]
_FORMAT_1_EXPERIENCE = [
    *("initial_capital", "max_position", "exposure_levels", "min_hold_bars", "hold_mask", "trailing_stop_base_dist"),
    *("capital_floor", "kelly_fraction", "kelly_min_trades", "session_loss_limit", "loss_streak_limit"),
    *("cooldown_bars", "reward", "hold_scale", "on_breach", "daily_loss_usd", "max_drawdown_usd", "trading_hours"),
]


def format_1_terms(terms: dict[str, Any]) -> list[list[Any]]:
    """What format 1 may have hashed beside the weights. A live account no longer reads `on_breach`, so either does."""
    instrument = {key: terms["instrument"][key] for key in _FORMAT_1_INSTRUMENT}
    experiences = [terms["experience"] | {"on_breach": on_breach} for on_breach in ("restart", "stop")]
    return [
        [instrument, {key: each[key] for key in _FORMAT_1_EXPERIENCE}, terms["warmup_bars"]] for each in experiences
    ]


def from_format_1(body: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew no bar before the last, so the checks that need earlier bars begin with the next."""
    books = body["books"] | {"bar.max_buy": int(ANY_SIZE), "bar.max_sell": int(ANY_SIZE), "reason": 0, "missed_exit": 0}
    for ledger in ("before", "ledger"):
        books[f"{ledger}.is_trapped"] = False
        books[f"{ledger}.stopped"] = books[f"{ledger}.breaches"] > 0
    last = body["last"]
    traded = [Quote(*quote) for quote in body["chain"]["latest"] if quote[1] == last["contract"]]
    catch_up = {
        "start": _part(books, "before."),
        "order": _part(books, "order.")
        | {"request": books["before.portfolio.account.position"] + books["fill.contracts"]},
        "bars": {name: [value] for name, value in _part(books, "bar.").items()},
        "shifts": [last["shift"]],
        "report": [None, None, None],
        "unliquidated": None,
        "confirmed": None,
        "unconfirmed": {},
    }
    plan = body["plan"] | {"override": ""}
    if books["ledger.stopped"]:
        plan["override"] = "liquidated"
        plan["choice"] = plan["choice"] | {"permitted.request": 0, "permitted.order_type": 0}
    return body | {
        "books": books,
        "plan": plan,
        "catch_up": catch_up,
        "chain": body["chain"] | {"adjustment": 0},
        "is_simulated": True,  # until the broker next reports
        "tape": Tape(has_volume=body["memory"]["volume"][0] > 0)._asdict(),
        "seen": seen_of(traded, ()).tolist(),
        "jumps": Jumps(),
    }


def _part(listed: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in listed.items() if name.startswith(prefix)}
