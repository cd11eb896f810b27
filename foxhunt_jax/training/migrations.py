"""All that reads the folders of earlier releases.

| format | release | checkpoints | `experience.on_breach` by default |
|---|---|---|---|
| 1 | 0.1.0 | Orbax, under `state` in a step's folder | "restart" |
| 1 | 0.2.0 | a NumPy archive in a step's folder | "restart" |
| 2 | later | Orbax, as the step's folder | "auto" |

A folder that was resumed by a later release can hold checkpoints of each kind.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from foxhunt_jax.agents.config import LARGEST_UNDER_ONE
from foxhunt_jax.section import TINIEST

ARCHIVE = "arrays.npz"


def read_checkpoint(step: Path, read_orbax: Callable[[Path], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The arrays in a step's folder, whichever release wrote it."""
    if (step / ARCHIVE).exists():
        with (step / ARCHIVE).open("rb") as file:
            return dict(np.load(file, allow_pickle=False))
    return read_orbax(step / "state" if (step / "state").is_dir() else step)


def current_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """The manifest as this release would have written it. One of today's format is returned as it is."""
    if manifest["format"] == 1:
        manifest = manifest | {"format": 2, "config": _within_float32(manifest["config"])}
    return manifest


def _within_float32(value: Any, key: str = "") -> Any:
    """Release 0.1.0 took numbers that float32 loses. Each becomes the nearest that is valid."""
    if isinstance(value, dict):
        return {name: _within_float32(each, name) for name, each in value.items()}
    if not isinstance(value, float) or not value:
        return value
    value = math.copysign(max(abs(value), TINIEST), value)
    return min(value, LARGEST_UNDER_ONE) if key in ("discount", "dropout") else value
