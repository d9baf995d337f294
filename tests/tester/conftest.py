import pytest

from support.models import RELU, save


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A working folder with relu.onnx in it."""
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "relu.onnx", RELU)
    return tmp_path
