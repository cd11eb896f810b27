import pytest

from foxhunt_jax.readers.load import load_bars
from tests.readers.samples import flat_bars, minutes, refusal

DATES = ["2024-01-16", "2024-01-17"]


@pytest.mark.parametrize(
    ("symbol", "closes", "ticks"),
    [
        ("CL", [32.049999, -37.63], [3205, -3763]),
        ("CL", [0.0, 0.1 + 0.2], [0, 30]),
        ("6E", [1.1234, 1.1235], [22468, 22470]),
        ("ZN", [112.8594, 112.875], [7223, 7224]),
    ],
)
def test_noise_a_coarser_grid_and_negative_prices_are_on_the_grid(symbol, closes, ticks):
    assert load_bars(flat_bars(minutes(2), closes), symbol).close.tolist() == ticks


@pytest.mark.parametrize(
    ("close", "advice"), [(4800.13, "size of 0.01 would"), (112.015625, "of 0.015625"), (4800 / 7, "no tick size")]
)
def test_a_price_off_the_grid_is_refused_with_the_tick_size_that_fits(close, advice):
    message = refusal(flat_bars(minutes(2), [4800, close]))
    assert "row 2" in message
    assert advice in message


def test_a_price_too_large_for_whole_ticks_is_refused_not_wrapped():
    assert "more than 536,870,912 ticks" in refusal(flat_bars(minutes(2), 2.0**30))


def test_a_settlement_just_outside_its_range_widens_it_and_is_counted():
    bars = load_bars(flat_bars(DATES).assign(close=[101, 99]), "YM")
    assert (bars.high.tolist(), bars.low.tolist()) == ([101, 100], [100, 99])
    assert bars.warnings == ("2 bars had an open or close outside their range, which was widened",)
