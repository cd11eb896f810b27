import numpy as np
import pytest
from scipy.signal import lfilter

from foxhunt_jax.features.scaling import Scaler, fit_scaler, standardize
from foxhunt_jax.forecast.config import ForecastConfig
from foxhunt_jax.forecast.fit import choose_forecast, fit_forecast
from foxhunt_jax.forecast.moments import regressors
from foxhunt_jax.forecast.protocol import Effect, Sample
from foxhunt_jax.forecast.space import SearchSpace
from foxhunt_jax.forecast.terms import Factor, decay_of, moving_averages, stack_terms, term_values
from foxhunt_jax.forecast.wording import describe_effect

RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(40_000, 6)))
NOISE = RNG.normal(size=len(X))


def fit(x, moves, **settings):
    space = SearchSpace(market=(), calendar=(), own=range(x.shape[1]))
    return fit_forecast(x, moves, space, ForecastConfig(**settings))


def predict(forecast, x=X):
    return forecast.update(forecast.init(), x)[1]


def features_of(forecast):
    return {factor.feature for effect in forecast.effects for factor in effect.term}


def lasting(values, bars):
    return np.convolve(values, np.ones(bars))[: len(values)]


def test_a_term_is_a_product_of_lines_hinges_and_steps():
    line, hinge, step = Factor(0), Factor(1, low=0.0, centre=0.5), Factor(1, -1.0, 1.0, is_step=True)
    terms = stack_terms([(), (line,), (hinge,), (line, step)])

    assert term_values(terms, np.float32([[2, -0.5], [-3, 4]])).tolist() == [[1, 2, -0.5, 2], [1, -3, 3.5, 0]]


def test_a_moving_average_of_span_three_moves_half_way():
    averages = moving_averages(np.float32([0, 8]), np.float32([[4, 4], [0, 0]]), decay_of([1, 3]))

    assert averages.tolist() == [[4, 6], [0, 3]]


def test_the_square_of_a_rare_events_average_is_never_a_subnormal_float():
    rare = (Factor(0, low=3.5, is_step=True),)

    averages = np.concatenate([z for _, z in regressors(X, [rare], spans=[1, 4, 32])])

    assert averages.max() == 1
    assert (averages**2).min() > np.finfo(np.float32).smallest_normal


@pytest.mark.parametrize("noise", [NOISE, NOISE * np.exp(X[:, 0])], ids=["even", "clustered"])
def test_noise_gives_no_forecast(noise):
    assert not fit(X, noise).weights.any()


def test_few_fits_take_a_term_from_noise_on_slow_columns():
    random = np.random.default_rng(1)
    found = 0
    for _ in range(40):
        x = np.float32(lfilter([0.2], [1, -0.98], random.normal(size=(4000, 4)), axis=0)).clip(-5, 5)
        found += bool(fit(x, random.standard_t(4, len(x))).effects)
    assert found <= 4


@pytest.mark.parametrize(
    ("expected", "features"),
    [
        (0.04 * X[:, 3], {3}),
        (0.06 * X[:, 1] * X[:, 4], {1, 4}),
        (0.3 * np.maximum(X[:, 2] - 1, 0), {2}),
        (0.1 * X[:, 0] * X[:, 2] * X[:, 5], {0, 2, 5}),
        (0.5 * (np.abs(X[:, 1] - 0.5) < 0.05), {1}),
        (0.15 * X[:, 0] * (X[:, 3] > 0.3), {0, 3}),
    ],
    ids=["line", "product", "hinge", "triple", "window", "gate"],
)
def test_a_faint_effect_is_found_in_its_own_features(expected, features):
    forecast = fit(X, expected + NOISE)

    assert features_of(forecast) == features
    assert np.mean((predict(forecast).move - expected) ** 2) < 0.1 * np.mean(expected**2)


def test_a_move_that_follows_a_column_for_many_bars_is_found():
    expected = 0.025 * lasting(X[:, 4], 20)
    forecast = fit(X, expected + NOISE)

    assert features_of(forecast) == {4}
    assert np.corrcoef(predict(forecast).move, expected)[0, 1] > 0.9  # the most that one average reaches on a box


