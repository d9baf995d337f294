import copy
import dataclasses
import pickle
import tracemalloc
from collections import Counter
from random import Random

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError

import ortc
from ortc import ElementType, MapType, ModelInfo, OptionalType, SequenceType, TensorType
from ortc.model import contents
from ortc.model.skeleton import read_skeleton

from support import data, each_file, python
from support.models import COUNTER, RELU, identity, model, proto, save, with_external_data

FLOAT = ElementType.FLOAT32


def test_the_adapters_reference_case(tmp_path):
    built = proto(
        "(float[1, 3, 224, 224] data_0, float[1000, 3, 1, 1] w)"
        "=> (float[1, 1000, 1, 1] softmaxout_1)"
        "{ pooled = GlobalAveragePool(data_0) softmaxout_1 = Conv(pooled, w) }",
        metadata={"modelkey2": "modelvalue2", "modelkey1": "modelvalue1"},
        w=np.ones((1000, 3, 1, 1), np.float32),
    )
    built.producer_name, built.graph.name = "onnx-caffe2", "squeezenet_old"
    built.domain, built.doc_string, built.model_version = "test-domain", "test-doc_string", 123456
    built.graph.input[0].doc_string, built.graph.output[0].doc_string = "a picture", "the scores"
    loaded = ModelInfo.load(save(tmp_path / "m.onnx", built))
    from_bytes = ModelInfo.load(built.SerializeToString())
    for info in loaded, from_bytes, loaded.clone(), pickle.loads(pickle.dumps(loaded)):
        assert (info.author, info.name, info.domain) == (
            "onnx-caffe2",
            "squeezenet_old",
            "test-domain",
        )
        assert (info.description, info.version) == ("test-doc_string", 123456)
        assert info.inputs == (
            ortc.ValueInfo("data_0", TensorType(FLOAT, (1, 3, 224, 224)), "a picture"),
        )
        assert info.outputs == (
            ortc.ValueInfo("softmaxout_1", TensorType(FLOAT, (1, 1000, 1, 1)), "the scores"),
        )
        assert list(info.metadata.items()) == [
            ("modelkey2", "modelvalue2"),
            ("modelkey1", "modelvalue1"),
        ]
        assert (info.parameter_count, info.weight_bytes) == (3000, 12000)
        assert info.operators == {"GlobalAveragePool": 1, "Conv": 1}
        assert (info.ir_version, info.opsets) == (10, {"ai.onnx": 21})
        assert (info, hash(info)) == (loaded, hash(loaded))
        info.ensure_no_float16()


def test_is_immutable_and_compares_by_value():
    info = ModelInfo.load(RELU)
    assert info.version == 0
    assert info == copy.deepcopy(info) != ModelInfo.load(COUNTER)
    with pytest.raises(dataclasses.FrozenInstanceError):
        info.name = "other"
    with pytest.raises(TypeError):
        info.metadata["key"] = "value"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("float[2, N, ?]", TensorType(FLOAT, (2, "N", None))),
        ("float[-1, 0]", TensorType(FLOAT, (None, 0))),
        ("float", TensorType(FLOAT, ())),
        ("float[]", TensorType(FLOAT, None)),
        ("sparse_tensor(float[2])", ortc.SparseTensorType(FLOAT, (2,))),
        ("optional(seq(float))", OptionalType(SequenceType(TensorType(FLOAT, ())))),
        ("map(string, float)", MapType(ElementType.STRING, TensorType(FLOAT, ()))),
    ],
)
def test_types_and_dimensions_are_told_apart(text, kind):
    assert ModelInfo.load(identity(text)).inputs[0].type == kind


def test_the_image_format_ignores_case():
    metadata = {"image.bitmapPIXELformat": "BGR8", "Image.NominalPixelRange": "normalized_0_1"}
    declared = ModelInfo.load(identity("float", metadata=metadata)).image_format
    assert declared == ortc.ImageFormat("Bgr8", None, "Normalized_0_1")


BRANCH = "b () => (float o) { h = Cast<to = 10>(x) o = Cast<to = 1>(h) }"
IF = f"If<then_branch = {BRANCH}, else_branch = {BRANCH}>"


@pytest.mark.parametrize(
    ("source", "culprit"),
    [
        (identity("seq(float16)"), "input 'x'"),
        (model("(float x) => (float16 y) { y = Cast<to = 10>(x) }"), "output 'y'"),
        (model("(float x) => (float x) {}", w=np.float16(1)), "initializer 'w'"),
        (model("(float x) => (float x) { c = Constant<value = float16 {1}>() }"), "constant 'c'"),
        (
            model(f"(bool c, float x) => (float y) {{ y = {IF}(c) }}"),
            "cast 'h'",
        ),
        (
            model("""(float x) => (float y) { y = local.f(x) }
                  <domain: "local", opset_import: ["": 21]>
                  f (x) => (y) { h = Cast<to = 10>(x) y = Cast<to = 1>(h) }"""),
            "cast 'h'",
        ),
    ],
)
def test_the_first_float16_is_named(source, culprit):
    with pytest.raises(ortc.InvalidGraph, match=culprit):
        ModelInfo.load(source).ensure_no_float16()


