"""Times `load_bars` on a large CSV beside `pyarrow.csv.read_csv` alone: python loading.py [--rows N] [FILE...]

Each FILE, which must name its own symbols and zone, is timed first, with the process's peak memory.
"""

import argparse
import resource
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from foxhunt_jax.market.synthetic import market
from foxhunt_jax.readers.load import load_bars

# The time columns of each layout, and the zone of those that write none.
LAYOUTS: dict[str, tuple[dict[str, str], str | None]] = {
    "ISO with an offset": ({"timestamp": "%Y-%m-%dT%H:%M:%SZ"}, None),
    "ISO in New York time": ({"timestamp": "%Y-%m-%d %H:%M:%S"}, "America/New_York"),
    "month first, two columns": ({"date": "%m/%d/%Y", "time": "%H:%M"}, "America/Chicago"),
    "compact, one column": ({"timestamp": "%Y%m%d %H%M%S"}, "UTC"),
}


def best_seconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=1, repeat=3))


def write_csv(bars: pd.DataFrame, formats: dict[str, str], zone: str | None, path: Path) -> None:
    wall = pa.array(bars["timestamp"].dt.tz_convert(zone or "UTC").dt.tz_localize(None).dt.as_unit("s"))
    stamps = {name: pc.strftime(wall, spelling) for name, spelling in formats.items()}
    numbers = {name: bars[name] for name in ("open", "high", "low", "close", "volume")}
    pyarrow.csv.write_csv(pa.table(stamps | numbers), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--rows", type=int, default=3_000_000)
    arguments = parser.parse_args()
    for path in arguments.files:
        seconds = best_seconds(partial(load_bars, path))
        peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{path.name}: {seconds:.2f} s, peak {peak_gigabytes:.2f} GB")
    bars = market(length=arguments.rows).bars
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bars.csv")
        for name, (formats, zone) in LAYOUTS.items():
            write_csv(bars, formats, zone, path)
            theirs = best_seconds(partial(pyarrow.csv.read_csv, path))
            ours = best_seconds(partial(load_bars, path, "ES", timezone=zone))
            print(f"{name:<26} read_csv {theirs:.2f} s   load_bars {ours:.2f} s   {ours / theirs:.1f}×")


if __name__ == "__main__":
    main()
