"""Each GPU kernel beside the best `lax.scan` of the same step, with every limit on. Results are compared first."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from timing import Row, compiled, fastest, print_table, seconds

import foxhunt_jax as fx
import foxhunt_kernels as kernels
from foxhunt_jax.agents.dqn import acting
from foxhunt_jax.env import policy
from foxhunt_jax.env.market import Bar, make_steps
from foxhunt_jax.env.observation import PortfolioFeatures
from foxhunt_jax.env.orders import Order
from foxhunt_jax.env.rules import Rules, make_rules
from foxhunt_jax.env.state import in_lanes
from foxhunt_jax.env.step import Ledger, open_ledger, step_ledger
from foxhunt_kernels.xla import loops as xla_loops

EVERY_LIMIT = {
    "experience.daily_loss_usd": 8_000,
    "experience.max_drawdown_usd": 40_000,
    "experience.dollar_limits": "close",
}
UNROLLS = (1, 4, 8)
HIDDEN = 128
SCORES = 15
# Every lane agrees on an H200. bfloat16 products are summed in another order, so a near tie could flip in a few.
POLICY_AGREEMENT = 0.999


def replay_step(ledger: Ledger, inputs: tuple[Order, Bar], rules: Rules) -> tuple[Ledger, None]:
    ledger, _ = step_ledger(ledger, *inputs, rules)
    return ledger, None


def policy_step(ledger: Ledger, bar: Bar, rules: Rules, scores: Any) -> tuple[Ledger, None]:
    ledger, _ = policy.step_greedy(ledger, bar, rules, scores)
    return ledger, None


def market(length: int, lanes: int) -> tuple[Ledger, Bar, Rules]:
    bars = fx.load_bars(fx.named_market("noise", length=length + 1).bars, "ES")
    experience = fx.Config.load("default", EVERY_LIMIT).experience
    rules = make_rules(bars.instrument, experience)
    steps = make_steps(bars, experience)._replace(is_last=np.zeros(length, bool))
    ledgers = in_lanes(open_ledger(rules.initial_capital), lanes)
    return jax.device_put((ledgers, steps, rules))


def replay_arguments(length: int, lanes: int) -> tuple[Any, ...]:
    """A new random request in every lane and bar: the kernel's worst case, since it can skip nothing."""
    ledgers, steps, rules = market(length, lanes)
    request = jax.random.randint(jax.random.key(0), (length, lanes), -4, 5, jnp.int8)
    order_type, urgency = jax.random.randint(jax.random.key(1), (2, length), 0, 3)
    return ledgers, (Order(request, order_type, urgency), steps), rules


def random_head(length: int) -> kernels.Head:
    keys = jax.random.split(jax.random.key(0), 4)
    return kernels.Head(
        context=jax.random.normal(keys[0], (length, HIDDEN)),
        mixing=jax.random.normal(keys[1], (len(PortfolioFeatures._fields), HIDDEN)).astype(jnp.bfloat16),
        scoring=jax.random.normal(keys[2], (HIDDEN, SCORES)).astype(jnp.bfloat16),
        bias=jax.random.normal(keys[3], (SCORES,)),
    )


def policy_arguments(length: int, lanes: int) -> tuple[Any, ...]:
    _, steps, rules = market(length, lanes)
    # Lanes that started alike would stay alike, and take every branch together.
    ledgers, _ = kernels.replay(replay_step, *replay_arguments(256, lanes), backend="triton")
    return ledgers, steps, rules, random_head(length)


def agreement(ours: Any, theirs: Any) -> float:
    """The share of lanes that end with the same money and integers."""
    pairs = zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True)
    equal_fields = [a == b for a, b in pairs if a.dtype != np.float32]
    return float(np.all(equal_fields, axis=0).mean())


class LoopComparison(NamedTuple):
    """Loops that take the same arguments, and should return the same final state."""

    work: str
    steps: int
    arguments: tuple[Any, ...]
    kernels: dict[str, Callable]  # by back end
    scans: list[Callable]  # one for each of UNROLLS
    least_agreement: float = 1


def replay_comparison(lanes: int, length: int) -> LoopComparison:
    return LoopComparison(
        work=f"replay, {lanes:,} lanes",
        steps=lanes * length,
        arguments=replay_arguments(length, lanes),
        kernels={backend: partial(kernels.replay, replay_step, backend=backend) for backend in ("triton", "pallas")},
        scans=[partial(xla_loops.replay, replay_step, unroll=unroll) for unroll in UNROLLS],
    )


