"""Sessions and their options. A test that takes `ort` runs on both packages."""

import enum
import json
import pickle
import queue
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import ortc.compat

from support import each_file, python
from support.models import (
    COUNTER,
    RELU,
    SUM_AND_DIFFERENCE,
    identity,
    model,
    proto,
    save,
    with_external_data,
)

X = np.float32([-1, 2])


def test_run(ort, tmp_path):
    session = ort.InferenceSession(save(tmp_path / "m.onnx", SUM_AND_DIFFERENCE))
    feeds = {"a": X, "b": X}
    for names, expected in [
        (None, [[-2, 4], [0, 0]]),
        ([], [[-2, 4], [0, 0]]),
        (["difference", "sum"], [[0, 0], [-2, 4]]),
        (("sum", "sum"), [[-2, 4], [-2, 4]]),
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
    for name in ortc.compat.__all__:
        ours = getattr(ortc.compat, name)
        if isinstance(ours, enum.EnumType) and hasattr(onnxruntime, name):  # 1.24 lacks one
            theirs = getattr(onnxruntime, name).__members__
            assert ours.__members__ == {key: int(value) for key, value in theirs.items()}
    for name in "SessionOptions", "RunOptions":
        ours, theirs = getattr(ortc.compat, name), getattr(onnxruntime, name)()
        for field, value in vars(ours).items():
            if not field.startswith("_") and isinstance(value, int | str):
                expected = getattr(theirs, field)
                assert value == getattr(expected, "value", expected), field


def test_its_names_are_the_official_ones():
    own = {"install", "OrtDeviceVendorId"}  # older releases lack the second
    assert set(ortc.compat.__all__) - own <= set(dir(onnxruntime))
    assert ortc.compat.__version__ == ortc.compat.get_version_string() == onnxruntime.__version__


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


@pytest.mark.parametrize("module", ["onnxruntime", "ortc.compat"])
@pytest.mark.parametrize(("severity", "warns"), [(2, True), (3, False)])
def test_the_default_logger_severity(module, severity, warns):
    source = model("(float x) => (float y) { y = Relu(x) }", unused=[1])
    code = f"""
        import {module} as ort
        ort.set_default_logger_severity({severity})
        ort.InferenceSession({source!r})
    """
    logged = python(code).stderr.replace("\0", "")  # Windows' runtime writes UTF-16
    assert ("unused" in logged) == warns


def test_what_it_lacks_says_so():
    session = ortc.compat.InferenceSession(RELU)
    for use in [
        lambda: ortc.compat.ModelPackage,
        lambda: session.get_tuning_results(),
        lambda: setattr(ortc.compat.SessionOptions(), "threads", 1),
    ]:
        with pytest.raises(NotImplementedError, match="ortc.compat does not have"):
            use()
    assert not hasattr(ortc.compat, "training")
    with pytest.warns(UserWarning, match="cannot seed"):
        ortc.compat.set_seed(1)


def test_harmless_options_are_accepted(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = -1
    options.enable_mem_reuse = False
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
    options.add_initializer("of another model", ort.OrtValue.ortvalue_from_numpy(X))
    providers = [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]
    session = ort.InferenceSession(RELU, options, providers, read_config_from_model=1, other=2)
    assert session.run(None, {"x": X, "mask": None})[0].tolist() == [0, 2]
    assert session.get_session_options().intra_op_num_threads == -1
    assert ort.InferenceSession(RELU, None, [], []).get_providers() == ["CPUExecutionProvider"]
    ort.disable_telemetry_events()
    ort.set_default_logger_verbosity(0)


def test_a_scalar_input_takes_any_shape_and_a_string_input_any_object(ort):
    quiet = ort.SessionOptions()
    quiet.log_severity_level = 3
    assert ort.InferenceSession(identity("float"), quiet).run(None, {"x": X})[0].shape == (2,)
    (texts,) = ort.InferenceSession(identity("string[3]")).run(
        None, {"x": np.array(["a", 1, np.nan], object)}
    )
    assert texts.tolist() == ["a", "1", "nan"]


def test_the_names_may_come_from_a_generator():
    session = ortc.compat.InferenceSession(SUM_AND_DIFFERENCE)
    outputs = session.run((name for name in ["difference", "sum"]), {"a": X, "b": X})
    assert [y.tolist() for y in outputs] == [[0, 0], [-2, 4]]


def test_what_would_give_wrong_values_is_refused():
    session = ortc.compat.InferenceSession(identity("int64[1]"))
    with pytest.raises(ortc.InvalidArgument, match="1.5 does not fit"):
        session.run(None, {"x": [1.5]})
    with pytest.raises(TypeError, match="is a list"):
        session.run("y", {"x": [1]})
    with pytest.raises(TypeError, match="sess_options is a SessionOptions"):
        ortc.compat.InferenceSession(RELU, ["CPUExecutionProvider"])


def test_a_node_arg_is_hashable_and_its_shape_is_a_copy(ort):
    session = ort.InferenceSession(RELU)
    assert {session.get_inputs()[0]: 1}[session.get_inputs()[0]] == 1
    session.get_inputs()[0].shape[0] = 5
    assert str(session.get_inputs()[0]) == "NodeArg(name='x', type='tensor(float)', shape=['N'])"


def test_the_private_attributes_that_clients_read(ort, tmp_path):
    session = ort.InferenceSession(save(tmp_path / "m.onnx", RELU))
    assert (session._model_path, session._model_bytes) == (str(tmp_path / "m.onnx"), None)
    assert session._providers == ["CPUExecutionProvider"]
    assert session._provider_options == {"CPUExecutionProvider": {}}
    assert ort.InferenceSession(RELU)._model_bytes == RELU


def test_a_session_pickles_with_the_options_that_it_was_given():
    options = ortc.compat.SessionOptions()
    options.add_free_dimension_override_by_name("N", 2)
    session = ortc.compat.InferenceSession(RELU, options)
    options.add_free_dimension_override_by_name("N", 3)
    copy = pickle.loads(pickle.dumps(session))
    assert copy.get_inputs()[0].shape == [2]
    assert copy.run(None, {"x": X})[0].tolist() == [0, 2]


def test_disabled_optimizers(ort, tmp_path):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    source = model("(float x) => (float y) { a = Identity(x) b = Neg(w) y = Add(a, b) }", w=X[0])
    for disabled, nodes in ([], 1), (["EliminateIdentity", "ConstantFolding"], 3):
        ort.InferenceSession(source, options, disabled_optimizers=disabled)
        assert len(onnx.load(tmp_path / "optimized.onnx").graph.node) == nodes


@pytest.mark.parametrize("way", ["replaced", "value", "file", "folder"])
def test_weights_from_elsewhere(ort, tmp_path, monkeypatch, way):
    path, options = with_external_data(tmp_path), ort.SessionOptions()
    weights = np.arange(1024, dtype="f") * (1 if way == "folder" else 2)
    value, data = ort.OrtValue.ortvalue_from_numpy(weights), weights.tobytes()
    if way == "replaced":
        options.add_initializer("w", value)
    elif way == "value":
        options.add_external_initializers(["w"], [value])
    elif way == "file":
        options.add_external_initializers_from_files_in_memory(["weights.bin"], [data], [len(data)])
    else:
        monkeypatch.chdir(tmp_path)
    session = ort.InferenceSession(path if way == "replaced" else path.read_bytes(), options)
    assert np.array_equal(session.run(None, {"x": np.zeros(1024, "f")})[0], weights)


def test_run_async_reports_results_and_errors(ort):
    options, calls = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads, options.log_severity_level = 2, 4
    session = ort.InferenceSession(SUM_AND_DIFFERENCE, options)
    session.run_async(["sum"], {"a": X, "b": X}, lambda *args: calls.put(args), "mine")
    outputs, user_data, error = calls.get(timeout=20)
    assert (outputs[0].tolist(), user_data, error) == ([-2, 4], "mine", "")
    session.run_async(None, {"a": X, "b": np.ones(3, "f")}, lambda *args: calls.put(args), None)
    outputs, _, error = calls.get(timeout=20)
    assert outputs == [] and "broadcast" in error


def test_assignment_and_memory_infos(ort):
    options = ort.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = ort.InferenceSession(RELU, options)
    (part,) = session.get_provider_graph_assignment_info()
    assert (part.ep_name, part.get_nodes()[0].op_type) == ("CPUExecutionProvider", "Relu")
    memories = session.get_input_memory_infos() + session.get_output_memory_infos()
    assert [(memory.name, memory.device_id) for memory in memories] == [("Cpu", 0)] * 2


def test_global_thread_pools_and_a_shared_allocator():
    code = f"""
        import numpy as np, ortc.compat as ort
        ort.set_global_thread_pool_sizes(2, 1)
        memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, 0)
        ort.create_and_register_allocator(memory, ort.OrtArenaCfg({{"max_mem": 2**21}}))
        options = ort.SessionOptions()
        options.use_per_session_threads = False
        options.add_session_config_entry("session.use_env_allocators", "1")
        session = ort.InferenceSession({RELU!r}, options)
        print(session.run(None, {{"x": np.ones(2, "f")}})[0], flush=True)
        session.run(None, {{"x": np.ones(2**20, "f")}})
    """
    done = python(code, status=1)
    assert done.stdout.strip() == "[1. 1.]"
    assert "Available memory" in done.stderr  # so the limit of the shared allocator holds


def test_an_output_that_is_listed_twice_comes_twice(ort):
    source = model("(float[2] x) => (float[2] a, float[2] a, float[2] b) { a = Neg(x) b = Abs(x) }")
    session, expected = ort.InferenceSession(source), [[1, -2], [1, -2], [1, 2]]
    assert [y.tolist() for y in session.run(None, {"x": X})] == expected
    values = session.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(X)})
    assert [y.numpy().tolist() for y in values] == expected
