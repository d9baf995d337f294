import gc
import inspect
import json
import pickle
import pydoc
import re
import sys
import weakref

import pytest

import ortc
from ortc import raw
from ortc._library import library
from ortc.errors import error_for
from ortc.raw import api, check, disown, ffi, lib, out, own

from support import ROOT, missing, package, python, run, tool
from support.models import RELU

TABLE_FILE = ROOT / "third_party/onnxruntime/api.json"
TABLE = json.loads(TABLE_FILE.read_bytes())


@pytest.fixture
def include_dir():
    folder = TABLE_FILE.with_name("include")
    return folder if folder.is_dir() else missing("it needs the header: make header")


def test_regenerating_the_table_changes_nothing(include_dir):
    tool("cc")
    generated = run(sys.executable, ROOT / "tools/generate_api.py", include_dir).stdout
    assert generated == TABLE_FILE.read_text()


def assertions(entry):
    name = entry.get("name")
    if "enum" in entry:
        yield f"{name} == {getattr(lib, name)}"
    if "struct" in entry:
        struct = f"struct {entry['struct']}"
        yield f"offsetof({struct}, {name}) == {ffi.offsetof(struct, name)}"
        yield f"sizeof({struct}) == {ffi.sizeof(struct)}"
        kind = entry.get("type") or f"{entry['returns']} (*)({', '.join(entry['takes']) or 'void'})"
        if not kind.startswith("union"):  # two anonymous unions are never the same type
            yield f"__builtin_types_compatible_p(__typeof__((({struct}*)0)->{name}), {kind})"


def test_offsets_types_and_enums_are_the_headers(include_dir, tmp_path):
    lines = ["#include <stddef.h>", '#include "onnxruntime_c_api.h"']
    lines += ["typedef enum OrtSparseIndicesFormat OrtSparseIndicesFormat;"]
    lines += [f'_Static_assert({test}, "");' for entry in TABLE for test in assertions(entry)]
    assert len(lines) > 1500
    (tmp_path / "check.c").write_text("\n".join(lines))
    run(tool("cc"), "-fsyntax-only", "-I", include_dir, tmp_path / "check.c")


def test_every_function_is_reachable_or_names_the_runtime_it_needs():
    since = {entry["name"]: entry["since"] for entry in TABLE if entry.get("struct") == "OrtApi"}
    assert len(dir(api)) == len(since) == 419
    assert sum(version <= 24 for version in since.values()) == 415
    for name, version in since.items():
        if version <= library().api_version:
            assert callable(getattr(api, name))
        else:
            with pytest.raises(ortc.Unimplemented, match=f"{name} needs ONNX Runtime 1.{version}"):
                getattr(api, name)


def test_an_unknown_function_is_an_attribute_error():
    assert not hasattr(api, "CreateSesion")


def test_sub_tables_are_checked_like_the_main_one():
    editor = api.GetModelEditorApi()
    graph = own(out(editor.CreateGraph))
    with pytest.raises(ortc.OrtError, match=r"^SetGraphInputs: "):
        editor.SetGraphInputs(graph, [ffi.NULL], 1)
    assert "CompileModel" in dir(api.GetCompileApi())
    assert callable(api.GetEpApi().CreateEpDevice)


@pytest.mark.parametrize("code", [code for code in ortc.ErrorCode if code])
def test_a_status_becomes_the_subclass_of_its_code(code):
    with pytest.raises(ortc.OrtError, match=r"^Function: caf\ufffd$") as caught:
        check(api.CreateStatus(code, b"caf\xe9"), "Function")
    assert type(caught.value) is not ortc.OrtError
    assert caught.value.code is type(caught.value).code is code


def test_a_newer_code_keeps_its_number():
    error = error_for(99, "new")
    assert (type(error), error.code) == (ortc.OrtError, 99)


def test_a_failed_call_names_the_function():
    with pytest.raises(ortc.InvalidArgument, match=r"^SetSessionGraphOptimizationLevel: "):
        api.SetSessionGraphOptimizationLevel(own(out(api.CreateSessionOptions)), 42)


def test_own_keeps_parents_alive_until_it_releases():
    parent = set()
    alive = weakref.ref(parent)
    options = own(out(api.CreateSessionOptions), parent)
    del parent
    assert alive() is not None
    del options
    gc.collect()
    assert alive() is None


def test_a_handle_keeps_its_session():
    handle = ortc.Session(RELU).handle
    gc.collect()
    assert out(api.SessionGetInputCount, handle) == 1


def test_importing_ortc_loads_nothing_heavy():
    loaded = python("import sys, ortc; print(*sys.modules)").stdout.split()
    assert not {"numpy", "onnx", "PIL", "onnxruntime", "ortc._ffi"} & set(loaded)


@pytest.mark.parametrize(("given", "kept"), [("", "1"), ("0", "0")])
def test_telemetry_is_off_unless_the_user_says_otherwise(given, kept):
    code = """
        import os, sys
        del os.environ["ORT_DISABLE_TELEMETRY"]
        if sys.argv[1]:
            os.environ["ORT_DISABLE_TELEMETRY"] = sys.argv[1]
        from ortc.raw import api
        api.GetBuildInfoString()  # loads the library, and makes no environment that could report
        print(os.environ["ORT_DISABLE_TELEMETRY"], "onnxruntime" in sys.modules)
    """
    assert python(code, given).stdout.split() == [kept, "False"]


def test_a_wrong_library_is_named(tmp_path):
    (tmp_path / "text.so").write_text("no library")
    causes = {
        tmp_path / "absent.so": "which is not a file",
        tmp_path / "text.so": "cannot load text.so",
        sys.modules["_cffi_backend"].__file__: "is not ONNX Runtime",
    }
    for path, cause in causes.items():
        code = "from ortc.raw import api; api.Run"
        assert cause in python(code, env={"ORTC_LIBRARY": str(path)}, status=1).stderr


