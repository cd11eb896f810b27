"""A learner of your own on the pure `reset` and `step`: the cross-entropy method, over linear policies."""

import jax
import jax.numpy as jnp
from chex import Array, PRNGKey

import foxhunt_jax as fx
from foxhunt_jax.env.actions import Action
from foxhunt_jax.env.functional import Observation, State, World, make_world, reset, reset_if, step
from foxhunt_jax.env.orders import MARKET, NORMAL

BARS, CANDIDATES, ELITE, ROUNDS = 2000, 128, 16, 20


def act(weights: Array, observation: Observation) -> Action:
    """Fully short or fully long by the sign of a weighted sum, and flat near 0."""
    exposure = jnp.int32(4 + 4 * jnp.round(jnp.tanh(weights @ observation.market)))
    return Action(exposure.clip(*observation.mask), jnp.int32(MARKET), jnp.int32(NORMAL))


@jax.jit
def pnl_usd(weights: Array, world: World, key: PRNGKey) -> Array:
    def trade(carry: tuple[State, Observation], key: PRNGKey) -> tuple[tuple[State, Observation], Array]:
        state, result = step(world, carry[0], act(weights, carry[1]))
        return reset_if(result.terminated | result.truncated, world, state, key), result.pnl_usd

    return jax.lax.scan(trade, reset(world, key), jax.random.split(key, BARS))[1].sum()


@jax.jit
def improve(mean: Array, spread: Array, world: World, key: PRNGKey) -> tuple[Array, Array]:
    drawing, trading = jax.random.split(key)
    candidates = mean + spread * jax.random.normal(drawing, (CANDIDATES, len(mean)))
    elite = candidates[jnp.argsort(-jax.vmap(pnl_usd, (0, None, None))(candidates, world, trading))[:ELITE]]
    return elite.mean(axis=0), elite.std(axis=0) + 0.02


def main() -> None:
    bars = fx.load_bars(fx.named_market("signal", length=40_000).bars, "ES")
    training, later = (make_world(part, feature_columns=["signal"]) for part in (bars[:20_000], bars[20_000:]))
    mean, spread = jnp.zeros(training.features.shape[1]), jnp.ones(training.features.shape[1])
    for key in jax.random.split(jax.random.key(0), ROUNDS):
        mean, spread = improve(mean, spread, training, key)
    print(f"{pnl_usd(mean, later, jax.random.key(1)):.0f} dollars on {BARS} later bars")


if __name__ == "__main__":
    main()
