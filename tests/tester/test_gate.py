"""`ortc test` and `ortc bench` as a gate: what is passed over, baselines and reports."""

import json
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from PIL import Image

from ortc import InvalidArgument, __version__
from ortc._library import library
from ortc.tester import (
    Baseline,
    Inputs,
    Result,
    Timing,
    bench,
    find_cases,
    make_data,
    run_case,
    to_document,
    write_junit,
)

from support import command, data
from support.cli import as_json, ortc
from support.models import identity, model, proto, save

pytestmark = pytest.mark.usefixtures("here")

ALL_NAN = model("(float[4] x) => (float[4] y) { below = Neg(x) y = Sqrt(below) }")


def case_off_by(error, folder):
    make_data("relu.onnx", folder, Inputs(given={"x": [0.5]}), {"y": [0.5 + error]})
    return Path(folder)


def statuses(*words, status):
    results = as_json("test", *words, "-n", "1", status=status)["results"]
    return {Path(result["name"]).as_posix(): result["status"] for result in results}


def test_a_case_inside_a_case_is_run():
    case_off_by(0, "good")
    case_off_by(1, "good/fp16")
    assert statuses("good", status=1) == {"good": "passed", "good/fp16": "failed"}


@pytest.mark.posix
def test_links_are_followed_once_and_dangling_ones_fail():
    case_off_by(0, "all/good")
    os.symlink(case_off_by(1, "elsewhere").absolute(), "all/linked")
    os.symlink("..", "all/good/circle")
    os.symlink("gone", "all/lost")
    os.symlink("gone", case_off_by(0, "all/partly") / "test_data_set_1")
    assert statuses("all", status=1) == {
        "all/good": "passed",
        **dict.fromkeys(["all/linked", "all/lost", "all/partly"], "failed"),
    }
    assert "test_data_set_1 is a link to gone" in run_case("all/partly").error


@pytest.mark.posix
def test_an_unreadable_folder_fails(here):
    case_off_by(0, "all/good")
    case_off_by(0, "all/locked").chmod(0)
    user = os.geteuid()
    here.chmod(0o755)
    os.seteuid(user or 65534)  # root reads everything
    try:
        cases = find_cases("all")
        result = run_case("all/locked")
    finally:
        os.seteuid(user)
        os.chmod("all/locked", 0o755)
    assert cases == [Path("all/good"), Path("all/locked")]
    assert result.status == "failed"
    assert "Permission denied" in result.error


def test_strict_fails_what_is_not_checked():
    (case_off_by(0, "all/bare") / "test_data_set_0/output_0.pb").unlink()
    shutil.rmtree(case_off_by(0, "all/empty") / "test_data_set_0")
    assert statuses("all", status=0) == {"all/bare": "not checked"}
    assert "empty is not tested" in ortc("test", "all").stderr
    assert statuses("all", "--strict", status=1) == {"all/bare": "failed", "all/empty": "failed"}


TIGHT = "per_sample_tolerance:1e-6\nrelative_per_sample_tolerance:1e-6\n"


@pytest.mark.parametrize(
    "config",
    [
        TIGHT.encode(),
        TIGHT.replace("\n", "\r\n").encode("utf-8-sig"),
        TIGHT.encode("utf-16"),
        f"# tolerances\n\npost_processing:false\n{TIGHT.replace(':', ' : ')}".encode(),
    ],
    ids=["plain", "notepad", "powershell", "spaced"],
)
def test_config_txt_sets_the_tolerances(config):
    case = case_off_by(1e-3, "case")
    assert run_case(case).status == "passed"
    (case / "config.txt").write_bytes(config)
    assert run_case(case).mismatches
    assert run_case(case, atol=0.01).status == "passed"


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("data.json", '{"atol": true}'),
        ("data.json", '{"rtol": Infinity}'),
        ("data.json", '{"atol": NaN}'),
        ("data.json", '{"atol": 1' + "0" * 400 + "}"),
        ("data.json", "[]"),
        ("config.txt", "per_sample_tolerance:true"),
        ("config.txt", "per_sample_tolerance:inf"),
        ("config.txt", "per_sample_tolerance:-1"),
        ("config.txt", "per_sample_tolerance:0,001"),
        ("config.txt", "per_sample_tolerance=1e-6"),
        ("config.txt", "per_sample_tolerance:1\nper_sample_tolerance:2"),
    ],
    ids=range(11),
)
def test_what_is_no_tolerance_is_an_error(file, text):
    (case_off_by(0, "case") / file).write_text(text)
    result = run_case("case")
    assert result.status == "failed"
    assert file in result.error


