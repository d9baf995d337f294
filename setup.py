"""Build the two C extensions; everything else is in pyproject.toml.

tools/build_wheels.py runs this same file with a cross compiler, so what depends on the
platform asks `TARGET`, not `sys.platform`.
"""

import os
import runpy
import sysconfig
from glob import glob
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

TARGET = sysconfig.get_platform()
WINDOWS = TARGET.startswith("win")
if sysconfig.get_config_var("Py_GIL_DISABLED"):
    raise SystemExit("ortc does not support free-threaded Python: use a build with the GIL")
GENERATED = Path("build/generated")
# Without contraction, the scalar and the vector kernels round alike. MSVC's default is none.
GCC_FLAGS = ["-O3", "-g0", "-Wall", "-Wextra", "-ffp-contract=off", "-fvisibility=hidden"]
MSVC_FLAGS = ["/std:c11", "/utf-8"]


class GenerateAndBuild(build_ext):
    def run(self) -> None:
        renderer = runpy.run_path("csrc/ffi/build_ffi.py")
        renderer["write_header"](GENERATED, windows=WINDOWS)
        renderer["write_module"](GENERATED / "_ffi.c", windows=WINDOWS)
        self.ext_map["ortc._ffi"].sources.append(str(GENERATED / "_ffi.c"))
        self.force = True
        super().run()

    def build_extension(self, ext: Extension) -> None:
        ext.extra_compile_args = MSVC_FLAGS if self.compiler.compiler_type == "msvc" else GCC_FLAGS
        super().build_extension(ext)

    def get_ext_filename(self, fullname: str) -> str:
        """setuptools would choose the suffix by the machine that builds."""
        return os.path.join(*fullname.split(".")) + (".pyd" if WINDOWS else ".abi3.so")


def extension(name: str, folders: list[str]) -> Extension:
    return Extension(
        name,
        [source for folder in folders for source in sorted(glob(f"csrc/{folder}/*.c"))],
        depends=sorted(glob("csrc/*/*.h")),
        include_dirs=["csrc", str(GENERATED), numpy.get_include()],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
        libraries=["dl", "m", "pthread"] if TARGET.startswith("linux") else [],
    )


setup(
    ext_modules=[
        extension("ortc._ffi", ["ffi", "kernels", "ops"]),
        extension("ortc._run", ["run"]),
    ],
    cmdclass={"build_ext": GenerateAndBuild},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
