"""What a backtest gives back."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from foxhunt_jax.config import Config
from foxhunt_jax.data.bars import Bars
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.orders import Order
from foxhunt_jax.env.step import Outcome
from foxhunt_jax.evaluation import statistics, wording
from foxhunt_jax.evaluation.terms import Terms

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from foxhunt_jax.evaluation.study import Study


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """One continuous account."""

    bars: Bars
    terms: Terms
    orders: Order  # [bars], as requested at each close
    steps: Bar  # [bars - 1]
    outcomes: Outcome  # [bars - 1]
    trades: pd.DataFrame
    equity: pd.DataFrame
    config: Config = field(default_factory=Config)  # for all that the terms do not say

    @property
    def curve(self) -> np.ndarray:
        """Equity at each close, in dollars."""
        return self.equity["equity"].to_numpy()

    @cached_property
    def daily_returns(self) -> np.ndarray:
        return statistics.daily_returns(self.curve[statistics.ends_day(self.bars)], self.curve[0])

    @cached_property
    def summary(self) -> dict[str, Any]:
        equity = self.curve
        closed = np.count_nonzero(self.outcomes.exited.bars_held) + np.count_nonzero(self.outcomes.liquidated.bars_held)
        return {
            "total_pnl_usd": round(float(equity[-1] - equity[0]), 4),
            "n_trades": int(closed),
            "floor_breaches": int(self.outcomes.breached.sum()),
            "n_eval_trades_dropped": int(closed) - len(self.trades),
            "sharpe": float(statistics.sharpe(self.daily_returns, self.config.eval.min_days)),
            "max_drawdown": statistics.max_drawdown(equity),
            "backend": self.terms.backend,
        }

    @cached_property
    def study(self) -> "Study":
        """The full statistics, the verdict and the report, which cost thousands of backtests more."""
        from foxhunt_jax.evaluation.study import Segment, Study

        config = self.config.override({"instrument": self.terms.instrument.model_dump()})
        return Study([Segment(0, 0, self)], config.model_copy(update={"experience": self.terms.experience}))

    def save(self, out: str | Path) -> None:
        self.study.save(out)

    def plot(self) -> "Figure":
        return self.study.plot()

    def __repr__(self) -> str:
        return wording.as_table(self.summary).to_string(header=False)

    def _repr_html_(self) -> str:
        return wording.as_table(self.summary).to_html(header=False)
