"""What each release stored keeps opening.

stored/format_N.zip was written by the release of that format: 1 is 9fce574, and 2 is 4742f9a.
The script write.py inside it shows the arguments. Its case has each kind of value.
"""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ortc import InvalidArgument, InvalidGraph, ModelInfo
from ortc.style import Styler

from support import package
from support.cli import as_json, ortc

each_format = pytest.mark.parametrize("stored", [1, 2], indirect=True)


@pytest.fixture(autouse=True)
def stored(request, tmp_path, monkeypatch):
    number = getattr(request, "param", 2)
    shutil.unpack_archive(Path(__file__).parent / f"stored/format_{number}.zip", tmp_path)
    monkeypatch.chdir(tmp_path)


def unpickled(name):
    """Also through today's format, which must lose nothing of the old."""
    return pickle.loads(pickle.dumps(pickle.loads(Path(f"{name}.pickle").read_bytes())))


def assert_gives_the_stored_picture(styler, name):
    result, expected = styler(np.load("picture.npy")), np.load(f"{name}.npy")
    assert result.shape == expected.shape
    assert abs(result.astype(int) - expected).max() <= 1


@each_format
def test_a_case_passes_and_takes_another_data_set():
    assert as_json("make-data", "case/model.onnx", "case")["data_set"].endswith("test_data_set_2")
    (result,) = as_json("test", "case", "--strict", "--atol", "0", "--rtol", "0")["results"]
    assert result["status"] == "passed"


@each_format
def test_a_model_info_equals_a_fresh_one():
    info = unpickled("info")
    assert info == ModelInfo.load("case/model.onnx")
    assert info.image_format.pixel_format == "Bgr8"
    with pytest.raises(InvalidGraph, match="input 'half'"):
        info.ensure_no_float16()


@each_format
def test_a_session_keeps_its_model_and_options():
    session = unpickled("session")
    assert session.run({"x": np.float32([1, 1])})["y"].tolist() == [-2, -3]
    with pytest.raises(InvalidArgument):  # N was fixed at 2
        session.run({"x": np.float32([1])})


def test_a_session_keeps_its_edits():
    results = unpickled("session_edited").run({"x": np.float32([1, 1])})
    assert {name: value.tolist() for name, value in results.items()} == {
        "y": [-11, -21],
        "s": [11, 21],
    }


@pytest.mark.parametrize(
    ("stored", "name"),
    [(number, name) for number in (1, 2) for name in ("styler", "styler_colors")]
    + [(2, "styler_fed"), (2, "styler_cutout")],
    indirect=["stored"],
)
def test_a_styler_gives_the_picture_that_it_gave(name):
    assert_gives_the_stored_picture(unpickled(name), name)


def test_a_styler_keeps_how_it_writes_files():
    Image.open("picture.png").save("dense.png", dpi=(254, 254))
    unpickled("styler_fed").style_file("dense.png", "out.png")
    assert Path("out.png").read_bytes()[24] == 16  # bits a sample
    with Image.open("out.png") as written:
        assert written.info["dpi"] == pytest.approx((254, 254))


@each_format
def test_results_serve_as_a_baseline():
    (result,) = as_json("test", "case", "--baseline", "results.json")["results"]
    assert result["baseline"]


def test_a_benchmark_serves_as_a_baseline():
    assert "change" in ortc("bench", "case/model.onnx", "--baseline", "bench.json").stdout


def test_the_keys_of_meta_mean_what_they_meant():
    assert_gives_the_stored_picture(Styler("described.onnx"), "described")


@pytest.mark.parametrize("kind", "png jpg webp avif heic tif bmp gif mp4 mov webm mkv".split())
def test_a_marked_file_is_replaced_without_a_backup(kind, caplog):
    if kind == "heic":
        package("pillow_heif")
    elif kind in ("mp4", "mov", "webm", "mkv"):
        package("av")
    before = Path(f"marked.{kind}").read_bytes()
    Styler("described.onnx", strength=0).style_file("picture.png", f"marked.{kind}")
    assert Path(f"marked.{kind}").read_bytes() != before
    assert not list(Path().glob("*.backup*"))
