"""Training on a CPU, beside Stable-Baselines3 on gym-anytrading, with equal networks and samples trained per step."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
import stable_baselines3 as sb3
from gym_anytrading.envs import StocksEnv
from stable_baselines3.common.vec_env import DummyVecEnv
from timing import Row, print_table, seconds

import foxhunt_jax as fx
from foxhunt_jax.training import problem as problems
from foxhunt_jax.training.fit import train_until
from foxhunt_kernels import traceable

FRAME = fx.named_market("signal", length=50_000).bars
WINDOW = 11  # of two features each: as many inputs as ours


def environments(count: int) -> DummyVecEnv:
    frame = FRAME.rename(columns=str.title)
    return DummyVecEnv([partial(StocksEnv, frame, WINDOW, (WINDOW, len(frame)))] * count)


def our_training(config: fx.Config) -> Callable[[], Any]:
    problem = problems.make_problem(fx.load_bars(FRAME, "ES"), config, "numba")
    plan = problems.make_plan(config, range(problem.first_bar, len(FRAME)), 0, 0)
    state = problems.begin(problem, plan)
    market = problems.make_market(problem, state)
    return partial(train_until, problem.params, state, market, plan, plan.updates, traceable("numba"))


def layers_like_ours(config: fx.Config, networks: int) -> list[int]:
    """Two hidden layers, for each of `networks` that have no more weights in all than ours has without its noise."""
    weights = jax.tree.leaves_with_path(problems.blank_state(config).learner.weights)
    ours = sum(leaf.size for path, leaf in weights if "spread" not in jax.tree_util.keystr(path))
    widest = max(width for width in range(1024) if networks * width * (2 * WINDOW + width + 4) <= ours)
    return [widest, widest]


def their_ppo(config: fx.Config) -> Any:
    learner = config.learner
    ppo = config.ppo
    return sb3.PPO(
        "MlpPolicy",
        environments(learner.lanes),
        n_steps=learner.rollout_bars,
        batch_size=learner.lanes * learner.rollout_bars // ppo.minibatches,
        n_epochs=ppo.epochs,
        policy_kwargs={"net_arch": layers_like_ours(config, 2)},  # an actor and a critic
        device="cpu",
    )


def their_dqn(config: fx.Config) -> Any:
    learner = config.learner
    dqn = config.dqn
    return sb3.DQN(
        "MlpPolicy",
        environments(learner.lanes),
        train_freq=learner.rollout_bars,
        gradient_steps=dqn.batches,
        batch_size=dqn.batch_size,
        learning_starts=0,
        exploration_initial_eps=0.05,  # so that it acts through its network from the start, as ours does
        policy_kwargs={"net_arch": layers_like_ours(config, 1)},
        device="cpu",
    )


def rows() -> Iterator[Row]:
    for agent, theirs in {"ppo": their_ppo, "dqn": their_dqn}.items():
        config = fx.Config.load(
            "default", {"instrument.symbol": "ES", "train.agent": agent, "train.total_steps": 2**17}
        )
        if config.learner.lanes_per_stretch > 1:
            raise AssertionError("Our lanes share their bars, and theirs do not.")
        steps = config.train.total_steps
        ours = our_training(config)
        _, metrics = ours()
        if not np.isfinite(metrics["loss"]):
            raise AssertionError("Our learner diverged.")
        learn = partial(theirs(config).learn, steps, reset_num_timesteps=False)
        yield Row(f"{agent.upper()} training", "Stable-Baselines3", steps, seconds(ours), seconds(learn, 3))


if __name__ == "__main__":
    print_table(rows())
