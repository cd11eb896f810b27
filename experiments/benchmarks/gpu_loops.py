"""Each GPU kernel beside the best `lax.scan` of the same step, with every limit on. Results are compared first."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from timing import Row, compiled, fastest, print_table, seconds

import foxhunt_jax as fx
import foxhunt_kernels as kernels
from foxhunt_jax.env import policy
from foxhunt_jax.env.market import Bar, make_steps
from foxhunt_jax.env.observation import PortfolioFeatures
from foxhunt_jax.env.orders import Order
from foxhunt_jax.env.rules import Rules, make_rules
from foxhunt_jax.env.state import in_lanes
from foxhunt_jax.env.step import Ledger, open_ledger, step_ledger
from foxhunt_kernels import xla_loops
from foxhunt_kernels.loops import everything

EVERY_LIMIT = {"experience.daily_loss_usd": 8_000, "experience.max_drawdown_usd": 40_000}
UNROLLS = (1, 4, 8)
HIDDEN = 128
# Every lane agrees on an H200. bfloat16 products are summed in another order, so a near tie could turn a rare one.
POLICY_AGREEMENT = 0.999


def replay_step(ledger: Ledger, inputs: tuple[Order, Bar], rules: Rules) -> tuple[Ledger, None]:
    return step_ledger(ledger, *inputs, rules)[0], None


def policy_step(ledger: Ledger, bar: Bar, rules: Rules, scores: Any) -> tuple[Ledger, None]:
    return policy.step_greedy(ledger, bar, rules, scores)[0], None


def market(length: int, lanes: int) -> tuple[Ledger, Bar, Rules]:
    bars = fx.load_bars(fx.named_market("noise", length=length + 1).bars, "ES")
    experience = fx.Config.load("default", EVERY_LIMIT).experience
    rules, steps = make_rules(bars.instrument, experience), make_steps(bars, experience)
    ledgers = in_lanes(open_ledger(rules.initial_capital), lanes)
    return jax.device_put((ledgers, steps._replace(is_last=np.zeros(length, bool)), rules))


def replay_arguments(length: int, lanes: int) -> tuple[Any, ...]:
    """A new random request in every lane and bar: the kernel's worst case, since it can skip nothing."""
    ledgers, steps, rules = market(length, lanes)
    request = jax.random.randint(jax.random.key(0), (length, lanes), -4, 5, jnp.int8)
    order_type, urgency = jax.random.randint(jax.random.key(1), (2, length), 0, 3)
    return ledgers, (Order(request, order_type, urgency), steps), rules


def policy_arguments(length: int, lanes: int) -> tuple[Any, ...]:
    ledgers, steps, rules = market(length, lanes)
    shapes = [(length, HIDDEN), (len(PortfolioFeatures._fields), HIDDEN), (HIDDEN, 15), (15,)]
    context, mixing, scoring, bias = map(jax.random.normal, jax.random.split(jax.random.key(0), 4), shapes)
    # Lanes that started alike would stay alike, and take every branch together.
    ledgers = kernels.replay(replay_step, *replay_arguments(256, lanes), backend="triton")[0]
    return ledgers, steps, rules, kernels.Head(context, mixing.astype(jnp.bfloat16), scoring.astype(jnp.bfloat16), bias)


def agreement(ours: Any, theirs: Any) -> float:
    """The share of lanes that end with the same money and integers."""
    pairs = zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True)
    return float(np.all([a == b for a, b in pairs if a.dtype != np.float32], axis=0).mean())


class Race(NamedTuple):
    work: str
    steps: int
    arguments: tuple[Any, ...]
    kernels: dict[str, Callable]  # by back end
    scans: list[Callable]
    least_agreement: float = 1


def races() -> Iterator[Race]:
    for lanes, length in [(1024, 16_384), (262_144, 2048)]:
        scans = [partial(xla_loops.replay, replay_step, everything, None, rows=None, unroll=u) for u in UNROLLS]
        ours = {backend: partial(kernels.replay, replay_step, backend=backend) for backend in ("triton", "pallas")}
        yield Race(f"replay, {lanes:,} lanes", lanes * length, replay_arguments(length, lanes), ours, scans)
    for lanes, length in [(1024, 8192), (65_536, 1024)]:
        scans = [partial(xla_loops.act, policy.observe_ledger, policy_step, unroll=u) for u in UNROLLS]
        ours = {"triton": partial(kernels.act, policy.observe_ledger, policy_step, backend="triton")}
        yield Race(
            f"policy, {lanes:,} lanes", lanes * length, policy_arguments(length, lanes), ours, scans, POLICY_AGREEMENT
        )
    ours, scans = {"triton": partial(step_by_step, "triton", 4)}, [partial(step_by_step, "xla", u) for u in UNROLLS]
    yield Race("single step inside a scan, 8,192 lanes", 8192 * 1024, replay_arguments(1024, 8192), ours, scans)


def step_by_step(backend: str, unroll: int, ledgers: Ledger, inputs: Any, rules: Rules) -> Any:
    advance = partial(kernels.step_once, replay_step, params=rules, backend=backend)
    return jax.lax.scan(advance, ledgers, inputs, unroll=unroll)


def rows() -> Iterator[Row]:
    with ThreadPoolExecutor() as pool:  # compiling takes far longer than running
        entries = [
            (
                race,
                [
                    pool.submit(compiled, jax.jit(loop), *race.arguments)
                    for loop in (*race.kernels.values(), *race.scans)
                ],
            )
            for race in races()
        ]
    for race, futures in entries:
        jobs = [future.result() for future in futures]
        scans = jobs[len(race.kernels) :]
        expected, best = scans[0]()[0], fastest(*scans)
        for backend, ours in zip(race.kernels, jobs, strict=False):
            if (share := agreement(ours()[0], expected)) < race.least_agreement:
                raise AssertionError(f"{race.work} on {backend}: only {share:.2%} of lanes agree")
            work = f"{race.work}, `{backend}` ({share:.3%} of lanes equal)"
            yield Row(work, "`lax.scan`", race.steps, seconds(ours), best)


if __name__ == "__main__":
    print_table(rows())
