import pytest

from tests.training.runs import train


@pytest.fixture(scope="session")
def online_run(smoke_bars, smoke_config, tmp_path_factory):
    return train(smoke_bars, smoke_config.override({"eval.mode": "online"}), tmp_path_factory.mktemp("online"))


@pytest.fixture
def one_job_at_a_time(monkeypatch):
    """For tests that count on the order of the folds."""
    monkeypatch.setattr("foxhunt_kernels.cores", lambda: 1)


@pytest.fixture(params=["smoke_run", "online_run"], ids=["frozen", "online"])
def run(request):
    return request.getfixturevalue(request.param)
