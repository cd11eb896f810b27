"""A run's final policy, written as ONNX."""

import importlib.util
from pathlib import Path

from foxhunt_jax.deploy.live_policy import AnyRun, as_run
from foxhunt_jax.env.observation import PortfolioFeatures
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.order_types import ORDER_TYPES, URGENCIES
from foxhunt_jax.storage.files import write_atomically
from foxhunt_jax.training.problem import make_params


def export(run: AnyRun, out: str | Path, *, memory_output: bool = False) -> Path:
    """Writes the file `out`. The feature scaling, the forecast and the hold mask are inside the model.

    With `memory_output` it also gives the forecast's memory for the next bar, for a host that keeps that itself.
    """
    if importlib.util.find_spec("onnx") is None:
        raise InputError('The export needs the onnx package. Install Foxhunt with its extra: pip install ".[onnx]".')
    from foxhunt_jax.policy.onnx.model import make_model  # it needs the optional onnx package

    run = as_run(run)
    out = Path(out)
    if out.suffix != ".onnx":
        raise InputError(f"{out} is not the name of an ONNX file. Give one that ends in .onnx.")
    config = run.config
    policy = run.policy(config, make_params(config, run.extensions).rules)
    metadata = {
        "features": policy.features.names,
        "portfolio": PortfolioFeatures._fields,
        "order_types": ORDER_TYPES,
        "urgencies": URGENCIES,
        "bar_seconds": run.data["bar_seconds"],
        "instrument": config.instrument.model_dump(),
        "experience": config.experience.for_learner().model_dump(),
    }
    model = make_model(policy, metadata, memory_output)
    write_atomically(out, lambda draft: draft.write_bytes(model.SerializeToString()))
    return out
