import pytest

from support.files import converter


@pytest.fixture
def convert(tmp_path):
    return converter(tmp_path)
