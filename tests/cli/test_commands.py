import os
import re

import numpy as np
import onnx
import pytest

from ortc.cli.main import COMMANDS

from support import command, data, python, runtime_from
from support.cli import as_json, ortc
from support.models import RELU, SUM_AND_DIFFERENCE, model, proto, save


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "relu.onnx", RELU)
    return tmp_path


@pytest.mark.parametrize("name", ["ortc", "ortc-style"])
def test_every_help_has_an_example(name):
    assert f"examples:\n  {name}" in command(name, "--help").stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_every_commands_help_has_an_example(name):
    assert f"examples:\n  ortc {name}" in ortc(name, "--help").stdout


@pytest.mark.parametrize(
    "words", ["", "infos x", "test", "test . -n 0", "make-data m d -s N", "bench m --range x=2:1"]
)
def test_wrong_usage(words):
    assert "usage: " in ortc(*words.split(), status=2).stderr


def test_info_on_candy():
    shown = ortc("info", data("style/candy.onnx")).stdout
    assert re.search("licence +Free for personal or research use", shown)
    assert "inputImage: float32[None, 3, 720, 720]" in shown
    assert len(shown.splitlines()) < 24
    document = as_json("info", data("style/candy.onnx"))
    assert document["inputs"][0]["type"] == {
        "kind": "tensor",
        "element": "float32",
        "shape": ["None", 3, 720, 720],
    }
    assert document["operators"]["ConvTranspose"] == 2


@pytest.mark.parametrize(
    "name", ["style/Candy-2018.onnx", "style/starry-night-fp16.onnx", "models/mnist.basic.ort"]
)
def test_info_on_refused_and_ort_models(name):
    assert len(as_json("info", data(name))["inputs"]) == 1


def test_info_shows_a_models_text_as_text(here):
    built = proto("(float x) => (float x) {}")
    built.doc_string = nasty = "[red]a[/] :smile: \x1b[2J\x07\u202e"
    shown = ortc("info", save(here / "m.onnx", built)).stdout
    assert r"[red]a[/] :smile: \x1b[2J\x07\u202e" in shown
    assert as_json("info", "m.onnx")["description"] == nasty


DENSE = model(
    "(float[batch, length, 4] x) => (float[] y) { [dense] a = MatMul(x, w) y = Relu(a) }",
    w=np.ones((4, 250), "f"),
)


def test_info_counts_the_work_where_the_shapes_allow(here):
    path = save(here / "dense.onnx", DENSE)
    assert re.search("multiply-adds +depend on length; -s", ortc("info", path).stdout)
    assert as_json("info", path)["multiply_adds"] is None
    assert "3 k a run, for batch=1" in ortc("info", path, "-s", "length=3").stdout
    assert as_json("info", path, "--shape", "x=2,3,4")["multiply_adds"] == 6000
    assert "no named dimension 'size'" in ortc("info", path, "-s", "size=3", status=1).stderr


def test_info_lists_the_nodes(here):
    done = ortc("info", save(here / "dense.onnx", DENSE), "--nodes")
    assert re.search("MatMul +1x1x4, 4x250 +1x1x250 +1,000 +1 k +100.0% +█+ +dense", done.stdout)
    assert "'length' becomes 1" in done.stderr
    nodes = as_json("info", "dense.onnx", "--nodes")["nodes"]
    assert [(node["operator"], node["share"]) for node in nodes] == [("MatMul", 1), ("Relu", 0)]


def test_info_shows_attributes_denotations_and_packed_weights(here):
    built = proto(
        """(float[N, 40] x) => (float[] y) {
        y = com.microsoft.MatMulNBits<K = 40, N = 8, bits = 4, block_size = 32>(x, w, scales) }""",
        w=np.zeros((8, 2, 16), np.uint8),
        scales=np.ones((8, 2), "f"),
    )
    built.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_FEATURE"
    shown = ortc("info", save(here / "m.onnx", built), "--nodes").stdout
    assert "x: float32[N, 40] - [?, DATA_FEATURE]" in shown
    assert "K=40  N=8  bits=4  block_size=32" in shown
    document = as_json("info", "m.onnx", "--nodes")
    assert document["parameter_count"] == document["nodes"][0]["parameters"] == 40 * 8 + 16
    assert document["weight_bytes"] == 8 * 2 * 16 + 4 * 16


