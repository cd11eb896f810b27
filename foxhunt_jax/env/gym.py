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
    keys = jax.vmap(jax.random.key)(seeds)
    return jax.vmap(functional.reset_if, (0, None, 0, 0))(where, world, states, keys)


@jax.jit
def _step(world: World, states: State, actions: np.ndarray) -> tuple[State, TimeStep]:
    return jax.vmap(functional.step, (None, 0, 0))(world, states, Action(*actions.T))


def _flat(observation: Observation) -> np.ndarray:
    return np.concatenate([observation.market, observation.portfolio], axis=-1)


def _observation_space(world: World) -> spaces.Box:
    market_bound = np.full(world.features.shape[1], np.finfo(np.float32).max)
    portfolio_bound = np.ones(len(PortfolioFeatures._fields))
    bound = np.concatenate([market_bound, portfolio_bound], dtype=np.float32)
    return spaces.Box(-bound, bound)


def _zeroed_where(where: np.ndarray, result: TimeStep) -> TimeStep:
    """All but the observation is zero or false in those lanes."""
    scalars = result._replace(observation=None)  # type: ignore[arg-type]
    zeroed = jax.tree.map(lambda values: np.where(where, values.dtype.type(0), values), scalars)
    return zeroed._replace(observation=result.observation)


def _info(has_value: np.ndarray, **values: Any) -> Info:
    """Gymnasium pairs each key with a mask of the lanes that have it."""
    return values | {f"_{key}": has_value for key in values}


def _account_info(has_value: np.ndarray, result: TimeStep) -> Info:
    return _info(has_value, pnl_usd=result.pnl_usd, position=result.position)


def _rows_where(where: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """As Gymnasium gives final observations: an array of objects, with None for the lanes that have none."""
    return np.fromiter((row if is_kept else None for row, is_kept in zip(rows, where, strict=True)), object)


class TradingVectorEnv(VectorEnv):
    """Many accounts, stepped in one compiled call. An observation is the market's features, then the portfolio's."""

    def __init__(self, world: World, num_envs: int, autoreset_mode: AutoresetMode = AutoresetMode.NEXT_STEP) -> None:
        self.world = world
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": AutoresetMode(autoreset_mode)}
        exposure_levels = 2 * int(world.rules.flat_exposure) + 1
        self._choices = np.array(branch_sizes(exposure_levels))
        self.single_observation_space = _observation_space(world)
        self.single_action_space = spaces.MultiDiscrete(self._choices)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._has_ended = np.ones(num_envs, bool)
        self._states: State | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        """Starts a new episode in every account, or with `options={"reset_mask": ...}` in only some."""
        super().reset(seed=seed)
        if self._states is not None and options and "reset_mask" in options:
            return self._restart(self._checked_mask(options["reset_mask"])), {}
        self._states, self._observation = _reset(self.world, self._seeds())
        self._has_ended[:] = False
        return _flat(self._observation), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Info]:
        """`actions` is `[envs, 3]`: the exposure, the order type and the urgency."""
        mode = self.metadata["autoreset_mode"]
        awaits_reset = self._has_ended.copy()
        if self._states is None or (mode is AutoresetMode.DISABLED and awaits_reset.any()):
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset first.")
        self._states, result = _step(self.world, self._states, self._checked_actions(actions))
        # A lane that awaits its reset has taken a step that counts for nothing.
        result = _zeroed_where(awaits_reset, jax.device_get(result))
        self._observation = result.observation
        self._has_ended = result.terminated | result.truncated

        observation = _flat(result.observation)
        restarts = self._has_ended.copy() if mode is AutoresetMode.SAME_STEP else awaits_reset
        info = _account_info(~restarts, result)
        if restarts.any():
            if mode is AutoresetMode.SAME_STEP:
                final_obs = _rows_where(restarts, observation)
                info |= _info(restarts, final_obs=final_obs, final_info=_account_info(restarts, result))
            observation = self._restart(restarts)
        return observation, result.reward, result.terminated, result.truncated, info

    def action_masks(self) -> np.ndarray:
        """`[envs, choices]`, with the branches end to end. The rule keeps the hold even if a learner ignores it."""
        lowest = np.asarray(self._observation.mask.lowest)[:, None]
        highest = np.asarray(self._observation.mask.highest)[:, None]
        levels = np.arange(self._choices[0])
        exposures = (lowest <= levels) & (levels <= highest)
        other_choices = np.ones((self.num_envs, self._choices[1:].sum()), bool)
        return np.hstack([exposures, other_choices])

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

    def _checked_actions(self, actions: Any) -> np.ndarray:
        actions = np.asarray(actions)
        is_well_formed = actions.shape == (self.num_envs, 3) and actions.dtype.kind in "iu"
        if not is_well_formed or (actions < 0).any() or (actions >= self._choices).any():
            raise InputError(f"{actions} is not in the action space. Give three integers under {self._choices}.")
        return actions.astype(np.int32)


class TradingEnv(gymnasium.Env):
    """One account. A floor breach terminates an episode, and the end of its bars truncates it."""

    def __init__(self, world: World) -> None:
        self._vector_env = TradingVectorEnv(world, num_envs=1, autoreset_mode=AutoresetMode.DISABLED)
        self.observation_space = self._vector_env.single_observation_space
        self.action_space = self._vector_env.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        """Starts a new episode at a random bar."""
        super().reset(seed=seed)
        self._vector_env.np_random = self.np_random
        observations, _ = self._vector_env.reset()
        return observations[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Info]:
        """`action` is three integers: the exposure, the order type and the urgency."""
        observations, reward, terminated, truncated, infos = self._vector_env.step(np.asarray(action)[None])
        info = {name: infos[name].item() for name in ("pnl_usd", "position")}
        return observations[0], reward.item(), terminated.item(), truncated.item(), info

    def action_masks(self) -> np.ndarray:
        """`[choices]`, with the branches end to end."""
        return self._vector_env.action_masks()[0]
