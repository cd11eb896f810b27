"""PPO's network, and the batch that it is trained on."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array

from foxhunt_jax.agents.networks import Dense, PortfolioHead, as_columns, concatenate_heads
from foxhunt_jax.agents.towers import Tower
from foxhunt_jax.carry.popart import PopArt, preserve_outputs
from foxhunt_jax.env.actions import Action, Mask, branch_slices
from foxhunt_jax.env.observation import PortfolioFeatures
from foxhunt_kernels import Head

EXPOSURE_TERMS = 2  # a slope along the exposure, and one along its size
GAIN = 4.0  # of the hidden units that `with_stickiness` sets
EXPOSURE_SCALE = 3.0  # Adam moves every weight alike, so this is how much faster those shared terms learn


class ActorCritic(NamedTuple):
    tower: Tower
    actor: PortfolioHead  # its outputs are a score for each choice, then the exposure terms
    critic: PortfolioHead  # in PopArt's units

    @property
    def policy(self) -> PortfolioHead:
        """The actor, with the exposure terms folded into the exposures' scores."""
        output = self.actor.output
        basis = _exposure_basis(len(output.bias) - EXPOSURE_TERMS)
        kernel = jnp.dot(output.kernel, basis, precision="highest")
        bias = jnp.dot(output.bias, basis, precision="highest")
        return self.actor._replace(output=Dense(kernel, bias))

    @property
    def fits_in_kernel(self) -> bool:
        return True

    def scores(self, tower_output: Array, portfolio_features: Array) -> Array:
        return self.policy(tower_output, portfolio_features)

    def kernel_head(self, tower_output: Array) -> Head:
        return self.policy.for_kernel(tower_output)

    def preferring_flat(self) -> "ActorCritic":
        kernel, bias = self.actor.output
        flat = branch_slices(len(bias) - EXPOSURE_TERMS)[0].stop // 2
        output = Dense(np.zeros(kernel.shape, kernel.dtype), np.eye(len(bias), dtype=bias.dtype)[flat])
        return self._replace(actor=self.actor._replace(output=output))

    def scores_and_values(self, tower_output: Array, features: Array) -> tuple[Array, Array]:
        """For a tower's `[stretches, bars, width]` and features `[stretches, lanes, bars, features]`."""
        both_heads = concatenate_heads(self.policy, self.critic)
        outputs = both_heads(tower_output[:, None], features)
        return outputs[..., :-1], outputs[..., -1]

    def with_rescaled_critic(self, old: PopArt, new: PopArt) -> "ActorCritic":
        """The network that predicts, under `new`, the dollars that this one does under `old`."""
        kernel, bias = preserve_outputs(self.critic.output.kernel, self.critic.output.bias, old, new)
        return self._replace(critic=self.critic._replace(output=Dense(kernel, bias)))


def _exposure_basis(choices: int) -> np.ndarray:
    """`[choices + EXPOSURE_TERMS, choices]`, from the actor's outputs to scores.

    It adds a slope along the exposure and one along its size, so that what is learned about one size carries over to
    the next. With separate scores alone, a policy that found three contracts profitable rarely finds four better.
    """
    exposure_branch = branch_slices(choices)[0]
    exposure = np.linspace(-1, 1, exposure_branch.stop)
    terms = np.zeros((EXPOSURE_TERMS, choices))
    terms[:, exposure_branch] = EXPOSURE_SCALE * np.stack([exposure, np.abs(exposure)])
    return np.vstack([np.eye(choices), terms]).astype(np.float32)


def with_stickiness(actor: PortfolioHead, exposure_levels: int, stickiness: Array | float) -> PortfolioHead:
    """An untrained actor whose score for each exposure falls with its distance from the present one.

    A policy that keeps whatever it holds finds out what each size earns. One that goes back to its usual size finds
    only that the detour cost two trades, and never leaves the size that it happened on first. It takes a hidden unit
    for each level, by |x − e| = 2 relu(x − e) − x + e, in which x is the same for all levels and drops out.
    """
    if 2 * exposure_levels > len(actor.market.bias):
        return actor
    units = np.arange(exposure_levels)
    exposure = np.linspace(-1, 1, exposure_levels, dtype=np.float32)
    market = Dense(actor.market.kernel.at[:, units].set(0), actor.market.bias.at[units].set(-GAIN * exposure))
    mixing = actor.mixing.at[:, units].set(0).at[PortfolioFeatures._fields.index("exposure"), units].set(GAIN)
    output = Dense(
        kernel=actor.output.kernel.at[units, units].set(-2 * stickiness / GAIN),
        bias=actor.output.bias.at[units].set(-stickiness * exposure),
    )
    return PortfolioHead(market, mixing, output)


class PPOBatch(NamedTuple):
    """Whole stretches, `[stretches, lanes, bars]`, so that the tower runs once for all the lanes of each."""

    inputs: Array  # [stretches, window − 1 + bars, inputs]
    features: Array  # [stretches, lanes, bars, portfolio features]
    mask: Mask
    action: Action
    log_probability: Array  # of the action, under the policy that took it
    advantage: Array  # standardised
    target: Array  # for the critic, in PopArt's units


def stack_minibatches(batch: PPOBatch, count: int) -> PPOBatch:
    """Every leaf gains a first axis of `count`.

    A minibatch is every `count`-th stretch, so that devices which divide the lanes also divide each gradient step.
    """
    return jax.tree.map(lambda x: x.reshape(-1, count, *x.shape[1:]).swapaxes(0, 1), batch)


def split_into_minibatches(batch: PPOBatch, count: int) -> Callable[[Array], PPOBatch]:
    """A function from the number of a gradient step to its minibatch."""
    minibatches = stack_minibatches(batch, count)
    # These two are laid out once as the network reads them, and not again in each epoch.
    input_columns = jax.vmap(as_columns)(minibatches.inputs)
    feature_columns = jax.vmap(as_columns)(minibatches.features)

    def minibatch_at(step: Array) -> PPOBatch:
        index = step % count
        minibatch = jax.tree.map(lambda x: x[index], minibatches)
        return minibatch._replace(
            inputs=input_columns[index].T.reshape(minibatch.inputs.shape),
            features=feature_columns[index].T.reshape(minibatch.features.shape),
        )

    return minibatch_at
