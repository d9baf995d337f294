import io
import os
import pty
import signal
import struct
import subprocess
import time
import zlib
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

from support import command, python, script
from support.models import RELU, save
from support.networks import INVERT, noise, pixels

PICTURE = noise(20, 30)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "invert.onnx", INVERT)
    Image.fromarray(PICTURE).save("in.png")
    return tmp_path


def style(*args, **options):
    return command("ortc-style", *args, **options)


def names(folder):
    return sorted(str(p.relative_to(folder)) for p in folder.rglob("*") if p.is_file())


def test_is_silent_when_all_is_well():
    os.rename("in.png", "фото 1.jpg")
    done = style("invert.onnx", "фото 1.jpg", "結果 1.PNG")
    assert (done.stdout, done.stderr) == ("", "")
    np.testing.assert_array_equal(pixels("結果 1.PNG"), 255 - PICTURE)


def test_verbose_says_what_was_chosen_and_why():
    said = style("invert.onnx", "in.png", "out.png", "cpu", "-v", "--range", "-1:1").stderr
    for part in "rgb, by default", "range -1:1, as given", "provider ", "load: ", "write: ":
        assert part in said


def test_stdin_and_stdout(here):
    done = style("invert.onnx", "-", "-", input=(here / "in.png").read_bytes(), text=False)
    np.testing.assert_array_equal(pixels(io.BytesIO(done.stdout)), 255 - PICTURE)
    assert style("demo", "in.png", "-", "--format", "jpg", text=False).stdout[:2] == b"\xff\xd8"


def test_imports_neither_onnx_nor_the_official_package():
    code = "import sys; from ortc.cli.style import main; main(); print(*sys.modules)"
    loaded = python(code, "invert.onnx", "in.png", "out.png").stdout.split()
    assert os.path.exists("out.png")
    assert not {"onnx", "onnxruntime", "ml_dtypes", "rich"} & set(loaded)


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
        ("demo in.png link.png", "is the input"),
        ("demo in.png out.png cdua", "unknown provider 'cdua'"),
        ("demo in.png out.png nnapi", "the nnapi provider cannot load"),
        ("demo . styled --format xyz", "one of the extensions"),
        ("demo . .", "is the input folder"),
    ],
)
def test_a_failure_is_one_line_and_changes_no_file(here, arguments, cause):
    save(here / "relu.onnx", RELU)
    save(here / "out.png", b"precious")
    (here / "link.png").symlink_to("in.png")
    before = {path: path.read_bytes() for path in here.iterdir()}
    (line,) = style(*arguments.split(), status=1).stderr.splitlines()
    assert line.startswith("error: ")
    assert cause in line
    assert {path: path.read_bytes() for path in here.iterdir()} == before


@pytest.mark.parametrize(
    "flag", ["--strength=2", "--size=0", "--range=1", "--quality=x", "--colour"]
)
def test_wrong_usage(flag):
    assert "usage: " in style("demo", "in.png", "out.png", flag, status=2).stderr


@pytest.mark.parametrize(
    ("side", "cause"), [(16000, "limit of 250 megapixels"), (15000, "damaged")]
)
def test_the_limit_is_250_megapixels_and_found_in_the_header(here, side, cause):
    claim = bytearray((here / "in.png").read_bytes())
    claim[16:24] = struct.pack(">II", side, side)
    claim[29:33] = struct.pack(">I", zlib.crc32(claim[12:29]))
    assert cause in style("demo", save(here / "in.png", bytes(claim)), "out.png", status=1).stderr


@pytest.fixture
def photos(here):
    (here / "photos/trip").mkdir(parents=True)
    for name in "a.png", "a.jpg", "trip/b.webp":
        Image.fromarray(PICTURE).save(here / "photos" / name)
    for name in "notes.txt", "._a.jpg":
        (here / "photos" / name).write_text("no picture")
    return here / "photos"


def test_a_folder(here, photos):
    assert style("invert.onnx", photos, "styled").stderr == "3 styled\n"
    assert names(here / "styled") == ["a.jpg", "a.png", "trip/b.webp"]
    np.testing.assert_array_equal(pixels("styled/a.png"), 255 - PICTURE)


def test_one_format_for_a_folder_overwrites_nothing(here, photos):
    Image.fromarray(PICTURE).save(photos / "a.jpg.png")
    style("invert.onnx", photos, "styled", "--format", "png")
    assert names(here / "styled") == ["a.jpg.png", "a.jpg.png.png", "a.png", "trip/b.webp.png"]


def test_a_bad_file_is_reported_and_the_rest_are_done(here, photos):
    (photos / "a\x1b[2J.png").write_bytes((photos / "a.png").read_bytes()[:100])
    error, summary = style("invert.onnx", photos, "styled", status=1).stderr.splitlines()
    assert r"a\x1b[2J.png is a damaged" in error
    assert summary == "3 styled, 1 failed"
    assert len(names(here / "styled")) == 3


def test_an_output_folder_inside_the_input_is_not_styled_again(photos):
    style("invert.onnx", photos, photos / "styled")
    assert style("invert.onnx", photos, photos / "styled").stderr == "3 styled\n"


def test_ctrl_c_leaves_no_partial_file_and_skip_existing_resumes(here):
    os.mkdir("photos")
    Image.fromarray(noise(600, 600)).save("photos/0.png")
    for number in range(1, 40):
        os.link("photos/0.png", f"photos/{number}.png")
    with subprocess.Popen(
        [script("ortc-style"), "invert.onnx", "photos", "styled"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not list(here.glob("styled/*.png")) and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"interrupted\n", 130)
    done = names(here / "styled")
    assert all(pixels(here / "styled" / name).shape == (600, 600, 3) for name in done)
    said = style("invert.onnx", "photos", "styled", "--skip-existing").stderr
    assert said == f"{40 - len(done)} styled, {len(done)} skipped\n"


def test_a_terminal_gets_a_progress_bar(photos):
    ours, theirs = pty.openpty()
    words = [script("ortc-style"), "invert.onnx", photos, "styled"]
    shown = b""
    with subprocess.Popen(words, stderr=theirs, env={**os.environ, "TERM": "xterm"}):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert b"3/3" in shown
    assert b"pictures/s" in shown
