"""Bars that a live account must refuse, the ways on from each, and bars that it must take."""

import pandas as pd
import pytest

import foxhunt_jax as fx
from foxhunt_jax.deploy.feed import checksums, finished
from foxhunt_jax.deploy.feed.contract_bars import ContractBar
from foxhunt_jax.market.clock import DATES, Exchange
from foxhunt_jax.market.hours.usual import usual_calendar
from foxhunt_jax.market.instrument import InstrumentConfig, resolve_instrument
from foxhunt_jax.readers.series.hidden_rolls import names_a_live_contract
from tests.deploy.markets import PRICES, after, by_time, chicago, march_until, until, untrained_run

as_frame_and_mappings = pytest.mark.parametrize(
    "given", [lambda bars: bars, lambda bars: bars.to_dict("records")], ids=["frame", "mappings"]
)


@pytest.fixture(scope="module")
def history(rows):
    return march_until(rows)


@pytest.fixture(scope="module")
def unnamed(history):
    return history.drop(columns="symbol")


@pytest.fixture
def set_clock(monkeypatch):
    return lambda text: monkeypatch.setattr(finished, "time_ns", lambda: chicago(text).value)


def short_two(run, history, **data):
    """With an equity of $249,995.50."""
    policy = fx.Policy.start(run, history, fx.Config.checked({"data": data}), fresh=True)
    policy.correct(-2)
    return policy


def moved(bars, points):
    return bars.assign(**{name: bars[name] + points for name in PRICES})


def test_a_bar_that_opened_this_minute_is_refused_by_the_real_clock(predict, history, tmp_path):
    ahead = pd.Timestamp.now("UTC").floor("min") - history["timestamp"].iloc[-1]
    status, printed = predict(history.assign(timestamp=history["timestamp"] + ahead, symbol="ES"), "--state es.json")
    assert status == 2 and "is unfinished" in printed and not (tmp_path / "es.json").exists()


def test_a_bar_is_taken_once_it_has_closed_and_not_before(run, history, set_clock):
    policy = short_two(run, history)
    bar = after(history, [1.0])
    for now, accept, message in [("04:15", "finished", "in the future"), ("09:29:50", (), "is unfinished")]:
        set_clock(f"2024-03-07 {now}")
        with pytest.raises(fx.InputError, match=message):
            policy.update(bar, accept=accept)
    set_clock("2024-03-07 09:29:57")
    assert policy.update(bar).equity_usd == 249_895.5
    assert policy.update(after(bar, [1.0]), accept="finished").equity_usd == 249_795.5


@pytest.mark.parametrize(
    ("opens", "seconds", "exchange"),
    [
        (pd.Timestamp("2024-03-07", tz="UTC"), 86_400, DATES),
        (chicago("2024-03-06 17:00"), 86_400, Exchange("America/Chicago", "17:00")),
        (chicago("2024-03-07 13:00"), 4 * 3600, Exchange("America/Chicago", "17:00")),
    ],
    ids=["dated", "resampled to a day", "resampled to four hours"],
)
def test_a_days_last_bar_is_finished_when_the_session_closes(set_clock, opens, seconds, exchange):
    instrument = resolve_instrument(InstrumentConfig(symbol="ES"))
    hours = usual_calendar(pd.DatetimeIndex([opens]).as_unit("ns").asi8, seconds * 10**9, exchange, None)
    set_clock("2024-03-07 15:59")
    with pytest.raises(fx.InputError, match=r"unfinished: it closes at 2024-03-07 22:00:00\+00:00"):
        finished.check_finished(opens.value, hours, instrument, is_vouched_for=False)
    set_clock("2024-03-07 16:00")
    finished.check_finished(opens.value, hours, instrument, is_vouched_for=False)


