import gc
import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ortc
from ortc.runtime.providers.choose import find

from support import command, data, missing, python
from support.models import RELU, identity, model

X = np.float32([-1, 2])


def test_an_unknown_provider_lists_the_known_ones():
    with pytest.raises(ortc.InvalidArgument, match="unknown provider 'cdua'.* cuda, .*cpu, auto"):
        ortc.Session(RELU, ["cdua"])


@pytest.mark.parametrize("name", "cuda tensorrt dml coreml nnapi xnnpack openvino qnn".split())
def test_a_provider_that_cannot_load_is_an_error_with_a_remedy(name):
    if not ortc.check_providers()[name]:
        pytest.skip(f"{name} loads here")
    with pytest.raises(ortc.EPFail, match=f"the {name} provider cannot load: .+; .+"):
        ortc.Session(RELU, [name, "cpu"])


def test_auto_is_the_best_that_loads():
    usable = [name for name, reason in ortc.check_providers().items() if not reason]
    usable = [name for name in usable if name != "fastconv"]  # it takes no node here
    assert usable[-1] == "cpu"
    assert ortc.Session(RELU, "auto").providers[0] == usable[0]


def test_names_options_and_order_are_checked():
    assert ortc.Session(RELU, [("CPUExecutionProvider", {"use_arena": False})]).providers == (
        "cpu",
    )
    for choices, cause in [
        ([("cpu", {"arena": 0})], "cpu has no option 'arena'; it has use_arena"),
        (["cpu", "cuda"], "cuda would get no node"),
        (["auto", "cpu"], "stands alone"),
    ]:
        with pytest.raises(ortc.InvalidArgument, match=cause):
            ortc.Session(RELU, choices)


def test_a_plugin_that_is_no_library_is_named(tmp_path):
    with pytest.raises(ortc.EPFail, match="cannot load libabsent.so"):
        ortc.Session(RELU, [str(tmp_path / "libabsent.so")])


def test_openvino_in_its_own_build():
    library = os.environ.get("ORTC_TEST_OPENVINO") or missing(
        "set ORTC_TEST_OPENVINO to its library"
    )
    code = f"""
        import ortc
        provider = "openvino", {{"device_type": "CPU"}}
        session = ortc.Session({RELU!r}, [provider], dimensions={{"N": 2}})
        print(*session.placement(), *session.run({{"x": [-1, 2]}})["y"])
    """
    assert python(code, env={"ORTC_LIBRARY": library}).stdout.split() == ["openvino", "0.0", "2.0"]
    wrong = python(code.replace("device_type", "device"), env={"ORTC_LIBRARY": library}, status=1)
    assert "cannot load: Invalid provider_option key: device" in wrong.stderr


@pytest.fixture(params=["webgpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if reason := ortc.check_providers()[request.param]:
        missing(reason)
    return request.param


def test_placement_shows_what_fell_back_to_the_cpu(device):
    source = model("(float[N] x) => (float[M] y) { r = Relu(x) y = Unique(r) }")
    session = ortc.Session(source, [device])
    assert session.providers == (device, "cpu")
    assert session.run({"x": [-1, -2, 3]})["y"].tolist() == [0, 3]
    operators = {name: [op for _, op in nodes] for name, nodes in session.placement().items()}
    assert "Relu" in operators[device]
    assert operators["cpu"] == ["Unique"]


def test_device_memory_outlives_its_session(device):
    x, y = ortc.Value(X, device), ortc.Value.zeros([2], np.float32, device)
    with ortc.Session(RELU, [device]) as session:
        assert session.run({"x": x})["y"].tolist() == [0, 2]
        binding = session.bind({"x": x}, {"y": y})
        for value in 3, 4:
            x.copy_from([value, -1])
            binding.run()
            assert y.numpy().tolist() == [value, 0]
    del session, binding
    gc.collect()
    assert (y.device, y.numpy().tolist()) == (device, [4, 0])


def test_host_buffers_are_read_anew_for_a_device(device):
    x, y = X.copy(), X.copy()
    binding = ortc.Session(RELU, [device]).bind({"x": x}, {"y": y})
    for value in 3, 4:
        x[0] = value
        binding.run()
        assert y.tolist() == [value, 2]


@pytest.mark.parametrize("source", [model("(float[2] x) => (float[2] x) {}"), identity("float[2]")])
def test_a_device_value_that_passes_through_comes_back_to_the_host(device, source):
    (y,) = ortc.Session(source, [device]).run({"x": ortc.Value(X, device)}).values()
    assert y.tolist() == [-1, 2]


def test_misused_device_memory_is_refused(device):
    value = ortc.Value(X, device)
    with pytest.raises(ortc.InvalidArgument, match=f"on {device}, which the session does not have"):
        ortc.Session(RELU).run({"x": value})
    with pytest.raises(ortc.InvalidArgument, match="expected the shape"):
        value.copy_from(np.zeros(1000, np.float32))
    with pytest.raises(ortc.EPFail, match="device 99"):
        ortc.Value(X, device, 99)


def test_sessions_on_one_device_run_from_several_threads(device):
    sessions = [ortc.Session(RELU, [device]) for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: sessions[n % 2].run({"x": [n]})["y"][0], range(40))
    assert list(results) == list(range(40))


def test_a_plugin_loads_by_path(device):
    path = find(device).plugin or pytest.skip(f"{device} is built in")
    assert ortc.Session(RELU, [str(path)]).run({"x": X})["y"].tolist() == [0, 2]


def test_bench_checks_a_device_against_the_cpu(device):
    done = command("ortc", "bench", data("models/mnist.onnx"), "-p", "cpu", "-p", device, "--json")
    cpu, other = json.loads(done.stdout)["results"]
    assert (cpu["status"], other["status"]) == ("not checked", "passed")
    assert other["nodes"][device] > 0
    assert other["cpu_share"] < 0.5


@pytest.mark.gpu
def test_candy_on_cuda():
    x = np.random.default_rng(0).uniform(0, 255, (1, 3, 720, 720)).astype(np.float32)
    cpu, cuda = (
        ortc.Session(data("style/candy.onnx"), [name]).run({"inputImage": x})["outputImage"]
        for name in ("cpu", "cuda")
    )
    assert abs(cpu - cuda).mean() < 0.5
