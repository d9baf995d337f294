"""Turn onnxruntime_c_api.h into api.json, the table of facts that the binding is built from.

python tools/generate_api.py INCLUDE_DIR > third_party/onnxruntime/api.json
"""

import argparse
import json
import keyword
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pycparser import CParser, c_ast, c_generator

Entry = dict[str, Any]

HEADERS = ["onnxruntime_c_api.h", "onnxruntime_ep_c_api.h"]
LIBC_HEADERS = ["stdbool.h", "stdint.h", "stdlib.h", "string.h"]
LIBC_TYPES = "bool size_t int32_t int64_t uint8_t uint32_t uint64_t ORTCHAR_T".split()
FUNCTION_TABLES = {"OrtApi", "OrtModelEditorApi", "OrtCompileApi", "OrtInteropApi", "OrtEpApi"}


def parse(sources: dict[str, str]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        for name in LIBC_HEADERS:
            Path(folder, name).touch()
        for name, text in sources.items():
            # ORTCHAR_T must stay a name: it is wchar_t on Windows.
            Path(folder, name).write_text(text.replace("#define ORTCHAR_T char", ""), "utf-8")
        command = ["cc", "-E", "-w", "-nostdinc", "-I.", "-D__attribute__(x)=", HEADERS[0]]
        code = subprocess.check_output(command, cwd=folder, text=True)
    prelude = "".join(f"typedef int {name};\n" for name in LIBC_TYPES)
    return CParser().parse(prelude + re.sub("#pragma.*", "", code)).ext[len(LIBC_TYPES) :]


def spell(node: Any) -> str:
    """A type as C spells it, without the name that it declares."""
    match node:
        case c_ast.PtrDecl(type=c_ast.FuncDecl()):
            function = describe(node)
            return f"{function['returns']} (*)({', '.join(function['takes'])})"
        case c_ast.PtrDecl() | c_ast.ArrayDecl():
            qualifiers = getattr(node, "quals", [])
            return " ".join([spell(node.type) + "*", *qualifiers])
        case c_ast.TypeDecl():
            return " ".join([*node.quals, spell(node.type)])
        case c_ast.Struct() | c_ast.Enum():
            return str(node.name)
        case _:
            return " ".join(c_generator.CGenerator().visit(node).split())


def describe(node: Any) -> Entry:
    if isinstance(node, c_ast.PtrDecl) and isinstance(node.type, c_ast.FuncDecl):
        parameters = node.type.args.params if node.type.args else []
        return {"returns": spell(node.type.type), "takes": [spell(p.type) for p in parameters]}
    return {"type": spell(node)}


def parameter_names(function: Any) -> list[str]:
    """The header leaves a few parameters unnamed, and calls some by a word that Python reserves."""
    names = []
    for position, parameter in enumerate(function.args.params if function.args else [], 1):
        if spell(parameter.type) != "void":
            name = parameter.name or f"argument{position}"
            names.append(name + "_" if keyword.iskeyword(name) else name)
    return names


def evaluate(node: Any, known: dict[str, int]) -> int:
    match node:
        case c_ast.Constant():
            return int(node.value, 0)
        case c_ast.ID():
            return known[node.name]
        case c_ast.UnaryOp(op="-"):
            return -evaluate(node.expr, known)
        case c_ast.BinaryOp(op="<<"):
            shifted = evaluate(node.left, known) << evaluate(node.right, known)
            return (shifted + 2**31) % 2**32 - 2**31  # an enumerator is an int: 1 << 31 is negative
    raise ValueError(f"{node.coord}: cannot evaluate this enum value")


def enum_entries(enum: Any) -> Iterator[Entry]:
    known: dict[str, int] = {}
    value = -1
    for member in enum.values.enumerators:
        value = known[member.name] = evaluate(member.value, known) if member.value else value + 1
        yield {"enum": enum.name, "name": member.name, "value": value}


def field_entries(struct: Any, sources: dict[str, str]) -> Iterator[Entry]:
    lines = sources[Path(struct.coord.file).name].splitlines()
    previous_line, since = struct.coord.line, 1
    for field in struct.decls:
        entry = {"struct": struct.name, "name": field.name, **describe(field.type)}
        if struct.name in FUNCTION_TABLES:
            entry["parameters"] = parameter_names(field.type.type)
            # Tables only grow at the end, so a slot with no tag is as new as the one before it.
            comment = "\n".join(lines[previous_line : field.coord.line])
            tags = re.findall(r"\\since (?:Version )?1\.(\d+)", comment)
            since = entry["since"] = max([since, *map(int, tags)])
            previous_line = field.coord.line
        yield entry


def entries(include_dir: Path) -> Iterator[Entry]:
    sources = {name: (include_dir / name).read_text("utf-8") for name in HEADERS}
    (version,) = re.findall(r"#define ORT_API_VERSION (\d+)", sources[HEADERS[0]])
    yield {"version": int(version)}
    structs = set()
    for node in parse(sources):
        inner = node.type
        while isinstance(inner, c_ast.TypeDecl | c_ast.PtrDecl):
            inner = inner.type
        if isinstance(inner, c_ast.Enum):
            yield from enum_entries(inner)
        elif isinstance(inner, c_ast.Struct):
            if inner.name not in structs:
                structs.add(inner.name)
                yield {"handle": inner.name}
            if inner.decls:
                yield from field_entries(inner, sources)
        # Free functions are left out: most builds lack them, and the import would fail.
        if isinstance(node, c_ast.Typedef) and node.name != getattr(inner, "name", None):
            yield {"typedef": node.name, **describe(node.type)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("include_dir", type=Path, help=f"the folder that holds {HEADERS[0]}")
    lines = map(json.dumps, entries(parser.parse_args().include_dir))
    print("[\n" + ",\n".join(lines) + "\n]")


if __name__ == "__main__":
    main()
