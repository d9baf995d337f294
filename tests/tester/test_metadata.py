"""`ortc meta` and edit_metadata."""

import os
import shutil

import onnx
import pytest

from ortc import InvalidArgument, ModelInfo, Session
from ortc.tester import edit_metadata

from support import data, python
from support.cli import as_json, ortc
from support.models import RELU, identity, save, to_ort_format, with_external_data

pytestmark = pytest.mark.usefixtures("here")


def test_set_change_and_unset(here):
    path = save(here / "m.onnx", identity("float", metadata={"a": "1", "b": "2", "c": "3"}))
    ortc("meta", path, "--set", "new=x=y é", "--set", "a=", "--unset", "b")
    expected = [("a", ""), ("c", "3"), ("new", "x=y é")]
    assert [(pair.key, pair.value) for pair in onnx.load(path).metadata_props] == expected
    assert as_json("meta", path)["metadata"] == dict(expected)


def test_no_other_byte_changes(here):
    original = data("style/fns-candy.onnx").read_bytes() + b"\xf8\x07\x01"  # an unknown field
    path = save(here / "m.onnx", original)
    edit_metadata(path, {"note": "x"})
    assert path.read_bytes().startswith(original)
    edit_metadata(path, unset="note")
    assert path.read_bytes() == original


@pytest.mark.parametrize("old", [b"\x89PNG\r\n", identity("float")], ids=["photo", "model"])
def test_a_copy_keeps_any_other_file_that_is_in_its_place(here, old):
    (here / "copy.onnx").write_bytes(old)
    said = [ortc("meta", "relu.onnx", f"--set=a={n}", "-ocopy.onnx").stderr for n in "12"]
    assert "kept as copy.backup.onnx" in said[0] and not said[1]
    assert [path.read_bytes() for path in here.glob("*backup*")] == [old]
    assert ModelInfo.load("copy.onnx").metadata == {"a": "2"}


def test_a_copy_leaves_the_model_as_it_is(here):
    ortc("meta", "relu.onnx", "--set", "a=1", "-o", "copy.onnx")
    assert (here / "relu.onnx").read_bytes() == RELU
    assert ModelInfo.load("copy.onnx").metadata == {"a": "1"}


def test_image_keys_get_onnxs_spelling_and_replace_any_other(here):
    path = save(here / "m.onnx", identity("float", metadata={"IMAGE.BITMAPPIXELFORMAT": "Rgb8"}))
    found = edit_metadata(path, {"image.bitmappixelformat": "bgr8"})
    assert found == {"Image.BitmapPixelFormat": "Bgr8"}


@pytest.mark.parametrize(
    ("flags", "cause", "status"),
    [
        ("--set Image.NominalPixelRange=unit", "one of NominalRange_0_255, Normalized_0_1", 1),
        ("--set image.normalization=0.5", "imagenet or MEAN/STD", 1),
        ("--set Image.Result=sound", "one of picture, ", 1),
        ("--set Image.Feed.x=much", "a number, or several", 1),
        ("--set Image.Feed.z=1", "names no input", 1),
        ("--set a=1 --unset b", "no key 'b' to unset", 1),
        ("--set a=1 --unset a", "both set and unset", 1),
        ("--set a=1 -o no/m.onnx", "there is no folder no", 1),
        ("--set a", "expected KEY=VALUE", 2),
    ],
)
def test_a_mistake_writes_nothing(here, flags, cause, status):
    assert cause in ortc("meta", "relu.onnx", *flags.split(), status=status).stderr
    assert [path.read_bytes() for path in here.iterdir()] == [RELU]


def test_what_is_no_onnx_model_is_refused(here):
    cut, converted = save(here / "cut.onnx", RELU[:30]), to_ort_format(RELU, here / "m.ort")
    assert "cut off" in ortc("meta", cut, "--set", "a=1", status=1).stderr
    assert "an .ort file" in ortc("meta", converted, "--set", "a=1", status=1).stderr


def test_external_data_stays_within_reach(here):
    path = with_external_data(here)
    (here / "other").mkdir()
    with pytest.raises(InvalidArgument, match="keeps its weights in 'weights.bin'"):
        edit_metadata(path, {"a": "1"}, output="other/m.onnx")
    with pytest.raises(InvalidArgument, match="holds the model's weights"):
        edit_metadata(path, {"a": "1"}, output="weights.bin")
    save(here / "other/weights.bin", bytes(4096))  # another model's, of the same size
    with pytest.raises(InvalidArgument, match="is not the same as the model's weights"):
        edit_metadata(path, {"a": "1"}, output="other/m.onnx")
    assert not (here / "other/m.onnx").exists()
    shutil.copy("weights.bin", "other")
    edit_metadata(path, {"a": "1"}, output="other/m.onnx")
    assert Session("other/m.onnx").run({"x": [1] * 1024})["y"][-1] == 1024


@pytest.mark.posix
def test_a_link_is_written_through_unless_it_leads_into_the_hub_cache(here):
    os.symlink("relu.onnx", "link.onnx")
    edit_metadata("link.onnx", {"a": "1"})
    assert ModelInfo.load("relu.onnx").metadata == {"a": "1"}
    for folder in "blobs", "snapshots":
        (here / folder).mkdir()
    os.symlink(save(here / "blobs/0123", RELU), "snapshots/m.onnx")
    assert "a copy with -o" in ortc("meta", "snapshots/m.onnx", "--set", "a=1", status=1).stderr


@pytest.mark.posix
def test_a_write_that_fails_leaves_the_model(here):
    code = """
        import resource, sys
        from ortc.cli.main import main
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))
        sys.exit(main())"""
    assert "relu.onnx" in python(code, "meta", "relu.onnx", "--set", "a=1", status=1).stderr
    assert [path.read_bytes() for path in here.iterdir()] == [RELU]
