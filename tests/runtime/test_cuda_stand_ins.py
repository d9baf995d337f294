"""The real CUDA provider on stand-ins for NVIDIA's libraries. This is no run on a GPU.

It shows loading, options, placement, copies and replay. No kernel computes anything, so the model
is an Identity, which the provider does by a copy.
"""

import json
import os
import textwrap
from ctypes.util import find_library
from pathlib import Path

import pytest

from support import ROOT, command, missing, nvidia, python

pytestmark = pytest.mark.posix
PRELUDE = """
import ctypes, gc, numpy as np, ortc, pytest
from support.models import model

X = np.float32([-1, 2])
COPY = model("(float[2] x) => (float[2] y) { y = Identity(x) }")

def count(name):
    return ctypes.c_int.in_dll(ctypes.CDLL("libcudart.so.13"), f"stand_in_{name}").value
"""


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """Gives the environment of a machine that has these of driver, cuda and cudnn."""
    library = os.getenv("ORTC_TEST_CUDA_LIBRARY") or missing("set ORTC_TEST_CUDA_LIBRARY")
    if find_library("cuda") or find_library("cublas") or find_library("cudnn"):
        pytest.skip("NVIDIA's own libraries would be found in place of the stand-ins")
    folder = tmp_path_factory.mktemp("nvidia")
    nvidia.build(Path(library).with_name("libonnxruntime_providers_cuda.so"), folder)

    def environment(*parts, **settings):
        return {
            "ORTC_LIBRARY": library,
            "LD_LIBRARY_PATH": str(folder / "driver") if "driver" in parts else "",
            "PYTHONPATH": os.pathsep.join(map(str, [ROOT / "tests", *(folder / p for p in parts)])),
            "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "0",
            **settings,
        }

    return environment


@pytest.fixture
def on_cuda(machine):
    return lambda code: python(PRELUDE + textwrap.dedent(code), env=machine("driver", "cuda"))


@pytest.mark.parametrize(
    ("parts", "settings", "words"),
    [
        ("driver", {}, ["CUDA's libraries are missing", '"onnxruntime-gpu[cuda,cudnn]"']),
        ("cuda", {}, ["the NVIDIA driver is missing"]),
        ("driver cuda", {"STAND_IN_DRIVER": "12040"}, ["too old", "12.4", "580", "==1.26.0"]),
        ("driver cuda", {"STAND_IN_GPUS": "0"}, ["finds no GPU"]),
    ],
)
def test_each_fault_of_the_set_up_has_its_own_remedy(machine, parts, settings, words):
    code = "from ortc.runtime.probe import why_unusable; print(why_unusable('cuda'))"
    reason = python(code, env=machine(*parts.split(), **settings)).stdout
    assert [word for word in words if word not in reason] == []
    assert ("missing" in reason) == ("missing" in words[0])
    assert "hostname" not in reason


def test_without_cudnn_auto_passes_cuda_over_and_a_convolution_names_it(on_cuda):
    on_cuda("""
        remedy = "cuDNN is missing: run `pip install"
        assert remedy in ortc.check_providers()["cuda"]
        assert "cuda" not in ortc.Session(COPY, "auto").providers
        graph = "(float[1, 1, 2] x) => (float[1, 1, 2] y) { y = Conv(x, w) }"
        session = ortc.Session(model(graph, w=np.ones((1, 1, 1), "f")), ["cuda"])
        feeds = {"x": X.reshape(1, 1, 2)}
        for run in (
            lambda: session.run(feeds),
            lambda: session.run(feeds, timeout=60, keep=True),
            session.bind(feeds, {"y": np.empty((1, 1, 2), "f")}).run,
        ):
            with pytest.raises(ortc.EPFail, match=remedy):
                run()
    """)


def test_cudnn_is_found_in_its_wheel_and_the_report_names_the_cards(machine):
    environment = machine("driver", "cuda", "cudnn")
    report = json.loads(command("ortc", "providers", "--check", "--json", env=environment).stdout)
    reasons = {entry["name"]: entry["reason"] for entry in report["providers"]}
    assert reasons["cuda"].startswith("OP not supported by CUDNN")  # the stand-in's answer
    assert len(reasons["cuda"]) < 200
    assert "install TensorRT" in reasons["tensorrt"]
    assert report["machine"]["nvidia"] == "stand-in, stand-in; a driver for CUDA 13.0"


def test_values_need_no_list_of_devices_and_give_their_memory_back(on_cuda):
    on_cuda("""
        from ortc.cli.provider_checks import run_checks
        from ortc.runtime.providers import nvidia, plugins

        value = ortc.Value(X, "cuda", 1)
        assert plugins.register(nvidia.provider_library()) == []  # as on WSL2
        assert (value.device, value.device_id, value.numpy().tolist()) == ("cuda", 1, [-1, 2])
        before = count("allocations")
        del value
        assert count("allocations") == before - 1
        assert ortc.Value(X, "tensorrt").device == "cuda"
        with pytest.raises(ortc.EPFail, match="no memory on a device 2"):
            ortc.Value(X, "cuda", 2)
        passed = [name for name, outcome in run_checks("cuda") if outcome.status != "failed"]
        assert passed == ["copy 4 MB there and back"]

        with ortc.Session(COPY, [("cuda", {"device_id": 1, "use_tf32": False})]) as session:
            assert session.placement() == {"cuda": [("", "Identity")]}
            kept = session.run({"x": X}, keep=True)["y"]
            kept = session.run({"x": kept}, keep=["y"])["y"]
        del session
        gc.collect()
        assert (kept.device, kept.device_id, kept.numpy().tolist()) == ("cuda", 1, [-1, 2])
        with pytest.raises(ortc.EPFail, match='Unknown provider option: "device"'):
            ortc.Session(COPY, [("cuda", {"device": 1})])
    """)


def test_a_captured_graph_works_on_bound_values_and_on_nothing_else(on_cuda):
    on_cuda("""
        session = ortc.Session(COPY, [("cuda", {"enable_cuda_graph": True})])
        x, y = ortc.Value(X, "cuda"), ortc.Value(X, "cuda")
        for misuse, cause in [
            (lambda: session.run({"x": X}), "use session.bind"),
            (lambda: session.run({"x": x}, keep=True), "use session.bind"),
            (lambda: session.bind({"x": X}, {"y": y}), "device memory"),
            (lambda: session.bind({"x": x}, {"y": ortc.Value(X)}), "device memory"),
            (lambda: session.bind({"x": ortc.Value(X, "cuda", 1)}, {"y": y}), "on cuda device 0"),
        ]:
            with pytest.raises(ortc.InvalidArgument, match=cause):
                misuse()

        binding = session.bind({"x": x}, {"y": y})
        for step in range(4):
            x.copy_from([step, 7])
            binding.run()
            assert y.numpy().tolist() == [step, 7]
        assert count("replays") >= 3
        with pytest.raises(ortc.InvalidArgument, match="bound first"):
            binding.set("x", ortc.Value(X, "cuda"))
    """)
