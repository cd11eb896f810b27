"""Whole PPO updates on a GPU, beside PPO written the usual way: one MLP inside a scan over a vmap, all in XLA."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from timing import Row, compiled, fastest, print_table, seconds

import foxhunt_jax as fx
from foxhunt_jax.agents.agent import Market
from foxhunt_jax.env.actions import Action
from foxhunt_jax.env.observation import PortfolioFeatures, observe
from foxhunt_jax.env.policy import step_action
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.training import problem as problems
from foxhunt_jax.training.fit import train_until

BARS, INPUTS, WIDTH, ROLLOUT, EPOCHS, MINIBATCHES, UPDATES = 2**19, 64, 256, 128, 4, 4, 10
OPTIMIZER = optax.chain(optax.clip_by_global_norm(10), optax.adam(3e-4))
SETTINGS = {
    "network.width": WIDTH,
    "network.precision": "bfloat16",
    "learner.rollout_bars": ROLLOUT,
    "ppo.epochs": EPOCHS,
    "ppo.minibatches": MINIBATCHES,
}


def mlp(layers: Any, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    for i, (kernel, bias) in enumerate(layers, 1):
        x = x @ kernel.astype(x.dtype) + bias.astype(x.dtype)
        x = jnp.tanh(x) if i < len(layers) else x.astype(jnp.float32)
    return jax.nn.log_softmax(x[:, :9]), x[:, 9]


def usual_loss(layers: Any, x: Any, action: Any, old_log_p: Any, advantage: Any, target: Any) -> jax.Array:
    log_p, value = mlp(layers, x)
    ratio = jnp.exp(jnp.take_along_axis(log_p, action[:, None], 1)[:, 0] - old_log_p)
    surrogate = jnp.minimum(ratio * advantage, ratio.clip(0.8, 1.2) * advantage)
    return jnp.mean(0.5 * (value - target) ** 2 - surrogate + 0.01 * (jnp.exp(log_p) * log_p).sum(1))


def usual_update(dtype: str, unroll: int, market: Market, rules: Rules, carry: Any, key: jax.Array) -> tuple[Any, None]:
    """It has one action branch, no mask, no normaliser and no episodes, so it does less than ours."""
    (layers, optimizer, portfolios, bar), (acting, shuffling) = carry, jax.random.split(key)

    def act(carry: Any, key: jax.Array) -> tuple[Any, Any]:
        portfolios, bar = carry
        steps = jax.tree.map(lambda field: field[bar], market.steps)
        account = jnp.stack(observe(portfolios, steps.previous_close, steps.level, rules), 1)
        log_p, value = mlp(layers, x := jnp.hstack([market.inputs[bar], account]).astype(dtype))
        action = jax.random.categorical(key, log_p)
        actions = Action(action, jnp.zeros_like(action), jnp.ones_like(action))
        portfolios, step = jax.vmap(step_action, (0, 0, None))(portfolios, (actions, steps), rules)
        chosen = jnp.take_along_axis(log_p, action[:, None], 1)[:, 0]
        return (portfolios, (bar + 1) % (BARS - 1)), (x, action, chosen, value, 1e-3 * step.reward)

    def descend(carry: Any, batch: Any) -> tuple[Any, None]:
        updates, optimizer = OPTIMIZER.update(jax.grad(usual_loss)(carry[0], *batch), carry[1])
        return (optax.apply_updates(carry[0], updates), optimizer), None

    def epoch(carry: Any, key: jax.Array) -> tuple[Any, None]:
        order = jax.random.permutation(key, len(samples[0])).reshape(MINIBATCHES, -1)
        return jax.lax.scan(descend, carry, jax.tree.map(lambda field: field[order], samples))

    walked, (*seen, value, reward) = jax.lax.scan(
        act, (portfolios, bar), jax.random.split(acting, ROLLOUT), unroll=unroll
    )
    errors = reward + 0.99 * jnp.roll(value, -1, 0) - value
    _, advantage = jax.lax.scan(lambda a, e: (e + 0.94 * a,) * 2, 0 * errors[0], errors, reverse=True, unroll=16)
    samples = [field.reshape(-1, *field.shape[2:]) for field in (*seen, advantage, advantage + value)]
    learner, _ = jax.lax.scan(epoch, (layers, optimizer), jax.random.split(shuffling, EPOCHS))
    return (*learner, *walked), None


def usual_training(dtype: str, unroll: int, market: Market, rules: Rules, carry: Any) -> Any:
    keys = jax.random.split(jax.random.key(0), UPDATES)
    return jax.lax.scan(partial(usual_update, dtype, unroll, market, rules), carry, keys)[0]


def our_arguments(lanes: int, stretches: int) -> tuple[Any, ...]:
    frame, rng = fx.named_market("noise", length=BARS).bars, np.random.default_rng(0)
    extra = {f"x{i}": rng.normal(size=BARS) for i in range(INPUTS - 1 - len(problems.NAMES))}
    config = fx.Config.load(
        "default",
        SETTINGS | {"learner.lanes": lanes, "learner.stretches": stretches, "data.feature_columns": list(extra)},
    )
    problem = problems.make_problem(fx.load_bars(frame.assign(**extra), "ES"), config, "triton")
    plan = problems.make_plan(config, range(problem.first_bar, BARS), 0, 0)._replace(updates=np.int32(UPDATES))
    state = problems.begin(problem, plan)
    return jax.device_put((problem.params, state, problems.make_market(problem, state), plan, plan.updates))


def rows() -> Iterator[Row]:
    entries = []
    with ThreadPoolExecutor() as pool:  # compiling takes far longer than running
        for lanes in (1024, 8192):
            ours = [our_arguments(lanes, stretches) for stretches in (fx.Config().learner.stretches, lanes)]
            params, state, market, *_ = ours[-1]
            shapes = [(INPUTS + len(PortfolioFeatures._fields), WIDTH), (WIDTH, WIDTH), (WIDTH, 16)]
            layers = [(jax.random.normal(jax.random.key(0), s) / s[0] ** 0.5, jnp.zeros(s[1])) for s in shapes]
            theirs = (
                market,
                params.rules,
                (layers, OPTIMIZER.init(layers), state.carried.portfolios, state.episodes.bar),
            )
            variants = [("float32", 1), ("bfloat16", 1), ("bfloat16", 4)]
            jobs = [pool.submit(compiled, train_until, *arguments, backend="triton") for arguments in ours]
            jobs += [pool.submit(compiled, jax.jit(partial(usual_training, *variant)), *theirs) for variant in variants]
            entries.append((lanes, jobs))
    for lanes, jobs in entries:
        shared, apart, *theirs = (job.result() for job in jobs)
        if not np.isfinite([shared()[1]["loss"], apart()[1]["loss"], theirs[0]()[0][0][0].sum()]).all():
            raise AssertionError("A learner diverged.")
        steps, best = UPDATES * ROLLOUT * lanes, fastest(*theirs)
        yield Row(f"PPO training, {lanes:,} lanes", "PPO in plain XLA", steps, seconds(shared), best)
        yield Row("the same, with no two lanes on one stretch", "PPO in plain XLA", steps, seconds(apart), best)


if __name__ == "__main__":
    print_table(rows())
