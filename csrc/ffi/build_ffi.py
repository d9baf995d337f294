"""Render api.json as C: the declarations for cffi, and ort_api.h for our own sources."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cffi import FFI

Entry = dict[str, Any]

CSRC = Path(__file__).parents[1]
# Python sees all that these declare, so cffi has to be able to parse them.
EXPOSED_HEADERS = [
    "ffi/loader.h",
    "kernels/cpu.h",
    "kernels/layout.h",
    "ops/fastconv.h",
]
TABLE: list[Entry] = json.loads((CSRC.parent / "third_party/onnxruntime/api.json").read_bytes())


def grouped(kind: str) -> dict[str, list[Entry]]:
    groups = defaultdict(list)
    for entry in TABLE:
        if kind in entry:
            groups[entry[kind]].append(entry)
    return groups


def declare(entry: Entry, name: str) -> str:
    if "returns" in entry:
        return f"{entry['returns']} (*{name})({', '.join(entry['takes']) or 'void'})"
    return f"{entry['type']} {name}"


def declarations(windows: bool) -> str:
    """The C API in the plain C that cffi parses. Paths are wide strings on Windows."""
    lines = [f"#define ORT_API_VERSION {TABLE[0]['version']}"]
    lines += [f"typedef {'wchar_t' if windows else 'char'} ORTCHAR_T;"]
    lines += [f"typedef struct {name} {name};" for name in grouped("handle")]
    for name, members in grouped("enum").items():
        values = ", ".join(f"{member['name']} = {member['value']}" for member in members)
        lines.append(f"typedef enum {name} {{ {values} }} {name};")
    lines += [f"typedef {declare(entry, name)};" for name, (entry,) in grouped("typedef").items()]
    for name, fields in grouped("struct").items():
        lines += [f"struct {name} {{", *(f"  {declare(f, f['name'])};" for f in fields), "};"]
    return "\n".join(lines) + "\n"


def prototype(slot: Entry) -> str:
    """For `help`. cffi's own spelling of a type has no `const`, which tells who owns a result."""
    parameters = map(" ".join, zip(slot["takes"], slot["parameters"], strict=False))
    return f"{slot['returns']} {slot['name']}({', '.join(parameters)})"


def slot_arrays() -> Iterator[tuple[str, list[int] | list[str]]]:
    """For each table of functions: each one's first version, parameters and prototype."""
    for table, slots in grouped("struct").items():
        if "since" in slots[0]:
            yield f"const int ortc_since_{table}", [slot["since"] for slot in slots]
            names = [", ".join(slot["parameters"]) for slot in slots]
            yield f"const char* const ortc_parameters_{table}", names
            yield f"const char* const ortc_prototypes_{table}", [*map(prototype, slots)]


def write_header(folder: Path, *, windows: bool) -> None:
    """With ORTC_INCLUDE_DIR set, the compiler sees Microsoft's header instead of our table."""
    if include_dir := os.environ.get("ORTC_INCLUDE_DIR"):
        body = f'#include "{Path(include_dir).absolute().as_posix()}/onnxruntime_c_api.h"\n'
        # The header leaves these without a typedef.
        body += "typedef enum OrtSparseIndicesFormat OrtSparseIndicesFormat;\n"
        body += "typedef struct OrtCustomHandleType OrtCustomHandleType;\n"
    else:
        body = "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n"
        body += declarations(windows)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "ort_api.h").write_text("#pragma once\n" + body, "utf-8")


def write_module(path: Path, *, windows: bool) -> None:
    """Write the C source of ortc._ffi."""
    ffi = FFI()
    ffi.cdef(declarations(windows))
    source = '#include "ort_api.h"\n'
    for header in EXPOSED_HEADERS:
        lines = (CSRC / header).read_text("utf-8").splitlines()
        ffi.cdef("\n".join(line for line in lines if not line.startswith("#")))
        source += f'#include "{header}"\n'
    for array, values in slot_arrays():
        ffi.cdef(f"static {array}[{len(values)}];")
        source += f"static {array}[] = {{{', '.join(map(json.dumps, values))}}};\n"
    ffi.set_source("ortc._ffi", source)
    ffi.emit_c_code(str(path))
