"""Each part of DQN switched on or off alone, scored against a rule that knows how the market is made.

python experiments/ablation.py --seeds 5 --plot docs/ablation.png
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

import foxhunt_jax as fx

MARKETS = ("reversion", "faint")
CHANGES = {
    "defaults": [],
    "no double": ["dqn.double=false"],
    "no dueling": ["dqn.dueling=false"],
    "one-step returns": ["dqn.n_step=1"],
    "ε-greedy": ["dqn.noisy=false"],
    "hard target": ["dqn.target_update=hard"],
    "prioritised replay": ["dqn.use_per=true"],
    "prioritised, no staleness": ["dqn.use_per=true", "dqn.staleness_decay=1"],
    "no cooldown": ["dqn.cooldown_span=0"],
    "no limit handicap": ["dqn.limit_handicap=0"],
    "count bonus": ["dqn.count_bonus=0.1"],
    "IQN": ["dqn.iqn=true"],
    "IQN, CVaR of the worst half": ["dqn.iqn=true", "dqn.cvar=0.5"],
    "IQL": ["dqn.iql=true"],
    "ensemble": ["dqn.ensemble=true"],
}
# Under the Kelly cap a run of bad luck shrinks one account and not another, which would swamp most differences here.
COMMON = ["train.agent=dqn", "train.folds=1", "train.checkpoints=1", "experience.kelly_fraction=0"]


def score(market: str, seed: int, settings: list[str]) -> dict[str, float]:
    frame, reference = fx.named_market(market, seed)
    bars = fx.load_bars(frame, "ES", feature_columns=["signal", "decoy"])
    config = fx.Config.load("default", settings)
    with tempfile.TemporaryDirectory() as folder:
        summary = fx.train(bars, config, out=Path(folder) / "run", progress=False).summary
    first = bars.time.searchsorted(pd.Timestamp(summary["folds"][0]["eval_start"]))
    of_reference = fx.backtest(bars[first:], reference.position.to_numpy()[first:], config).summary
    return {"score": summary["total_pnl_usd"] / of_reference["total_pnl_usd"], "trades": summary["n_trades"]}


def plot(results: pd.DataFrame, path: Path) -> None:
    import matplotlib.pyplot as plt  # only --plot needs it

    figure, axes = plt.subplots(1, len(MARKETS), figsize=(9, 4.5), sharey=True, layout="constrained")
    for axis, market in zip(axes, MARKETS, strict=True):
        runs = results[results.market == market]
        medians = runs.groupby("change", sort=False).score.median()
        axis.barh(medians.index, medians, color="#b9cde5")
        axis.scatter(runs.score, runs.change, s=12, color="#1f3b5c", zorder=2)
        axis.axvline(medians.iloc[0], color="#1f3b5c", linewidth=0.8)
        axis.set(title=market, xlabel="P&L over the reference's: median, and each seed")
    axes[0].invert_yaxis()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="how many markets of each kind")
    parser.add_argument("--only", nargs="+", choices=CHANGES, default=list(CHANGES))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every run")
    parser.add_argument("--plot", type=Path, help="a PNG to write; needs matplotlib")
    options = parser.parse_args()
    rows = []
    for change in options.only:
        for market in MARKETS:
            for seed in range(options.seeds):
                result = score(market, seed, [*COMMON, *options.set, *CHANGES[change]])
                rows.append({"change": change, "market": market, "seed": seed} | result)
                print(rows[-1], flush=True)
    results = pd.DataFrame(rows)
    print(results.pivot_table(["score", "trades"], "change", "market", "median", sort=False).round(2))
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
