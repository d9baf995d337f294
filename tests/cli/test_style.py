"""ortc-style's arguments, files and folders. Pipes and signals are in test_style_process.py."""

import gc
import logging
import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ortc.cli.style import main
from ortc.style import plan_folder

from support import python, windows_only
from support.clips import decoded, make_clip, pyav
from support.models import RELU, model, save
from support.networks import INVERT, chain, noise, pixels

PICTURE = noise(20, 30)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "invert.onnx", INVERT)
    Image.fromarray(PICTURE).save("in.png")
    return tmp_path


@pytest.fixture
def style(capsys, monkeypatch):
    """Gives a call of the command in this process, which returns what it said on stderr."""
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
    monkeypatch.setattr(logging.getLogger("ortc"), "handlers", [])

    def style(*words, status=0):
        try:
            returned = main(list(map(str, words)))
        except SystemExit as usage_error:
            returned = usage_error.code
        printed, said = capsys.readouterr()
        assert (returned, printed) == (status, ""), said
        return said

    yield style
    gc.unfreeze()
    for name in "ortc", "ortc.image", "ortc.style", "ortc.tester":
        logging.getLogger(name).setLevel(logging.NOTSET)


def names(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def test_is_silent_when_all_is_well(style):
    os.rename("in.png", "фото 1.jpg")
    assert style("invert.onnx", "фото 1.jpg", "結果 1.PNG") == ""
    np.testing.assert_array_equal(pixels("結果 1.PNG"), 255 - PICTURE)


def test_verbose_says_what_was_chosen_and_why(style):
    said = style("invert.onnx", "in.png", "out.png", "cpu", "-v", "--range", "-1:1")
    for part in "rgb, by default", "range -1:1, as given", "provider cpu", "load: ", "write: ":
        assert part in said


def test_imports_neither_onnx_nor_the_official_package():
    code = "import sys; from ortc.cli.style import main; main(); print(*sys.modules)"
    loaded = python(code, "invert.onnx", "in.png", "out.png").stdout.split()
    assert os.path.exists("out.png")
    assert not {"onnx", "onnxruntime", "ml_dtypes", "rich", "av", "imagecodecs"} & set(loaded)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.onnx in.png out.png", "there is no model file absent.onnx"),
        ("in.png invert.onnx out.png", "is a picture, not a model"),
        ("relu.onnx in.png out.png", "does not turn one picture"),
        ("demo absent.png out.png", "there is no picture absent.png"),
        ("demo relu.onnx out.png", "relu.onnx is not a picture"),
        ("demo in.png absent/out.png", "there is no folder absent"),
        ("demo in.png out.xyz", "one of the extensions"),
        ("demo in.png ./in.png", "is the input"),
        ("invert.onnx in.png invert.onnx", "is the model"),
        ("demo in.png out.png new.png", "several inputs, so the output must be a folder"),
        ("demo . new.gif", "is a folder, so the output must be a folder"),
        ("demo - in.png new/", "standard input cannot be one of several"),
        ("demo in.png out.png --format jpg", "contradicts the name"),
        ("demo in.png new.jpg --depth 16", "JPEG cannot hold --depth 16"),
        ("demo in.png new.png --cutout", "--cutout needs a model that gives a mask"),
        ("demo in.png new.png nosuch", "unknown provider 'nosuch'"),
        ("demo in.png out.png cdua", "unknown provider 'cdua'"),
        ("demo in.png out.png styled", "For a new folder, write styled/"),
        ("demo in.png out.png nnapi", "the nnapi provider cannot load"),
        ("demo . styled --format xyz", "one of the extensions"),
        ("demo . .", "is the input folder"),
    ],
)
def test_a_failure_is_one_line_and_changes_no_file(style, here, arguments, cause):
    save(here / "relu.onnx", RELU)
    save(here / "out.png", b"precious")
    before = {path: path.read_bytes() for path in here.iterdir()}
    (line,) = style(*arguments.split(), status=1).splitlines()
    assert line.startswith("error: ")
    assert cause in line
    assert {path: path.read_bytes() for path in here.iterdir()} == before


@pytest.mark.parametrize(
    "flag", ["--strength=2", "--size=0", "--range=1", "--quality=x", "--colour"]
)
def test_wrong_usage(style, flag):
    assert "usage: " in style("demo", "in.png", "out.png", flag, status=2)


