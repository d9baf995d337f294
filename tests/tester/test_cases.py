import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image

import ortc
from ortc.tester import Inputs, bench, find_cases, make_data, run_case

from support import data, each_file, encodes_with_extensions, package
from support.models import (
    RELU,
    SUM_AND_DIFFERENCE,
    identity,
    model,
    save,
    to_ort_format,
    with_external_data,
)
from support.networks import noise

SUPER_RESOLUTION = "models/pytorch_superresolution_with_pre_post_processing_op18.onnx"


def tensor(path):
    return numpy_helper.to_array(onnx.load_tensor(path))


@pytest.fixture
def make(tmp_path):
    def make(source, outputs=None, **inputs):
        path = source if isinstance(source, Path) else save(tmp_path / "m.onnx", source)
        return make_data(path, tmp_path / "case", Inputs(**inputs), outputs)

    return make


def test_a_second_call_adds_a_set_and_another_model_is_refused(make):
    first, second = make(RELU), make(RELU)
    assert [first.name, second.name] == ["test_data_set_0", "test_data_set_1"]
    assert tensor(first / "input_0.pb") != tensor(second / "input_0.pb")
    assert tensor(make(RELU, seed=0) / "input_0.pb") == tensor(first / "input_0.pb")
    with pytest.raises(ortc.InvalidArgument, match="model.onnx is from another model"):
        make(SUM_AND_DIFFERENCE)
    assert (first.parent / "model.onnx").read_bytes() == RELU
    assert run_case(first.parent).status == "passed"


def test_external_data_and_ort_models_are_copied(tmp_path):
    for source in with_external_data(tmp_path), to_ort_format(RELU, tmp_path / "m.ort"):
        case = make_data(source, tmp_path / source.suffix[1:]).parent
        source.unlink()
        assert run_case(case).status == "passed"
    assert (tmp_path / "onnx/weights.bin").exists()


@pytest.mark.parametrize(
    "kind",
    ["string[2]", "bool[30]", "float16", "bfloat16[2]", "uint64", "int8[0]", "seq(float[N])",
     "optional(seq(int64[2]))", "optional(float[2])"],
)  # fmt: skip
def test_generated_values_of_each_kind_are_read_back(make, kind):
    status = "not checked" if kind in ("int8[0]", "optional(seq(int64[2]))") else "passed"
    assert run_case(make(identity(kind)).parent).status == status


@pytest.mark.parametrize("path", each_file("models/[!Ap]*.o[nr]*"))
def test_real_models_get_valid_inputs(make, path):
    try:
        inputs = ortc.Session(path, log_level=50).inputs
    except ortc.OrtError:
        pytest.skip("the runtime refuses this model")
    shapes = {
        value.name: [1] for value in inputs if value.dtype is not None and value.shape is None
    }
    result = run_case(make(path, shapes=shapes).parent, runs=1)
    assert (result.error, result.mismatches) == (None, [])
    assert result.status == "passed" or re.search("every value|is empty", result.warnings[0])


def test_integers_stay_inside_the_table_that_they_index(make):
    source = model(
        """(int64[N] ids, int64[N] attention_mask, int64[N] divisor) => (float[N] y, int64[N] z)
        { same = Identity(ids) y = Gather(table, same) z = Div(attention_mask, divisor) }""",
        table=np.float32([1, 2, 3]),
    )
    data_set = make(source, dimensions={"N": 100})
    assert [set(tensor(data_set / f"input_{k}.pb")) for k in range(3)] == [{0, 1, 2}, {1}, {1}]


@pytest.mark.hub
def test_minilm(make):
    from huggingface_hub import hf_hub_download

    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    data_set = make(path, dimensions={"sequence_length": 32})
    assert tensor(data_set / "input_0.pb").max() > 1000
    assert set(tensor(data_set / "input_2.pb").ravel()) == {0, 1}
    assert run_case(data_set.parent, runs=1).status == "passed"


