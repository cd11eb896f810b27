"""A policy as an ONNX model: the graph for one observation, scanned over a batch of any size."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from chex import Array
from onnx import helper

from foxhunt_jax.env.actions import best_action, hold_mask, to_order
from foxhunt_jax.env.observation import PortfolioFeatures
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.state import fresh_portfolio
from foxhunt_jax.features.scaling import standardize
from foxhunt_jax.forecast.sparse import with_forecast
from foxhunt_jax.policy.onnx.graph import Graph, Tensor, onnx_type
from foxhunt_jax.policy.policy import scores_of
from foxhunt_jax.training.fit import TrainState

OPSET, IR_VERSION = 18, 8  # onnxruntime has read both since 1.14
MEANINGS = {
    "features": "Unscaled, for each bar of the window, the newest last. The metadata names them.",
    "portfolio": "What the policy sees of its account. The metadata names them.",
    "position": "Contracts held; negative when short.",
    "hold_time": "Bars since the open trade began; 0 when flat.",
    "action": "The exposure level, the order type and the urgency, under the hold mask.",
    "request": "The contracts that the exposure asks for, before the caps and forced exits.",
    "scores": "One for each choice of the three branches, unmasked. Send no order unless all are finite.",
}


def act(
    state: TrainState, rules: Rules, scaled: Array, portfolio: Array, position: Array, hold_time: Array
) -> tuple[Array, Array, Array]:
    account = fresh_portfolio(rules.initial_capital).with_account(position=position, hold_time=hold_time).account
    scores = scores_of(
        jax.tree.map(jnp.asarray, state.learner.weights), with_forecast(state.forecast, scaled), portfolio
    )
    action = best_action(tuple(scores), hold_mask(account, rules))
    return jnp.stack(action), to_order(action, position, rules).request, scores


def _described(arrays: Mapping[str, Any], prefix: str, *batch: str) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(prefix + name, onnx_type(x.dtype), [*batch, *x.shape], MEANINGS[name])
        for name, x in arrays.items()
    ]


def make_model(state: TrainState, rules: Rules, window: int, metadata: Mapping[str, Any]) -> onnx.ModelProto:
    features = np.zeros((window, len(state.carried.scaler.spread)))
    account = {"portfolio": np.zeros(len(PortfolioFeatures._fields), np.float32)}
    account |= {"position": np.zeros((), np.int32), "hold_time": np.zeros((), np.int32)}
    graph, examples = Graph(), (features.astype(np.float32), *account.values())
    with jax.enable_x64():  # the mean comes off in float64, as in training
        scaled = graph.call(partial(standardize, state.carried.scaler), [features], [Tensor("one_features")])
    results = graph.call(partial(act, state, rules), examples, [*scaled, *(Tensor(f"one_{x}") for x in account)])
    inputs = {"features": features} | account
    outputs = dict(
        zip(("action", "request", "scores"), jax.eval_shape(partial(act, state, rules), *examples), strict=True)
    )
    for name, result in zip(outputs, results, strict=True):
        graph.add("Identity", result)
        graph.nodes[-1].output[0] = f"one_{name}"
    body = helper.make_graph(graph.nodes, "one", _described(inputs, "one_"), _described(outputs, "one_"))
    scan = helper.make_node("Scan", list(inputs), list(outputs), body=body, num_scan_inputs=len(inputs))
    whole = helper.make_graph([scan], "policy", _described(inputs, "", "batch"), _described(outputs, "", "batch"))
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(whole, producer_name="foxhunt", opset_imports=opsets, ir_version=IR_VERSION)
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    onnx.checker.check_model(model, full_check=True)
    return model
