"""Turn api.json into the stub from which editors and type checkers learn `ortc.raw`.

python tools/generate_stub.py > src/ortc/_c_api.pyi
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

TABLE_FILE = Path(__file__).parents[1] / "third_party/onnxruntime/api.json"
TABLE: list[Entry] = json.loads(TABLE_FILE.read_bytes())
HANDLES = [entry["handle"] for entry in TABLE if "handle" in entry]
ENUMS = {entry["enum"] for entry in TABLE if "enum" in entry}
ALIASES = {entry["typedef"]: entry.get("type") for entry in TABLE if "typedef" in entry}
SCALARS = {"void": "None", "bool": "bool", "float": "float", "char": "bytes", "ORTCHAR_T": "Any"}

PREAMBLE = '''\
# Written by tools/generate_stub.py from api.json. Do not edit.
# fmt: off
# ruff: noqa: E501

from collections.abc import Callable, Sequence
from typing import Any, Final, TypeAlias

from .raw import Pointer

_Text: TypeAlias = str | bytes | Pointer[bytes]
_Path: TypeAlias = str | bytes | Pointer[Any]
_Memory: TypeAlias = bytes | Pointer[Any] | Handle
_Callback: TypeAlias = Callable[..., object]

api: OrtApi
lib: _Enums

class Handle:
    """A pointer to any struct of the C API."""
'''


def without_const(ctype: str) -> str:
    return re.sub(r"\bconst\b| ", "", ALIASES.get(ctype) or ctype)


def value_type(ctype: str) -> str:
    """What cffi gives for a C value."""
    if ALIASES.get(ctype, "") is None or "(*)" in ctype:
        return "_Callback"
    bare = without_const(ctype)
    if bare == "void*":
        return "Pointer[Any]"
    if bare.endswith("*"):
        return bare[:-1] if bare[:-1] in HANDLES else f"Pointer[{value_type(bare[:-1])}]"
    if bare in ENUMS or re.fullmatch(r"u?int(\d+_t)?|size_t|unsigned(int|char)", bare):
        return "int"
    return SCALARS.get(bare, "Any")  # a struct or union inside another


def parameter_type(ctype: str, *, last: bool) -> str:
    """What a function takes for a C value: also text for strings, and lists for arrays it reads."""
    if special := {"const char*": "_Text", "const ORTCHAR_T*": "_Path"}.get(ctype):
        return special
    if without_const(ctype) == "void*":
        return "_Memory"
    plain = value_type(ctype)
    if not plain.startswith("Pointer[") or not ctype.endswith("*"):
        return plain
    item = ctype.removesuffix("*")
    holds_pointers = "*" in item
    only_read = item.endswith("const") if holds_pointers else item.startswith("const")
    # The header leaves `const` off some arrays of pointers that are read. Results come last.
    if only_read or (item.count("*") == 1 and not last):
        return f"Sequence[{parameter_type(item.removesuffix(' const'), last=False)}] | {plain}"
    return plain


def method(entry: Entry) -> str:
    """A slot of a function table, which raises its status and does not return it."""
    parameters = ["self"]
    for position, name in enumerate(entry["parameters"]):
        last = position == len(entry["takes"]) - 1
        parameters.append(f"{name}: {parameter_type(entry['takes'][position], last=last)}")
    returns = "None" if entry["returns"] == "OrtStatusPtr" else value_type(entry["returns"])
    return f"def {entry['name']}({', '.join(parameters)}, /) -> {returns}: ..."


def member(entry: Entry) -> str:
    if "parameters" in entry:
        return method(entry)
    if "returns" in entry:
        return f"{entry['name']}: Callable[..., {value_type(entry['returns'])}]"
    return f"{entry['name']}: {value_type(entry['type'])}"


def lines() -> Iterator[str]:
    yield PREAMBLE
    for handle in HANDLES:
        members = [member(entry) for entry in TABLE if entry.get("struct") == handle]
        yield f"class {handle}(Handle):" + ("" if members else " ...")
        yield from (f"    {line}" for line in members)
    yield "\nclass _Enums:"
    yield f"    ORT_API_VERSION: Final = {TABLE[0]['version']}"
    yield from (f"    {e['name']}: Final = {e['value']}" for e in TABLE if "enum" in e)


if __name__ == "__main__":
    sys.stdout.writelines(line + "\n" for line in lines())
