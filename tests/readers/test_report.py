import json

from rich.console import Console

from foxhunt_jax.cli.inspect_view import show
from foxhunt_jax.readers.load import inspect_bars
from tests.readers.samples import CLEAN, flat_bars, minutes, write

STITCHED = flat_bars(minutes(9).delete([2, 3, 4, 5]), [100, 101, 102, 150, 151], contract=["YMH4"] * 3 + ["YMM4"] * 2)


def shown(report):
    console = Console(width=200)
    with console.capture() as capture:
        show(report, console)
    return capture.get()


def test_the_report_is_plain_json_with_unshifted_closes():
    expected = {
        "rows": 5,
        "bars": 5,
        "first_timestamp": "2024-01-16T14:30:00+00:00",
        "last_timestamp": "2024-01-16T14:38:00+00:00",
        "first_close": 100,
        "last_close": 151,
        "rolls": 1,
        "timezone": "UTC",
        "bar_seconds": 60,
        "warnings": [],
        "longest_gaps": [{"after": "2024-01-16T14:31:00+00:00", "seconds": 240}],
    }
    report = json.loads(json.dumps(inspect_bars(STITCHED).to_dict(), allow_nan=False))
    assert {key: report[key] for key in expected} == expected


def test_the_view_shows_the_size_the_gaps_and_each_roll():
    text = shown(inspect_bars(STITCHED))
    assert all(part in text for part in ("5 of 1 min", "0:04:00 after", "YMM24", "+48"))


def test_the_view_takes_nothing_from_a_file_for_markup(tmp_path):
    text = shown(inspect_bars(write(tmp_path, f"[/bold] title\n{CLEAN}", "[red]bars.csv")))
    assert "[red]bars.csv" in text
    assert "[/bold] title" in text


def test_a_file_named_for_another_instrument_is_pointed_out(tmp_path):
    assert "is named for NQ" in inspect_bars(write(tmp_path, CLEAN, "nq_1m.csv"), "ES").warnings[0]
