import gc
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import ortc
from ortc.runtime import probe
from ortc.runtime.providers import nvidia, plugins
from ortc.runtime.providers.append import spell
from ortc.runtime.providers.choose import find
from ortc.runtime.providers.table import BUILT_IN

from support import ROOT, command, data, missing, python
from support.models import RELU, identity, model, proto, save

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


@pytest.mark.parametrize("name", ["libabsent.so", "libcustom_ep.so", "libcudnn_ep.so"])
def test_a_missing_plugin_is_named_and_nothing_is_advised(tmp_path, name):
    with pytest.raises(ortc.EPFail, match=f"cannot load {name}") as caught:
        ortc.Session(RELU, [str(tmp_path / name)])
    assert str(caught.value).endswith(f"there is no file {tmp_path / name}")


def test_a_broken_plugin_package_does_not_stop_auto(tmp_path):
    (tmp_path / "onnxruntime_ep_broken.py").write_text("import its_vendors_sdk")
    code = "from ortc.runtime.probe import why_unusable; print(why_unusable('broken'))"
    assert "is broken: No module named 'its_vendors_sdk'" in python(code, cwd=tmp_path).stdout


def test_the_probe_looks_at_the_values(monkeypatch):
    source, x, expected = probe._trial()
    monkeypatch.setattr(probe, "_trial", lambda: (source, x, expected + 1))
    assert "gets a convolution wrong" in probe.why_unusable.__wrapped__("cpu")


@pytest.mark.parametrize(
    ("name", "false", "true"),
    [
        ("cuda", "0", "1"),
        ("qnn", "0", "1"),
        ("dml", "false", "true"),
        ("openvino", "false", "true"),
    ],
)
def test_each_provider_gets_its_own_booleans(name, false, true):
    spelt = spell(BUILT_IN[name], {"a": False, "b": True, "c": "True", "device_id": 1})
    assert spelt == {"a": false, "b": true, "c": true, "device_id": "1"}


@pytest.mark.parametrize("name", ["qnn", "dml", "coreml", "xnnpack"])
def test_an_option_that_ortc_does_not_know_is_left_to_the_provider(name):
    """So the error is the provider's own, with or without the option."""
    if not (reason := ortc.check_providers()[name]):
        pytest.skip(f"{name} loads here")
    with pytest.raises(ortc.EPFail) as caught:
        ortc.Session(RELU, [(name, {"added_next_year": 1})])
    assert str(caught.value) == reason


def test_a_misspelt_option_gets_a_note(tmp_path):
    provider = "dml:device_filtre=gpu"
    done = command("ortc", "bench", save(tmp_path / "m.onnx", RELU), "-p", provider, status=1)
    assert "note: ortc knows no option 'device_filtre' of dml" in done.stderr
    assert "did you mean 'device_filter'?" in done.stderr


def test_a_plugins_device_is_chosen_by_type_and_id():
    found = [
        plugins.PluginDevice(None, kind, number, "Acme")
        for kind, number in [("npu", 0), ("gpu", 0), ("gpu", 1), ("cpu", 0)]
    ]
    choices = [(None, None), ("GPU", None), ("gpu", "1"), ("cpu", "0")]
    assert [plugins.select(found, *choice) for choice in choices] == found
    assert plugins.select(found, "GPU.1", None) == plugins.select(found[1:], None, "1") == found[2]
    with pytest.raises(ortc.EPFail, match="no gpu 2, only device_type=npu,device_id=0"):
        plugins.select(found, "gpu", "2")


def test_on_windows_cudnns_parts_are_opened_before_cudnn(tmp_path, monkeypatch):
    parts = "graph adv cnn engines_precompiled engines_runtime_compiled heuristic ops".split()
    files = [f"cu13/bin/x86_64/{name}64_13.dll" for name in ("cudart", "cublasLt", "cublas")]
    files += [*(f"cudnn/bin/cudnn_{part}64_9.dll" for part in parts), "cudnn/bin/cudnn64_9.dll"]
    paths = [tmp_path / "nvidia" / name for name in files]
    for path in [*paths, tmp_path / "nvidia/__init__.py"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "platform", "win32")
    assert nvidia.wheel_libraries() == paths