@pytest.mark.parametrize("value", [True, float("inf"), -1])
def test_nor_is_it_taken_as_an_argument(value):
    with pytest.raises(InvalidArgument, match="atol must be a finite number"):
        run_case(".", atol=value)


@pytest.mark.parametrize("words", ["make-data nan.onnx new", "test case", "bench nan.onnx"])
def test_an_output_that_is_all_nan_gets_a_warning_and_fails_if_strict(here, words):
    make_data(save(here / "nan.onnx", ALL_NAN), "case")
    warning = "every value of the output 'y' is NaN"
    assert warning in ortc(*words.split(), "--strict", status=1).stderr
    assert not (here / "new").exists()
    assert warning in ortc(*words.split()).stderr


@pytest.mark.parametrize(
    ("kind", "body", "shape"),
    [
        ("N, 3, H, W", 'Pad<mode = "reflect">(x, pads)', [1, 3, 256, 256]),
        ("N, H, W, 3", "Identity(x)", [1, 256, 256, 3]),
        ("N, 3, H, W", "SpaceToDepth<blocksize = 7>(x)", [1, 3, 224, 224]),
        ("N, C, H, W", "Conv(x, grey)", [1, 1, 256, 256]),
        ("N, 1, samples", "MaxPool<kernel_shape = [100]>(x) z = Squeeze(y)", [1, 1, 256]),
    ],
)
def test_bench_finds_sizes_that_a_model_runs_at(caplog, kind, body, shape):
    weights = {"pads": [0, 0, 3, 3] * 2, "grey": np.ones((1, 1, 3, 3), "f")}
    source = model(f"(float[{kind}] x) => (float[] y) {{ y = {body} }}", **weights)
    (result,) = bench(source, runs=1)
    assert (result.error, result.shapes) == (None, {"x": shape})
    assert f"becomes {shape[2]}" in caplog.text


def test_a_picture_with_given_sides_gets_three_channels():
    (result,) = bench(identity("float[N, C, H, W]"), inputs=Inputs(dimensions={"H": 5, "W": 6}))
    assert result.shapes == {"x": [1, 3, 5, 6]}


SHRINKS = """(float[N, 1, T] x) => (float[] y) {{ a = {}  b = MaxPool<kernel_shape = [2]>(a)
    y = Conv<pads = [1, 1]>(b, w) }}"""


@pytest.mark.parametrize(
    "first", ["Relu(x)", "Compress<axis = 0>(x, keep)"], ids=["followed", "unknown"]
)
def test_no_guess_leaves_an_inner_tensor_empty(here, first):
    """The runtime would kill the process."""
    source = model(SHRINKS.format(first), w=np.ones((1, 1, 3), "f"), keep=[True])
    done = command("ortc", "bench", save(here / "m.onnx", source), "-n", "1")
    assert "x [1, 1, 256]" in done.stdout


def test_sizes_that_leave_one_empty_are_refused():
    source = model(SHRINKS.format("Relu(x)"), w=np.ones((1, 1, 3), "f"))
    with pytest.raises(InvalidArgument, match="too small: they leave 'b' empty"):
        bench(source, inputs=Inputs(dimensions={"T": 1}))


@pytest.mark.parametrize(
    "mask",
    ["past_sequence_length + sequence_length", "total_sequence_length", "past_sequence_length + 1"],
)
def test_a_decoders_mask_covers_the_past_and_the_new_tokens(mask):
    built = proto(
        """(float[1, sequence_length] x, float[1, past_sequence_length] past, float[1, T] m)
        => (float[] y) { all = Concat<axis = 1>(past, x)  y = Mul(all, m) }"""
    )
    built.graph.input[2].type.tensor_type.shape.dim[1].dim_param = mask
    for length in 1, 3:
        sizes = {"past_sequence_length": 7, "sequence_length": length}
        (result,) = bench(built.SerializeToString(), inputs=Inputs(dimensions=sizes), runs=1)
        assert (result.error, result.shapes["m"]) == (None, [1, 7 + length])


def test_bench_on_a_real_free_size_model():
    done = ortc("bench", data("models/free_dimensional_image_input.onnx"), "-n", "1")
    assert "[1, 3, 256, 256]" in done.stdout


