import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from studies import Study
from tiny_models import save_tiny_model

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Tests run side by side, and tiny models gain nothing from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_modifyitems(items):
    slow = set(Path(__file__).with_name("slow.txt").read_text(encoding="utf-8").splitlines())
    for item in items:
        if {item.nodeid, item.nodeid.partition("[")[0]} & slow:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory):
    """What Troth keeps for a user stays out of the real one's home."""
    os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("user_data"))


@pytest.fixture(autouse=True)
def _own_memory(_own_folders, tmp_path_factory, monkeypatch):
    """Tests share a PI's key with their fixtures, and must not remember what other tests signed with it."""
    own = tmp_path_factory.mktemp("user_data")
    shutil.copytree(os.environ["XDG_DATA_HOME"], own, dirs_exist_ok=True)
    monkeypatch.setenv("XDG_DATA_HOME", str(own))


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny_model"))


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


@pytest.fixture(scope="session")
def _finished(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("finished"), guards={"state_budget": {"parameters": 10}})
    study.finish().expect(0)
    return study


@pytest.fixture
def finished(_finished, tmp_path):
    """An honest study that has run to ACCEPT, in a copy that a test may spoil."""
    return _finished.copy(tmp_path / "finished")
