"""Prints one device's arithmetic with the lanes divided between all of them, as a share of the undivided."""

import jax

import foxhunt_jax as fx
from foxhunt_jax.training.fit import train_until
from foxhunt_jax.training.problem import begin, make_market, make_plan, make_problem
from foxhunt_jax.training.sharding import shard_lanes

config = fx.Config.load("smoketest", {"data.feature_columns": ["signal", "decoy"]})
problem = make_problem(fx.load_bars(fx.named_market("signal", length=20_000).bars, "ES"), config, "xla")
plan = make_plan(config, range(problem.first_bar, 10_000), 0, 0)
whole = (state := begin(problem, plan)), make_market(problem, state)
divided, undivided = (
    train_until.lower(problem.params, *placed, plan, plan.updates, "xla").compile().cost_analysis()["flops"]
    for placed in (shard_lanes(*whole, jax.devices()), whole)
)
print(divided / undivided)