@pytest.mark.parametrize(
    ("source", "low", "high"),
    [
        (identity("float[1, 3, 9, 9]"), 0, 1),
        (
            identity("float[1, 3, 9, 9]", metadata={"Image.NominalPixelRange": "Normalized_1_1"}),
            -1,
            1,
        ),
        (identity("float[1, 3, 9, 9]", metadata={"Image.NominalPixelRange": "?"}), 0, 1),
        (
            model("(float[1, 3, 9, 9] x) => (float[] y) { y = Sub(x, m) }", m=np.float32(116)),
            0,
            255,
        ),
    ],
    ids=["plain", "declared", "unknown", "shown"],
)
def test_a_generated_picture_is_in_the_models_range(here, caplog, source, low, high):
    data_set = make_data(save(here / "m.onnx", source), "case")
    x = onnx.numpy_helper.to_array(onnx.load_tensor(data_set / "input_0.pb"))
    assert [x.min(), x.max()] == pytest.approx([low, high], abs=(high - low) / 20)
    assert ("is taken for a picture" in caplog.text) == ((low, high) != (0, 1))


def test_make_data_takes_the_flag_that_it_advises(here):
    built = onnx.load_from_string(identity("float[1, 3, 1, 1]"))
    built.graph.input[0].doc_string = "RGB or BGR"
    Image.new("RGB", (1, 1), (10, 20, 30)).save("in.png")
    words = ["make-data", save(here / "m.onnx", built), "case", "-i", "in.png"]
    assert "use --channels" in ortc(*words, status=1).stderr
    assert "scaled to 0:255, which is a guess; --range" in ortc(*words, "--channels", "bgr").stderr
    assert as_json("info", "case/test_data_set_0/input_0.pb")["first"] == [30, 20, 10]


def test_a_repeated_flag_is_pointed_out():
    done = ortc("bench", "relu.onnx", "--threads", "1", "--threads", "2", "-s", "N=1", "-s", "N=2")
    assert "--threads is given more than once" in done.stderr
    assert "-s sets 'N' more than once" in done.stderr
    assert re.search(r"x \[2\].*cpu, 2 threads", done.stdout, re.DOTALL)


@pytest.mark.parametrize("words", ["bench relu.onnx", "test case"])
def test_json_records_the_conditions_of_each_row(words):
    case_off_by(0, "case")
    document = as_json(*words.split(), "--threads", "1,2")
    assert [result["threads"] for result in document["results"]] == [1, 2]
    assert document["results"][0]["shapes"] == {"x": [1]}
    assert document["versions"]["ortc"] == __version__
    assert document["versions"]["onnxruntime"] == library().version


def test_json_records_a_providers_options():
    (result,) = as_json("bench", "relu.onnx", "-p", "cuda:device_id=99", status=1)["results"]
    assert (result["provider"], result["options"]) == ("cuda", {"device_id": "99"})


def test_peak_memory_covers_the_run():
    source = model(
        "(int64[1] n) => (float y) { big = ConstantOfShape(n) y = ReduceSum<keepdims = 0>(big) }"
    )
    (result,) = bench(source, inputs=Inputs(given={"n": [50_000_000]}), runs=1, threads=1)
    assert 2e8 < result.peak_memory < 2e10


def timed(milliseconds, name="m.onnx", cpu_time=None, **fields):
    runs = [time / 1e3 for time in milliseconds]
    return Result(name=name, provider="cpu", timing=Timing(runs, sum(runs), cpu_time), **fields)


def baseline(*results):
    Path("before.json").write_text(json.dumps(to_document(results)))
    return Baseline("before.json")


STEADY, NOISY = [10] * 8, [6, 8, 9, 10, 10, 13, 14, 20]


@pytest.mark.parametrize(
    ("before", "factor", "fails", "warns"),
    [
        (STEADY, 0.5, False, False),
        (STEADY, 1.09, False, False),
        (STEADY, 1.11, True, False),
        (NOISY, 1.3, False, True),
        (NOISY, 2, True, False),
    ],
)
def test_a_slowdown_fails_only_beyond_the_spread(before, factor, fails, warns):
    result = timed([time * factor for time in before])
    baseline(timed(before)).check([result], max_slowdown=10)
    assert (result.status == "failed", bool(result.warnings)) == (fails, warns)
    assert result.change.slowdown == pytest.approx(100 * (factor - 1))


@pytest.mark.parametrize(
    ("cpu_time", "nodes", "fails"),
    [(0.0105, "cpu", False), (0.012, "cpu", True), (0.01, "cuda", True)],
)
def test_on_the_cpu_a_slowdown_must_show_in_cpu_time_too(cpu_time, nodes, fails):
    result = timed([20] * 8, cpu_time=cpu_time, nodes={nodes: 1})
    baseline(timed(STEADY, cpu_time=0.01)).check([result], max_slowdown=10)
    assert (result.status == "failed", bool(result.warnings)) == (fails, not fails)


def test_cpu_time_is_that_of_a_run():
    source = model("(float[500, 500] x) => (float[] y) { y = MatMul(x, x) }")
    (result,) = bench(source, duration=0.3, threads=1)
    assert 0 < result.timing.cpu_time < 1.5 * result.timing.mean


