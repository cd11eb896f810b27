import sys

import pytest

from foxhunt_jax.cli.app import main
from tests.deploy.markets import two_contracts, untrained_run


@pytest.fixture(scope="session")
def rows():
    return two_contracts()


@pytest.fixture(scope="session")
def run(rows, tmp_path_factory):
    return untrained_run(tmp_path_factory.mktemp("deploy") / "run", rows)


@pytest.fixture
def predict(run, tmp_path, monkeypatch, capsys):
    """Writes the bars to a file, and types the command. Gives the exit status and what was printed."""
    monkeypatch.chdir(tmp_path)

    def typed(bars, options=""):
        bars.to_csv("bars.csv", index=False)
        monkeypatch.setattr(sys, "argv", ["foxhunt", "predict", "bars.csv", "--run", str(run.path), *options.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        return stop.value.code, printed.err if stop.value.code else printed.out

    return typed
