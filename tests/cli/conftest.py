import shlex
import sys
from typing import NamedTuple

import pytest

from foxhunt_jax.cli.app import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def foxhunt(smoke_file, tmp_path, monkeypatch, capsys):
    """Runs a command line, in a folder that holds `es.parquet`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "400")
    (tmp_path / "es.parquet").symlink_to(smoke_file)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["foxhunt", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Result(stop.value.code, *capsys.readouterr())

    return run