@pytest.mark.parametrize(
    ("side", "cause"), [(16000, "limit of 250 megapixels"), (15000, "damaged")]
)
def test_the_limit_is_250_megapixels_and_found_in_the_header(style, here, side, cause):
    claim = bytearray((here / "in.png").read_bytes())
    claim[16:24] = struct.pack(">II", side, side)
    claim[29:33] = struct.pack(">I", zlib.crc32(claim[12:29]))
    assert cause in style("demo", save(here / "in.png", bytes(claim)), "out.png", status=1)


@pytest.fixture
def photos(here):
    (here / "photos/trip").mkdir(parents=True)
    for name in "a.png", "a.jpg", "trip/b.webp":
        Image.fromarray(PICTURE).save(here / "photos" / name)
    for name in "notes.txt", "._a.jpg":
        (here / "photos" / name).write_text("no picture")
    return here / "photos"


def test_a_folder(style, here, photos):
    assert style("invert.onnx", photos, "styled") == "3 styled\n"
    assert names(here / "styled") == ["a.jpg", "a.png", "trip/b.webp"]
    np.testing.assert_array_equal(pixels("styled/a.png"), 255 - PICTURE)


def test_one_format_for_a_folder_overwrites_nothing(style, here, photos):
    Image.fromarray(PICTURE).save(photos / "a.jpg.png")
    style("invert.onnx", photos, "styled", "--format", "png")
    assert names(here / "styled") == ["a.jpg-2.png", "a.jpg.png", "a.png", "trip/b.webp.png"]


@pytest.mark.posix
def test_a_bad_file_is_reported_and_the_rest_are_done(style, here, photos):
    (photos / "a\x1b[2J.png").write_bytes((photos / "a.png").read_bytes()[:100])
    error, summary = style("invert.onnx", photos, "styled", status=1).splitlines()
    assert r"a\x1b[2J.png is a damaged" in error
    assert summary == "3 styled, 1 failed"
    assert len(names(here / "styled")) == 3


def test_an_output_folder_inside_the_input_is_not_styled_again(style, photos):
    style("invert.onnx", photos, photos / "styled")
    assert style("invert.onnx", photos, photos / "styled") == "3 styled\n"


def test_skip_existing_leaves_numbered_stills(style, here):
    first, second = (Image.new("RGB", (4, 4), color) for color in ("black", "red"))
    first.save("two.gif", save_all=True, append_images=[second])
    (here / "1.png").write_bytes(b"mine")
    style("invert.onnx", "two.gif", "%d.png", "--skip-existing")
    assert (here / "1.png").read_bytes() == b"mine"
    assert pixels(here / "2.png")[0, 0].tolist() == [0, 255, 255]


def test_skip_existing_resumes_a_folder(style, here, photos):
    style("invert.onnx", photos / "a.png", "styled/")
    assert style("demo", photos, "styled", "--skip-existing") == "2 styled, 1 skipped\n"
    np.testing.assert_array_equal(pixels("styled/a.png"), 255 - PICTURE)


@pytest.mark.parametrize(
    "ending", [["out/"], ["./out"], ["out/", "cpu"], [f"out{os.sep}"]], ids=str
)
def test_several_inputs_go_into_a_folder(style, here, photos, ending):
    assert style("invert.onnx", "in.png", photos / "a.jpg", *ending) == "2 styled\n"
    assert names(here / "out") == ["a.jpg", "in.png"]


def test_inputs_of_one_name_keep_apart(style, here, photos):
    Image.fromarray(PICTURE).save("a.png")
    style("invert.onnx", "a.png", "photos/*.png", photos / "trip", "out/")
    assert names(here / "out") == ["a-2.png", "a.png", "trip/b.webp"]


def test_a_numbered_name_is_never_another_inputs_own(style, here):
    inputs = [
        "x/a.png",
        "y/A.png",
        "z/a.png",
        "z/a-2.png",
        f"x/{'n' * 251}.png",
        f"y/{'n' * 251}.png",
    ]
    inputs = inputs[: 4 if os.name == "nt" else None]  # whose whole paths are limited
    for seed, name in enumerate(inputs):
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(noise(4, 4, seed=seed)).save(name)
    assert "A.png becomes" in style("invert.onnx", *inputs, "out/")
    outputs = ["a.png", "A-3.png", "a-4.png", "a-2.png", f"{'n' * 251}.png", f"{'n' * 249}-2.png"]
    for seed, name in enumerate(outputs[: len(inputs)]):
        np.testing.assert_array_equal(pixels(here / "out" / name), 255 - noise(4, 4, seed=seed))


