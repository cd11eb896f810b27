import numpy as np
import pytest

from foxhunt_jax.carry.config import InventoryConfig, RegimeConfig
from foxhunt_jax.carry.regime import init_inventory, init_regime, update_inventory, update_regime
from foxhunt_jax.env.money import from_dollars
from foxhunt_jax.env.state import fresh_portfolio, in_lanes

CONFIG = RegimeConfig()
BUSY = in_lanes(fresh_portfolio(from_dollars(1000)), 10)._replace(worst_pnl=from_dollars(np.full(10, -100)))
FLAT = BUSY._replace(flat_time=np.array([500] * 9 + [0]))


def looks(*portfolios):
    regime = init_regime()
    for seen in portfolios:
        regime = update_regime(regime, seen, 500, CONFIG)
    return regime


def test_trading_lanes_get_no_boost():
    assert (looks(BUSY, BUSY).dead_steps, looks(BUSY, BUSY).boost) == (0, 0)


def test_a_dead_zone_is_timed_and_boosted_until_its_timeout():
    assert (looks(FLAT, FLAT).dead_steps, looks(FLAT, FLAT).boost) == (1000, pytest.approx(0.05))
    assert (looks(FLAT, FLAT, FLAT).dead_steps, looks(FLAT, FLAT, FLAT).boost) == (1500, pytest.approx(0.025))


def test_the_boost_fades_once_trading_resumes():
    assert looks(FLAT, BUSY, BUSY).boost == pytest.approx(0.0125)


def test_a_tail_loss_holds_the_boost_back_until_it_is_recovered_from():
    hurt = FLAT._replace(worst_pnl=from_dollars(np.full(10, -200)))

    assert (looks(BUSY, hurt).recovery, looks(BUSY, hurt).boost) == (0, 0)
    assert (looks(BUSY, hurt, hurt).recovery, looks(BUSY, hurt, hurt).boost) == (0.75, pytest.approx(0.0375))


@pytest.mark.parametrize(
    ("penalty", "variance", "beta"), [(0, 1, 0), (2, 0.25, 2), (2, 1, 2.2103418), (2, 0.125, 1.9024588)]
)
def test_beta_moves_the_inventory_toward_its_target(penalty, variance, beta):
    config, lanes = InventoryConfig(penalty_usd=penalty), BUSY._replace(inventory_variance=np.full(10, variance))

    assert update_inventory(init_inventory(config), lanes, 100, config).beta == pytest.approx(beta)