@pytest.mark.parametrize(("back", "column"), [(1, "low"), (2, "low"), (200, "low"), (2, "volume")])
def test_a_changed_bar_is_refused_until_the_correction_is_accepted(predict, history, tmp_path, back, column):
    predict(history, "--state es.json --fresh --position -2")
    saved = (tmp_path / "es.json").read_text()
    bars = pd.concat([history, after(history, [1.0, 0.0])], ignore_index=True)
    bars.loc[len(history) - back, column] -= 40
    status, printed = predict(bars[:-1], "--state es.json")
    assert status == 2 and f"{bars['timestamp'][len(history) - back]} differs from the one already given" in printed
    assert (tmp_path / "es.json").read_text() == saved
    assert "Equity: $249,895.50" in predict(bars[:-1], "--state es.json --accept correction")[1]
    assert predict(bars, "--state es.json")[0] == 0


@as_frame_and_mappings
@pytest.mark.parametrize("back", [1, 3])
@pytest.mark.parametrize("change", ["feature", "deleted", "inserted"])
def test_a_revised_feature_and_a_deleted_or_inserted_bar_are_changes(run, history, given, change, back):
    bars = pd.concat([history.tail(10), after(history, [1.0, 0.0])], ignore_index=True)
    row = 10 - back
    if change == "feature":
        bars.loc[row, "signal"] += 50
    elif change == "deleted":
        bars = bars.drop(row)
    else:
        history = history.drop(history.index[-back - 1])
    policy = short_two(run, history)
    with pytest.raises(fx.InputError, match="differs from the one already given"):
        policy.update(given(bars[:-1]))
    assert policy.update(given(bars[:-1]), accept="correction").equity_usd == 249_895.5
    policy.update(given(bars))


@as_frame_and_mappings
def test_an_indicator_that_warms_up_again_or_differs_in_its_last_bits_is_no_change(run, history, given):
    bars = pd.concat([history.tail(10), after(history, [1.0])], ignore_index=True)
    bars["signal"] = (bars["signal"] * (1 + 1e-12)).where(bars.index > 3)
    assert short_two(run, history).update(given(bars)).equity_usd == 249_895.5


def test_a_bar_is_missed_only_between_two_of_its_own_contract():
    def bar(time, contract):
        return ContractBar(time, contract, open=1, high=1, low=1, close=1, volume=1.0, columns={})

    known = checksums.as_table([checksums.checksum_of(bar(time, "ESH24"), ()) for time in (1, 2, 3)])

    assert len(checksums.check_none_deleted(known, [bar(1, "ESH24"), bar(3, "ESM24")], False)) == 3
    with pytest.raises(fx.InputError, match="is now left out"):
        checksums.check_none_deleted(known, [bar(1, "ESH24"), bar(3, "ESH24"), bar(3, "ESM24")], False)


def test_a_changed_bar_among_mappings_is_refused(run, history):
    policy = short_two(run, history)
    bars = after(history, [1.0, 1.0, 1.0])
    policy.update(bars[:2].to_dict("records"))
    with pytest.raises(fx.InputError, match="differs from the one already given"):
        policy.update(bars.assign(high=bars["high"] + [1, 0, 0]).to_dict("records"))
    policy.update(bars.to_dict("records"))
    assert policy.correct(-2).equity_usd == 249_695.5


def test_a_file_that_begins_inside_a_resampled_bar_does_not_seem_to_change_it(rows, tmp_path):
    run = untrained_run(tmp_path, rows, {"data.resample": "30min"})
    policy = fx.Policy.start(run, until(rows, "2024-03-07 09:15"))
    later = until(rows, "2024-03-07 10:15")
    assert policy.update(later[later["timestamp"] >= chicago("2024-03-07 08:15")]) == fx.predict(later, run)


@as_frame_and_mappings
@pytest.mark.parametrize(
    "spoil",
    [
        lambda bar: bar.assign(**dict.fromkeys(PRICES, 0.0)),
        lambda bar: bar.assign(**dict.fromkeys(PRICES, -999_999.0)),
        lambda bar: bar.assign(**{name: 10 * bar[name] for name in PRICES}),
        lambda bar: bar.assign(low=50.0),
    ],
    ids=["zeros", "nines", "ten times", "a low"],
)
@pytest.mark.parametrize("overlap", [0, 20])
def test_a_bad_print_is_refused_and_leaves_no_trace(run, history, given, spoil, overlap):
    policy = short_two(run, history)
    bar = after(history, [1.0])
    with pytest.raises(fx.InputError, match=r"bad print|off by a factor"):
        policy.update(given(pd.concat([history.tail(overlap), spoil(bar)])))
    assert policy.update(given(bar)).equity_usd == 249_895.5