def test_info_shows_the_recipe_that_meta_stores(here):
    text = "(float[1, 3, H, W] x, float k) => (float[1, 3, H, W] y) { y = Mul(x, k) }"
    keys = [
        "image.normalization=imagenet",
        "IMAGE.RESULT=Depth",
        "Image.Take=[1]",
        "Image.Feed.k=2",
    ]
    ortc("meta", save(here / "m.onnx", model(text)), *(f"--set={key}" for key in keys))
    assert as_json("info", "m.onnx")["recipe"] == {
        "input": "x",
        "layout": "NCHW",
        "range": "0:1, normalised by imagenet",
        "output": "y[1]",
        "result": "depth",
        "feed k": "2",
    }
    assert re.search("recipe +input: x\n +layout: NCHW", ortc("info", "m.onnx").stdout)
    assert as_json("info", "relu.onnx")["recipe"] is None


def test_info_on_several_files_goes_on_past_a_bad_one(here):
    words = ["info", "relu.onnx", "absent", save(here / "dense.onnx", DENSE), "-s", "length=2"]
    done = ortc(*words, status=1)
    assert len(re.findall("^file ", done.stdout, re.MULTILINE)) == 2
    assert "relu.onnx has no dimension or input 'length'" in done.stderr
    relu, absent, dense = as_json(*words, status=1)
    assert (relu["multiply_adds"], dense["multiply_adds"]) == (0, 2000)
    assert absent == {"file": "absent", "error": "there is no model file absent"}


def test_info_imports_nothing_slow():
    code = "import sys; from ortc.cli.main import main; main(); print(*sys.modules)"
    loaded = python(code, "info", "relu.onnx").stdout.split()
    assert "Relu" in loaded
    assert not {"onnx", "numpy", "ml_dtypes", "rich"} & set(loaded)


def test_info_on_a_tensor(here):
    path = save(here / "t.pb", onnx.numpy_helper.from_array(np.float32([[1, 3, np.nan]]), "t"))
    assert as_json("info", path) == {
        "name": "t",
        "type": "float32",
        "shape": [1, 3],
        "first": [1, 3, "NaN"],
        "min": 1,
        "max": 3,
        "mean": 2,
        "std": 1,
        "not_finite": 1,
    }
    assert re.search(r"shape +\[1, 3\]", ortc("info", path).stdout)
    assert (
        "t.pb: it is cut off" in ortc("info", save(path, path.read_bytes()[:-3]), status=1).stderr
    )


def test_a_traceback_needs_verbose():
    assert ortc("info", "absent", status=1).stderr == "error: there is no model file absent\n"
    code = "import sys; from ortc.cli.main import main; sys.exit(main())"
    assert "Traceback" in python(code, "info", "absent", "-v", status=1).stderr


def test_providers():
    document = as_json("providers")
    entries = {entry["name"]: entry for entry in document["providers"]}
    assert entries["cpu"] == {"name": "cpu", "usable": True, "reason": None}
    assert "ORTC_LIBRARY" in entries["nnapi"]["reason"]
    shown = ortc("providers").stdout
    assert f"{document['version']}, {document['library']}" in shown
    assert re.search("cpu +usable", shown)


def test_make_data_and_test(here):
    assert "'N' becomes 1" in ortc("make-data", "relu.onnx", "case").stderr
    done = ortc("make-data", "relu.onnx", "case", "-s", "N=4", "--range", "x=-3:3", "--seed", "1")
    assert (done.stdout, done.stderr) == (f"case{os.sep}test_data_set_1\n", "")
    x, y = (as_json("info", f"case/test_data_set_1/{n}put_0.pb")["first"] for n in ("in", "out"))
    assert min(x) < 0 < max(x)
    assert y == [max(0, value) for value in x]
    shown = ortc("test", "case").stdout
    assert re.search("cpu +passed", shown)
    assert "P90" in shown
    assert "P95" not in shown
    (result,) = as_json("test", "case", "-n", "100")["results"]
    times = sorted(result["runs_ms"])
    assert len(times) == 100
    assert [result[f"{n}_ms"] for n in ("min", "p50", "p90", "p95", "p99", "max")] == [
        times[rank - 1] for rank in (1, 50, 90, 95, 99, 100)
    ]
    assert result["total_ms"] == pytest.approx(sum(times)) == pytest.approx(100 * result["mean_ms"])


