"""No false verdict: on tiny, blank and random outputs, on real samples, and after quantisation."""

import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from ortc import InvalidArgument, NoSuchFile
from ortc.tester import Inputs, compare_models, make_data, run_case

from support import data
from support.cli import as_json, ortc
from support.models import identity, model, proto, save
from support.networks import chain, noise, weights

pytestmark = pytest.mark.usefixtures("here")

SAME = identity("float[N, 4]")


def scaled(*factors, shape="N, 4"):
    return model(f"(float[{shape}] x) => (float[] y) {{ y = Mul(x, k) }}", k=np.float32(factors))


@pytest.mark.parametrize("size", [1e-3, 1e-6, 1e-12])
def test_the_default_tolerance_follows_tiny_values(size):
    assert compare_models(scaled(size), scaled(size * 1.005)).passed
    assert not compare_models(scaled(size), scaled(size * 1.1)).passed
    assert compare_models(scaled(size), scaled(size * 1.1), atol=1e-3).passed


def test_what_cancellation_leaves_of_zero_still_passes():
    text = "(float[100] x) => (float[] y) {{ a = {}(x, k) b = {}(a, k) y = Sub(b, x) }}"
    a, b = (
        model(text.format(*order), k=np.float32(3)) for order in [("Add", "Sub"), ("Mul", "Div")]
    )
    found = compare_models(a, b, optimizations="none")
    assert found.outputs[0].max_error > 0
    assert found.passed


FINDS = """(float[8] x) => (float[] found, int64 count) { high = Greater(x, least)
    kept = Compress(x, high)  found = Mul(kept, k)  count = Size(found) }"""


def test_a_detector_that_finds_nothing_is_not_checked(here):
    a, b = (
        save(here / f"{k}.onnx", model(FINDS, least=np.float32(2), k=np.float32(k))) for k in (1, 7)
    )
    assert as_json("compare", a, b)["status"] == "not checked"
    assert "the output 'found' is empty" in ortc("compare", a, b).stderr
    assert as_json("compare", a, b, "--range", "x=3:4", status=1)["status"] == "failed"

    assert "proves little" in ortc("make-data", a, "case").stderr
    assert run_case("case").status == "not checked"
    assert "'found' is empty" in run_case("case", strict=True).error
    ortc("make-data", a, "case", "--range", "x=3:4")
    assert run_case("case", strict=True).status == "passed"


def test_a_constant_output_can_fail_but_not_pass():
    assert compare_models(scaled(0), scaled(0)).status == "not checked"
    assert compare_models(scaled(0), scaled(1)).status == "failed"


def noisy(settings=""):
    return model(
        f"""(float[8] x) => (float[8] y, float[8] z) {{
        [dice] r = RandomNormalLike{settings}(x)  y = Add(x, r)  z = Mul(x, k) }}""",
        k=np.float32(2),
    )


def test_each_command_names_a_node_without_a_seed(here):
    path = save(here / "m.onnx", noisy())
    for words in ["make-data", path, "case"], ["test", "case"], ["compare", path]:
        assert "no seed is set for RandomNormalLike 'dice'" in ortc(*words).stderr
    assert run_case("case").unchecked == ["test_data_set_0/y"]
    assert run_case("case", strict=True).status == "failed"
    assert compare_models(path).unchecked == ["y"]


def test_randomness_in_b_alone_is_a_mismatch():
    steady = model("(float[8] x) => (float[8] y, float[8] z) { y = Relu(x) z = Add(x, x) }")
    found = compare_models(steady, noisy())
    assert [mismatch.output for mismatch in found.mismatches] == ["y"]
    assert found.warnings[0].startswith("in B, the model is random")


def test_a_seeded_model_passes_each_data_set(here):
    path = save(here / "m.onnx", noisy("<seed = 5.0>"))
    make_data(path, "case")
    result = run_case(make_data(path, "case").parent, strict=True)
    assert (result.status, result.warnings) == ("passed", [])


