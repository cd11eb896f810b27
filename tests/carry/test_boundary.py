from typing import NamedTuple

import chex
import jax
import numpy as np
import pytest

from foxhunt_jax.carry.boundary import CarriedState, cross_boundary, warm_up_cap
from foxhunt_jax.carry.clamp import clamp_rewards, init_clamp, update_clamp
from foxhunt_jax.carry.config import InventoryConfig, NormalizerConfig
from foxhunt_jax.carry.popart import init_popart, update_popart
from foxhunt_jax.carry.regime import init_inventory, init_regime
from foxhunt_jax.env.money import from_dollars
from foxhunt_jax.env.state import fresh_portfolio
from foxhunt_jax.features.scaling import fit_scaler
from foxhunt_jax.roles import Normalization

CONFIG, LANES, ROLLOUT = NormalizerConfig(), 16, 50
FRESH = CarriedState(
    fit_scaler(np.eye(2)),
    init_clamp(CONFIG),
    init_popart(),
    init_regime(),
    init_inventory(InventoryConfig()),
    fresh_portfolio(from_dollars(1000)),
)


def test_the_scales_are_kept_and_every_guess_is_reset():
    used = jax.tree.map(lambda leaf: leaf + 7, FRESH)

    crossed = cross_boundary(used, FRESH)

    chex.assert_trees_all_equal(crossed, FRESH._replace(scaler=used.scaler, clamp=used.clamp, popart=used.popart))


def test_a_field_with_no_role_is_an_error_however_deep():
    class Inner(NamedTuple):
        scale: Normalization[float]
        forgotten: float

    class Outer(NamedTuple):
        inner: Inner

    with pytest.raises(TypeError, match=r"Inner\.forgotten has no role"):
        cross_boundary(Outer(Inner(1, 2)), Outer(Inner(0, 0)))


def test_the_warm_up_cap_rises_from_one_contract_to_all():
    steps = np.array([0, 166, 167, 333, 334, 499, 500, 9000])

    assert warm_up_cap(steps, 4, 500).tolist() == [1, 1, 2, 2, 3, 3, 4, 4]


@jax.jit
def normalize(carried, rewards):
    clamp, each = update_clamp(carried.clamp, rewards, CONFIG)
    popart, sigma = update_popart(carried.popart, clamp_rewards(each.cap, rewards), each.gauge.envelope, CONFIG)
    return carried._replace(clamp=clamp, popart=popart), sigma


def walk(carried, scale, steps, seed, density=1.0):
    rng, shape = np.random.default_rng(seed), (steps // ROLLOUT, ROLLOUT, LANES)
    carried, sigma = jax.lax.scan(
        normalize, carried, np.float32(scale * rng.normal(size=shape) * (rng.random(shape) < density))
    )
    return carried, np.ravel(sigma)


def zeroed(carried):
    return carried._replace(clamp=FRESH.clamp, popart=FRESH.popart)


def check_bounds(trained, crossed, shift, density):
    assert (crossed.clamp.cap > 0).all(), "the clamp is disarmed"
    check_sigma(trained, crossed, shift, density)


def check_sigma(trained, crossed, shift, density):
    assert walk(crossed, 57 * shift, 250, 1, density)[1].max() <= 5 * trained.popart.sigma, "σ ran away"


@pytest.mark.parametrize("density", [1.0, 0.1])
@pytest.mark.parametrize("shift", [10, 77, 300])
def test_the_bounds_hold_across_the_boundary_and_fail_with_the_scales_zeroed(shift, density):
    trained, _ = walk(FRESH, 57, 1000, 0, density)
    crossed = cross_boundary(trained, FRESH)

    check_bounds(trained, crossed, shift, density)
    with pytest.raises(AssertionError, match="disarmed"):
        check_bounds(trained, zeroed(crossed), shift, density)
    with pytest.raises(AssertionError, match="ran away"):
        check_sigma(trained, zeroed(crossed), shift, density)


@pytest.mark.parametrize(("scale", "lowest", "highest"), [(57, 0.85, 1.15), (200, 2, 4.5), (10, 0.7, 0.95)])
def test_sigma_stays_steady_rises_smoothly_or_falls_slowly(scale, lowest, highest):
    trained, _ = walk(FRESH, 57, 1000, 0)

    _, sigma = walk(cross_boundary(trained, FRESH), scale, 250, 1)

    assert lowest < sigma[-1] / trained.popart.sigma < highest
    assert np.abs(np.diff(np.log(sigma))).max() < 0.0061