def test_the_stub_is_current():
    generated = run(sys.executable, ROOT / "tools/generate_stub.py").stdout
    assert generated == (ROOT / "src/ortc/_c_api.pyi").read_text()


TYPED = """
from typing import assert_type
from ortc.raw import OrtEnv, OrtSession, OrtValue, Pointer, api, disown, ffi, lib, out, own
from ortc.raw import OrtSesion  # refused

def use(env: OrtEnv, value: OrtValue, count: Pointer[int]) -> None:
    options = own(out(api.CreateSessionOptions))
    session = assert_type(disown(own(out(api.CreateSession, env, "a.onnx", options))), OrtSession)
    assert_type(out(api.SessionGetInputCount, session), int)
    assert_type(out(api.Run, session, ffi.NULL, ["x"], [value], 1, ["y"], 1), OrtValue)
    api.SetSessionGraphOptimizationLevel(options, lib.ORT_ENABLE_BASIC)
    api.SessionGetInputCount(value, count)  # refused
    api.SessionGetInputCount(session, [0])  # refused
    out(api.SessionGetInputCount, value)  # refused
    out(api.SessionGetInputCount)  # refused
    api.CreateSesion  # refused
    api.GetModelEditorApi().CreateSession  # refused
    lib.ORT_ENABLE_NOTHING  # refused
"""


def test_mypy_refuses_wrong_names_and_handles_and_nothing_else(tmp_path):
    package("mypy")
    (tmp_path / "typed.py").write_text(TYPED)
    # Without the installed packages, mypy does not spend seconds on NumPy's types.
    flags = ["--strict", "--no-site-packages", "--follow-imports=silent"]
    words = [sys.executable, "-m", "mypy", *flags, "typed.py"]
    report = run(*words, cwd=tmp_path, env={"MYPYPATH": str(ROOT / "src")}, status=1).stdout
    refused = {int(number) for number in re.findall(r"typed.py:(\d+): error", report)}
    assert refused == {n for n, line in enumerate(TYPED.splitlines(), 1) if "# refused" in line}


def test_every_handle_has_a_class_that_knows_its_pointers():
    options = own(out(api.CreateSessionOptions))
    classes = [getattr(raw, entry["handle"]) for entry in TABLE if "handle" in entry]
    assert [kind for kind in classes if isinstance(options, kind)] == [raw.OrtSessionOptions]
    assert not isinstance("text", raw.OrtValue | None)
    assert not any(hasattr(raw, name) for name in ["OrtSesion", "OrtErrorCode", "Session"])


@pytest.mark.parametrize("text", ["", "plain", "caf\xe9 \U0001f600", "not utf-8 \udcff"])
def test_text_goes_to_c_as_utf_8(text):
    options = own(out(api.CreateRunOptions))
    api.RunOptionsSetRunTag(options, text)
    tag = ffi.string(out(api.RunOptionsGetRunTag, options))
    assert tag.decode(errors="surrogateescape") == text


def test_a_list_of_texts_may_mix_str_bytes_and_pointers():
    allocator = out(api.GetAllocatorWithDefaultOptions)
    tensor = own(out(api.CreateTensorAsOrtValue, allocator, [3], 1, ortc.ElementType.STRING))
    api.FillStringTensor(tensor, ["\xe9", b"two", ffi.new("char[]", b"three")], 3)
    content = ffi.new("char[]", 11)
    api.GetStringTensorContent(tensor, content, 10, ffi.new("size_t[3]"), 3)
    assert ffi.string(content).decode() == "\xe9twothree"


def test_text_that_c_would_cut_off_is_refused():
    options = own(out(api.CreateSessionOptions))
    with pytest.raises(ortc.InvalidArgument, match="NUL"):
        api.AddSessionConfigEntry(options, "key", "a\0b")
    with pytest.raises(ortc.InvalidArgument, match="NUL"):
        api.SetOptimizedModelFilePath(options, "a\0b")
    with pytest.raises(ortc.InvalidArgument, match="NUL"):
        api.SessionOptionsAppendExecutionProvider(options, "QNN", ["key"], ["a\0b"], 1)
    with pytest.raises(TypeError, match="expects 3 arguments"):
        api.AddSessionConfigEntry(options, "key")


def test_a_disowned_pointer_is_not_released_and_keeps_its_parents():
    parent = set()
    alive = weakref.ref(parent)
    options = own(out(api.CreateRunOptions), parent)
    api.RunOptionsSetRunTag(options, "still here" * 9)
    plain = ffi.cast("OrtRunOptions*", options)
    del parent
    assert disown(options) is options
    assert alive() is not None
    del options
    assert alive() is None
    assert ffi.string(out(api.RunOptionsGetRunTag, plain)) == b"still here" * 9
    api.ReleaseRunOptions(plain)
    with pytest.raises(TypeError, match="takes what own returned"):
        disown(plain)


def test_help_shows_the_parameters_and_const():
    assert "(const OrtSession* session, size_t* out)" in api.SessionGetInputCount.__doc__
    assert "SessionGetInputCount(session, out, /)" in pydoc.plaintext.document(
        api.SessionGetInputCount
    )
    for entry in TABLE:
        if entry.get("struct") == "OrtApi" and entry["since"] <= library().api_version:
            signature = inspect.signature(getattr(api, entry["name"]))
            assert list(signature.parameters) == entry["parameters"]


def test_a_function_pickles():
    assert pickle.loads(pickle.dumps(api.DisableMemPattern)) is api.DisableMemPattern
