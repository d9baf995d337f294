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

from ortc import InvalidArgument
from ortc.runtime.probe import for_mixed_sizes
from ortc.runtime.providers.choose import choose

from support import ROOT, command, missing, nvidia, python

pytestmark = pytest.mark.posix
PRELUDE = """
import ctypes, gc, os, weakref, numpy as np, ortc, pytest
from ortc import compat
from support.lending import CudaTensor
from support.models import model

X = np.float32([-1, 2])
COPY = model("(float[2] x) => (float[2] y) { y = Identity(x) }")

def count(name):
    return ctypes.c_size_t.in_dll(ctypes.CDLL("libcudart.so.13"), f"stand_in_{name}").value
"""


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """Gives the environment of a machine that has these of driver, cuda, cudnn and tensorrt."""
    library = os.getenv("ORTC_TEST_CUDA_LIBRARY") or missing("set ORTC_TEST_CUDA_LIBRARY")
    if find_library("cuda") or find_library("cublas") or find_library("cudnn"):
        pytest.skip("NVIDIA's own libraries would be found in place of the stand-ins")
    folder = tmp_path_factory.mktemp("nvidia")
    nvidia.build(Path(library).with_name("libonnxruntime_providers_cuda.so"), folder)

    def environment(*parts, **settings):
        return {
            "ORTC_LIBRARY": library,
            "LD_LIBRARY_PATH": os.pathsep.join(str(folder / part) for part in parts),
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
        ("driver cuda", {"STAND_IN_FULL": "1"}, ["out of memory", "free the card"]),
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
        convolution = model(graph, w=np.ones((1, 1, 1), "f"))
        session = ortc.Session(convolution, ["cuda"])
        feeds = {"x": X.reshape(1, 1, 2)}
        for run in (
            lambda: session.run(feeds),
            lambda: session.run(feeds, timeout=60, keep=True),
            session.bind(feeds, {"y": np.empty((1, 1, 2), "f")}).run,
        ):
            with pytest.raises(ortc.EPFail, match=remedy):
                run()

        peer = compat.InferenceSession(convolution, providers=["CUDAExecutionProvider"])
        with pytest.warns(UserWarning, match="the CPU takes over.*cuDNN is missing"):
            assert peer.run(None, feeds)[0].tolist() == [[[-1, 2]]]
        assert peer.get_providers() == ["CPUExecutionProvider"]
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


def test_each_option_is_read_back_from_the_provider_or_is_an_error(machine):
    code = """
        from ortc.raw import api
        from ortc.runtime.pointers import allocated
        from ortc.runtime.process.environment import environment
        from ortc.runtime.providers import nvidia

        def kept(kind, **settings):
            native = nvidia.provider_options(kind, settings)
            text = allocated(getattr(api, f"Get{kind}ProviderOptionsAsString"), native)
            return dict(pair.split("=") for pair in text.split(";"))

        environment()
        for kind in "CUDA", "TensorRT":
            defaults, refused = kept(kind), set()
            assert kept(kind, **{key: v for key, v in defaults.items() if v}) == defaults
            for key in (key for key, value in defaults.items() if value in ("0", "1", "")):
                other = "0" if defaults[key] == "1" else "1"
                try:
                    assert kept(kind, **{key: other})[key] == other
                except ortc.EPFail as error:
                    assert f"would ignore the option {key}" in str(error)
                    refused.add(key)
            print(*sorted(refused))
        assert kept("CUDA", cudnn_conv_algo_search="DEFAULT")["cudnn_conv_algo_search"] == "DEFAULT"
        for key in "gpu_external_alloc", "tunable_op_enable":
            for load in ortc.Session, compat.InferenceSession:
                with pytest.raises(ortc.EPFail, match=f"ignore the option {key}=1"):
                    load(COPY, providers=[("cuda", {key: True})])
    """
    everything = machine("driver", "cuda", "cudnn", "tensorrt")
    cuda, tensorrt = python(PRELUDE + textwrap.dedent(code), env=everything).stdout.splitlines()
    assert {"tunable_op_enable", "tunable_op_tuning_enable"} <= set(cuda.split())
    assert not {"use_tf32", "prefer_nhwc", "user_compute_stream", "device_id"} & set(cuda.split())
    assert tensorrt == "has_user_compute_stream"  # without a stream


def test_the_work_is_queued_on_the_users_stream(on_cuda):
    on_cuda("""
        for stream, used in (0x5150, 0x5150), ("77", 77), (0, 1):
            providers = [("CUDAExecutionProvider", {"user_compute_stream": stream})]
            x = CudaTensor(X)
            ortc.Session(COPY, providers).run({"x": x})
            assert (count("stream"), x.streams) == (used, [used])
            ortc.Session(COPY, "cuda").run({"x": X})
            assert count("stream") != used
            compat.InferenceSession(COPY, providers=providers).run(None, {"x": X})
            assert count("stream") == used
    """)


def test_tensorrt_and_cuda_get_the_same_stream():
    key = "user_compute_stream"
    chosen = choose(["tensorrt", ("cuda", {key: 77})])
    assert [choice.settings for choice in chosen] == [{key: 77}, {key: 77}, {}]
    with pytest.raises(InvalidArgument, match="given two"):
        choose([("tensorrt", {key: 0}), ("cuda", {key: 77})])


def test_mixed_sizes_get_the_heuristic_unless_the_user_chose():
    key = "cudnn_conv_algo_search"
    assert for_mixed_sizes("cuda")[0] == ("cuda", {key: "HEURISTIC"})
    assert for_mixed_sizes([("cuda", {key: "DEFAULT"})])[0] == ("cuda", {key: "DEFAULT"})
    assert for_mixed_sizes("cpu") == "cpu"


def test_cuda_tensors_go_in_and_out_without_the_host_and_wait_for_queued_work(on_cuda):
    on_cuda("""
        session, peer = ortc.Session(COPY, "cuda"), compat.InferenceSession(COPY, None, ["cuda"])
        zeros = compat.OrtValue.ortvalue_from_numpy(np.zeros(2, "f"), "cuda")
        x, y, before = CudaTensor(X.copy()), CudaTensor(X.copy()), count("host_copies")
        x.queue([1, 2])
        kept = session.run({"x": x}, keep=True)["y"]
        assert x.streams == [1] and kept.__dlpack_device__() == (2, 0)
        taken = CudaTensor.from_dlpack(kept)
        assert taken.memory.tolist() == [1, 2]

        for buffers in (x, y), (ortc.Value(x), ortc.Value(y, "cuda")):
            binding = session.bind({"x": buffers[0]}, {"y": buffers[1]})
            x.queue(values := [x.memory[0] + 1, 0])
            binding.run()
            assert y.memory.tolist() == values

        taken.queue([5, 6])
        ortc.Value(y).copy_from(kept)
        assert y.memory.tolist() == [5, 6]

        for source in x, x.__dlpack__():
            value, binding = compat.OrtValue.from_dlpack(source), peer.io_binding()
            assert value.device_name() == "cuda"
            binding.bind_ortvalue_input("x", value)
            binding.bind_output("y", "cuda")
            x.queue(values := [x.memory[0] + 1, 0])
            peer.run_with_iobinding(binding)
            assert CudaTensor.from_dlpack(binding.get_outputs()[0]).memory.tolist() == values

        lent = CudaTensor.from_dlpack(binding.get_outputs()[0])
        binding.bind_ortvalue_input("x", zeros)
        lent.queue([9, 9])  # which must not land on the next run's result
        peer.run_with_iobinding(binding)
        ctypes.CDLL("libcudart.so.13").cudaDeviceSynchronize()
        assert lent.memory.tolist() == [0, 0]
        assert count("host_copies") == before

        managed = CudaTensor(X.copy(), kind=13)
        managed.queue([3, 4])
        assert session.run({"x": managed})["y"].tolist() == [3, 4]
        assert peer.run_with_ort_values(None, {"x": managed})[0].numpy().tolist() == [3, 4]
        assert ortc.Value(CudaTensor(X[:0])).numpy().shape == (0,)

        x.queue([7, 8])
        assert session.run({"x": x})["y"].tolist() == [7, 8]
        assert peer.run(None, {"x": x})[0].tolist() == [7, 8]
        assert ortc.Value(x, "cpu").device == "cpu"
        if np.lib.NumpyVersion(np.__version__) >= "2.1.0":  # which added `device`
            assert np.from_dlpack(kept, device="cpu").tolist() == [5, 6]
    """)


def test_shared_memory_lives_as_long_as_either_side_needs_it(on_cuda):
    on_cuda("""
        x = CudaTensor(X.copy())
        memory, value = weakref.ref(x.memory), ortc.Value(x)
        del x
        assert memory() is not None and value.numpy().tolist() == [-1, 2]
        del value
        assert memory() is None

        value = ortc.Value(X, "cuda", 1)
        before, taken = count("allocations"), CudaTensor.from_dlpack(value)
        unused = value.__dlpack__(max_version=(1, 0))
        del value, unused
        assert (count("allocations"), taken.device_id) == (before, 1)
        witness = CudaTensor(X.copy())
        witness.queue([3, 4])
        del taken
        assert count("allocations") == before - 1
        assert witness.memory.tolist() == [3, 4]  # so the borrower's work had ended
    """)


def test_cuda_tensors_that_do_not_fit_are_refused(on_cuda):
    on_cuda("""
        session, memory = ortc.Session(COPY, "cuda"), np.zeros(4, "f")
        x, elsewhere = CudaTensor(X), CudaTensor(X, 1)
        frozen = CudaTensor(np.frombuffer(bytes(8), "f"))
        first, second = CudaTensor(memory[:2]), CudaTensor(memory[1:3])
        for misuse, cause in [
            (lambda: session.run({"x": elsewhere}), "device 1, and the session on device 0"),
            (lambda: session.run({"x": ortc.Value(elsewhere)}), "on cuda device 1"),
            (lambda: ortc.Value(elsewhere, "cuda", 0), "on cuda device 1, not on cuda device 0"),
            (lambda: ortc.Session(COPY).run({"x": x}), "which the session does not have"),
            (lambda: session.run({"x": CudaTensor(memory[::2])}), "contiguous"),
            (lambda: compat.OrtValue.from_dlpack(CudaTensor(memory[::2])), "contiguous"),
            (lambda: session.run({"x": CudaTensor(memory)}), "expected the shape"),
            (lambda: session.run({"x": CudaTensor(np.zeros(2))}), "got float64"),
            (lambda: session.bind({"x": x}, {"y": frozen}), "read-?only"),
            (lambda: ortc.Value(frozen).copy_from(X), "read-?only"),
            (lambda: session.bind({"x": first}, {"y": second}), "shares its memory"),
        ]:
            with pytest.raises(ortc.InvalidArgument, match=cause):
                misuse()
    """)


def test_a_forked_child_is_told_why_it_has_no_cuda(on_cuda):
    on_cuda("""
        def in_child(*uses):
            if not (child := os.fork()):
                for use in uses:
                    with pytest.raises(ortc.EPFail, match='^[^\\n]*forked.*"spawn"[^\\n]*$'):
                        use()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0

        from ortc.runtime.providers import nvidia
        nvidia.synchronize(0)  # as when PyTorch has started CUDA
        in_child(lambda: ortc.Session(COPY, "cuda"), lambda: ortc.Value(CudaTensor(X)).numpy())

        session, value = ortc.Session(COPY, "cuda"), ortc.Value(X, "cuda")
        in_child(
            lambda: session.run({"x": X}),
            lambda: ortc.Session(COPY, "cuda"),
            lambda: ortc.Value(X, "cuda"),
            value.numpy,
        )
        assert session.run({"x": value})["y"].tolist() == [-1, 2]
    """)


def test_running_out_of_memory_is_one_line_with_a_remedy(on_cuda):
    lines = on_cuda("""
        from support.models import identity

        limited, big = [("cuda", {"gpu_mem_limit": 2**20})], np.zeros(2**20, "f")
        grow = model("(float[1] x, int64[1] n) => (float[N] y) { y = Expand(x, n) }")
        peer = compat.InferenceSession(grow, providers=[("cuda", {"gpu_mem_limit": 2**20})])
        for use in [
            lambda: peer.run_with_ort_values(None, {"x": [1], "n": [2**20]}),
            lambda: ortc.Session(identity("float[N]"), limited).run({"x": big}),
            lambda: ortc.Session(grow, "cuda").run({"x": [1], "n": [2**29]}),
            lambda: ortc.Value.empty([2**29], "f", "cuda"),
        ]:
            with pytest.raises(ortc.OrtError) as caught:
                use()
            print(caught.value)
    """).stdout.splitlines()
    start = "cuda ran out of memory"
    assert lines[0] == lines[1]
    assert lines[1:3] == [
        f"{start}, as it needed 4 MiB more: use smaller inputs, or raise the option gpu_mem_limit",
        f"{start}, as it needed 2,048 MiB more: use smaller inputs, or free the card of other work",
    ]
    assert len(lines) == 4 and lines[3].startswith(start)