@pytest.mark.parametrize("flags", [[], ["--format", "png"], ["--format", "jpg"]], ids=str)
@pytest.mark.parametrize("name", ["a.png", "no extension"])
def test_one_file_gets_the_name_that_it_would_get_in_a_folder(style, here, flags, name):
    os.renames("in.png", f"photos/{name}")
    style("invert.onnx", "photos", "all", *flags)
    style("invert.onnx", f"photos/{name}", f"one{os.sep}", *flags)
    assert names(here / "one") == names(here / "all")


def test_a_pattern_on_two_photos_destroys_neither(style, here):
    Image.fromarray(noise(9, 9)).save("other.png")
    assert "kept as other.backup.png" in style("invert.onnx", "in.png", "other.png")
    np.testing.assert_array_equal(pixels("other.backup.png"), noise(9, 9))
    np.testing.assert_array_equal(pixels("other.png"), 255 - PICTURE)
    assert style("invert.onnx", "in.png", "other.png") == ""


@pytest.mark.parametrize("name", ["b.jpg", "other/in.png", "other/b.gif", "b.webm"])
def test_any_file_that_ortc_did_not_write_is_kept(style, here, name):
    if name.endswith("webm"):
        pyav()
    target = Path(name)
    target.parent.mkdir(exist_ok=True)
    for ending, content in (".backup", b"first"), (".backup2", b"second"):
        target.write_bytes(content)
        backup = target.with_stem(target.stem + ending)
        assert f"kept as {backup.name}" in style("invert.onnx", "in.png", target)
        assert style("invert.onnx", "in.png", target) == ""
    kept = [path.read_bytes() for path in sorted(here.rglob("*.backup*"))]
    assert kept == [b"first", b"second"]


def test_a_second_folder_of_photos_survives_as_the_output(style, here, photos):
    Image.fromarray(PICTURE).save(photos / "a.backup.png")
    (here / "2024").mkdir()
    original = save(here / "2024/a.png", b"a photo").read_bytes()
    assert "kept as a.backup2.png" in style("invert.onnx", photos, "2024/")
    assert (here / "2024/a.backup2.png").read_bytes() == original


def test_errors_keep_their_order_and_each_result_its_name(style, here):
    (here / "many").mkdir()
    sides = [600, 8, 8, 300, 8, 8] * 4
    for number, side in enumerate(sides):
        Image.fromarray(noise(side, side, seed=number)).save(path := here / f"many/{number:02}.png")
        if number % 4 < 2:
            path.write_bytes(path.read_bytes()[:-60])
    *errors, summary = style("invert.onnx", "many", "out", status=1).splitlines()
    assert summary == "12 styled, 12 failed"
    assert [int(line[12:14]) for line in errors] == [n for n in range(24) if n % 4 < 2]
    for number, side in enumerate(sides):
        if number % 4 >= 2:
            expected = 255 - noise(side, side, seed=number)
            np.testing.assert_array_equal(pixels(f"out/{number:02}.png"), expected)


def test_an_encoders_error_stops_only_its_picture(style, here, photos, monkeypatch):
    def broken_encoder(*_):
        raise ValueError("no encoder")

    Image.init()
    monkeypatch.setitem(Image.SAVE, "JPEG", broken_encoder)
    error, summary = style("invert.onnx", photos, "styled", status=1).splitlines()
    assert error.endswith("a.jpg: the result cannot be written as JPEG: no encoder")
    assert summary == "2 styled, 1 failed"
    assert names(here / "styled") == ["a.png", "trip/b.webp"]


