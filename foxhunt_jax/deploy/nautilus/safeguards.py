"""When trading halts, how far away the protective stop rests, and which accounts may be traded."""

import enum
import math
import re
from dataclasses import dataclass

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.clock import DAY, MINUTE, SECOND
from foxhunt_jax.training.run import Run

# NautilusTrader's sandbox, a backtest's venue that is named SIM, and the paper accounts of Interactive Brokers.
PAPER_ACCOUNT = re.compile(r".+-SANDBOX-\d+|SIM-\d+|IB-D[UF][A-Z]?\d+")

STOP_DAILY_MOVES = 3
STOP_BAR_MOVES = 10


@dataclass(frozen=True)
class Safeguards:
    """The limits past which a `PolicyStrategy` halts. They come on top of the run's own risk limits."""

    stale_seconds: float | None = None
    """How late a bar may be. By default it is 10 minutes, and for a portfolio 4 days. `math.inf` turns it off."""
    max_orders: int = 10
    """The orders that may be sent or refused in one contract during one bar."""
    max_rejections: int = 3
    """The halt comes at this many rejected orders with no fill between them."""
    equity_tolerance: float = 0.05
    """The share by which the venue's equity may differ from the books at a start."""
    stop_scale: float = 1.0
    """Multiplies the protective stop's distance, which is 3 usual moves of a day, or 10 of a bar if that is more."""
    closes_on_halt: bool = True
    """If false, only a breached limit closes the positions. They keep their stops."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "closes_on_halt" and value is not None and not value > 0:
                raise InputError(f"The safeguard {name} is {value}. Give a number above 0.")
        if math.isinf(self.stop_scale):
            raise InputError("The protective stop cannot be turned off. Give a finite stop_scale.")

    def patience(self, is_portfolio: bool) -> float:
        """In nanoseconds. A portfolio has no one calendar, so its default outlasts a long weekend."""
        if self.stale_seconds is not None:
            return self.stale_seconds * SECOND
        return 4 * DAY if is_portfolio else 10 * MINUTE

    def stop_distance(self, usual_move: float, step: int) -> float:
        """In the units of `usual_move`, which is that of one bar of `step` nanoseconds."""
        bar_moves = max(STOP_DAILY_MOVES * math.sqrt(DAY / step), STOP_BAR_MOVES)
        return self.stop_scale * bar_moves * usual_move


class Cause(enum.StrEnum):
    """Of a halt."""

    STALE_FEED = "stale feed"
    BAD_BAR = "bad bar"
    POSITION = "unexplained position"
    EQUITY = "unexplained equity"
    ORDERS = "too many orders"
    REJECTIONS = "rejected orders"
    BREACH = "breached limit"
    STOP_FILE = "stop file"
    ERROR = "error"

    def closes_positions(self, safeguards: Safeguards) -> bool:
        """While the state of the account is itself in doubt, a further order could make it worse."""
        is_in_doubt = self in (Cause.POSITION, Cause.EQUITY, Cause.ORDERS)
        return self == Cause.BREACH or (safeguards.closes_on_halt and not is_in_doubt)

    def effect(self, safeguards: Safeguards) -> str:
        """What becomes of the positions. The orders that the venue dropped or rejected may have been their stops."""
        if self.closes_positions(safeguards):
            return "Positions are being closed."
        if self in (Cause.ORDERS, Cause.REJECTIONS):
            return "Positions stay open, and may have no stops. Check at the venue now."
        return "Positions stay open, under their stops."


class HaltError(Exception):
    """Raised wherever a safeguard trips. The strategy catches it, and halts."""

    def __init__(self, cause: Cause, what_happened: str) -> None:
        super().__init__(f"Halted ({cause}): {what_happened}")
        self.cause = cause


def refused_bar(error: InputError) -> HaltError:
    """The policy's message goes on to name options of `predict`, which a strategy does not have."""
    what_happened, *_ = str(error).split(". ")
    return HaltError(Cause.BAD_BAR, what_happened.removesuffix(".") + ".")


def check_may_trade(run: Run, account: str, trade_without_edge: bool) -> None:
    if trade_without_edge or PAPER_ACCOUNT.fullmatch(account) or run.summary["verdict"] == "edge":
        return
    raise InputError(
        f"{run.path} showed no edge out of sample, so it trades only on paper, and {account} is not known to be a "
        "paper account. To trade there all the same, pass trade_without_edge=True."
    )
