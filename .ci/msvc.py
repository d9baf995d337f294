"""Check the C sources for Microsoft's compilers, as far as Linux can: `msvc.py CACHE`.

Clang compiles each one as clang-cl would. Then it parses the branches that cl.exe would take,
and refuses the GNU extensions that cl.exe lacks. It uses what `make wheels` has fetched.
"""

import runpy
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import ziglang

ZIG = Path(ziglang.__file__).parent
HEADERS = Path(sys.argv[1]) / "headers/win-64"
SYSTEM_HEADERS = [
    ZIG / "lib/include",
    ZIG / "lib/libc/include/any-windows-any",
    HEADERS / "python/include",
    HEADERS / "numpy/_core/include",
]
CLANG = [
    *[ZIG / "zig", "clang", "--target=x86_64-pc-windows-msvc", "-fgnuc-version=12", "-std=c11"],
    *["-Werror", "-DPy_LIMITED_API=0x030B0000", "-Icsrc", "-include", ".ci/msvc.h"],
    *[f"-isystem{folder}" for folder in SYSTEM_HEADERS],
]
AS_CL_EXE = [
    "-fsyntax-only",
    "-DAS_CL_EXE",
    "-Wgnu",
    "-Wvla",
    "-Wpointer-arith",
    "-Wc23-extensions",
]


def flags_for(source: Path) -> list[str]:
    return ["-DPLAIN_C"] if source.parent.name in ("kernels", "ops") else []


with TemporaryDirectory() as scratch:
    runpy.run_path("csrc/ffi/build_ffi.py")["write_header"](Path(scratch), windows=True)
    sources = sorted(Path("csrc").glob("*/*.c"))
    failures = [
        subprocess.run([*CLANG, f"-I{scratch}", *flags, *flags_for(source), source]).returncode
        for source in sources
        for flags in (["-c", "-o", f"{scratch}/unused.obj"], AS_CL_EXE)
    ]
if any(failures):
    sys.exit(1)
print(f"{len(sources)} sources pass")
