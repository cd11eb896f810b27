import numpy as np
import pytest

from foxhunt_jax.data.forecast import fit_forecast, fit_scaler, predict_moves, standardize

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

    gap, body = predict_moves(forecast, X).T
    assert forecast.weights.any(axis=1).sum() == 1
    assert not gap.any() and np.mean((body - expected) ** 2) < 0.1 * np.mean(expected**2)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1e-9), (1e9 + 0.3, 1), (-5, 1e12)])
def test_a_column_may_have_any_offset_and_scale(offset, scale):
    values = offset + scale * np.array([[-1.0], [1.0]])

    np.testing.assert_allclose(standardize(fit_scaler(values), values), [[-1], [1]], atol=1e-5)


def test_a_column_that_never_moved_in_training_stays_out():
    assert standardize(fit_scaler(np.full((5, 1), 0.1)), np.array([[7.0]])) == 0
