import pytest

from tests.deploy.markets import two_contracts, untrained_run


@pytest.fixture(scope="session")
def rows():
    return two_contracts()


@pytest.fixture(scope="session")
def run(rows, tmp_path_factory):
    return untrained_run(tmp_path_factory.mktemp("deploy") / "run", rows)