def test_every_pip_command_pastes_into_any_shell():
    """cmd keeps single quotes, and PowerShell 5 has no &&. Brackets need quotes in zsh."""
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("src/ortc/**/*.py")]
    texts = [page.read_text("utf-8") for page in pages]
    texts += [provider.remedy for provider in BUILT_IN.values()]
    commands = re.findall(r"pip (?:un)?install [^`\n]*", "\n".join(texts))
    assert len(commands) > 10
    assert [line for line in commands if re.search(r"&&| '| [^\s\"]*\[", line)] == []


def test_this_systems_shell_passes_the_remedy_on():
    echo = f'"{sys.executable}" -c "import sys; print(*sys.argv[1:])"'
    remove, install = (
        subprocess.check_output(f"{echo} {arguments}", shell=True, text=True).split()
        for arguments in re.findall("`pip (.*?)`", BUILT_IN["cuda"].remedy)
    )
    assert remove[:4] == ["uninstall", "-y", "onnxruntime", "onnxruntime-gpu"]
    assert install == ["install", "onnxruntime-gpu[cuda,cudnn]"]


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


@pytest.fixture
def webgpu():
    if reason := ortc.check_providers()["webgpu"]:
        missing(reason)


def test_an_option_reaches_the_provider_whether_or_not_ortc_knows_it(webgpu, monkeypatch, caplog):
    monkeypatch.setitem(BUILT_IN, "webgpu", replace(BUILT_IN["webgpu"], options="enableInt64"))
    built = proto("(float[N] x) => (float[N] y) { y = Relu(x) }")
    built.graph.node[0].name = "relu"
    for options, provider in ({}, "webgpu"), ({"forceCpuNodeNames": "relu"}, "cpu"):
        session = ortc.Session(built.SerializeToString(), [("webgpu", options)])
        assert set(session.placement()) == {provider}
    assert "knows no option 'forceCpuNodeNames'" in caplog.text


def test_a_plugin_gets_the_chosen_device(webgpu):
    last = plugins.devices(find("webgpu").plugin)[-1]
    session = ortc.Session(RELU, [("webgpu", {"device_type": last.type, "device_id": last.id})])
    assert session.run({"x": X})["y"].tolist() == [0, 2]
    with pytest.raises(ortc.EPFail, match="it has no npu 0, only device_type="):
        ortc.Session(RELU, [("webgpu", {"device_type": "npu"})])


@pytest.mark.parametrize(
    ("options", "config"),
    [({"enableGraphCapture": True}, {}), ({}, {BUILT_IN["webgpu"].replay_entry: 1})],
)
def test_a_captured_graph_computes_anew_in_its_bound_values(webgpu, options, config):
    session = ortc.Session(RELU, [("webgpu", options)], config=config)
    with pytest.raises(ortc.InvalidArgument, match="replays a captured graph"):
        session.run({"x": X})
    x, y = ortc.Value(X, "webgpu"), ortc.Value(X, "webgpu")
    binding = session.bind({"x": x}, {"y": y})
    for step in range(4):
        x.copy_from([step, -1])
        binding.run()
        assert y.numpy().tolist() == [step, 0]


def test_a_captured_graph_refuses_an_input_that_the_cpu_reads(webgpu):
    source = model("(float[2] x, int64[1] shape) => (float[N] y) { y = Reshape(x, shape) }")
    session = ortc.Session(source, [("webgpu", {"enableGraphCapture": True})])
    x, shape, y = (ortc.Value(array, "webgpu") for array in (X, np.int64([2]), X))
    with pytest.raises(ortc.InvalidArgument, match="cannot have 'shape'"):
        session.bind({"x": x, "shape": shape}, {"y": y})


def test_bench_checks_a_device_against_the_cpu(device):
    flags = "-p", "cpu", "-p", device, "--runs", "1", "--json"
    done = command("ortc", "bench", data("models/mnist.onnx"), *flags)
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
