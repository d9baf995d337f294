"""Opening shared libraries, and the runtime's telemetry on Windows."""

import ctypes
import os
import shutil
import sys
from pathlib import Path

import pytest

from ortc import Fail, _run
from ortc._library import library, open_library

from support import python, windows_only

LIBRARY = Path(_run.__file__)
NEEDED = "python3.dll" if sys.platform == "win32" else "libc.so.6"


def library_that_needs(name, folder):
    """A copy of a real library, in which one dependency is renamed. The length must stay."""
    assert len(name) == len(NEEDED)
    path = folder / f"wïth spàce 名{LIBRARY.suffix}"
    path.write_bytes(LIBRARY.read_bytes().replace(NEEDED.encode(), name.encode()))
    return path


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS refuses a library that was edited")
def test_a_missing_dependency_is_named(tmp_path):
    absent = "X" + NEEDED[1:]
    with pytest.raises(Fail, match=f"cannot load wïth spàce 名.*{absent}"):
        open_library(library_that_needs(absent, tmp_path))


@windows_only
def test_a_missing_c_library_comes_with_its_download(tmp_path):
    with pytest.raises(Fail, match="MSVCP99.dll, which is missing: install .*vc_redist"):
        open_library(library_that_needs("MSVCP99.dll", tmp_path))


@windows_only
@pytest.mark.parametrize("place", ["beside", "on PATH", "added"])
def test_where_dependencies_are_found(tmp_path, monkeypatch, place):
    name = f"{place[:2]}_copy.dll"  # one for each case, because a loaded DLL stays loaded
    folder = tmp_path if place == "beside" else tmp_path / "elsewhere"
    folder.mkdir(exist_ok=True)
    shutil.copy(Path(sys.base_prefix, NEEDED), folder / name)
    if place == "on PATH":
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    if place == "added":
        os.add_dll_directory(folder)
    assert open_library(library_that_needs(name, tmp_path))


@windows_only
def test_dependencies_beside_python_exe_are_found():
    code = "from ortc._library import library; print(library().version)"
    assert python(code, env={"PATH": "", "WINEPATH": ""}).stdout.strip() == library().version


@windows_only
def test_the_reason_comes_in_the_users_language(tmp_path):
    """.ci/run also runs this in Japanese."""
    (tmp_path / "text.dll").write_text("no library")
    with pytest.raises(Fail) as raised:
        open_library(tmp_path / "text.dll")
    reason = ctypes.FormatError(193).replace("%1", "text.dll")
    assert str(raised.value) == f"cannot load text.dll: {reason} (Windows error 193)"


@windows_only
@pytest.mark.parametrize("disabled", ["1", "0"])
def test_windows_gets_no_telemetry_event_unless_the_user_allows_it(disabled):
    code = """
        import os, sys
        from support import etw
        events = etw.listen(sys.argv[1])
        import ortc
        from support.models import RELU
        with ortc.Session(RELU) as session:
            session.run({"x": [1.0]})
        print(*events, flush=True)
        os._exit(0)  # the DLL would call the stand-in after Python has ended
    """
    events = python(code, library().path, env={"ORT_DISABLE_TELEMETRY": disabled}).stdout.split()
    if disabled == "1":
        assert events == []
    else:
        assert {"ProcessInfo", "SessionCreation"} <= set(events)
