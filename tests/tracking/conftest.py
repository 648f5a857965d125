import pytest

from practicum.tracking.store import Store


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("MLFLOW_TRACKING_URI", "DVC_ROOT", "PRACTICUM_PROJECT"):
        monkeypatch.delenv(name, raising=False)
    return Store()
