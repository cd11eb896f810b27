import numpy as np
import pytest

from foxhunt_jax.agents.update import unexpected_move
from foxhunt_jax.env.actions import Action
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.orders import IOC, LIMIT, MARKET
from foxhunt_jax.env.policy import Transition


@pytest.mark.parametrize(("order_type", "ticks"), [(MARKET, 2 * 0.5 - 3 * 4), (IOC, -11), (LIMIT, 2 * 0.5 + 2 * 4)])
def test_the_unexpected_move_counts_only_the_position_that_was_fixed_before_it(order_type, ticks):
    step = Transition(None, None, Action(0, order_type, 0), None, position_before=2, position=-3, terminated=False)
    bar = Bar(
        previous_close=100,
        level=100,
        open=101,
        high=110,
        low=99,
        close=106,
        size_cap=4,
        max_buy=8,
        max_sell=8,
        is_roll=False,
        starts_day=False,
        is_last=False,
    )

    assert unexpected_move(step, bar, np.array([0.5, 1.0])) == ticks
