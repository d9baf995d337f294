import array
import gc
import re

import ml_dtypes
import numpy as np
import onnx
import pytest

import ortc

from support import data, package, runtime_from
from support.models import identity, model, proto


def through(kind, value, **options):
    return ortc.Session(identity(kind, **options)).run({"x": value})["y"]


PLAIN = "float double float16 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool".split()


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (2, 3), (300, 1000)])
def test_numeric_tensors_of_any_shape(name, shape):
    dtype = "float32" if name == "float" else name
    x = np.asarray(np.random.default_rng(0).integers(0, 100, shape), dtype)
    np.testing.assert_array_equal(through(f"{name}[]", x), x, strict=True)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("bfloat16", [-1.5, 0, 256]),
        ("float8_e4m3fn", [-1.5, 0, 448]),
        ("float8_e4m3fnuz", [-1.5, 0, 240]),
        ("float8_e5m2", [-1.5, 0, 512]),
        ("float8_e5m2fnuz", [-1.5, 0, 512]),
        ("int4", [-8, 7, -1, 0, 3]),
        ("uint4", [15, 0, 9]),
        ("int2", [-2, 1, -1, 0, 1]),
        ("uint2", [3, 0, 1, 2, 3]),
        pytest.param("float8_e8m0fnu", [0.5, 1, 64], marks=runtime_from(27)),
    ],
)
def test_ml_dtypes_mean_to_the_runtime_what_they_mean_to_numpy(name, values):
    x, element = np.array(values, getattr(ml_dtypes, name)), ortc.ElementType[name.upper()]
    kind = onnx.TensorProto.DataType.Name(element).lower()
    source = model(
        f"({kind}[N] x, float[N] f) => (float[N] widened, {kind}[N] narrowed)"
        f"{{ widened = Cast<to = 1>(x) narrowed = Cast<to = {int(element)}>(f) }}",
        opset=25,
    )
    session = ortc.Session(source)
    assert session.inputs[0].dtype == x.dtype
    results = session.run({"x": x, "f": values})
    assert results["widened"].tolist() == values
    np.testing.assert_array_equal(results["narrowed"], x, strict=True)


@pytest.mark.parametrize(
    ("fed", "strings"),
    [
        (np.array([b"abc", b"def"]), ["abc", "def"]),
        (np.array([b"abc", b"def"], object), ["abc", "def"]),
        (np.array(["a\0b", "", "日本"]), ["a\0b", "", "日本"]),
        (np.array(["abc"], np.dtypes.StringDType()), ["abc"]),
        (["ends\0", b"\xff"], ["ends\0", "\udcff"]),
        ([["a"], ["b"]], [["a"], ["b"]]),
        ("scalar", "scalar"),
        ([], []),
    ],
)
def test_strings(fed, strings):
    assert through("string[]", fed).tolist() == strings


class OnlyDLPack:
    def __dlpack__(self, **options):
        return np.arange(4, dtype=np.float32).__dlpack__(**options)


@pytest.mark.parametrize(
    "fed",
    [
        np.arange(4, dtype=">f4"),
        np.float32([0, 9, 1, 9, 2, 9, 3])[::2],
        np.float32([3, 2, 1, 0])[::-1],
        np.frombuffer(b"\0" + np.arange(4, dtype="f").tobytes(), "f", offset=1),
        [0, 1.0, 2, 3],
        range(4),
        array.array("f", range(4)),
        memoryview(np.arange(4, dtype="f")),
        OnlyDLPack(),
        ortc.Value(np.arange(4, dtype="f")),
    ],
)
def test_every_way_to_hold_four_floats(fed):
    assert through("float[4]", fed).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("kind", "fed", "result"),
    [
        ("float", np.float32(1), 1),
        ("float", 0.1, np.float32(0.1)),
        ("bool", True, True),
        ("int64[2]", [2**62 + 1, 2.0], [2**62 + 1, 2]),
        ("uint64[1]", [2**64 - 1], [2**64 - 1]),
    ],
)
def test_scalars_and_lists_convert_when_nothing_is_lost(kind, fed, result):
    assert through(kind, fed).tolist() == result


