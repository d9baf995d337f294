"""Write the source distribution to dist/, and from it an abi3 wheel for each platform.

This runs on Linux, through `make wheels`. Each wheel is built by setup.py, with zig as the cross
compiler and with the platform's own Python and NumPy headers.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
DIST = ROOT / "dist"
OLDEST_PYTHON = "3.11"


class Platform(NamedTuple):
    """One platform, as each tool spells it."""

    sysconfig: str
    zig: str
    conda: str
    uv: str


PLATFORMS = {
    "linux": Platform("linux-x86_64", "x86_64-linux-gnu.2.17", "linux-64", "x86_64-manylinux_2_28"),
    "arm": Platform(
        "linux-aarch64", "aarch64-linux-gnu.2.17", "linux-aarch64", "aarch64-manylinux_2_28"
    ),
    "windows": Platform("win-amd64", "x86_64-windows-gnu", "win-64", "x86_64-pc-windows-msvc"),
    "macos": Platform(
        "macosx-11.0-arm64", "aarch64-macos.11.0", "osx-arm64", "aarch64-apple-darwin"
    ),
}


def run(*words: object, **environment: str) -> None:
    """Run a command, and show what it printed only if it fails."""
    command = list(map(str, words))
    done = subprocess.run(
        command, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if done.returncode:
        sys.exit(f"{done.stdout.decode(errors='replace')}failed: {' '.join(command)}")


def run_module(*words: object, **environment: str) -> None:
    run(sys.executable, "-m", *words, **environment)


def fetch_headers(platform: Platform, cache: Path) -> Path:
    """Return a folder with the platform's Python in python/ and its NumPy in numpy/."""
    folder = cache / "headers" / platform.conda
    if not (folder / "complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        run(
            *["micromamba", "create", "--yes", "--no-deps", "--channel", "conda-forge"],
            *["--platform", platform.conda, "--prefix", folder / "python"],
            f"python={OLDEST_PYTHON}",
            CONDA_OVERRIDE_GLIBC="2.28",
            CONDA_OVERRIDE_OSX="11.0",
        )
        run_module(
            *["uv", "pip", "install", "--only-binary", ":all:", "--target", folder],
            *["--python", sys.executable, "--python-version", OLDEST_PYTHON],
            *["--python-platform", platform.uv, "numpy>=2"],
        )
        (folder / "complete").touch()
    return folder


def compiler_environment(platform: Platform, headers: Path) -> dict[str, str]:
    """The variables that make setuptools build for `platform`."""
    compiler = f"'{sys.executable}' -m ziglang cc -target {platform.zig} -mcpu=baseline"
    python_headers = next((headers / "python/include").rglob("Python.h")).parent
    compile_flags = f"-DNDEBUG -I '{python_headers}' -I '{headers}/numpy/_core/include'"
    link_flags = "-shared -s"
    if platform is PLATFORMS["windows"]:
        compile_flags += " -DMS_WIN64"  # pyconfig.h defines it only for MSVC
        link_flags += f" '{headers}/python/libs/python3.lib'"
        link_flags += " -Wl,--out-implib=unused.lib"  # by default, it would land in the wheel
    elif platform is PLATFORMS["macos"]:
        link_flags += " -undefined dynamic_lookup"  # Python's symbols come from the process
    return {
        "_PYTHON_HOST_PLATFORM": platform.sysconfig,
        "CC": compiler,
        "CFLAGS": f"{compile_flags} {os.environ.get('CFLAGS', '')}",
        "LDSHARED": f"{compiler} {link_flags}",
    }


def build_sdist() -> Path:
    """Work on a copy, since setuptools writes beside the sources and reuses stale lists of them."""
    with TemporaryDirectory() as scratch:
        built = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info")
        source = shutil.copytree(ROOT, Path(scratch, "source"), ignore=built)
        run_module("build", "--sdist", "--no-isolation", "--outdir", DIST, source)
    (sdist,) = DIST.glob("ortc-*.tar.gz")
    return sdist


def build_wheel(platform: Platform, sdist: Path, cache: Path) -> None:
    environment = compiler_environment(platform, fetch_headers(platform, cache))
    environment["ZIG_GLOBAL_CACHE_DIR"] = str(cache / "zig")  # zig compiles each C library once
    with TemporaryDirectory() as scratch:
        with tarfile.open(sdist) as archive:
            archive.extractall(scratch, filter="data")
        (source,) = Path(scratch).iterdir()
        run_module("build", "--wheel", "--no-isolation", source, **environment)
        (wheel,) = source.glob("dist/*.whl")
        run_module("abi3audit", "--strict", wheel)
        if platform.sysconfig.startswith("linux"):  # this finds the oldest manylinux that fits
            run_module("auditwheel", "repair", "--patcher=none", "--wheel-dir", DIST, wheel)
        else:
            shutil.copy(wheel, DIST)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path, help="the folder that keeps what later builds reuse")
    parser.add_argument("--only", choices=PLATFORMS, nargs="+", default=list(PLATFORMS))
    arguments = parser.parse_args()

    for stale in DIST.glob("ortc-*"):
        stale.unlink()
    sdist = build_sdist()
    for name in arguments.only:
        print(f"Building for {name}", flush=True)
        build_wheel(PLATFORMS[name], sdist, arguments.cache.absolute())
    print(*sorted(DIST.glob("ortc-*")), sep="\n")


if __name__ == "__main__":
    main()