def test_a_given_input_or_shape_sets_the_dimension_for_the_others(make):
    for inputs in {"given": {"b": [1, 2, 3]}}, {"shapes": {"b": [3]}}:
        a = tensor(make(SUM_AND_DIFFERENCE, ranges={"a": (5, 6)}, **inputs) / "input_0.pb")
        assert a.shape == (3,)
        assert 5 <= a.min() < a.max() <= 6


@pytest.mark.parametrize(
    ("source", "inputs", "cause"),
    [
        (RELU, {"dimensions": {"n": 1}}, "no named dimension 'n'; it has 'N'"),
        (RELU, {"ranges": {"z": (0, 1)}}, "no input 'z'"),
        (RELU, {"shapes": {"x": [1, 2]}}, "expected the shape"),
        (RELU, {"dimensions": {"N": 10**12}}, "limit of 2 GB"),
        (RELU, {"given": {"x": np.zeros(2)}}, "got float64"),
        (RELU, {"given": {"x": [1]}, "dimensions": {"N": 2}}, r"expected the shape \[2\]"),
        (identity("float[]"), {}, "rank is unknown"),
        (identity("uint8[2]"), {"ranges": {"x": (0, 300)}}, "not a range of uint8"),
        (identity("float8e4m3fn[2]"), {"ranges": {"x": (0, 999)}}, "not a range of float8"),
    ],
    ids=range(9),
)
def test_bad_inputs_write_nothing(make, tmp_path, source, inputs, cause):
    with pytest.raises(ortc.InvalidArgument, match=cause):
        make(source, **inputs)
    assert not (tmp_path / "case").exists()


@pytest.mark.parametrize(
    ("kind", "axes"), [("float[1, 3, H, W]", (3, 2, 0, 1)), ("uint8[H, W, 3]", (0, 1, 2, 3))]
)
def test_a_picture_is_decoded_to_the_inputs_layout(make, tmp_path, kind, axes):
    Image.fromarray(noise(5, 7)).save(tmp_path / "in.png")
    x = tensor(make(identity(kind), given={0: tmp_path / "in.png"}) / "input_0.pb")
    np.testing.assert_array_equal(x.squeeze(), noise(5, 7)[..., None].transpose(axes).squeeze())


def test_mnist_reads_a_drawn_one(make, tmp_path):
    picture = np.zeros((56, 56, 3), np.uint8)
    picture[8:48, 26:31] = 255
    Image.fromarray(picture).save(tmp_path / "one.jpg")
    data_set = make(data("models/mnist.onnx"), given={0: tmp_path / "one.jpg"})
    assert tensor(data_set / "output_0.pb").argmax() == 1


@encodes_with_extensions
def test_a_model_that_decodes_pictures_gets_checked_bytes(make, tmp_path):
    package("onnxruntime_extensions")
    source, photo = data(SUPER_RESOLUTION), data("images/formats/flower.jpg")
    make(source)
    data_set = make(source, given={"image": photo})
    assert tensor(data_set / "input_0.pb").tobytes() == photo.read_bytes()
    assert Image.open(io.BytesIO(tensor(data_set / "output_0.pb"))).size == (672, 672)
    assert run_case(data_set.parent, runs=1).status == "passed"

    png = data("images/photos/fish_720.png").read_bytes()
    for bad in (
        b"text",
        photo.read_bytes()[:-4000],
        png[:-6],
        data("images/formats/flower.webp").read_bytes(),
    ):
        with pytest.raises(ortc.InvalidArgument, match="bad.jpg"):
            make(source, given={0: save(tmp_path / "bad.jpg", bad)})
    save(data_set / "input_0.pb", numpy_helper.from_array(np.uint8([1, 2, 3])))
    assert "input_0.pb" in run_case(data_set.parent).error


@pytest.fixture
def case(tmp_path):
    """As another tool writes it: typed fields, and no names."""
    (tmp_path / "test_data_set_0").mkdir()
    save(tmp_path / "anything.onnx", SUM_AND_DIFFERENCE)
    for file, value in {"input_0": 5, "input_1": 3, "output_0": 8, "output_1": 2}.items():
        write(tmp_path, file, value)
    return tmp_path


