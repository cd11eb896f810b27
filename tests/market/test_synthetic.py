import numpy as np
import pytest

from foxhunt_jax.market.synthetic import market, named_market
from foxhunt_jax.readers.load import load_bars


def test_a_seed_gives_the_same_market_and_another_seed_another():
    assert market(1, 50).bars.equals(market(1, 50).bars)
    assert not market(1, 50).bars.equals(market(2, 50).bars)


@pytest.mark.parametrize(
    ("name", "ticks_a_bar"), [("signal", 0.27), ("faint", 0.08), ("reversion", 0.24), ("noise", 0)]
)
def test_the_reference_earns_the_known_edge_before_costs(name, ticks_a_bar):
    frame, reference = named_market(name, length=60_000)
    earned = np.sign(reference["position"][:-1]) * np.diff(load_bars(frame, "ES").close)
    assert earned.mean() == pytest.approx(ticks_a_bar, abs=0.04)


def test_the_decoy_foretells_nothing():
    bars = named_market("signal", length=60_000).bars
    assert abs(np.corrcoef(bars["decoy"][:-1], np.diff(bars["close"]))[0, 1]) < 0.02
