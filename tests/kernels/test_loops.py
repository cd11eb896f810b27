"""The loops on small functions that have nothing to do with trading."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import foxhunt_kernels as kernels
from foxhunt_kernels import backends

LANES = np.arange(3, dtype=np.int32)
BARS = np.int32([1, 2, 3, 4])


def listed(tree):
    return jax.tree.map(lambda leaf: np.asarray(leaf).tolist(), tree)


def accumulate(total, amount, _):
    return total + amount, total + amount


def weigh(total, inputs, params):
    total += inputs["shared"] * params["own"] + inputs["own"] * params["shared"]
    return total, {"half": jnp.float32(total) * 0.5, "is_odd": total & 1 == 1}


def test_inputs_and_params_may_be_shared_or_by_lane(backend):
    inputs = {"shared": BARS[:2], "own": np.int8([[1, 0, -1], [0, 2, 0]])}
    params = {"shared": np.int32(100), "own": LANES}

    final, records = listed(kernels.replay(weigh, LANES, inputs, params, backend=backend))

    assert final == [100, 204, -92]
    assert records == {"half": [[50, 1, -48], [50, 102, -46]], "is_odd": [[False] * 3] * 2}


def echo(total, inputs, scale):
    return total + scale * jnp.float32(inputs), (inputs, total, np.int32(7))


@pytest.mark.parametrize(
    "inputs",
    [
        np.array([True, False, True]),
        np.int8([-128, 127, 3]),
        np.uint8([255, 0, 3]),
        np.int16([-300, 0, 3]),
        np.int32([-70_000, 9, 1, 9, 3])[::2],
        np.broadcast_to(np.int32(5), 3),
        np.int64([-70_000, 0, 3]),
        np.float32([-0.5, 0.25, 3]),
        np.float64([-0.5, 0.25, 3]),
    ],
    ids=lambda inputs: f"{inputs.dtype}-{inputs.strides[0]}",
)
def test_one_lane_reads_inputs_of_any_type_and_stride(inputs):
    start = np.float32([1])
    first, second, third = inputs.tolist()

    final, records = listed(kernels.replay(echo, start, inputs, np.float32(2), backend="numba"))

    assert final == [1 + 2 * (first + second + third)]
    assert records == ([[first], [second], [third]], [[1], [1 + 2 * first], [1 + 2 * (first + second)]], [[7]] * 3)
    assert start.tolist() == [1]


def test_one_lane_through_no_bars_keeps_its_state():
    assert listed(kernels.replay(accumulate, np.int32([5]), BARS[:0], (), backend="numba")) == ([5], [])


def test_one_lane_refuses_inputs_of_different_lengths():
    inputs = {"own": BARS, "shared": BARS[:2]}
    params = {"own": np.int32(1), "shared": np.int32(1)}
    with pytest.raises(ValueError, match="same number of bars"):
        kernels.replay(weigh, LANES[:1], inputs, params, backend="numba")


@pytest.mark.parametrize("lanes", [1, 15, 17, 33, 81, 161])
def test_any_number_of_lanes_is_run(backend, lanes):
    own = np.arange(lanes, dtype=np.int32)
    final, _ = kernels.replay(accumulate, own, np.stack([own, 10 * own]), (), backend=backend)
    assert listed(final) == listed(12 * own)


@pytest.mark.parametrize(
    ("at", "rows"), [([0, 1, 0, 1], [[3, 4, 5], [10, 11, 12]]), ([1, 0, 0, 0], [[1, 2, 3]]), ([0] * 4, [])]
)
def test_only_the_chosen_bars_are_recorded(backend, at, rows):
    result = kernels.replay(accumulate, LANES, BARS, (), backend=backend, record_at=np.array(at, bool))
    assert listed(result) == ([10, 11, 12], rows)


def test_the_state_that_was_passed_in_is_not_changed(backend):
    state = LANES.copy()
    kernels.replay(accumulate, state, BARS, (), backend=backend)
    assert state.tolist() == [0, 1, 2]


def shift_along(state, amount, _):
    first, second, _, unrelated = state
    return (amount, first, second, unrelated + 1), ()


def third(state):
    return state[2]


def test_a_kept_leaf_keeps_all_that_it_depends_on(backend):
    assert listed(kernels.replay(shift_along, (LANES,) * 4, BARS, (), backend=backend, keep=third)) == ([2, 2, 2], ())


def branch(count, bar, _):
    def twice_and_maybe_negated(count):
        return kernels.rarely(bar == 3, lambda doubled: -doubled, 2 * count)

    count = kernels.rarely(count == bar, twice_and_maybe_negated, count)
    return kernels.rarely(bar == 4, lambda count: count + 100, count), count


def test_rarely_updates_only_the_lanes_whose_condition_holds(backend):
    final, records = listed(kernels.replay(branch, np.int32([0, 1, 3]), BARS, (), backend=backend))

    assert records == [[0, 2, 3], [0, 4, 3], [0, 4, -6], [0, 8, -6]]
    assert final == [100, 108, 94]


def reuse_a_merge(state, bar, _):
    is_due = state[0] == bar

    def update(state):
        return state[0] + 10, jnp.where(is_due, state[0] + 10, state[0]) * 2

    return kernels.rarely(is_due, update, state), ()


def test_an_update_may_work_out_what_rarely_itself_selects(backend):
    final, _ = kernels.replay(reuse_a_merge, (LANES, LANES), BARS, (), backend=backend)
    assert listed(final) == ([0, 11, 12], [0, 22, 24])


def pay_out(total, amount, _):
    """The second event reads what the first changed, and the record reads an event itself."""
    is_full = total + amount > 9
    total = kernels.rarely(is_full | (amount == 0), lambda total: 0 * total, total + amount)
    return kernels.rarely(total == 0, lambda total: total + 1, total), is_full


def test_a_rare_event_in_any_bar_of_any_lane_is_not_missed(backend):
    amounts = np.int32([[1, 1], [1, 2], [1, 1], [1, 1], [1, 7], [1, 1], [1, 1], [1, 1], [0, 1], [1, 1], [1, 1]])

    final, were_full = kernels.replay(pay_out, np.int32([1, 0]), amounts, (), backend=backend)

    assert listed(final) == [3, 7]
    assert np.argwhere(were_full).tolist() == [[4, 1]]


def halves(total, amount, _):
    return jnp.float32(total) * 0.5, jnp.float32(amount)


def add_score(total, amount, bonus, scores):
    return total + jnp.int32(scores[0]) + bonus, (amount > 1, scores[1])


@pytest.mark.parametrize("lanes", [1, 3, 33])
def test_any_network_steers_the_lanes_inside_a_jitted_function(backend, lanes):
    def score(weight, features):
        return jnp.stack([weight * features[0] + features[1], -features[0]])

    @jax.jit
    def run(state):
        policy = kernels.Scorer(score, np.float32([2, 4]), 2)
        return kernels.steer(
            halves, add_score, state, BARS[:2], jnp.int32(10), policy, backend=kernels.traceable(backend)
        )

    start = np.arange(lanes, dtype=np.int32)
    final, (is_large, second) = run(start)

    assert listed(final) == listed(6 * start + 45)
    assert listed(is_large) == [[False] * lanes, [True] * lanes]
    assert listed(second) == listed(-np.stack([start / 2, start + 5.5]))


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (jnp.sin, NotImplementedError, r"No kernel has sin\(float32\)"),
        (lambda x: jnp.stack([x, x]).sum(), TypeError, "scalars alone"),
    ],
)
def test_what_a_kernel_cannot_do_is_refused(function, error, message):
    with pytest.raises(error, match=message):
        kernels.replay(lambda x, *_: (function(x), ()), np.float32(LANES), BARS, (), backend="numba")


def test_a_missing_back_end_is_an_error_and_auto_takes_the_next_best(monkeypatch):
    monkeypatch.setattr(backends, "has_nvidia_gpu", lambda: False)

    assert kernels.choose_backend("auto") == "numba"
    with pytest.raises(kernels.BackendUnavailableError, match="no NVIDIA GPU"):
        kernels.choose_backend("triton")
    with pytest.raises(kernels.BackendUnavailableError, match="Choose from auto, xla"):
        kernels.choose_backend("cuda")


def test_a_back_end_that_is_there_is_used_and_auto_prefers_triton(backend):
    assert kernels.choose_backend(backend) == backend
    if backend == "triton":
        assert kernels.choose_backend("auto") == "triton"