@pytest.mark.parametrize(
    "name", ["style/starry-night-fp16", "models/fp16-initializer", "models/fp16-truncate-with-cast"]
)
def test_real_float16_models(name):
    with pytest.raises(ortc.InvalidGraph):
        ModelInfo.load(data(f"{name}.onnx")).ensure_no_float16()


def test_external_data_is_listed_and_not_needed(tmp_path):
    path = with_external_data(tmp_path)
    (tmp_path / "weights.bin").unlink()
    info = ModelInfo.load(path)
    assert (info.external_data, info.weight_bytes) == (("weights.bin",), 4096)


def test_needs_neither_the_runtime_nor_onnx_nor_numpy():
    code = f"import ortc, sys; print(ortc.ModelInfo.load({RELU!r}).name, *sys.modules)"
    name, *loaded = python(code, env={"ORTC_LIBRARY": "absent"}).stdout.split()
    assert name == "g"
    assert not {"onnx", "numpy"} & set(loaded)


def test_the_weights_are_never_read(tmp_path):
    path = save(tmp_path / "m.onnx", model("() => (float[N] w) {}", w=np.ones(10**7, np.float32)))
    tracemalloc.start()
    count, (_, peak) = ModelInfo.load(path).parameter_count, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 10**7
    assert peak < 10**6


def without_payloads(message):
    message.DiscardUnknownFields()
    for field, value in message.ListFields():
        is_values = field.name.endswith("_data") and field.name != "external_data"
        if is_values or field.full_name == "onnx.AttributeProto.s":
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                without_payloads(part)
    return message


@pytest.mark.parametrize("path", each_file("*/*.onnx"))
def test_agrees_with_onnx_on_real_models(path):
    info, loaded = ModelInfo.load(path), onnx.load(path)
    weights = {
        tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in loaded.graph.initializer
    }
    assert [v.name for v in info.inputs] == [
        v.name for v in loaded.graph.input if v.name not in weights
    ]
    assert list(info.metadata.items()) == [(p.key, p.value) for p in loaded.metadata_props]
    nodes = Counter(node.op_type for body in contents.bodies(loaded) for node in body.node)
    assert sum(info.operators.values()) == nodes.total()
    if not {"Constant", "ConstantOfShape"} & set(nodes):
        assert info.weight_bytes == sum(w.nbytes for w in weights.values() if w.dtype != object)
    assert without_payloads(read_skeleton(path)) == without_payloads(loaded)


def sample():
    built = onnx.load_from_string(COUNTER)
    built.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(80, dtype="f"), "w"))
    built.graph.node[1].attribute[0].g.initializer.add(
        name="t", data_type=1, dims=[80], float_data=range(80)
    )
    built.graph.node[0].attribute.add(name="list", type=onnx.AttributeProto.INTS, ints=range(200))
    onnx.helper.set_model_props(built, {"key": "value"})
    return built.SerializeToString()


SAMPLE = sample()


def test_a_cut_or_altered_file_gives_onnxs_answer_or_a_clear_error():
    random = Random(0)
    for _ in range(1500):
        altered = bytearray(SAMPLE)
        for _ in range(random.randrange(4)):
            altered[random.randrange(len(SAMPLE))] = random.randrange(256)
        check_altered(bytes(altered[: random.choice([None, random.randint(0, len(SAMPLE))])]))


def check_altered(altered):
    try:
        expected = onnx.load_from_string(altered)
    except DecodeError:
        expected = None
    try:
        skeleton = read_skeleton(altered)
        ModelInfo.load(altered)
    except ortc.OrtError:
        assert altered != SAMPLE
    else:
        # Damage inside a payload is not seen, and changes no answer.
        expected = expected or onnx.load_from_string(SAMPLE[: len(altered)])
        assert without_payloads(skeleton) == without_payloads(expected)


@pytest.mark.parametrize("depth", [40, 5000])
def test_nesting_has_a_limit(depth):
    def field(number, payload):
        size, length = len(payload), bytearray()
        while size >= 128:
            size, low = divmod(size, 128)
            length.append(low | 128)
        return bytes([number << 3 | 2, *length, size]) + payload

    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))  # node, attribute, graph
    with pytest.raises(ortc.InvalidProtobuf, match="more than 100 messages deep"):
        ModelInfo.load(b"\x08\x08" + field(7, graph))
