"""A learner of your own on the pure `reset` and `step`: the cross-entropy method, over linear policies."""

import jax
import jax.numpy as jnp
from chex import Array, PRNGKey

import foxhunt_jax as fx
from foxhunt_jax.env.actions import Action
from foxhunt_jax.env.functional import Observation, State, World, make_world, reset, reset_if, step
from foxhunt_jax.env.orders import MARKET, NORMAL

BARS = 2000  # that each candidate trades
CANDIDATES = 128
ELITE = 16  # the best candidates, from which the next round is drawn
ROUNDS = 20
FLAT = 4  # the middle one of the nine exposure levels


def act(weights: Array, observation: Observation) -> Action:
    """Fully short or fully long by the sign of a weighted sum, and flat near 0."""
    side = jnp.round(jnp.tanh(weights @ observation.market))
    exposure = jnp.int32(FLAT + FLAT * side).clip(observation.mask.lowest, observation.mask.highest)
    return Action(exposure, order_type=jnp.int32(MARKET), urgency=jnp.int32(NORMAL))


@jax.jit
def pnl_usd(weights: Array, world: World, key: PRNGKey) -> Array:
    """What one policy makes in `BARS` bars from a random start."""

    def trade(carry: tuple[State, Observation], key: PRNGKey) -> tuple[tuple[State, Observation], Array]:
        state, observation = carry
        state, result = step(world, state, act(weights, observation))
        has_ended = result.terminated | result.truncated
        return reset_if(has_ended, world, state, key), result.pnl_usd

    _, pnl_by_bar = jax.lax.scan(trade, reset(world, key), jax.random.split(key, BARS))
    return pnl_by_bar.sum()


@jax.jit
def improve(mean: Array, spread: Array, world: World, key: PRNGKey) -> tuple[Array, Array]:
    """Draws candidates around `mean`, trades them all on the same bars, and fits the next draw to the best."""
    draw_key, trade_key = jax.random.split(key)
    candidates = mean + spread * jax.random.normal(draw_key, (CANDIDATES, len(mean)))
    pnl = jax.vmap(pnl_usd, (0, None, None))(candidates, world, trade_key)
    elite = candidates[jnp.argsort(-pnl)[:ELITE]]
    return elite.mean(axis=0), elite.std(axis=0) + 0.02


def main() -> None:
    bars = fx.load_bars(fx.named_market("signal", length=40_000).bars, "ES")
    training = make_world(bars[:20_000], feature_columns=["signal"])
    later = make_world(bars[20_000:], feature_columns=["signal"])

    mean = jnp.zeros(training.features.shape[1])
    spread = jnp.ones_like(mean)
    for key in jax.random.split(jax.random.key(0), ROUNDS):
        mean, spread = improve(mean, spread, training, key)
    print(f"{pnl_usd(mean, later, jax.random.key(1)):.0f} dollars on {BARS} later bars")


if __name__ == "__main__":
    main()
