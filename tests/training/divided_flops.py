"""Prints one device's arithmetic with the lanes divided between all of them, as a share of the undivided."""

import jax

import foxhunt_jax as fx
from foxhunt_jax.training.fit import train_until
from foxhunt_jax.training.problem import begin, make_market, make_plan, make_problem
from foxhunt_jax.training.sharding import shard_lanes

config = fx.Config.load("smoketest", {"data.feature_columns": ["signal", "decoy"]})
problem = make_problem(fx.load_bars(fx.named_market("signal", length=20_000).bars, "ES"), config, "xla")
plan = make_plan(config, range(problem.first_bar, 10_000), 0, 0)
state = begin(problem, plan)
market = make_market(problem, state)


def flops(state, market):
    program = train_until.lower(problem.params, state, market, plan, plan.updates, "xla")
    return program.compile().cost_analysis()["flops"]


print(flops(*shard_lanes(state, market, jax.devices())) / flops(state, market))
