import sys
from pathlib import Path

import pytest

from support import run


@pytest.mark.posix
@pytest.mark.parametrize("seed", [1, 2])
def test_everything_at_once_neither_hangs_nor_fails(seed):
    done = run(sys.executable, Path(__file__).with_name("stress.py"), seed, 3)
    assert done.stderr == ""
    assert "fork" in done.stdout