def test_an_edge_spread_over_many_columns_is_found_though_no_one_of_them_shows_it():
    random = np.random.default_rng(2)
    x = np.float32(random.normal(size=(len(X), 60))).clip(-5, 5)
    expected = 0.009 * x @ random.choice([-1, 1], 60)

    assert np.corrcoef(predict(fit(x, expected + NOISE), x).move, expected)[0, 1] > 0.8


def test_an_effect_of_one_episode_is_not_trusted():
    in_episode = np.arange(len(X)) < 500

    assert 2 not in features_of(fit(X, 3 * in_episode * X[:, 2] + NOISE))


@pytest.mark.parametrize("true_clock", [0, 1])
def test_validation_tells_two_clocks_apart_that_agreed_throughout_training(true_clock):
    minute = np.arange(len(X)) % 500
    clocks = np.float32([minute, (minute + 60 * (np.arange(len(X)) >= 30_000)) % 500]).T / 200 - 1
    moves = 0.4 * (np.abs(clocks[:, true_clock]) < 0.08) + NOISE
    samples = Sample(clocks[:30_000], moves[:30_000]), Sample(clocks[30_000:], moves[30_000:])
    space = SearchSpace(market=(), calendar=(0, 1), own=(), clocks=([0], [1]))

    assert features_of(choose_forecast(*samples, space=space, config=ForecastConfig())) == {true_clock}


@pytest.fixture(scope="module")
def fast_and_slow():
    return fit(X, 0.2 * X[:, 0] + 0.02 * lasting(X[:, 1], 60) + NOISE, horizons=(1, 64))


def test_the_long_horizon_sees_past_an_effect_that_lasts_one_bar(fast_and_slow):
    signals = predict(fast_and_slow).signals

    np.testing.assert_allclose(np.sqrt(np.mean(signals**2, axis=0)), 1, atol=0.01)
    assert np.corrcoef(signals[:, 0], X[:, 0])[0, 1] > 0.7
    assert np.corrcoef(signals[:, 1], X[:, 0])[0, 1] < 0.1


def test_bars_one_at_a_time_give_the_same_bits(fast_and_slow):
    memory = fast_and_slow.init()
    signals = []
    for row in X[:300]:
        memory, prediction = fast_and_slow.update(memory, row[None])
        signals.append(prediction.signals[0])

    np.testing.assert_array_equal(signals, predict(fast_and_slow, X[:300]).signals)


def test_the_parts_of_a_forecast_add_up(fast_and_slow):
    parts = [predict(fast_and_slow.part_from([feature])) for feature in (0, 1)]

    assert features_of(fast_and_slow.part_from([1])) == {1}
    np.testing.assert_allclose(parts[0].signals + parts[1].signals, predict(fast_and_slow).signals, atol=1e-4)


def test_an_effect_is_told_in_the_users_units():
    scaler = Scaler(mean=np.float32([[100, 12], [0, 0]]), spread=np.float32([10, 2]))
    effect = Effect((Factor(0, low=1.5), Factor(1, -1.75, -1.5, is_step=True)), weight=-0.1, span=80)

    assert describe_effect(effect, ["flow", "time_of_day"], scaler) == (
        "down with flow (above 115) after bars whose time_of_day is 08:30 to 09:00, averaged over 80 bars"
    )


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
    moves = 0.3 * signal + random.normal(size=10_000)
    column = np.append(wild, signal[len(wild) :])[:, None]
    x = standardize(fit_scaler(column), column)
    assert x[len(wild) :].std() == pytest.approx(1, abs=0.001)
    predicted = predict(fit(x, moves), x).move
    assert np.corrcoef(predicted[len(wild) :], signal[len(wild) :])[0, 1] > 0.8


def test_rare_events_heavy_tails_and_regimes_are_not_wild():
    random = np.random.default_rng(0)
    rare = (np.arange(10_000) % 500 == 0).astype(float)
    regime = np.append(random.normal(0.1, 0.001, 8000), random.normal(5, 1, 2000))
    values = np.column_stack([rare, random.standard_t(3, 10_000), regime])
    assert fit_scaler(values).spread.tolist() == values.std(axis=0).astype(np.float32).tolist()
