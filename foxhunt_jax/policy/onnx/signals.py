"""A portfolio's `SignalModel` as an ONNX model: its step for one instrument, scanned over any number of them."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from chex import Array

from foxhunt_jax.policy.onnx.graph import Graph, Tensor
from foxhunt_jax.policy.onnx.model import ONE, ScannedGraph, name_outputs, scanned_model
from foxhunt_jax.policy.portfolio import SignalModel

OUTPUTS = ("signal", "next_memory")
MEANINGS = {
    "features": "Of one row, as fx.portfolio_features gives them. The metadata names them.",
    "is_live": "Whether the instrument may be held in this row.",
    "memory": "The next_memory of the row before. It starts as the metadata's initial_memory.",
    "signal": "The risk that the policy wants, before sizing; negative for short. It is not a number of contracts.",
    "next_memory": "The memory to give with the next row.",
}


def make_signal_model(model: SignalModel, features: int, metadata: Mapping[str, Any]) -> onnx.ModelProto:
    weights = jax.tree.map(jnp.asarray, model)

    def step_one(features: Array, is_live: Array, memory: Array) -> list[Array]:
        next_memory, signals = weights.step(memory[None], features[None], is_live[None])
        return [signals[0], next_memory[0]]

    memory = np.asarray(model.init(1))[0]
    inputs = {"features": np.zeros(features, np.float32), "is_live": np.zeros((), bool), "memory": memory}
    examples = list(inputs.values())
    graph = Graph()
    name_outputs(graph, OUTPUTS, graph.call(step_one, examples, [Tensor(ONE + name) for name in inputs]))
    outputs = dict(zip(OUTPUTS, jax.eval_shape(step_one, *examples), strict=True))
    scanned = ScannedGraph(graph.nodes, inputs, outputs, MEANINGS, axis="instruments")
    return scanned_model(scanned, {**metadata, "initial_memory": memory.tolist(), "meanings": MEANINGS})
