import pytest

from support.clips import pyav
from support.files import converter


@pytest.fixture
def convert(tmp_path):
    return converter(tmp_path)


@pytest.fixture
def video_here(tmp_path, monkeypatch):
    pyav()
    monkeypatch.chdir(tmp_path)