@as_frame_and_mappings
def test_a_placeholder_between_bars_is_dropped_as_by_the_loader(run, history, given):
    bars = after(history, [1.0, 0.0, 1.0, 1.0])
    bars.loc[1, PRICES] = 0.0
    order = fx.Policy.start(run, history).update(given(bars), allow_gap=True)
    assert order == fx.predict(pd.concat([history, bars]), run)


@pytest.mark.parametrize("is_opening", [True, False])
def test_a_spike_in_a_file_names_the_option_that_lets_it_through(predict, history, is_opening):
    bars = pd.concat([history, after(history, [1.0, 1.0, 1.0])], ignore_index=True)
    bars.loc[len(bars) - 2, "high"] *= 10
    options = "--state es.json --fresh"
    if not is_opening:
        predict(history, options)
        options = "--state es.json"
    status, printed = predict(bars, options)
    assert status == 2 and "if they are real, pass --accept move." in printed and "data.spikes" not in printed
    status, printed = predict(bars, f"{options} --accept move")
    assert status == 0 and "opens at 2024-03-07 16:00:00 UTC" in printed


def test_a_history_that_ends_in_a_bad_print_gives_no_order(run, history):
    with pytest.raises(fx.InputError, match="off by a factor"):
        fx.predict(pd.concat([history, after(history, [2500.0])]), run, fresh=True)


@as_frame_and_mappings
@pytest.mark.parametrize("points", [-1250.0, -250.0, 1500.0])
@pytest.mark.parametrize("is_named", [True, False])
def test_a_price_very_many_usual_moves_away_is_refused_until_accepted(run, history, unnamed, given, points, is_named):
    history = history if is_named else unnamed
    policy = short_two(run, history)
    bar = after(history, [points])
    for spoiled in (bar, after(history, [0.0], jump=points)):
        with pytest.raises(fx.InputError, match="bad print"):
            policy.update(given(spoiled))
    assert policy.update(given(after(history, [1.0]))).equity_usd == 249_895.5
    assert short_two(run, history).update(given(bar), accept="move").held == (0 if points > 1000 else -2)


def test_a_history_that_ends_very_many_usual_moves_away_gives_no_order(run, history):
    with pytest.raises(fx.InputError, match="usual moves from the last close"):
        fx.predict(pd.concat([history, after(history, [-500.0])]), run, fresh=True)


@pytest.mark.parametrize("label", [{"symbol": "ESZ23"}, {"symbol": "ESZ3"}, {"contract": "ES1!"}], ids=str)
def test_an_expired_or_continuous_name_hides_no_roll(run, unnamed, label):
    history = unnamed.assign(**label)
    policy = short_two(run, history)
    bar = after(history, [1.0], jump=60)
    with pytest.raises(fx.InputError, match=r"jumps by \+60 .* continuous or an expired"):
        policy.update(bar)
    assert policy.update(bar, accept="roll").equity_usd == 249_836.5


def test_a_jump_in_a_contract_that_has_not_expired_is_real(run, history):
    assert short_two(run, history).update(after(history, [1.0], jump=60)).equity_usd == 243_895.5


@pytest.mark.parametrize(("date", "is_live"), [("2024-03-15", True), ("2024-03-18", False), ("2024-06-03", False)])
def test_an_index_contract_expires_on_its_third_friday(date, is_live):
    day = (pd.Timestamp(date) - pd.Timestamp(0)).days
    assert names_a_live_contract("ESH24", "ES", day) == is_live


def test_a_crash_that_is_real_can_be_accepted(run, history):
    policy = short_two(run, history)
    bar = after(history, [-2000.0])
    assert policy.update(bar, accept="move").equity_usd == 449_995.5