def test_each_file_of_a_repeated_output_is_checked(here):
    twice = model("(float[2] x) => (float[2] a, float[2] a, float[2] b) { a = Neg(x) b = Abs(x) }")
    data_set = make_data(save(here / "m.onnx", twice), "case")
    assert run_case("case", strict=True).status == compare_models(twice).status == "passed"
    save(data_set / "output_1.pb", onnx.numpy_helper.from_array(np.float32([5, 6]), "a"))
    assert [Path(m.source).name for m in run_case("case").mismatches] == ["output_1.pb"]


@pytest.mark.parametrize("node", ["Reshape(x, one_row)", "ReduceMean(x, zero)"])
def test_a_free_batch_is_also_tried_at_2(node):
    """Both are right for a batch of 1."""
    b = model(f"(float[N, 4] x) => (float[] y) {{ y = {node} }}", one_row=[1, 4], zero=[0])
    assert compare_models(SAME, b, Inputs(dimensions={"N": 1})).passed
    assert compare_models(SAME, b).status == "failed"
    assert compare_models(b, b).passed


# B doubles the second score: that changes the answer of the second sample, and most its direction.
X = np.float32([[9, 1, 0, 0], [4, 3, 0, 0], [0, 0, 1, 2], [1, 5, 0, 0]])
DOUBLED = scaled(1, 2, 1, 1)


def as_stack():
    np.savez("all.npz", x=X, labels=[0, 0, 3, 1])
    return "all.npz", "all.npz[1]"


def as_extra_axis():
    np.savez_compressed("all.npz", np.asfortranarray(X[:, None]))
    return "all.npz", "all.npz[1]"


def as_files():
    Path("all/more").mkdir(parents=True)
    Path("all/labels.txt").write_text("")
    np.save("all/0.npy", X[:1])
    np.savez("all/more/1.npz", x=X[1:2])
    save(Path("all/2.pb"), onnx.numpy_helper.from_array(X[2:3]))
    np.save("all/3.npy", X[3:])
    return "all", str(Path("all/more/1.npz"))


def as_data_sets():
    for row in X:
        make_data(save(Path("m.onnx"), SAME), "all", Inputs(given={"x": row[None]}))
    return "all", str(Path("all/test_data_set_1"))


@pytest.mark.parametrize("write", [as_stack, as_extra_axis, as_files, as_data_sets])
def test_the_worst_and_the_mean_of_real_samples(here, write):
    source, worst = write()
    y, length = X * [1, 2, 1, 1], np.linalg.norm
    cosines = (X * y).sum(1) / length(X, axis=1) / length(y, axis=1)
    words = ["compare", save(here / "a.onnx", SAME), save(here / "b.onnx", DOUBLED), "-i", source]
    document = as_json(*words, status=1)
    (output,) = document["outputs"]
    assert (document["samples"], document["worst_sample"], output["agreement"]) == (4, worst, 0.75)
    assert [output["cosine"], output["mean_cosine"]] == pytest.approx(
        [cosines.min(), cosines.mean()]
    )
    assert f"the worst is {worst}" in ortc(*words, status=1).stdout


@pytest.mark.parametrize(
    ("limits", "passes"),
    [
        ({"min_cosine": 0.94}, True),
        ({"min_cosine": 0.95}, False),
        ({"min_agreement": 0.75}, True),
        ({"min_agreement": 0.76}, False),
        ({"min_cosine": 0.95, "min_agreement": 0.75}, False),
        ({"min_cosine": 0.94, "min_agreement": 0.76}, False),
    ],
)
def test_limits_replace_the_tolerances(limits, passes):
    inputs = Inputs(given={0: Path(as_stack()[0])})
    assert compare_models(SAME, DOUBLED, inputs, **limits).passed is passes


@pytest.mark.parametrize("limit", ["min_cosine", "min_agreement"])
def test_no_limit_excuses_nan_or_passes_what_it_cannot_judge(limit):
    assert not compare_models(SAME, scaled(1, 1, 1, np.nan), **{limit: 0}).passed
    single = [scaled(factor, shape="N, 1") for factor in (1, 2)]
    assert not compare_models(*single, **{limit: 0.5}).passed