def test_a_mismatch_names_a_tolerance_that_passes(here):
    np.save("x.npy", np.float32([1, 2, 3]))
    np.save("y.npy", np.float32([1, 2.5, 3]))
    assert (
        "not the given one"
        in ortc("make-data", "relu.onnx", "case", "-i", "x.npy", "-o", "y=y.npy").stderr
    )
    shown = ortc("test", "case", status=1).stdout
    assert "1 of 3 values differ; the worst, at [1], is 2 for 2.5; cosine similarity 0.994" in shown
    for flag in re.search("(--atol .*) or (--rtol .*) would pass", shown).groups():
        ortc("test", "case", *flag.split())


def test_a_provider_that_cannot_load_is_a_failed_row():
    ortc("make-data", "relu.onnx", "case")
    shown = ortc("test", "case", "-p", "cpu", "-p", "nnapi", status=1).stdout
    assert re.search("cpu +passed.*\nnnapi +failed", shown)
    assert "the nnapi provider cannot load" in shown
    assert "unknown provider" in ortc("test", "case", "-p", "cdua", status=1).stderr
    assert as_json("test", "case", "-p", "all")["results"][0]["provider"] == "cpu"


def test_many_cases_get_a_summary(here):
    for name in "good", "bad", "deep/new":
        ortc("make-data", "relu.onnx", here / "cases" / name)
    save(here / "cases/bad/model.onnx", SUM_AND_DIFFERENCE)
    save(
        here / "cases/deep/new/model.onnx",
        model("(float[N] x) => (float[N] y) { y = local.New(x) }"),
    )
    shown = ortc("test", "cases", status=1).stdout
    assert shown.endswith("1 passed, 1 failed, 1 not supported, 0 not checked\n")
    assert re.search(r"deep[/\\]new +cpu +not supported", shown)


def test_a_folder_without_a_model_or_data(here):
    (here / "empty").mkdir()
    assert "no model.onnx or other model in empty" in ortc("test", "empty", status=1).stderr
    assert "no test_data_set_0 in ." in ortc("test", ".", status=1).stderr
    assert "use `ortc bench`" in ortc("test", "relu.onnx", status=1).stderr


def test_bench_by_duration_with_callers():
    (result,) = as_json("bench", "relu.onnx", "-t", "0.05", "-c", "3", "--threads", "1")["results"]
    assert result["status"] == "not checked"
    assert len(result["runs_ms"]) / result["runs_per_second"] >= 0.05
    assert result["peak_memory_bytes"] > 10**7


@runtime_from(25)
def test_bench_with_a_profile():
    assert re.search(r"Relu +7 .*100.0%", ortc("bench", "relu.onnx", "-n", "7", "--profile").stdout)


def test_bench_gives_a_row_for_each_model_and_size(here):
    (here / "new").mkdir()
    words = ["bench", "relu.onnx", save(here / "new/relu.onnx", RELU), "-s", "N=2,5", "-n", "2"]
    results = as_json(*words)["results"]
    assert [result["shapes"]["x"] for result in results] == [[2], [5], [2], [5]]
    assert len({result["name"] for result in results}) == 2
    shown = ortc(*words).stdout
    assert re.search(r"P50 +CPU time\nrelu.onnx +N=2 +cpu .*\nrelu.onnx +N=5", shown)


def test_a_size_that_fails_costs_only_its_row():
    results = as_json("bench", "relu.onnx", "-s", f"N={10**12},3", status=1)["results"]
    assert [bool(result["runs_ms"]) for result in results] == [False, True]
    assert "limit of 2 GB" in results[0]["error"]


def test_bench_passes_on_the_sessions_entries():
    words = ["bench", "relu.onnx", "--config", "session.load_model_format=ORT"]
    (result,) = as_json(*words, status=1)["results"]
    assert result["config"] == {"session.load_model_format": "ORT"}
    assert "ORT model" in result["error"]


def test_a_histogram_needs_many_runs():
    shown = [ortc("bench", "relu.onnx", "-n", runs).stdout for runs in (10, 50)]
    assert ["█" in text for text in shown] == [False, True]
