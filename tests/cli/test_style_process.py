"""ortc-style as a process: pipes, limits, signals and the terminal."""

import io
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image, ImageSequence

from ortc.image.piped import Pipe, split_pictures

from support import command, python, run, script
from support.clips import make_clip, pyav
from support.files import encoded
from support.models import save
from support.networks import INVERT, chain, noise, pixels

PICTURES = [noise(20, 30, seed=seed) for seed in range(12)]
STYLE = [script("ortc-style"), "invert.onnx"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "invert.onnx", INVERT)
    Image.fromarray(noise(200, 200)).save("in.png")
    return tmp_path


def style(*args, **options):
    return command("ortc-style", "invert.onnx", *args, **options)


def in_shell(line, status, **options):
    """`line` calls the command as "$@"."""
    env = {"PYTHONDONTWRITEBYTECODE": "1"}  # under a limit on files, Python leaves cut-off ones
    return run("sh", "-c", line, "sh", *STYLE, status=status, text=False, env=env, **options)


def split(stream):
    return list(split_pictures(Pipe(io.BytesIO(stream)), "the pipe"))


def test_each_piped_picture_comes_out_before_the_next_goes_in():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*STYLE, "-", "-"], **pipes) as process:
        results = split_pictures(Pipe(process.stdout), "stdout")
        for picture in PICTURES:
            process.stdin.write(encoded(picture))
            np.testing.assert_array_equal(pixels(io.BytesIO(next(results))), 255 - picture)
    assert process.returncode == 0


def test_piped_pictures_make_an_animation_but_no_jpeg():
    piped = {"input": b"".join(map(encoded, PICTURES)), "text": False}
    style("-", "out.png", **piped)
    frames = [np.asarray(frame) for frame in ImageSequence.Iterator(Image.open("out.png"))]
    np.testing.assert_array_equal(frames, 255 - np.array(PICTURES))
    assert b"several pictures came" in style("-", "out.jpg", **piped, status=1).stderr
    assert not os.path.exists("out.jpg")


def test_a_cut_off_pipe_is_an_error_after_its_whole_pictures():
    piped = b"".join(map(encoded, PICTURES[:3]))[:-100]
    done = style("-", "-", "--format", "jpg", input=piped, text=False, status=1)
    assert b"picture 3 of standard input is a damaged or cut-off PNG" in done.stderr
    assert [file[:2] for file in split(done.stdout)] == [b"\xff\xd8"] * 2


@pytest.mark.posix
@pytest.mark.parametrize(
    ("line", "error"),
    [
        ('"$@" - out.png <&-', "standard input: it is closed"),
        ('"$@" in.png - >&-', "standard output: it is closed"),
        ('ulimit -f 20; "$@" in.png out.bmp', "out.bmp: File too large"),
        ('ulimit -f 20; "$@" in.png out.mp4', "out.mp4: File too large"),
        ('ulimit -f 20; PYTHONUNBUFFERED=1 "$@" in.png - >in', "standard output: File too large"),
    ],
)
def test_a_stream_or_a_disk_that_fails_is_named(here, line, error):
    if "mp4" in line:
        pyav()
    assert in_shell(line, status=1).stderr.decode() == f"error: {error}\n"
    assert {path.stem for path in here.iterdir()} == {"in", "invert"}


@pytest.mark.posix
def test_without_stderr_no_note_lands_in_the_picture():
    picture = in_shell('"$@" in.png - --verbose 2>&-', status=0).stdout
    assert split(picture) == [picture]


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limits")
def test_lack_of_memory_is_named_as_the_cause(here):
    Image.new("1", (14000, 14000)).save("large.png")
    Image.new("1", (1000, 1000)).save("small.png")
    steps = "Tile(x, many)", "ReduceMax<axes = [0]>(@)"
    save(here / "hungry.onnx", chain(*steps, many=[100, 1, 1, 1]))
    code = """
        import argparse, resource, sys
        from PIL import Image
        from ortc.cli.terminal import execute
        from ortc.style import Styler
        Image.MAX_IMAGE_PIXELS, styler = None, Styler("hungry.onnx", tile="off")
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 150 * 10**6,) * 2)
        args = argparse.Namespace(verbose=False)
        sys.exit(execute(lambda _: styler.style_file(sys.argv[1], "out.png"), args))
    """
    decoding, running = (
        python(code, name, status=1).stderr.splitlines()[-1] for name in ("large.png", "small.png")
    )
    assert decoding == "error: out of memory"
    assert running.startswith("error: the network ran out of memory: give a smaller")