def write(case, file, value, name="", number=0):
    save(case / f"test_data_set_{number}/{file}.pb", onnx.helper.make_tensor(name, 1, [1], [value]))


def test_tensors_match_by_name_or_else_by_position(case):
    assert run_case(case).status == "passed"
    write(case, "input_0", 3, "b")
    write(case, "input_1", 5, "a")
    write(case, "output_0", 8, "an old name")
    assert run_case(case).status == "passed"


def test_every_data_set_is_checked(case):
    shutil.copytree(case / "test_data_set_0", case / "test_data_set_10")
    write(case, "output_1", 2.5, number=10)
    result = run_case(case, runs=3)
    (mismatch,) = result.mismatches
    assert (result.status, mismatch.output, len(result.timing.runs)) == ("failed", "difference", 3)
    assert Path(mismatch.source).match("test_data_set_10/output_1.pb")


def test_tolerances_come_from_arguments_and_then_from_data_json(case):
    write(case, "output_1", 2.5)
    (case / "data.json").write_text(
        "\ufeff" + json.dumps({"atol": 0.6, "model_name": "m"}), "utf-8"
    )
    assert run_case(case).status == "passed"
    assert run_case(case, atol=0.1).status == "failed"
    (case / "data.json").write_text("{")
    assert "data.json" in run_case(case).error


def test_what_has_no_expected_value_is_not_checked(case):
    (case / "test_data_set_0/output_0.pb").unlink()
    result = run_case(case)
    assert (result.status, result.unchecked) == ("passed", ["test_data_set_0/sum"])
    (case / "test_data_set_0/output_1.pb").unlink()
    assert run_case(case).status == "not checked"


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("input_1.pb", None),
        ("input_1.pb", b""),
        ("input_1.pb", numpy_helper.from_array(np.float32([1])).SerializeToString()[:-1]),
        ("input_1.pb", numpy_helper.from_array(np.int64([1]))),
        ("input_1.pb", numpy_helper.from_array(np.float32([[1]]))),
        ("input_2.pb", numpy_helper.from_array(np.float32([1]))),
        ("output_0.pb", onnx.TensorProto(data_type=1, dims=[1])),
    ],
    ids=range(7),
)
def test_a_bad_file_is_named(case, file, content):
    path = case / "test_data_set_0" / file
    path.unlink() if content is None else save(path, content)
    result = run_case(case)
    assert result.status == "failed"
    assert file in result.error


def test_a_tensor_is_no_sequence(make):
    data_set = make(identity("seq(float[N])"))
    save(data_set / "input_0.pb", numpy_helper.from_array(np.float32([1])))
    assert "input_0.pb" in run_case(data_set.parent).error


def test_the_cases_in_the_onnx_package():
    cases = find_cases(Path(onnx.__file__).parent / "backend/test/data/simple")
    results = {case.name: run_case(case, runs=1).status for case in cases}
    assert set(results.values()) == {"passed", "not supported"}
    assert results["test_sequence_model1"] == results["test_sign_model"] == "passed"
    assert results["test_gradient_of_add"] == "not supported"


@pytest.mark.parametrize(("producer", "status"), [("backend-test", "passed"), ("", "not checked")])
def test_only_onnxs_own_cases_pass_with_a_constant_result(make, producer, status):
    built = onnx.load_from_string(model("(float[4] x) => (float[4] y) { y = Sub(x, x) }"))
    built.producer_name = producer
    assert run_case(make(built).parent).status == status


def test_bench_counts_runs_across_callers_and_reports_progress():
    phases = []
    (result,) = bench(RELU, runs=50, callers=4, progress=lambda label, *_: phases.append(label))
    assert len(result.timing.runs) == 50
    assert (result.nodes, result.cpu_share) == ({"cpu": 1}, 1)
    assert phases[0] == "the model on cpu: loading"
