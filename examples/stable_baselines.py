"""Trains Stable-Baselines3's PPO in Foxhunt's environment: first on one account, then on many in one compiled call.

Install what it needs with `pip install ".[baselines]"`.
"""

from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

import foxhunt_jax as fx
from foxhunt_jax.env.functional import World, make_world
from foxhunt_jax.env.gym import TradingEnv, TradingVectorEnv


class Accounts(VecEnv):
    """Stable-Baselines3 has a vector interface of its own, in which an info tells a truncation from a termination."""

    def __init__(self, world: World, count: int) -> None:
        self.env = TradingVectorEnv(world, count, AutoresetMode.SAME_STEP)
        super().__init__(count, self.env.single_observation_space, self.env.single_action_space)

    def reset(self) -> np.ndarray:
        seed = self._seeds[0]
        self._reset_seeds()
        return self.env.reset(seed=seed)[0]

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict]]:
        observations, rewards, terminated, truncated, info = self.env.step(self.actions)
        infos: list[dict] = [{"TimeLimit.truncated": is_cut} for is_cut in truncated]
        for lane in np.flatnonzero(terminated | truncated):
            infos[lane]["terminal_observation"] = info["final_obs"][lane]
        return observations, rewards, terminated | truncated, infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list:
        return [getattr(self.env, attr_name)] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self.env, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list:
        return list(getattr(self.env, method_name)(*args, **kwargs))

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs

    def close(self) -> None:
        self.env.close()


def falling_rate(share_left: float) -> float:
    return 3e-3 * max(share_left, 0)


def pnl_usd(model: PPO, scaling: VecNormalize, world: World) -> float:
    env, total, has_ended = TradingEnv(world), 0.0, False
    observation, _ = env.reset(seed=0)
    while not has_ended:
        action, _ = model.predict(scaling.normalize_obs(observation), deterministic=True)
        observation, _, terminated, truncated, info = env.step(action)
        total, has_ended = total + info["pnl_usd"], terminated or truncated
    return total


def main() -> None:
    torch.set_num_threads(1)  # for so small a network, more only wait on each other
    market = fx.named_market("signal", length=20_000)
    bars = fx.load_bars(market.bars, "ES")
    # Short, flat or long one contract. Given more sizes, this PPO settles on the smallest all the same.
    config = fx.Config.load("default", {"experience.max_position": 1, "experience.exposure_levels": 3})
    training = make_world(bars[:18_000], config.experience, feature_columns=["signal"], episode_bars=256)
    later = make_world(bars[18_000:], config.experience, feature_columns=["signal"], episode_bars=None)
    for accounts, steps in [(DummyVecEnv([lambda: TradingEnv(training)]), 1024), (Accounts(training, 64), 100_000)]:
        scaled = VecNormalize(accounts, gamma=0.95)
        settings = {"n_steps": 64, "batch_size": min(512, 64 * accounts.num_envs), "n_epochs": 2, "gae_lambda": 0.8}
        model = PPO("MlpPolicy", scaled, falling_rate, gamma=0.95, seed=0, device="cpu", **settings).learn(steps)
        print(f"{accounts.num_envs} accounts, {steps} steps: {pnl_usd(model, scaled, later):.0f} dollars on later bars")
    reference = fx.backtest(bars[18_000:], np.sign(market.reference["position"].to_numpy()[18_000:]), config)
    print(f"The reference, which knows how the bars are made: {reference.trades['pnl_usd'].sum():.0f} dollars")


if __name__ == "__main__":
    main()