def test_rows_meet_their_own_baseline_also_in_a_folder_that_moved():
    rows = [("a", 1, 8), ("a", 2, 4), ("b", 1, 2)]
    before = baseline(*(timed([time], f"old/{name}", threads=n) for name, n, time in rows))
    results = [timed([time], f"new/{name}", threads=n) for name, n, time in reversed(rows)]
    before.check(results)
    assert [(result.change.slowdown, result.warnings) for result in results] == [(0, [])] * 3


def test_a_size_that_the_baseline_lacks_is_not_set_against_another(here):
    (here / "old.json").write_text(ortc("bench", "relu.onnx", "-s", "N=1", "--json").stdout)
    words = ["bench", "relu.onnx", "-s", "N=1,9", "--baseline", "old.json"]
    assert [bool(row["baseline"]) for row in as_json(*words)["results"]] == [True, False]


def test_a_limit_that_compares_nothing_fails():
    results = [timed(STEADY, "c"), timed(STEADY, "d")]
    baseline(timed(STEADY, "a"), timed(STEADY, "b")).check(results, max_slowdown=10)
    assert [result.error for result in results] == ["the baseline has no times for it"] * 2


def test_a_baseline_from_the_command_line(here):
    document = as_json("bench", "relu.onnx", "--threads", "1")
    document["versions"]["onnxruntime"] = "1.0"
    document["results"][0].update(runs_ms=[1e-6] * 10, cpu_time=None)
    (here / "before.json").write_text(json.dumps(document), "utf-16")  # as PowerShell's > writes
    words = ["bench", "relu.onnx", "-s", "N=2", "--baseline", "before.json"]
    done = ortc(*words)
    assert re.search(r"baseline +change\n.* \+[\d.]+%", done.stdout)
    for difference in "onnxruntime: 1.0 then", "threads: 1 then, the default now", "shapes":
        assert f"the baseline differs in {difference}" in done.stderr
    assert "the limit is 5%" in ortc(*words, "--max-slowdown", "5%", status=1).stderr
    assert "needs --baseline" in ortc("bench", "relu.onnx", "--max-slowdown", "5", status=2).stderr


@pytest.mark.parametrize("text", ["", "[]", '{"results": [{}]}', '{"results": []}'])
def test_another_file_is_no_baseline(here, text):
    (here / "before.json").write_text(text)
    assert "before.json" in ortc("bench", "relu.onnx", "--baseline", "before.json", status=1).stderr


def test_junit_has_each_outcome_and_keeps_a_models_text(here):
    case_off_by(0, "all/good")
    (case_off_by(0, "all/bare") / "test_data_set_0/output_0.pb").unlink()
    unknown = model("(float[N] x) => (float[N] y) { y = local.New(x) }")
    save(case_off_by(0, "all/new") / "model.onnx", unknown)
    built = onnx.load("relu.onnx")
    built.graph.output[0].name = built.graph.node[0].output[0] = "]]><a b='&'>\x1b\ufffe"
    save(case_off_by(1, "all/odd") / "model.onnx", built)
    (case_off_by(0, "all/odd's & ends") / "test_data_set_0/input_0.pb").unlink()

    ortc("test", "all", "--junit", "report.xml", status=1)
    (suite,) = ElementTree.parse("report.xml").getroot()
    counts = [suite.get(key) for key in ("tests", "failures", "errors", "skipped")]
    assert counts == ["5", "2", "1", "1"]
    outcomes = {Path(case.get("classname")).name: case[0] for case in suite}
    assert {name: outcome.tag for name, outcome in outcomes.items()} == {
        "bare": "skipped",
        "good": "system-out",
        "new": "error",
        "odd": "failure",
        "odd's & ends": "failure",
    }
    assert r"]]><a b='&'>\x1b\ufffe" in outcomes["odd"].text


def test_junit_escapes_what_xml_cannot_hold(here):
    result = Result(name="a\x00\udcff", provider="cpu", status="failed", error="\x1b[2J")
    write_junit([result], "report.xml")
    case = ElementTree.parse("report.xml").find(".//testcase")
    assert (case.get("classname"), case[0].text) == (r"a\x00\udcff", r"\x1b[2J")


def test_junit_never_replaces_an_input(here):
    before = (here / "relu.onnx").read_bytes()
    assert "would overwrite" in ortc("bench", "relu.onnx", "--junit", "relu.onnx", status=1).stderr
    assert "no folder" in ortc("bench", "relu.onnx", "--junit", "no/report.xml", status=1).stderr
    assert (here / "relu.onnx").read_bytes() == before