def policy_comparison(work: str, loop: Callable, lanes: int, length: int) -> LoopComparison:
    functions = (policy.observe_ledger, policy_step)
    return LoopComparison(
        work=f"{work}, {lanes:,} lanes",
        steps=lanes * length,
        arguments=policy_arguments(length, lanes),
        kernels={"triton": partial(loop, *functions, backend="triton")},
        scans=[partial(xla_loops.act, *functions, unroll=unroll) for unroll in UNROLLS],
        least_agreement=POLICY_AGREEMENT,
    )


def steer(
    observe: Callable, step: Callable, ledgers: Ledger, steps: Bar, rules: Rules, head: kernels.Head, backend: str
) -> tuple[Ledger, None]:
    """The loop that DQN trains with. Here, as in the `lax.scan` beside it, XLA runs the network."""
    return kernels.steer(observe, step, ledgers, steps, rules, xla_loops.as_scorer(head), backend=backend)


def given_scores(context_t: jax.Array, features: jax.Array) -> jax.Array:
    """In place of a network. It reads every feature, so that XLA cannot leave one out."""
    return context_t + features.sum(axis=0)


def dqn_step_comparison(lanes: int, length: int) -> LoopComparison:
    """DQN's own observation, step and records, with every lane on its own bars."""
    ledgers, steps, rules = market(length + lanes, lanes)
    own_bars = jax.tree.map(lambda field: field[np.arange(length)[:, None] + np.arange(lanes)], steps)
    scores = 10 * jax.random.normal(jax.random.key(0), (length, SCORES, lanes))

    def rollout(loop: Callable, state: Any, steps: Bar, rules: Rules, scores: jax.Array) -> Any:
        scorer = kernels.Scorer(given_scores, scores, SCORES)
        return loop(acting.observe, acting.step_best, state, steps, rules, scorer)

    return LoopComparison(
        work=f"DQN's step with no network, {lanes:,} lanes",
        steps=lanes * length,
        arguments=(policy.Lane(ledgers.portfolio), own_bars, rules, scores),
        kernels={"triton": partial(rollout, partial(kernels.steer, backend="triton"))},
        scans=[partial(rollout, partial(xla_loops.steer, unroll=unroll)) for unroll in UNROLLS],
        least_agreement=POLICY_AGREEMENT,
    )


def comparisons() -> Iterator[LoopComparison]:
    yield replay_comparison(lanes=1024, length=16_384)
    yield replay_comparison(lanes=262_144, length=2048)
    yield policy_comparison("policy", kernels.act, lanes=1024, length=8192)
    yield policy_comparison("policy", kernels.act, lanes=65_536, length=1024)
    yield policy_comparison("policy between kernel calls, as in DQN", steer, lanes=8192, length=1024)
    yield dqn_step_comparison(lanes=2048, length=1024)


def compile_loops(comparison: LoopComparison, pool: ThreadPoolExecutor) -> tuple[dict[str, Future], list[Future]]:
    """Starts to compile the kernels and the scans."""

    def submit(loop: Callable) -> Future:
        return pool.submit(compiled, jax.jit(loop), *comparison.arguments)

    ours = {backend: submit(loop) for backend, loop in comparison.kernels.items()}
    return ours, [submit(loop) for loop in comparison.scans]


def measure(comparison: LoopComparison, ours: dict[str, Future], scans: list[Future]) -> Iterator[Row]:
    scan_jobs = [future.result() for future in scans]
    expected, _ = scan_jobs[0]()
    best_scan = fastest(*scan_jobs)
    for backend, future in ours.items():
        job = future.result()
        final, _ = job()
        share = agreement(final, expected)
        if share < comparison.least_agreement:
            raise AssertionError(f"{comparison.work} on {backend}: only {share:.2%} of lanes agree")
        work = f"{comparison.work}, `{backend}` ({share:.3%} of lanes equal)"
        yield Row(work, "`lax.scan`", comparison.steps, ours=seconds(job), theirs=best_scan)


def rows() -> Iterator[Row]:
    with ThreadPoolExecutor() as pool:  # compiling takes far longer than running
        compiling = [(comparison, compile_loops(comparison, pool)) for comparison in comparisons()]
    for comparison, (ours, scans) in compiling:
        yield from measure(comparison, ours, scans)


if __name__ == "__main__":
    print_table(rows())
