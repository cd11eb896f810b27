"""One small network for all instruments: from an instrument's features to its signal."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from chex import Array, PRNGKey

from foxhunt_jax.agents.direct.accounting import linear_recurrence
from foxhunt_jax.agents.networks import Dense, as_columns, init_dense

LARGEST_SIGNAL = 2
PRIOR_WEIGHT = 0.2  # of the first feature, a classic rule; weight decay pulls the network back to it
HIDDEN_DECAY_SHARE = 0.02  # the hidden layer only proposes; its output weights decide what is used


class SignalNetwork(NamedTuple):
    linear: Dense
    hidden: Dense
    output: Array  # f32[width]
    speed_logit: Array  # f32[]

    @property
    def speed(self) -> Array:
        """The share of the way to its aim that a signal moves in each row. Costs teach it to be slow."""
        return jax.nn.sigmoid(self.speed_logit)

    def aims(self, features: Array) -> Array:
        """From `[..., features]` to `[...]`."""
        x = as_columns(features)
        nonlinear = jnp.sum(self.output[:, None] * jnp.tanh(self.hidden.of_columns(x)), axis=0)
        score = PRIOR_WEIGHT * x[0] + self.linear.of_columns(x)[0] + nonlinear
        return LARGEST_SIGNAL * jnp.tanh(score / LARGEST_SIGNAL).reshape(features.shape[:-1])

    def signals(self, features: Array, is_live: Array) -> Array:
        """`[rows, instruments]`, from signals of 0."""
        aims = self.aims(features) * is_live
        return linear_recurrence(jnp.full((len(aims), 1), 1 - self.speed), self.speed * aims)

    @property
    def squared_outputs(self) -> Array:
        """Of the weights that add straight into the signal."""
        return jnp.sum(self.linear.kernel**2) + jnp.sum(self.linear.bias**2) + jnp.sum(self.output**2)

    @property
    def squared_weights(self) -> Array:
        return self.squared_outputs + HIDDEN_DECAY_SHARE * jnp.sum(self.hidden.kernel**2)


def init_network(key: PRNGKey, features: int, width: int) -> SignalNetwork:
    hidden_key, output_key = jax.random.split(key)
    return SignalNetwork(
        linear=Dense(jnp.zeros((features, 1)), jnp.zeros(1)),
        hidden=init_dense(hidden_key, features, width),
        output=0.02 * jax.random.normal(output_key, (width,)),
        speed_logit=jnp.float32(-1),
    )
