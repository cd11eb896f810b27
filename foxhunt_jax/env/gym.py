"""The environment of `functional`, for Gymnasium."""

from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from foxhunt_jax.env import functional
from foxhunt_jax.env.actions import Action, branch_sizes
from foxhunt_jax.env.functional import Observation, State, TimeStep, World
from foxhunt_jax.env.observation import PortfolioFeatures
from foxhunt_jax.errors import InputError

Info = dict[str, Any]


@jax.jit
def _reset(world: World, seeds: np.ndarray) -> tuple[State, Observation]:
    return jax.vmap(lambda seed: functional.reset(world, jax.random.key(seed)))(seeds)


@jax.jit
def _reset_where(world: World, states: State, where: np.ndarray, seeds: np.ndarray) -> tuple[State, Observation]:
    return jax.vmap(functional.reset_if, (0, None, 0, 0))(where, world, states, jax.vmap(jax.random.key)(seeds))


@jax.jit
def _step(world: World, states: State, actions: np.ndarray) -> tuple[State, TimeStep]:
    return jax.vmap(functional.step, (None, 0, 0))(world, states, Action(*actions.T))


def _flat(observation: Observation) -> np.ndarray:
    return np.concatenate([observation.market, observation.portfolio], axis=-1)


def _info(has_value: np.ndarray, **values: Any) -> Info:
    """Gymnasium pairs each key with a mask of the lanes that have it."""
    return values | {f"_{key}": has_value for key in values}


def _rows_where(where: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """As Gymnasium gives last observations: an array of objects, with None for the lanes that have none."""
    return np.fromiter((row if is_kept else None for row, is_kept in zip(rows, where, strict=True)), object)


class TradingVectorEnv(VectorEnv):
    """Many accounts, stepped in one compiled call. An observation is the market's features, then the portfolio's."""

    def __init__(self, world: World, num_envs: int, autoreset_mode: AutoresetMode = AutoresetMode.NEXT_STEP) -> None:
        self.world, self.num_envs, self.metadata = world, num_envs, {"autoreset_mode": AutoresetMode(autoreset_mode)}
        market = np.full(world.features.shape[1], np.finfo(np.float32).max)
        bound = np.concatenate([market, np.ones(len(PortfolioFeatures._fields))], dtype=np.float32)
        self._choices = np.array(branch_sizes(2 * int(world.rules.flat_exposure) + 1))
        self.single_observation_space = spaces.Box(-bound, bound)
        self.single_action_space = spaces.MultiDiscrete(self._choices)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._has_ended = np.ones(num_envs, bool)
        self._states: State | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        """`options={"reset_mask": ...}` resets only some."""
        super().reset(seed=seed)
        if self._states is not None and options and "reset_mask" in options:
            return self._restart(self._checked_mask(options["reset_mask"])), {}
        self._states, self._observation = _reset(self.world, self._seeds())
        self._has_ended[:] = False
        return _flat(self._observation), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Info]:
        mode, waiting = self.metadata["autoreset_mode"], self._has_ended.copy()
        if self._states is None or (mode is AutoresetMode.DISABLED and waiting.any()):
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset first.")
        self._states, result = _step(self.world, self._states, self._checked(actions))
        result = jax.device_get(result)
        # A lane that waits for its reset has taken a step that counts for nothing.
        reward, terminated, truncated, pnl, position = (np.where(waiting, x.dtype.type(0), x) for x in result[1:])
        self._observation, self._has_ended = result.observation, terminated | truncated
        observation, books = _flat(result.observation), {"pnl_usd": pnl, "position": position}
        restarts = self._has_ended.copy() if mode is AutoresetMode.SAME_STEP else waiting
        info = _info(~restarts, **books)
        if mode is AutoresetMode.SAME_STEP and restarts.any():
            info |= _info(restarts, final_obs=_rows_where(restarts, observation), final_info=_info(restarts, **books))
        return self._restart(restarts) if restarts.any() else observation, reward, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """`[envs, choices]`, with the branches end to end. The rule's guard keeps the hold for those who ignore it."""
        lowest, highest = map(np.asarray, self._observation.mask)
        levels = np.arange(self._choices[0])
        exposures = (lowest[:, None] <= levels) & (levels <= highest[:, None])
        return np.hstack([exposures, np.ones((self.num_envs, self._choices[1:].sum()), bool)])

    def _seeds(self) -> np.ndarray:
        return self.np_random.integers(2**32, size=self.num_envs, dtype=np.uint32)

    def _restart(self, where: np.ndarray) -> np.ndarray:
        self._states, self._observation = _reset_where(self.world, self._states, where, self._seeds())
        self._has_ended = self._has_ended & ~where
        return _flat(self._observation)

    def _checked_mask(self, mask: Any) -> np.ndarray:
        mask = np.asarray(mask)
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise InputError(f"The reset_mask is {mask}. Give {self.num_envs} booleans, one for each account.")
        return mask

    def _checked(self, actions: Any) -> np.ndarray:
        actions = np.asarray(actions)
        fits = actions.shape == (self.num_envs, 3) and actions.dtype.kind in "iu"
        if not fits or (actions < 0).any() or (actions >= self._choices).any():
            raise InputError(f"{actions} is not in the action space. Give three integers under {self._choices}.")
        return actions.astype(np.int32)


class TradingEnv(gymnasium.Env):
    """One account. A floor breach terminates an episode, and the end of its bars truncates it."""

    def __init__(self, world: World) -> None:
        self._lane = TradingVectorEnv(world, 1, AutoresetMode.DISABLED)
        self.observation_space, self.action_space = self._lane.single_observation_space, self._lane.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        self._lane.np_random = self.np_random
        return self._lane.reset()[0][0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Info]:
        observation, reward, terminated, truncated, info = self._lane.step(np.asarray(action)[None])
        info = {name: info[name].item() for name in ("pnl_usd", "position")}
        return observation[0], reward.item(), terminated.item(), truncated.item(), info

    def action_masks(self) -> np.ndarray:
        return self._lane.action_masks()[0]
