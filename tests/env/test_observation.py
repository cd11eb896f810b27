import chex
import jax
import numpy as np
import pytest

from foxhunt_jax.env.observation import observe
from tests.env.scenarios import make_config, rules_of
from tests.env.single_step import portfolio, rules

SHORT = portfolio(
    95_000, max_equity=100_000, session_pnl=-1000, position=-2, hold_time=2, best_price=19_970, loss_streak=2
)
LIMITS = {
    "min_hold_bars": 5,
    "margin_pct": 0.12,
    "trailing_stop_base_dist": 0.005,
    "session_loss_limit": 0.05,
    "capital_floor": 0.75,
    "loss_streak_limit": 8,
}
CLOSE = np.int32(20_000)


def features(state, rules, level=CLOSE):
    return jax.jit(observe)(state, CLOSE, level, rules)


class TestObservation(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_each_feature_is_the_share_of_its_limit_that_is_used(self):
        seen = self.variant(observe)(SHORT, CLOSE, CLOSE, rules(**LIMITS))

        assert seen._asdict() == pytest.approx(
            {
                "exposure": -0.5,
                "size": 0.5,
                "side": -1,
                "hold_left": 0.6,
                "cap_lost": 0.25,
                "stop_used": 0.3,
                "day_loss_used": 1000 / 4800,
                "drawdown_used": 0.2,
                "streak_used": 0.25,
                "is_blocked": 0,
            }
        )


def test_a_fresh_account_sees_zeros():
    assert features(portfolio(250_000), rules(**LIMITS)) == (0,) * 10


def test_the_tighter_of_two_limits_is_seen():
    seen = features(SHORT, rules(**LIMITS, daily_loss_usd=2000, max_drawdown_usd=50_000))
    assert (seen.day_loss_used, seen.drawdown_used) == pytest.approx((0.5, 0.2))


def test_a_limit_that_is_off_reads_zero():
    assert features(SHORT, rules_of(make_config(symbol="ES", max_position=4))) == (-0.5, 0.5, -1, *[0] * 7)


def test_a_limit_that_is_off_in_this_lane_alone_reads_zero_too():
    assert features(SHORT, rules()) == (-0.5, 0.5, -1, *[0] * 7)


@pytest.mark.parametrize("fields", [{"halted": True}, {"cooldown": 1}])
def test_a_halt_and_a_cooldown_are_both_seen_as_blocked(fields):
    assert features(portfolio(**fields), rules(**LIMITS)).is_blocked == 1


@pytest.mark.parametrize("equity", [0, -50_000])
def test_features_stay_in_range_for_a_ruined_account_at_a_price_of_zero(equity):
    ruined = portfolio(equity, max_equity=0, session_pnl=equity, position=4, hold_time=1, best_price=30_000)
    assert all(0 <= feature <= 1 for feature in features(ruined, rules(**LIMITS), level=np.int32(0)))