@pytest.mark.parametrize(
    ("kind", "fed", "cause"),
    [
        ("int64[2]", [1.7, 2.2], "1.7 does not fit int64"),
        ("uint8[1]", [256], "256 does not fit uint8"),
        ("uint64[1]", [-1], "-1 does not fit uint64"),
        ("bool[1]", [2], "2 does not fit bool"),
        ("float[1]", [1e300], "does not fit float32"),
        ("float[1]", ["1"], "cannot make float32"),
        ("float[1]", [None], "cannot make float32"),
        ("float[]", [[1], [2, 3]], "cannot make float32"),
        ("float[2]", np.zeros(2), "got float64: convert it with .astype(np.float32)"),
        ("float", np.float32([1]), "expected the shape [] (a scalar), got [1]"),
        ("float[2]", np.ma.array(np.float32([1, 2]), mask=[0, 1]), "no mask"),
        ("float[]", object(), "cannot read this object"),
        ("string[1]", [1], "expected strings, got int"),
        ("seq(float[N])", np.float32([1]), "expected a list"),
    ],
)
def test_what_would_lose_something_is_refused(kind, fed, cause):
    with pytest.raises(ortc.InvalidArgument, match=f"^input 'x': .*{re.escape(cause)}"):
        through(kind, fed)


def test_sequences():
    parts = through("seq(float[N])", [np.float32([1, 2]), [3], []])
    assert [part.tolist() for part in parts] == [[1, 2], [3], []]
    assert through("seq(int64[N])", []) == []
    assert through("seq(string[N])", [["a"]])[0].tolist() == ["a"]


def test_optionals():
    assert through("optional(float[N])", [1]).tolist() == [1]
    assert through("optional(float[N])", None) is None
    assert through("optional(seq(float[N]))", [[1]])[0].tolist() == [1]
    assert ortc.Session(identity("optional(float[N])")).run({}) == {"y": None}


def test_maps():
    source = model("""(map(string, float) x) => (seq(map(int64, float)) y) {
        row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b", "c"]>(x)
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 8, 9]>(row)
    }""")
    session = ortc.Session(source)
    assert session.run({"x": {"c": 2.5, "a": 1}}) == {"y": [{7: 1, 8: 0, 9: 2.5}]}
    assert session.run({"x": {}}) == {"y": [{7: 0, 8: 0, 9: 0}]}


def test_a_scikit_learn_pipeline_in_both_formats():
    for suffix in "", ".ort":
        session = ortc.Session(data(f"models/sklearn_bin_voting_classifier_soft.onnx{suffix}"))
        labels, chances = session.run({"input": [[0, 1], [1, 1], [2, 0]]}).values()
        assert labels.tolist() == [max(row, key=row.get) for row in chances] == ["A", "A", "A"]


def test_an_initializer_can_be_overridden():
    session = ortc.Session(
        model("(float x, float w) => (float y) { y = Add(x, w) }", w=np.float32(1))
    )
    assert [
        [v.name for v in side] for side in (session.inputs, session.overridable_initializers)
    ] == [["x"], ["w"]]
    assert session.run({"x": 1})["y"] == 2
    assert session.run({"x": 1, "w": 5})["y"] == 6


def test_a_sparse_output_is_scipys():
    package("scipy")
    built = proto("() => (sparse_tensor(float[2, 2]) y) {}")
    values, indices = (
        onnx.numpy_helper.from_array(np.float32([5]), "y"),
        onnx.numpy_helper.from_array(np.int64([1])),
    )
    built.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2, 2]))
    y = ortc.Session(built.SerializeToString()).run({})["y"]
    assert y.toarray().tolist() == [[0, 5], [0, 0]]


@pytest.mark.parametrize(
    "graph",
    [
        "(float[N] x) => (float[N] x) {}",
        "(float[N] x) => (float[N] y) { y = Identity(x) }",
        "(float[N] x) => (float[N] y) { s = Shape(x) y = Reshape(x, s) }",
        "(float[N] x) => (seq(float[N]) y) { e = SequenceEmpty() y = SequenceInsert(e, x) }",
        "(float[N] x) => (float[N] y) { o = Optional(x) y = OptionalGetElement(o) }",
        """(float[N] x) => (float[N] y) { n = Constant<value = int64 {0}>()
           y = Loop(n, "", x) <body = b (int64 i, bool c, float[N] v) => (bool c, float[N] v) {}>
        }""",
    ],
)
def test_an_output_never_shares_an_inputs_memory(graph):
    x = np.ones(10**6, np.float32)
    (y,) = ortc.Session(model(graph)).run({"x": x}).values()
    x[:] = 0
    del x
    gc.collect()
    assert np.sum(y) == 10**6


def test_changing_an_output_does_not_change_the_weights():
    session = ortc.Session(model("() => (float[N] w) {}", w=np.ones(10**6, np.float32)))
    session.run({})["w"][:] = 0
    assert session.run({})["w"].sum() == 10**6