@pytest.mark.posix
def test_links_are_followed_and_odd_entries_are_named(style, here, photos):
    os.renames("in.png", "elsewhere/c.png")
    for name, place in {"linked": "../elsewhere", "up": ".", "loop.png": "loop.png"}.items():
        (photos / name).symlink_to(place)
    os.mkfifo(photos / "fifo.png")
    (photos / "shot.CR2").write_bytes(b"II*\0\x10\0\0\0CR\x02\0")
    said = style("invert.onnx", photos, "styled", status=1)
    for part in "up is a link", "loop.png: Too many", "fifo.png is not", "shot.CR2: it is a camera":
        assert part in said
    assert said.endswith("4 styled, 3 failed\n")
    assert names(here / "styled") == ["a.jpg", "a.png", "linked/c.png", "trip/b.webp"]


@pytest.mark.posix
def test_a_link_to_the_input_is_not_written_through(style):
    os.symlink("in.png", "link.png")
    assert "is the input" in style("demo", "in.png", "link.png", status=1)


def test_an_unreadable_subfolder_is_reported(style, photos, monkeypatch, caplog):
    def listdir(folder, real=os.listdir):  # permissions would not stop root
        if Path(folder).name == "trip":
            raise PermissionError(13, "Permission denied", str(folder))
        return real(folder)

    monkeypatch.setattr(os, "listdir", listdir)
    assert len(plan_folder(photos, "styled")) == 2
    assert "trip" in caplog.text
    said = style("invert.onnx", photos, "styled", status=1)
    assert said.endswith("trip: Permission denied\n2 styled, 1 failed\n")


def test_clips_in_a_folder_are_styled(style, here, photos):
    make_clip(photos / "trip/c.MOV", codec="libx264")
    assert style("invert.onnx", photos, "styled", "--format", "png") == "4 styled\n"
    assert len(decoded("styled/trip/c.MOV")) == 5
    style("invert.onnx", photos, "small", "--format", "webm")
    assert names(here / "small") == ["a.jpg", "a.png", "trip/b.webp", "trip/c.MOV.webm"]


@pytest.mark.parametrize(("width", "asks"), [(8, False), (9, True)])
def test_mixed_sizes_on_cuda_get_the_heuristic(style, here, capsys, width, asks):
    (here / "sizes").mkdir()
    for name, size in ("a.png", (8, 8)), ("b.jpg", (width, 8)):
        Image.new("RGB", size).save(here / "sizes" / name)
    main(["demo", "sizes", "out/", "cuda", "--verbose"])  # it is said before CUDA loads or fails
    assert ("heuristic" in capsys.readouterr().err) == asks


@pytest.mark.parametrize("count", [2, 103])
def test_a_clips_depths_have_one_scale(style, here, count):
    depth = chain("Conv(x, w, b)", "Relu(@)", w=np.full((1, 3, 1, 1), 9, "f"), b=np.float32([1]))
    (here / "depth.onnx").write_bytes(depth)
    frames = np.full((count, 4, 4, 3), 50, np.uint8)
    frames[:, 0], frames[::2, 1], frames[-1, 3] = 0, 51, 250
    first, *others = map(Image.fromarray, frames)
    first.save(here / "clip.png", save_all=True, append_images=others)
    style("depth.onnx", "clip.png", "%03d.png")
    for number in 1, count:
        assert pixels(here / f"{number:03}.png")[[0, 2], 0].reshape(2, -1)[:, 0].tolist() == [0, 51]


def test_the_flags_of_a_model_reach_it(style, here):
    picture = "float[1, 3, H, W]"
    text = f"({picture} x, float k, {picture} z) => ({picture} a, {picture} b)"
    save(here / "m.onnx", model(text + " { a = Identity(x) c = Mul(x, k) b = Add(c, z) }"))
    Image.new("RGB", (30, 20), (10, 10, 10)).save("z.png")
    flags = "--take b --feed k=0.5 --feed z=z.png --range 0:1 --output-range -1:1 --tile 16"
    style("m.onnx", "in.png", "out.png", *flags.split())
    assert abs(pixels("out.png") - (255 + PICTURE / 2 + 10) / 2).max() <= 1
    assert "is the feed for z" in style("m.onnx", "in.png", "z.png", *flags.split(), status=1)


@windows_only
def test_a_target_that_is_open_elsewhere_is_reported_by_its_name(style, here):
    with open("out.jpg", "wb"):
        assert style("invert.onnx", "in.png", "out.jpg", status=1).startswith("error: out.jpg: ")
    assert not list(here.glob(".ortc*"))
