import sys
from pathlib import Path

import pytest

from support import UNDER_ASAN, run


@pytest.mark.posix
@pytest.mark.parametrize("seed", [1, 2])
def test_everything_at_once_neither_hangs_nor_fails(seed):
    flags = ["--no-fork"] if UNDER_ASAN else []
    done = run(sys.executable, Path(__file__).with_name("stress.py"), seed, 3, *flags)
    assert done.stderr == ""
    assert "interrupt" in done.stdout and ("fork" in done.stdout) != UNDER_ASAN