def test_pictures_in_a_folder_become_data_sets_and_samples(here):
    (here / "photos/cats").mkdir(parents=True)
    for index, name in enumerate(["cats/a.png", "b.jpg"]):
        Image.fromarray(noise(20, 30, seed=index)).save(here / "photos" / name)
    path = save(here / "m.onnx", identity("float[1, 3, 8, 8]"))
    assert as_json("compare", path, "-i", "photos")["samples"] == 2
    assert ortc("make-data", path, "case", "-i", "photos").stdout.endswith("test_data_set_1\n")
    assert "only the first sample" in ortc("bench", path, "-i", "photos").stderr


@pytest.mark.parametrize("first", ["N", "unk__12", "bs"])
def test_each_row_of_a_stack_is_run_by_itself(first):
    """B scales by the largest value that it sees, as dynamic quantisation does."""
    a, b = (
        model(
            f"(float[{first}, 4] x) => (float[] y) {{ m = ReduceMax({of}) y = Div(x, m) }}", z=[1]
        )
        for of in ("x, z", "x")
    )
    found = compare_models(a, b, Inputs(given={0: Path(as_stack()[0])}), min_cosine=0.9)
    assert (found.samples, found.outputs[0].max_error, found.passed) == (4, 0, True)


def test_a_scalar_holds_for_each_row_of_a_stack():
    np.savez("all.npz", x=X, k=2)
    source = model("(float[N, 4] x, int32 k) => (float[N, 4] x, int32 k) {}")
    assert compare_models(source, None, Inputs(given={0: Path("all.npz")})).samples == 4


def test_a_sequence_is_no_stack():
    inputs = Inputs(given={0: Path(as_stack()[0])})
    assert compare_models(identity("float[time, 4]"), None, inputs).samples == 1


@pytest.mark.parametrize("limits", [{}, {"min_cosine": 0.99}, {"min_agreement": 0.9}])
def test_a_stack_is_also_tried_at_a_batch_of_2(limits):
    np.savez("all.npz", x=X[1:])
    b = model("(float[N, 4] x) => (float[] y) { y = CumSum(x, zero) }", zero=0)
    found = compare_models(SAME, b, Inputs(given={0: Path("all.npz")}), **limits)
    assert (found.status, found.samples, found.worst_sample) == ("failed", 3, "a batch of 2")


def test_a_batch_of_2_is_not_held_to_the_cosine_of_one_sample():
    """Each row keeps its direction, and the two together do not."""
    b = model("(float[N, 4] x) => (float[] y) { m = ReduceMax(x, one) y = Div(x, m) }", one=[1])
    assert compare_models(SAME, b, Inputs(given={0: Path(as_stack()[0])}), min_cosine=0.999).passed


def test_zeros_of_two_widths_are_parallel():
    a, b = (
        chain(f"Cast<to = {to}>(x)", "Sub(@, @)", "Cast<to = 1>(@)", "Add(@, x)", shape="4")
        for to in (1, 10)
    )
    found = compare_models(a, b, layers=True, min_cosine=0.99)
    assert [layer.differs for layer in found.layers] == [False] * 4


def test_samples_may_lack_the_batch_axis_or_have_a_wider_type(here):
    (here / "all").mkdir()
    np.savez("all/0.npz", x=np.float64([1, 2]), ids=np.int32([3, 4]))
    source = model("(float16[N, 2] x, int64[N, 2] ids) => (float16[N, 2] x, int64[N, 2] ids) {}")
    assert compare_models(source, None, Inputs(given={0: here / "all"})).passed
    np.savez("all/1.npz", x=np.float64([1, 2]), ids=np.float32([3.5, 4]))
    with pytest.raises(InvalidArgument, match="1.npz: 'ids': expected int64"):
        compare_models(source, None, Inputs(given={0: here / "all"}))


def test_a_gets_the_sizes_that_b_fixes():
    found = compare_models(identity("float[N, length]"), identity("float[N, 5]"))
    assert (found.passed, found.shapes) == (True, {"x": [1, 5]})


