"""One suite for both packages, and what ortc.compat does differently."""

import json
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import ortc.compat

from support import each_file, package, python
from support.models import COUNTER, RELU, SUM_AND_DIFFERENCE, identity, model, proto, save

X = np.float32([-1, 2])


@pytest.fixture(params=[onnxruntime, ortc.compat], ids=["official", "ortc"])
def ort(request):
    return request.param


def test_run(ort, tmp_path):
    session = ort.InferenceSession(save(tmp_path / "m.onnx", SUM_AND_DIFFERENCE))
    feeds = {"a": X, "b": X}
    for names, expected in [
        (None, [[-2, 4], [0, 0]]),
        ([], [[-2, 4], [0, 0]]),
        (["difference", "sum"], [[0, 0], [-2, 4]]),
    ]:
        assert [y.tolist() for y in session.run(output_names=names, input_feed=feeds)] == expected
    with pytest.raises(ValueError, match="'b'"):
        session.run(None, {"a": X})


@pytest.mark.parametrize(
    ("kind", "name", "shape"),
    [
        ("float[2, N, ?]", "tensor(float)", [2, "N", None]),
        ("double", "tensor(double)", []),
        ("string[]", "tensor(string)", []),
        ("seq(int64[2])", "seq(tensor(int64))", []),
        ("optional(float16[2])", "optional(tensor(float16))", [2]),
    ],
)
def test_inputs(ort, kind, name, shape):
    (x,) = ort.InferenceSession(identity(kind)).get_inputs()
    assert (x.name, x.type, x.shape) == ("x", name, shape)


@pytest.mark.parametrize("path", each_file("models/[dlmsz]*.o[nr]*"))
def test_real_models_are_described_alike(path):
    def description(ort):
        session = ort.InferenceSession(path)
        values = (
            session.get_inputs() + session.get_outputs() + session.get_overridable_initializers()
        )
        meta, fields = session.get_modelmeta(), ortc.compat.ModelMetadata.__annotations__
        return [(v.name, v.type, v.shape) for v in values], [getattr(meta, f) for f in fields]

    assert description(ortc.compat) == description(onnxruntime)


def test_metadata_and_initializers(ort):
    built = proto(
        "(float x, float w) => (float y) { y = Add(x, w) }", metadata={"k": "v"}, w=np.float32(1)
    )
    built.producer_name, built.graph.doc_string = "me", "adds"
    session = ort.InferenceSession(built.SerializeToString())
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.graph_name, meta.graph_description) == ("me", "g", "adds")
    assert (meta.custom_metadata_map, meta.version) == ({"k": "v"}, 2**63 - 1)
    assert [value.name for value in session.get_overridable_initializers()] == ["w"]


def test_session_options_reach_the_runtime(ort, tmp_path):
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 2
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.enable_mem_pattern = options.enable_cpu_mem_arena = False
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    options.add_free_dimension_override_by_name("N", 2)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    source = model("(float[N] x) => (float[N] y) { a = Identity(x) y = Relu(a) }")
    for level, nodes in ("ORT_DISABLE_ALL", 2), ("ORT_ENABLE_BASIC", 1):
        options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
        session = ort.InferenceSession(source, sess_options=options)
        assert len(onnx.load(tmp_path / "optimized.onnx").graph.node) == nodes
    assert session.get_inputs()[0].shape == [2]
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1


def test_defaults_and_enums_are_the_official_ones():
    for name in "SessionOptions", "RunOptions":
        ours, theirs = getattr(ortc.compat, name), getattr(onnxruntime, name)()
        for field, value in vars(ours).items():
            if not (field.startswith("_") or callable(value)):
                assert value == type(value)(getattr(theirs, field)), field
    for name in "GraphOptimizationLevel", "ExecutionMode":
        theirs = getattr(onnxruntime, name).__members__
        assert getattr(ortc.compat, name).__members__ == {k: int(v) for k, v in theirs.items()}


def test_profiling(ort, tmp_path):
    assert ort.InferenceSession(RELU).end_profiling() == ""
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = ort.InferenceSession(RELU, options)
    session.run(None, {"x": X})
    events = json.loads(Path(session.end_profiling()).read_text())
    assert "Relu" in [event["args"].get("op_name") for event in events]


def test_terminate(ort):
    session, options = ort.InferenceSession(COUNTER), ort.RunOptions()
    options.log_severity_level = 4
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    with pytest.raises(Exception, match="terminate flag"):
        session.run(None, {"steps": np.array(2**62)}, options)
    options.terminate = False
    assert session.run(None, {"steps": np.array(2)}, run_options=options) == [2]


def test_providers_are_an_order_of_preference(ort):
    assert ort.get_available_providers()[-1] == "CPUExecutionProvider"
    assert ort.get_device() in ("CPU", "GPU")
    with pytest.warns(UserWarning, match="NnapiExecutionProvider"):
        session = ort.InferenceSession(
            RELU, None, ["NnapiExecutionProvider", "CPUExecutionProvider"], [{}, {}]
        )
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert ort.__version__ == onnxruntime.__version__


@pytest.mark.parametrize("module", ["onnxruntime", "ortc.compat"])
@pytest.mark.parametrize(("severity", "warns"), [(2, True), (3, False)])
def test_the_default_logger_severity(module, severity, warns):
    source = model("(float x) => (float y) { y = Relu(x) }", unused=[1])
    code = f"""
        import {module} as ort
        ort.set_default_logger_severity({severity})
        ort.InferenceSession({source!r})
    """
    assert ("unused" in python(code).stderr) == warns


def test_what_it_lacks_says_so():
    session = ortc.compat.InferenceSession(RELU)
    for use in [
        lambda: ortc.compat.OrtValue,
        lambda: session.io_binding(),
        lambda: setattr(ortc.compat.SessionOptions(), "execution_order", 1),
        lambda: ortc.compat.InferenceSession(RELU, disabled_optimizers=[]),
    ]:
        with pytest.raises(NotImplementedError, match="ortc.compat does not have"):
            use()
    assert not hasattr(ortc.compat, "preload_dlls")


@pytest.mark.hub
def test_piper_says_the_same_on_both():
    package("piper")
    from huggingface_hub import hf_hub_download

    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    paths = [hf_hub_download("rhasspy/piper-voices", voice + suffix) for suffix in ("", ".json")]
    code = """
        import importlib, sys
        sys.modules["onnxruntime"] = importlib.import_module(sys.argv[1])
        from piper import PiperVoice, SynthesisConfig
        voice = PiperVoice.load(*sys.argv[2:])
        assert type(voice.session).__module__.startswith(sys.argv[1])
        noiseless = SynthesisConfig(noise_scale=0, noise_w_scale=0)
        for chunk in voice.synthesize("One import changed.", noiseless):
            sys.stdout.buffer.write(chunk.audio_int16_bytes)
    """
    theirs, ours = (
        python(code, m, *paths, text=False).stdout for m in ("onnxruntime", "ortc.compat")
    )
    assert np.frombuffer(ours, np.int16).std() > 1000
    assert ours == theirs