@pytest.mark.posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_interrupted_clip_leaves_no_partial_file(here, name):
    signal_number = getattr(signal, name)
    make_clip("in.mp4", [np.zeros((64, 64, 3), np.uint8)] * 300)
    save(here / "out.webm", b"precious")
    with interruptible("in.mp4", "out.webm") as process:
        while process.poll() is None and not is_writing(here):
            time.sleep(0.005)
        process.send_signal(signal_number)
        assert process.wait() == 128 + signal_number
        assert process.stderr.read() == b"interrupted\n"
    assert (here / "out.webm").read_bytes() == b"precious"
    assert not list(here.glob(".ortc*"))


@pytest.mark.posix
def test_ctrl_c_in_a_folder_keeps_what_is_finished(here):
    os.renames("in.png", "mixed/a.png")
    make_clip("mixed/b.mp4", [np.zeros((64, 64, 3), np.uint8)] * 400)
    with interruptible("mixed", "styled") as process:
        while process.poll() is None and not (
            os.path.exists("styled/a.png") and is_writing(here / "styled")
        ):
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        assert process.stderr.read().decode().splitlines() == [
            "interrupted: 1 of 2 are done; to resume, run it again with --skip-existing"
        ]
    assert os.listdir("styled") == ["a.png"]


@pytest.mark.posix
def test_under_nohup_a_closed_terminal_stops_nothing(here):
    make_clip("in.mp4", [np.zeros((64, 64, 3), np.uint8)] * 100)
    with subprocess.Popen(["nohup", *STYLE, "in.mp4", "out.webm"]) as process:
        while process.poll() is None and not is_writing(here):
            time.sleep(0.005)
        process.send_signal(signal.SIGHUP)
    assert process.returncode == 0


def interruptible(*paths):
    return subprocess.Popen(
        [STYLE[0], "demo", *paths],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: [
            signal.signal(n, signal.SIG_DFL) for n in (signal.SIGINT, signal.SIGHUP)
        ],
    )


def is_writing(folder):
    """The check that a folder is writable makes such a file too, for an instant."""
    partial = set(folder.glob(".ortc*"))
    time.sleep(0.02)
    return partial & set(folder.glob(".ortc*"))


@pytest.mark.posix
def test_a_signal_stops_the_work_even_if_a_library_swallows_its_exception(here):
    code = """
        import contextlib, signal, sys
        from ortc.cli.style import main
        from ortc.style import Styler
        def swallowing(self, width, height):
            with contextlib.suppress(KeyboardInterrupt):
                signal.raise_signal(signal.SIGTERM)
            return width, height
        Styler.result_size = swallowing
        sys.exit(main())
    """
    done = python(code, "demo", "in.png", "new.png", status=128 + signal.SIGTERM)
    assert done.stderr == "interrupted\n" and not (here / "new.png").exists()


@pytest.mark.posix
@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (". styled", [b"2/2", b"pictures/s"]),
        ("in.png out.png --tile 100", [b"tiles/s"]),
        ("in.gif out.gif", [b"/12", b"frames/s"]),
    ],
)
def test_a_terminal_gets_a_progress_bar(words, expected):
    import pty

    if "gif" in words:
        first, *rest = map(Image.fromarray, PICTURES)
        first.save("in.gif", save_all=True, append_images=rest)
    Image.fromarray(PICTURES[0]).save("second.png")
    code = "from ortc.cli import style; style._BAR_DELAY = 0; style.main()"
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(
        [sys.executable, "-c", code, "invert.onnx", *words.split()],
        stderr=theirs,
        env={**os.environ, "TERM": "xterm"},
    ):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert [part for part in expected if part not in shown] == []