@pytest.mark.parametrize(
    ("way_on", "equity"),
    [
        ("--accept roll", "$249,836.50"),  # the bar's own point, and the roll's costs on 4 contracts
        ("--set data.rolls=2024-03-07T15:15Z", "$249,836.50"),
        ("--accept move", "$243,895.50"),
        ("--set data.rolls=none", "$243,895.50"),
    ],
)
def test_an_outsized_jump_with_no_contract_named_is_refused_until_explained(predict, unnamed, way_on, equity):
    predict(unnamed, "--state es.json --fresh --position -2")
    bar = after(unnamed, [1.0], jump=60)
    status, printed = predict(bar, "--state es.json --position -2")
    assert status == 2 and "jumps by +60 from the last close" in printed
    assert f"Equity: {equity}" in predict(bar, f"--state es.json --position -2 {way_on}")[1]
    assert predict(after(bar, [0.0]), "--state es.json --position -2")[0] == 0


def test_a_roll_cannot_be_accepted_where_there_is_no_jump(run, unnamed):
    with pytest.raises(fx.InputError, match="these bars have none"):
        short_two(run, unnamed).update(after(unnamed, [1.0]), accept="roll")


def test_a_fast_bar_and_a_small_weekend_gap_pass_but_a_weekend_roll_does_not(run, rows):
    march = march_until(rows, "2024-03-10 17:00").drop(columns="symbol")
    friday = march[:-1]
    sunday = march[-1:]
    with pytest.raises(fx.InputError, match="may be a roll"):
        short_two(run, friday).update(moved(sunday, 60))
    policy = short_two(run, friday)
    policy.update(moved(sunday, 4))
    policy.update(after(moved(sunday, 4), [-80.0], jump=-1))


def test_a_roll_inside_a_resampled_bar_is_refused_until_its_time_is_given(rows, unnamed, tmp_path):
    run = untrained_run(tmp_path, rows, {"data.resample": "30min"})
    history = unnamed[:-1]
    first = after(history, [0.0])
    bars = pd.concat([first, after(first, [1.0], jump=60)])
    with pytest.raises(fx.InputError, match=r"jumps by \+60 between the short bars"):
        short_two(run, history).update(bars)
    assert short_two(run, history, rolls="2024-03-07T15:15Z").update(bars).equity_usd == 249_836.5


@as_frame_and_mappings
@pytest.mark.parametrize("kind", ["declared", "unadjusted closes", "unadjusted closes and contracts"])
def test_adjusted_prices_are_followed_through_a_roll_as_by_the_loader(run, rows, given, kind):
    bars = march_until(rows, "2024-03-07 15:00")
    has_rolled = bars["timestamp"] >= chicago("2024-03-07 10:00")
    bars = moved(bars, 1.5 * has_rolled).assign(symbol=has_rolled.map({False: "ESH4", True: "ESM4"}))
    config = fx.Config.checked({"data": {"rolls": "none"}} if kind == "declared" else {})
    if kind != "declared":
        bars = bars.assign(unadjusted_close=bars["close"] + 20 + 60 * has_rolled)
    if kind == "unadjusted closes":
        bars = bars.drop(columns="symbol")
    history = until(bars, "2024-03-07 09:00")
    policy = fx.Policy.start(run, history, config)
    for feed in by_time(bars[len(history) :]):
        policy.update(given(pd.DataFrame(feed)))
    replayed = fx.Policy.start(run, bars, config)
    assert policy.order == replayed.order
    assert policy.observation["features"].tolist() == replayed.observation["features"].tolist()


def test_a_history_that_is_adjusted_again_at_a_roll_makes_no_profit(run, unnamed):
    policy = short_two(run, unnamed.assign(unadjusted_close=unnamed["close"]))
    bar = after(unnamed, [1.0], jump=60)
    again = [moved(unnamed, 60).assign(unadjusted_close=unnamed["close"]), bar.assign(unadjusted_close=bar["close"])]
    assert policy.update(pd.concat(again)).equity_usd == 249_836.5
