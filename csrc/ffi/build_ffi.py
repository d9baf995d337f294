"""Render api.json as C: the declarations for cffi, and ort_api.h for our own sources."""

import json
import os
import sys
from collections import defaultdict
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
    "run/call.h",
]
TABLE: list[Entry] = json.loads((CSRC.parent / "third_party/onnxruntime/api.json").read_bytes())
ORTCHAR = f"typedef {'wchar_t' if sys.platform == 'win32' else 'char'} ORTCHAR_T;\n"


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


def declarations() -> str:
    lines = [f"#define ORT_API_VERSION {TABLE[0]['version']}"]
    lines += [f"typedef struct {name} {name};" for name in grouped("handle")]
    for name, members in grouped("enum").items():
        values = ", ".join(f"{member['name']} = {member['value']}" for member in members)
        lines.append(f"typedef enum {name} {{ {values} }} {name};")
    lines += [f"typedef {declare(entry, name)};" for name, (entry,) in grouped("typedef").items()]
    for name, fields in grouped("struct").items():
        lines += [f"struct {name} {{", *(f"  {declare(f, f['name'])};" for f in fields), "};"]
    return ORTCHAR + "\n".join(lines) + "\n"


def write_header(folder: Path) -> None:
    """With ORTC_INCLUDE_DIR set, the compiler sees Microsoft's header instead of our table."""
    if include_dir := os.environ.get("ORTC_INCLUDE_DIR"):
        body = f'#include "{Path(include_dir).absolute().as_posix()}/onnxruntime_c_api.h"\n'
        # The header leaves these without a typedef.
        body += "typedef enum OrtSparseIndicesFormat OrtSparseIndicesFormat;\n"
        body += "typedef struct OrtCustomHandleType OrtCustomHandleType;\n"
    else:
        body = "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n" + declarations()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "ort_api.h").write_text("#pragma once\n" + body)


def write_module(path: Path) -> None:
    """Write the C source of ortc._ffi."""
    ffi = FFI()
    ffi.cdef(declarations())
    source = '#include "ort_api.h"\n'
    for header in EXPOSED_HEADERS:
        lines = (CSRC / header).read_text().splitlines()
        ffi.cdef("\n".join(line for line in lines if not line.startswith("#")))
        source += f'#include "{header}"\n'
    for table, slots in grouped("struct").items():
        if "since" in slots[0]:
            array = f"static const int ortc_since_{table}[{len(slots)}]"
            ffi.cdef(array + ";")
            source += f"{array} = {{{', '.join(str(slot['since']) for slot in slots)}}};\n"
    ffi.set_source("ortc._ffi", source)
    ffi.emit_c_code(str(path))