def test_wrong_answers_count_also_where_the_right_ones_are_all_alike():
    a, b = (
        model("(float[N, 4] x) => (bool[] y) { y = Greater(x, k) }", k=np.float32(k))
        for k in (1, 0)
    )
    np.savez("all.npz", x=np.float32([[0, 0, 2, 2], [1, 1, 1, 1]]))
    found = compare_models(a, b, Inputs(given={0: Path("all.npz")}), min_agreement=0.9)
    assert (found.status, found.outputs[0].agreement) == ("failed", 0.5)


@pytest.mark.parametrize(("shift", "passes"), [(0.05, True), (3, False)])
def test_single_scores_get_one_cosine_over_all_samples(shift, passes):
    scores = np.float32([[-4], [-0.01], [2], [7]])
    np.savez("all.npz", x=scores)
    b = model("(float[N, 1] x) => (float[] y) { y = Add(x, k) }", k=np.float32(shift))
    inputs, x = Inputs(given={0: Path("all.npz")}), scores.ravel()
    found = compare_models(identity("float[N, 1]"), b, inputs, min_cosine=0.99)
    cosine = x @ (x + shift) / np.linalg.norm(x) / np.linalg.norm(x + shift)
    assert (found.passed, found.outputs[0].cosine) == (passes, pytest.approx(cosine))
    assert found.worst_sample == "all.npz[1]"


def attention(kind, element, gain=1):
    """The last score is hidden by the lowest number of its type."""
    return model(
        f"""(float[4] x) => (float[4] y) {{ inner = Cast<to = {element}>(x)  raw = Mul(inner, gain)
        [masking] scores = Add(raw, mask)  soft = Softmax(scores)  y = Cast<to = 1>(soft) }}""",
        mask=kind([0, 0, 0, np.finfo(kind).min]),
        gain=kind(gain),
    )


def test_a_mask_is_no_overflow_and_hides_no_error():
    a, inputs = attention(np.float32, 1), Inputs(given={"x": [1, 2, 3, -90]})
    found = compare_models(a, attention(np.float16, 10), inputs, layers=True, min_cosine=0.999)
    assert (found.passed, found.first_difference) == (True, None)
    assert max(layer.relative_error for layer in found.layers) < 1e-3
    found = compare_models(a, attention(np.float32, 1, [3, 2, 1, 1]), inputs, layers=True)
    assert found.layers[2].cosine == pytest.approx(20 / 14**0.5 / 34**0.5)


def detector(bias):
    return model(
        """(float[1, 4] x) => (float[] chance, float[] anchors) {
        z = Gemm(x, w, bias)  chance = Sigmoid(z)  anchors = Neg(w) }""",
        **weights(w=(4, 200)),
        bias=np.float32([bias]),
    )


def test_a_network_that_finds_nothing_but_rounding_and_constants_is_not_checked():
    found = compare_models(detector(-13), detector(-15))
    assert (found.status, found.unchecked) == ("not checked", ["chance", "anchors"])
    assert compare_models(detector(-13), detector(0)).status == "failed"
    assert compare_models(detector(0)).passed


def first_input(data_set):
    return onnx.numpy_helper.to_array(onnx.load_tensor(data_set / "input_0.pb"))


def test_a_classifiers_pictures_are_normalised_as_its_metadata_says(here):
    (here / "photos").mkdir()
    Image.fromarray(pixels := noise(8, 8)).save("photos/a.png")
    path = save(
        here / "m.onnx", model("(float[N, 3, 8, 8] x) => (float[N, C] y) { y = Flatten(x) }")
    )
    expected = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    assert not ortc("make-data", path, "flag", "-i", "photos", "--normalize", "imagenet").stderr
    ortc("meta", path, "--set", "Image.Normalization=imagenet")
    assert not ortc("make-data", path, "key", "-i", "photos").stderr
    for case in "flag", "key":
        x = first_input(here / case / "test_data_set_0")
        np.testing.assert_allclose(x[0].transpose(1, 2, 0), expected, atol=1e-5)


