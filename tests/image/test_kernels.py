"""The kernels alone, in C: under the sanitizers, and for NEON under emulation."""

from pathlib import Path

from ortc.image.layout import KERNELS

from support import ROOT, run, tool

SOURCES = [Path(__file__).with_name("check_kernels.c"), *ROOT.glob("csrc/kernels/layout*.c")]
FLAGS = ["-O3", "-Wall", "-Wextra", "-Werror", "-ffp-contract=off", "-I", ROOT / "csrc/kernels"]


def test_this_machines_kernels_under_the_sanitizers(tmp_path):
    sanitizers = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    run(tool("gcc"), *FLAGS, *sanitizers, *SOURCES, "-o", tmp_path / "check")
    assert run(tmp_path / "check").stdout.split() == list(map(str, KERNELS.values()))


def test_neon(tmp_path):
    run(tool("aarch64-linux-gnu-gcc"), *FLAGS, "-static", *SOURCES, "-o", tmp_path / "check")
    assert run(tool("qemu-aarch64"), tmp_path / "check").stdout.split() == ["0", "2"]
