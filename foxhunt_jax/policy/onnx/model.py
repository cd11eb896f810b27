"""A policy as an ONNX model: the graph for one observation, scanned over a batch of any size."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from chex import Array
from onnx import helper

from foxhunt_jax.env.observation import PortfolioFeatures
from foxhunt_jax.env.policy import greedy_action
from foxhunt_jax.env.state import fresh_portfolio
from foxhunt_jax.features.scaling import standardize
from foxhunt_jax.policy.actor import Actor
from foxhunt_jax.policy.onnx.graph import Graph, Tensor, Value, onnx_type
from foxhunt_jax.policy.policy import Policy

OPSET = 18  # onnxruntime has read this and the next since 1.14
IR_VERSION = 8
ONE = "one_"  # before the name of an input or an output of one observation
OUTPUTS = ("action", "request", "scores")
MEANINGS = {
    "features": "Unscaled, for each bar of the window, the newest last. The metadata names them.",
    "portfolio": "What the policy sees of its account. The metadata names them.",
    "position": "Contracts held; negative when short.",
    "hold_time": "Bars since the open trade began; 0 when flat.",
    "memory": "The forecast's moving averages, before the window's first bar. They start at 0.",
    "next_memory": "The memory to give with the next bar.",
    "action": "The exposure level, the order type and the urgency, under the hold mask.",
    "request": "The contracts that the exposure asks for, before the caps and forced exits.",
    "scores": "One for each choice of the three branches, unmasked. Send no order unless all are finite.",
}


class ScannedGraph(NamedTuple):
    """The nodes for one element of a free axis. Their inputs and outputs are named with `ONE` before them."""

    nodes: list[onnx.NodeProto]
    inputs: Mapping[str, Any]  # by name, with the shapes and types of one element
    outputs: Mapping[str, Any]
    meanings: Mapping[str, str]
    axis: str


def _act(policy: Policy, given: dict[str, Array]) -> dict[str, Array]:
    """`given` has the features standardised."""
    weights = jax.tree.map(jnp.asarray, policy.actor.weights)
    rules = policy.actor.rules
    forecast = policy.encoder.forecast
    x = given["features"]
    memory = given.get("memory", forecast.init())
    _, prediction = forecast.update(memory, x)
    scores = Actor(weights, rules).scores(policy.encoder.network_inputs(x, prediction.signals), given["portfolio"])

    portfolio = fresh_portfolio(rules.initial_capital)
    account = portfolio.with_account(position=given["position"], hold_time=given["hold_time"]).account
    action, order = greedy_action(account, tuple(scores), rules)
    next_memory, _ = forecast.update(memory, x[:1])
    return {"action": jnp.stack(action), "request": order.request, "scores": scores, "next_memory": next_memory}


def make_model(policy: Policy, metadata: Mapping[str, Any], gives_memory: bool = False) -> onnx.ModelProto:
    inputs = {
        "features": np.zeros((policy.window, len(policy.features.names))),
        "portfolio": np.zeros(len(PortfolioFeatures._fields), np.float32),
        "position": np.zeros((), np.int32),
        "hold_time": np.zeros((), np.int32),
    }
    if len(memory := policy.encoder.forecast.init()):
        inputs["memory"] = memory
    wanted = (*OUTPUTS, "next_memory") if gives_memory and len(memory) else OUTPUTS
    nodes, outputs = _for_one_observation(policy, inputs, wanted)
    return scanned_model(ScannedGraph(nodes, inputs, outputs, MEANINGS, axis="batch"), metadata)


def scanned_model(scanned: ScannedGraph, metadata: Mapping[str, Any]) -> onnx.ModelProto:
    nodes, inputs, outputs, meanings, axis = scanned

    def described(arrays: Mapping[str, Any], prefix: str, *batch: str) -> list[onnx.ValueInfoProto]:
        return [
            helper.make_tensor_value_info(prefix + name, onnx_type(x.dtype), [*batch, *x.shape], meanings[name])
            for name, x in arrays.items()
        ]

    body = helper.make_graph(nodes, "one", described(inputs, ONE), described(outputs, ONE))
    scan = helper.make_node("Scan", list(inputs), list(outputs), body=body, num_scan_inputs=len(inputs))
    whole = helper.make_graph([scan], "policy", described(inputs, "", axis), described(outputs, "", axis))
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(whole, producer_name="foxhunt", opset_imports=opsets, ir_version=IR_VERSION)
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    onnx.checker.check_model(model, full_check=True)
    return model


def _for_one_observation(
    policy: Policy, inputs: dict[str, Any], outputs: Sequence[str]
) -> tuple[list[onnx.NodeProto], dict[str, Any]]:
    """The nodes, and the shape of each output by its name."""

    def act(*values: Array) -> list[Array]:
        results = _act(policy, dict(zip(inputs, values, strict=True)))
        return [results[name] for name in outputs]

    graph = Graph()
    features, *others = inputs.values()
    given_features, *given_others = (Tensor(ONE + name) for name in inputs)
    with jax.enable_x64():  # the mean comes off in float64, as in training
        scaled = graph.call(partial(standardize, policy.encoder.scaler), [features], [given_features])
    examples = (features.astype(np.float32), *others)
    name_outputs(graph, outputs, graph.call(act, examples, [*scaled, *given_others]))
    return graph.nodes, dict(zip(outputs, jax.eval_shape(act, *examples), strict=True))


def name_outputs(graph: Graph, names: Sequence[str], results: Sequence[Value]) -> None:
    for name, result in zip(names, results, strict=True):
        graph.add("Identity", result)
        graph.nodes[-1].output[0] = ONE + name
