"""What a backtest gives back."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd

from foxhunt_jax.config import Config
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.orders import Order
from foxhunt_jax.env.step import Outcome
from foxhunt_jax.evaluation import statistics, wording
from foxhunt_jax.evaluation.terms import Terms
from foxhunt_jax.market.bars import Bars

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from foxhunt_jax.evaluation.study import Entrants, Study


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
    column: str | None = None  # the name of the user's positions; None for a policy's
    first: int = 0  # the bar at which those begin

    @cached_property
    def judged(self) -> "Backtest":
        """From the first row of the positions on. The flat bars before it are no choice of the strategy's."""
        first = min(self.first, len(self.bars) - 2)
        if not first:
            return self
        orders, steps, outcomes = jax.tree.map(lambda leaf: leaf[first:], (self.orders, self.steps, self.outcomes))
        equity = self.equity.iloc[first:]
        return replace(
            self, bars=self.bars[first:], orders=orders, steps=steps, outcomes=outcomes, equity=equity, first=0
        )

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
        # Counted where trades open, from the positions alone. The log is made from where the rule says that they close.
        side = np.sign(self.outcomes.position)
        opened = int(np.count_nonzero((side != 0) & (side != np.sign(self.equity["position"].to_numpy()[:-1]))))
        return {
            "total_pnl_usd": round(float(equity[-1] - equity[0]), 4),
            "n_trades": opened,
            "floor_breaches": int(self.outcomes.breached.sum()),
            "n_eval_trades_dropped": opened - len(self.trades),
            "sharpe": float(statistics.sharpe(self.judged.daily_returns, self.config.eval.min_days)),
            "max_drawdown": statistics.max_drawdown(equity),
            "backend": self.terms.backend,
        }

    @cached_property
    def study(self) -> "Study":
        """The full statistics, the verdict and the report, which cost thousands of backtests more."""
        from foxhunt_jax.evaluation.study import Segment, Study

        config = self.config.override({"instrument": self.terms.instrument.model_dump()})
        return Study([Segment(0, 0, self)], config.model_copy(update={"experience": self.terms.experience}))

    def save(self, out: str | Path, contest: "Entrants | None" = None) -> None:
        """From then on, its verdict counts the strategies that the folder has seen as trials."""
        vars(self)["study"] = self.study.save(out, contest)

    def plot(self) -> "Figure":
        return self.study.plot()

    def __repr__(self) -> str:
        return wording.as_table(self.summary).to_string(header=False)

    def _repr_html_(self) -> str:
        return wording.as_table(self.summary).to_html(header=False)
