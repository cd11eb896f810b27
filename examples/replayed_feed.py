"""Wires a run's policy to a feed and a broker, here a replayed file and a stand-in that fills market orders only.

python examples/replayed_feed.py runs/es es.parquet
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

import foxhunt_jax as fx
from foxhunt_jax.deploy.order import NextOrder

HISTORY_ROWS = 1000


class Broker:
    position: int = 0

    def work(self, order: NextOrder, bar: dict) -> float | None:
        """The price of the fill, if there was one. A real broker would also see to `order.roll_from`."""
        if order.liquidate:  # the policy then stays flat, until someone calls `policy.resume()`
            self.position = 0
        if order.order_type != "market" or not order.quantity:
            return None
        self.position += order.quantity
        return bar["open"]


def bar_of(contract: str | None, bars: list[dict]) -> dict:
    """Among the bars of one time. The exchange writes ESU24 as ESU4."""
    if contract is None or len(bars) == 1:
        return bars[0]
    names = (contract, contract[:-2] + contract[-1])
    return next(bar for bar in bars if bar["symbol"] in names)


def main(run: str, bars: str) -> None:
    rows = pd.read_parquet(bars)
    broker = Broker()
    policy = fx.Policy.start(run, rows[:HISTORY_ROWS], fresh=True)
    with tempfile.TemporaryDirectory() as folder:
        for _, at_one_time in rows[HISTORY_ROWS:].groupby("timestamp"):
            order = policy.order
            finished = at_one_time.to_dict("records")
            # A replayed file has lost nothing, so its gaps are quiet minutes. A live feed must make sure of that.
            if policy.update(finished, allow_gap=True).as_of == order.as_of:
                continue  # only other contracts traded
            fill_price = broker.work(order, bar_of(order.contract, finished))
            policy.correct(broker.position, fill_price)  # with a real broker, add equity=...
            policy.save(Path(folder) / "state.json")  # after a crash, go on with `fx.Policy.load`
    print(f"The broker holds {broker.position}.\n{policy.order}")


if __name__ == "__main__":
    main(*sys.argv[1:])
