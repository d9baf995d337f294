"""What the tests share: data, tools that may be absent, and subprocesses."""

import ctypes
import os
import shutil
import subprocess
import sys
import sysconfig
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest

from ortc._library import library

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("ORTC_TEST_DATA", ROOT.parent / "shared/data")).absolute()
# ASan holds memory back, and a fork can leave its allocator locked by another thread.
UNDER_ASAN = "asan" in os.environ.get("LD_PRELOAD", "")
windows_only = pytest.mark.skipif(sys.platform != "win32", reason="it needs Windows")
encodes_with_extensions = pytest.mark.skipif(
    sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version"),
    reason="Wine's picture encoder fails in onnxruntime-extensions",
)


def missing(reason):
    """Skip, unless everything is meant to be installed."""
    (pytest.fail if os.environ.get("ORTC_TEST_ALL") else pytest.skip)(reason)


def data(name):
    if not DATA.is_dir():
        pytest.skip(f"it needs real models and pictures in {DATA}, or ORTC_TEST_DATA")
    return DATA / name


def each_file(pattern):
    """Parameters for the files of the data folder."""
    absent = pytest.param(None, marks=pytest.mark.skip(reason=f"there is no {DATA}"))
    return [pytest.param(path, id=path.name) for path in sorted(DATA.glob(pattern))] or [absent]


def tool(name):
    return shutil.which(name) or missing(f"it needs {name}")


def package(name):
    if not find_spec(name):
        missing(f"it needs {name}: pip install '.[dev]'")


def runtime_from(version):
    reason = f"it needs ONNX Runtime 1.{version}"
    return pytest.mark.skipif(library().api_version < version, reason=reason)


def run(*words, status=0, env=None, text=True, **options):
    search_path = os.pathsep.join([str(ROOT / "tests"), *filter(None, [os.getenv("PYTHONPATH")])])
    done = subprocess.run(
        list(map(str, words)),
        capture_output=True,
        encoding="utf-8" if text else None,
        timeout=240,
        env={**os.environ, "PYTHONPATH": search_path, "PYTHONIOENCODING": "utf-8", **(env or {})},
        **options,
    )
    assert done.returncode == status, done.stderr or done.stdout
    return done


def python(code, *args, **options):
    return run(sys.executable, "-c", textwrap.dedent(code), *args, **options)


def script(name):
    return Path(sysconfig.get_path("scripts"), name)


def command(name, *args, **options):
    """An installed command, which must never show a traceback."""
    done = run(script(name), *args, **options)
    assert "Traceback" not in str(done.stderr)
    return done