def test_an_upscaler_gets_the_range_that_styling_finds(here):
    Image.new("RGB", (16, 16), "white").save("in.png")
    inputs = Inputs(given={0: here / "in.png"})
    assert first_input(make_data(data("zoo/janai_superultra_2x.onnx"), "case", inputs)).max() == 1


def test_an_expected_picture_is_in_the_results_range_and_order(here, caplog):
    Image.fromarray(noise(16, 16)).save(picture := here / "in.png")
    keys = {"Image.NominalPixelRange": "Normalized_1_1", "Image.BitmapPixelFormat": "Bgr8"}
    path = save(here / "m.onnx", identity("float[1, 3, H, W]", metadata=keys))
    data_set = make_data(path, "case", Inputs(given={0: picture}), {0: picture})
    assert (first_input(data_set).min(), run_case("case").status, caplog.text) == (-1, "passed", "")


def test_a_picture_is_resized_where_the_graph_takes_only_some_sizes(here):
    Image.fromarray(noise(21, 30)).save("in.png")
    source = model("(float[1, 3, H, W] x) => (float[] y) { y = SpaceToDepth<blocksize = 8>(x) }")
    found = compare_models(source, None, Inputs(given={0: here / "in.png"}, ranges={"x": (0, 1)}))
    assert found.shapes == {"x": [1, 3, 24, 32]}


def test_memory_does_not_grow_with_the_samples():
    source, peaks = identity("float[batch, 10000]"), []
    for count in 32, 320:
        np.savez("all.npz", x=np.random.default_rng(0).random((count, 10000), "f"))
        tracemalloc.start()
        assert compare_models(source, None, Inputs(given={0: Path("all.npz")})).samples == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_bad_samples_are_named(here):
    def compare(name):
        compare_models(SAME, None, Inputs(given={0: Path(name)}))

    np.savez("wide.npz", x=np.ones((1, 5), "f"))
    np.savez("others.npz", a=X, b=X)
    np.savez("objects.npz", x=np.array([{}]))
    save(here / "cut.npz", Path("wide.npz").read_bytes()[:-30])
    for name in "wide.npz", "others.npz", "objects.npz", "cut.npz":
        with pytest.raises(InvalidArgument, match=name):
            compare(name)
    (here / "empty").mkdir()
    with pytest.raises(NoSuchFile, match="empty has no sample"):
        compare("empty")


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_layers_are_compared_as_the_next_one_gets_them(here, form):
    from onnxruntime import quantization

    built = proto(
        """(float[1, 3, 16, 16] x) => (float[1, 4, 12, 12] y) { [first] a = Conv(x, w1)  b = Relu(a)
        [second] c = Conv(b, w2)  d = Relu(c)  [last] y = Conv(d, w3) }""",
        opset=17,
        **weights(w1=(8, 3, 3, 3), w2=(8, 8, 3, 3), w3=(4, 8, 1, 1)),
    )
    feeds = {"x": np.random.default_rng(0).normal(size=(1, 3, 16, 16)).astype("f")}

    class Reader(quantization.CalibrationDataReader):
        samples = iter([feeds])

        def get_next(self):
            return next(self.samples, None)

    options = {"activation_type": quantization.QuantType.QUInt8, "reduce_range": True}
    options["quant_format"] = quantization.QuantFormat[form]
    quantization.quantize_static(save(here / "a.onnx", built), "b.onnx", Reader(), **options)
    found = compare_models("a.onnx", "b.onnx", Inputs(given=feeds), layers=True)
    assert [layer.node.removesuffix("_quant") for layer in found.layers] == [
        "first",
        "second",
        "last",
    ]
    assert all(0.999 < layer.cosine < 1 for layer in found.layers)
    a, b = (onnxruntime.InferenceSession(n).run(None, feeds)[0] for n in ("a.onnx", "b.onnx"))
    assert found.outputs[0].max_error == pytest.approx(abs(a - b).max())
