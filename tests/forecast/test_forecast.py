import numpy as np
import pytest

from foxhunt_jax.features.scaling import fit_scaler, standardize
from foxhunt_jax.forecast.sparse import fit_forecast

RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(40_000, 6)))
NOISE = RNG.normal(size=len(X))


def fitted(expected, noise=NOISE):
    return fit_forecast(X, np.column_stack([np.zeros(len(X)), expected + noise]))


@pytest.mark.parametrize("noise", [NOISE, NOISE * np.exp(X[:, 0])], ids=["even", "clustered"])
def test_noise_gives_no_forecast(noise):
    assert not fitted(0, noise).weights.any()


@pytest.mark.parametrize(
    "expected",
    [0.04 * X[:, 3], 0.06 * X[:, 1] * X[:, 4], 0.3 * np.maximum(X[:, 2] - 1, 0)],
    ids=["line", "product", "hinge"],
)
def test_a_faint_effect_is_found_with_one_term(expected):
    forecast = fitted(expected)

    gap, body = forecast.moves(X).T
    assert forecast.weights.any(axis=1).sum() == 1
    assert not gap.any() and np.mean((body - expected) ** 2) < 0.1 * np.mean(expected**2)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1e-9), (1e9 + 0.3, 1), (-5, 1e12)])
def test_a_column_may_have_any_offset_and_scale(offset, scale):
    values = offset + scale * np.array([[-1.0], [1.0]])

    np.testing.assert_allclose(standardize(fit_scaler(values), values), [[-1], [1]], atol=1e-5)


def test_a_column_that_never_moved_in_training_stays_out():
    assert standardize(fit_scaler(np.full((5, 1), 0.1)), np.array([[7.0]])) == 0


@pytest.mark.parametrize("is_discrete", [True, False])
@pytest.mark.parametrize(
    "wild",
    [[-999_999], [1e300], [-999] * 500, [-999_999] * 6000, [9999, -9999] * 50, np.geomspace(1e3, 1e9, 40)],
    ids=["one", "huge", "many", "most", "two kinds", "all different"],
)
def test_wild_values_do_not_blind_a_column(is_discrete, wild):
    random = np.random.default_rng(0)
    signal = random.integers(-1, 2, 10_000).astype(float) if is_discrete else random.normal(size=10_000)
    moves = np.column_stack([np.zeros(10_000), 0.3 * signal + random.normal(size=10_000)])
    column = np.append(wild, signal[len(wild) :])[:, None]
    x = standardize(fit_scaler(column), column)
    assert x[len(wild) :].std() == pytest.approx(1, abs=0.001)
    predicted = fit_forecast(x, moves).moves(x).sum(axis=1)
    assert np.corrcoef(predicted[len(wild) :], signal[len(wild) :])[0, 1] > 0.8


def test_rare_events_heavy_tails_and_regimes_are_not_wild():
    random = np.random.default_rng(0)
    rare = (np.arange(10_000) % 500 == 0).astype(float)
    regime = np.append(random.normal(0.1, 0.001, 8000), random.normal(5, 1, 2000))
    values = np.column_stack([rare, random.standard_t(3, 10_000), regime])
    assert fit_scaler(values).spread.tolist() == values.std(axis=0).astype(np.float32).tolist()
