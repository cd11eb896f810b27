"""The keys of earlier releases' checkpoints, renamed to today's. A key is the path of a field in the saved tree.

Releases 0.1.0 and 0.2.0 counted skipped updates in two fields of their own. `optax.apply_if_finite` now counts them.
"""

from collections.abc import Mapping

import numpy as np

OLD_SKIPPED = "-optimizer-skipped"
OLD_SKIPPED_IN_A_ROW = "-optimizer-skipped_in_a_row"


def with_current_keys(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The checkpoint as this release would have written it. One that has today's keys is returned unchanged."""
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
