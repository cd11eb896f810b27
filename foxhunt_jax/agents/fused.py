"""PPO's forward and backward passes as one GPU kernel, which is generated from the network and the loss.

The kernel holds the heads and the loss, and a narrow MLP tower too. Any other tower stays with XLA, and is given the
gradient of its output. The limits here keep a tile of rows in the kernel's registers.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from chex import Array

import foxhunt_kernels as kernels
from foxhunt_jax.agents.actor_critic import ActorCritic, PPOBatch, stack_minibatches
from foxhunt_jax.agents.config import NetworkConfig
from foxhunt_jax.agents.towers import Dropout, ResidualMLP, run_tower

Loss = Callable[[Array, Array, PPOBatch], tuple[Array, Any]]  # of scores and values; it also gives metrics
Gradients = Callable[[ActorCritic, Array, Dropout | None], tuple[ActorCritic, Any]]  # at a step, with the metrics

WIDEST_HEAD = 64
MOST_OUTPUTS = 32
MOST_TOWER_BYTES = 512  # in one row of its output

WIDEST_TOWER = 32  # of those that run inside the kernel
MOST_BLOCKS = 2
MOST_INPUTS = 128


def holds_heads(weights: ActorCritic, network: NetworkConfig, backend: str) -> bool:
    """Whether to use the kernel at all."""
    return (
        kernels.has_row_kernels(backend)
        and network.head_width <= WIDEST_HEAD
        and len(weights.actor.output.bias) <= MOST_OUTPUTS
        and network.width * jnp.dtype(network.precision).itemsize <= MOST_TOWER_BYTES
    )


def holds_tower(weights: ActorCritic, network: NetworkConfig) -> bool:
    return (
        type(weights.tower) is ResidualMLP  # a user's subclass may compute anything
        and weights.tower.embed.in_features <= MOST_INPUTS
        and network.window == 1
        and network.width <= WIDEST_TOWER
        and len(weights.tower.blocks) <= MOST_BLOCKS
        and not network.dropout
    )


def scores_and_values(
    weights: ActorCritic, network: NetworkConfig, inputs: Array, tower_output: Array, features: Array
) -> tuple[Array, Array]:
    """`ActorCritic.scores_and_values`, rounded as the gradient's kernel rounds them."""
    if not holds_tower(weights, network):
        weights, inputs = _without_tower(weights), tower_output
    shape = features.shape[:-1]
    rows = _as_rows((_for_each_lane(inputs[None], lanes=shape[1]), features[None]))
    _, (scores, values) = kernels.over_rows(lambda weights, row: ((), _outputs(weights, *row)), weights, rows)
    return scores.reshape(*shape, -1), values.reshape(shape)


def minibatch_gradients(loss: Loss, network: NetworkConfig, batch: PPOBatch, count: int) -> Gradients:
    """The gradients of `loss` on each of `count` minibatches in turn."""
    minibatches = stack_minibatches(batch, count)
    lanes = batch.features.shape[1]
    rows = _as_rows(minibatches._replace(inputs=_for_each_lane(minibatches.inputs, lanes)))

    def row_gradients(weights: ActorCritic, row: PPOBatch) -> tuple[Any, Array]:
        def row_loss(weights: ActorCritic, inputs: Array) -> tuple[Array, Any]:
            return loss(*_outputs(weights, inputs, row.features), row)

        (of_weights, of_inputs), metrics = jax.grad(row_loss, argnums=(0, 1), has_aux=True)(weights, row.inputs)
        return (of_weights, metrics), of_inputs if weights.tower is None else ()

    def gradients(weights: ActorCritic, step: Array, dropout: Dropout | None) -> tuple[ActorCritic, Any]:
        index = step % count
        if holds_tower(weights, network):
            return kernels.over_rows(row_gradients, weights, rows, index)[0]

        def tower_rows(tower: Any) -> Array:
            output = run_tower(tower, minibatches.inputs[index], network.precision, dropout)
            return _as_rows(_for_each_lane(output[None], lanes))

        output, backward = jax.vjp(tower_rows, weights.tower)
        heads = _without_tower(weights)
        (of_heads, metrics), of_output = kernels.over_rows(row_gradients, heads, rows._replace(inputs=output), index)
        (of_tower,) = backward(of_output[None])
        return of_heads._replace(tower=jax.tree.map(lambda total: total / len(of_output), of_tower)), metrics

    return gradients


def _outputs(weights: ActorCritic, inputs: Array, features: Array) -> tuple[Array, Array]:
    """One row's scores and value. Where the weights have no tower, `inputs` is its output."""
    tower_output = inputs if weights.tower is None else run_tower(weights.tower, inputs, inputs.dtype.name)
    return weights.scores(tower_output, features), weights.critic(tower_output, features).squeeze()


def _without_tower(weights: ActorCritic) -> ActorCritic:
    return weights._replace(tower=None)  # type: ignore[arg-type]


def _for_each_lane(x: Array, lanes: int) -> Array:
    """From `[batches, stretches, bars, units]` to `[batches, stretches, lanes, bars, units]`."""
    return x[:, :, None].repeat(lanes, axis=2)


def _as_rows(tree: Any) -> Any:
    """From leaves of `[batches, stretches, lanes, bars, ...]` to `[batches, rows, ...]`."""
    return jax.tree.map(lambda x: jax.lax.collapse(x, 1, 4), tree)
