"""Build the two C extensions; everything else is in pyproject.toml."""

import runpy
import sys
from glob import glob
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

GENERATED = Path("build/generated")
# Without contraction, the scalar and the vector kernels round alike.
GCC_FLAGS = ["-O3", "-g0", "-Wall", "-Wextra", "-ffp-contract=off", "-fvisibility=hidden"]


class GenerateAndBuild(build_ext):
    def run(self) -> None:
        renderer = runpy.run_path("csrc/ffi/build_ffi.py")
        renderer["write_header"](GENERATED)
        renderer["write_module"](GENERATED / "_ffi.c")
        self.ext_map["ortc._ffi"].sources.append(str(GENERATED / "_ffi.c"))
        self.force = True
        super().run()


def extension(name: str, folders: list[str]) -> Extension:
    return Extension(
        name,
        [source for folder in folders for source in sorted(glob(f"csrc/{folder}/*.c"))],
        depends=sorted(glob("csrc/*/*.h")),
        include_dirs=["csrc", str(GENERATED), numpy.get_include()],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
        libraries=["dl", "m"] if sys.platform == "linux" else [],
        extra_compile_args=["/std:c11"] if sys.platform == "win32" else GCC_FLAGS,
    )


setup(
    ext_modules=[
        extension("ortc._ffi", ["ffi", "kernels", "ops"]),
        extension("ortc._run", ["run"]),
    ],
    cmdclass={"build_ext": GenerateAndBuild},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
