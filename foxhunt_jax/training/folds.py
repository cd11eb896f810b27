"""Which bars each fold trains, validates and evaluates on."""

from typing import NamedTuple

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.training.config import TrainConfig

LEAST_WINDOW = 16  # bars to validate or evaluate on


class Fold(NamedTuple):
    """Ranges of bars, in time order."""

    train: range
    validation: range
    eval: range

    def times(self, bars: Bars) -> dict[str, str]:
        """When the first and the last bar of each range open."""
        edges = {
            f"{name}_{edge}": span[i]
            for name, span in self._asdict().items()
            for edge, i in [("start", 0), ("end", -1)]
            if span
        }
        return {key: bars.time[bar].isoformat() for key, bar in edges.items()}


def make_folds(length: int, first: int, rollout_bars: int, config: TrainConfig) -> list[Fold]:
    """Folds over the bars from `first` to `length`. All their windows but the training ones are of one size.

    No target looks further ahead than a rollout, so that is the gap that follows training and validation.
    """
    if (folds := _lay_out(length, first, rollout_bars, config)) is not None:
        return folds
    enough = max(length, 1)
    while _lay_out(enough, first, rollout_bars, config) is None:
        enough += enough // 50 + 1
    raise InputError(
        f"There are {length:,} bars, too few for {config.folds} folds, which need about {enough:,}. "
        "Give more bars, or lower train.folds or learner.rollout_bars."
    )


def _lay_out(length: int, first: int, gap: int, config: TrainConfig) -> list[Fold] | None:
    window = int(length * config.eval_share) // config.folds
    first_eval = length - config.folds * window
    held_back = int((first_eval - first) * config.validation_share)
    train_bars = first_eval - first - held_back - 2 * gap
    if min(window, held_back) < LEAST_WINDOW or train_bars <= 2 * gap:
        return None

    def fold(start: int) -> Fold:
        validation = range(start - gap - held_back, start - gap)
        end = validation.start - gap
        return Fold(
            range(end - train_bars if config.window == "rolling" else first, end),
            validation,
            range(start, start + window),
        )

    return [fold(start) for start in range(first_eval, length, window)]


def final_fit(folds: list[Fold], config: TrainConfig) -> Fold:
    """Training up to the last bar, with nothing held back."""
    train, end = folds[-1].train, folds[-1].eval.stop
    return Fold(range(end - len(train) if config.window == "rolling" else train.start, end), range(0), range(0))
