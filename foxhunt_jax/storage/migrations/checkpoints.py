"""The keys of earlier releases' checkpoints, renamed to today's. A key is the path of a field in the saved tree.

Releases 0.1.0 and 0.2.0 counted skipped updates in two fields of their own. `optax.apply_if_finite` now counts them.

Up to 0.3.0, a forecast was 16 products of two factors, with a weight for the next bar's gap and one for its body. PPO's
scores shared a term in the square of the exposure, where they now share one in its size.
"""

from collections.abc import Mapping

import numpy as np

from foxhunt_jax.env.actions import branch_slices
from foxhunt_jax.forecast.selection import MOST_TERMS
from foxhunt_jax.forecast.terms import MOST_FACTORS

OLD_SKIPPED = "-optimizer-skipped"
OLD_SKIPPED_IN_A_ROW = "-optimizer-skipped_in_a_row"
FORMER = "former_"
OLD_EXPOSURE_SCALE = 3.0
OLD_FORECAST = ("factors-feature", "factors-low", "factors-high", "factors-zero", "weights", "spread")


def with_current_keys(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The checkpoint as this release would have written it. One that has today's keys is returned unchanged.

    The arrays that it replaces stay under `FORMER`, since earlier releases' state files hold a digest of them.
    """
    current = _with_optax_counts(arrays)
    for state in ("state", "chosen"):
        if f"{state}-forecast-spread" not in current:
            continue
        old = {name: current[f"{state}-forecast-{name}"] for name in OLD_FORECAST}
        features = len(current[f"{state}-carried-scaler-spread"])
        actor_keys = [key for key in current if key.startswith(f"{state}-learner-weights-actor-output-")]
        replaced = {key: current.pop(key) for key in (*(f"{state}-forecast-{name}" for name in old), *actor_keys)}
        current |= {FORMER + key: array for key, array in replaced.items()}
        current |= {f"{state}-forecast-{name}": array for name, array in _as_terms(old, features).items()}
        current |= {key: _without_curve(replaced[key]) for key in actor_keys}
    return current


def former_arrays(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The checkpoint with the arrays that were stored, in place of what they became."""
    return dict(arrays) | {key.removeprefix(FORMER): array for key, array in arrays.items() if key.startswith(FORMER)}


def former_forecast(arrays: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """In its stored order. Empty if it is today's."""
    keys = [f"{FORMER}state-forecast-{name}" for name in OLD_FORECAST]
    return [arrays[key] for key in keys if key in arrays]


def _without_curve(outputs: np.ndarray) -> np.ndarray:
    """The actor's last output weighed the square of the exposure. That moves into each exposure's own score."""
    exposures = branch_slices(outputs.shape[-1] - 2)[0]
    moved = outputs.copy()
    moved[..., exposures] += outputs[..., -1:] * OLD_EXPOSURE_SCALE * np.linspace(-1, 1, exposures.stop) ** 2
    moved[..., -1] = 0
    return moved


def _as_terms(old: Mapping[str, np.ndarray], features: int) -> dict[str, np.ndarray]:
    """One signal, and no memory. The third factor and the unused terms are the constant 1."""
    terms = MOST_TERMS + features

    def filled(array: np.ndarray, columns: int, value: int) -> np.ndarray:
        return np.pad(array, [(0, terms - len(array)), (0, columns - array.shape[1])], constant_values=value)

    weights = filled(old["weights"].sum(axis=1, keepdims=True), 1, 0)
    return {
        "factors-feature": filled(old["factors-feature"], MOST_FACTORS, 0),
        "factors-low": filled(old["factors-low"], MOST_FACTORS, 1),
        "factors-high": filled(old["factors-high"], MOST_FACTORS, 1),
        "factors-centre": filled(old["factors-zero"], MOST_FACTORS, 0),
        "factors-is_step": np.zeros((terms, MOST_FACTORS), bool),
        "weights": weights,
        "signal_weights": weights / np.maximum(old["spread"], np.float32(1e-12)),
    }


def _with_optax_counts(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    current = dict(arrays)
    # A checkpoint can hold several learners, such as the latest and the one that validation prefers.
    learners = [key.removesuffix(OLD_SKIPPED) for key in arrays if key.endswith(OLD_SKIPPED)]
    for learner in learners:
        skipped = current.pop(learner + OLD_SKIPPED)
        skipped_in_a_row = current.pop(learner + OLD_SKIPPED_IN_A_ROW)
        current[f"{learner}-optimizer-guard-total_notfinite"] = skipped
        current[f"{learner}-optimizer-guard-notfinite_count"] = skipped_in_a_row
        current[f"{learner}-optimizer-guard-last_finite"] = np.asarray(skipped_in_a_row == 0)
    return current
