"""The kernels alone, in C: under the sanitizers, NEON under qemu, and AVX-512 over SIMDe."""

import platform
from pathlib import Path

import pytest

from support import ROOT, missing, run, tool
from support.kernels import FEATURES

pytestmark = pytest.mark.posix

HERE, KERNELS = Path(__file__).parent, ROOT / "csrc/kernels"
LAYOUT = [HERE / "check_layout.c", KERNELS / "cpu.c", *KERNELS.glob("layout*.c")]
LAYERS = [
    HERE / "check_layers.c",
    *(KERNELS / f"{name}.c" for name in "block geometry layer pass plan reader upcoming".split()),
]
# Inlined, the kernels take several times as long to compile.
QUICK = ["-Og", "-Dalways_inline=unused"]
FLAGS = [*QUICK, "-Wall", "-Wextra", "-Werror", "-Wno-psabi", "-ffp-contract=off", "-I", KERNELS]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
LANES = {"ORTC_AVX2": 8, "ORTC_AVX512": 16, "ORTC_NEON": 4}


@pytest.fixture
def build(tmp_path):
    def program(compiler, *words):
        run(tool(compiler), *FLAGS, *words, "-lm", "-o", tmp_path / "check")
        return tmp_path / "check"

    return program


def layers_for(feature, source=None):
    name = feature.lower().removeprefix("ortc_")
    return [
        *LAYERS,
        source or KERNELS / f"kernels_{name}.c",
        f"-DKERNELS_TO_CHECK=ortc_{name}_kernels",
    ]


def test_layout_under_the_sanitizers(build):
    checked = run(build("gcc", *SANITIZERS, *LAYOUT)).stdout.split()
    assert checked == [str(feature) for feature in sorted(FEATURES.values())]


@pytest.mark.parametrize("feature", FEATURES)
def test_layers_under_the_sanitizers(build, feature):
    program = build("gcc", *SANITIZERS, *layers_for(feature))
    assert run(program, 120).stdout == f"120 layers, {LANES[feature]} lanes\n"


def test_layout_on_neon(build):
    program = build("aarch64-linux-gnu-gcc", "-static", *LAYOUT)
    assert run(tool("qemu-aarch64"), program).stdout.split() == ["4"]


def test_layers_on_neon(build):
    program = build("aarch64-linux-gnu-gcc", "-static", *layers_for("ORTC_NEON"))
    assert run(tool("qemu-aarch64"), program, 60).stdout == "60 layers, 4 lanes\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it builds for x86-64")
@pytest.mark.skipif("ORTC_AVX512" in FEATURES, reason="this CPU runs the real instructions")
def test_layers_on_emulated_avx512(build):
    if not Path("/usr/include/simde").is_dir():
        missing("it needs SIMDe: apt install libsimde-dev")
    sources = layers_for("ORTC_AVX512", HERE / "emulated_avx512.c")
    program = build("gcc", "-fsanitize=address", *sources)
    assert run(program, 150).stdout == "150 layers, 16 lanes\n"
