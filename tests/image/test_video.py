import os
import threading

import numpy as np
import pytest
from PIL import Image, ImageSequence

import ortc
from ortc.image.formats import FORMATS

from support import python
from support.clips import (
    CORNERS,
    QUARTERS,
    corners,
    decoded,
    make_clip,
    pyav,
    rgb,
    sound_packets,
    tone,
)
from support.files import encoded
from support.networks import INVERT, chain, noise

KINDS = ["mp4", "mov", "webm", "mkv"]
UNEVEN = [0, 40, 50, 300, 320, 1000, 1040]
BT601, BT709, BT2020, LIMITED, FULL, PQ, HLG = 6, 1, 9, 1, 2, 16, 18
TWICE = chain('Resize<mode = "nearest">(x, "", s)', s=np.float32([1, 1, 2, 2]))


pytestmark = pytest.mark.usefixtures("video_here")


@pytest.mark.parametrize("source", KINDS)
@pytest.mark.parametrize("target", KINDS)
def test_each_frame_is_styled_and_keeps_its_time(convert, source, target):
    levels = range(20, 230, 30)
    pictures = [np.full((32, 64, 3), level, np.uint8) for level in levels]
    result = convert(make_clip(f"in.{source}", pictures, UNEVEN), f"out.{target}", model=INVERT)
    frames = decoded(result)
    assert [frame.time * 1000 for frame in frames] == pytest.approx(UNEVEN, abs=0.6)
    assert [255 - rgb(frame).mean() for frame in frames] == pytest.approx(levels, abs=3)
    with pyav().open(str(result)) as clip:
        video = clip.streams.video[0]
        assert (video.name, video.codec_context.pix_fmt) == (
            "vp9" if target == "webm" else "h264",
            "yuv420p",
        )
        assert 1.04 < clip.duration / 1e6 < 1.8


def test_quality(convert):
    clip = make_clip("in.mp4", [noise(64, 64, seed=seed) for seed in range(3)])
    for kind in "mp4", "webm":
        low, high = (convert(clip, f"{q}.{kind}", quality=q).stat().st_size for q in (10, 95))
        assert low < high / 2


@pytest.mark.parametrize(
    ("source", "codec", "target"),
    [
        ("mp4", "aac", "mp4"),
        ("mp4", "aac", "mkv"),
        ("mov", "pcm_s16le", "mov"),
        ("webm", "libopus", "webm"),
    ],
)
def test_sound_is_copied_untouched(convert, caplog, source, codec, target):
    clip = make_clip(f"in.{source}", sound=codec)
    assert b"".join(sound_packets(convert(clip, f"out.{target}"))) == b"".join(sound_packets(clip))
    assert not caplog.messages


@pytest.mark.parametrize(
    ("codec", "target", "expected"), [("aac", "webm", "opus"), ("pcm_s16le", "mp4", "aac")]
)
def test_sound_that_does_not_fit_is_converted(convert, caplog, codec, target, expected):
    clip = make_clip("in.mov", [QUARTERS] * 2, [0, 1000], sound=codec)
    wave = np.hstack([f.to_ndarray()[0] for f in decoded(convert(clip, f"out.{target}"), "audio")])
    assert len(wave) == pytest.approx(48000, abs=2048)
    assert abs(np.fft.rfft(wave, 48000)).argmax() == 440
    assert f"it becomes {expected}" in caplog.text


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_phones_rotation_is_applied(convert, degrees, mirrored):
    frame = decoded(convert(make_clip("in.mp4", rotation=(degrees, mirrored)), "out.mp4"))[0]
    expected = np.rot90(QUARTERS, degrees // 90)[:, :: -1 if mirrored else 1]
    assert (frame.height, frame.width, frame.rotation) == (*expected.shape[:2], 0)
    assert abs(corners(rgb(frame)) - corners(expected)).max() <= 5


@pytest.mark.parametrize(("target", "size"), [("webm", (31, 63)), ("mp4", (32, 64))])
def test_odd_sizes(convert, target, size):
    frame = decoded(convert(make_clip("in.webm", [QUARTERS[:31, :63]]), f"out.{target}"))[0]
    assert (frame.height, frame.width) == size
    assert abs(rgb(frame)[-1, -1] - CORNERS[1, 1]).max() <= 5


@pytest.mark.parametrize("matrix", [BT601, BT709])
@pytest.mark.parametrize("span", [LIMITED, FULL])
@pytest.mark.parametrize("kind", ["mp4", "webm"])
def test_colours_keep_their_matrix_and_range(convert, matrix, span, kind):
    clip = make_clip(f"in.{kind}", colors=(matrix, span, matrix, matrix))
    frame = decoded(convert(clip, f"out.{kind}", model=INVERT))[0]
    assert (frame.colorspace, frame.color_range, frame.color_primaries) == (matrix, span, matrix)
    assert abs(255 - corners(rgb(frame)) - CORNERS).max() <= 6


def test_an_enlarged_clip_states_the_matrix_that_players_would_have_guessed(convert):
    frame = decoded(convert(make_clip("in.mp4"), "out.mp4", model=TWICE))[0]
    assert (frame.width, frame.colorspace) == (128, BT601)
    assert abs(corners(rgb(frame)) - CORNERS).max() <= 5


@pytest.mark.parametrize(("transfer", "signals"), [(PQ, (0.38, 0.58)), (HLG, (0.38, 0.75))])
def test_hdr_is_converted(convert, caplog, transfer, signals):
    """The signals are those of ITU-R BT.2408 for a grey card and for white paper."""
    greys = np.array([[0, signals[0]], [signals[1], 0.9]]) * 65535
    picture = greys.astype(np.uint16)[:, :, None].repeat(3, 2).repeat(16, 0).repeat(16, 1)
    colors = BT2020, LIMITED, BT2020, transfer
    clip = make_clip("in.mp4", [picture], layout="yuv420p10le", colors=colors)
    frame = decoded(convert(clip, "out.mp4"))[0]
    assert (frame.colorspace, frame.color_primaries, frame.color_trc) == (BT709,) * 3
    assert corners(rgb(frame)).mean(2).ravel() == pytest.approx([0, 108, 226, 250], abs=7)
    assert "is HDR, and is converted" in caplog.text


def test_a_webm_keeps_its_transparency(convert):
    alpha = np.uint8([[0, 255], [255, 255]]).repeat(16, 0).repeat(32, 1)
    clip = make_clip("in.webm", [np.dstack([QUARTERS, alpha])] * 2, layout="yuva420p")
    still = corners(np.asarray(Image.open(convert(convert(clip, "out.webm")))))
    assert abs(still[:, :, 3] - corners(alpha)).max() <= 2
    assert abs(still[1, :, :3] - CORNERS[1]).max() <= 5


def test_labels_are_kept_on_request(convert):
    clip = make_clip("in.mp4", labels={"title": "Café"})
    for keep, expected in (True, "Café"), (False, None):
        with pyav().open(str(convert(clip, "out.mp4", keep_metadata=keep))) as result:
            assert result.metadata.get("title") == expected


def test_from_a_video_to_an_animation_and_back(convert):
    gif = convert(make_clip("in.mp4", [noise(8, 8, seed=n) for n in range(7)], UNEVEN), "out.gif")
    durations = [frame.info["duration"] for frame in ImageSequence.Iterator(Image.open(gif))]
    assert durations[:-1] == [40, 260, 20, 680, 40]  # browsers would stretch one of 10 ms
    first, second = (Image.fromarray(noise(8, 8, seed=seed)) for seed in range(2))
    gif = encoded(first, "GIF", save_all=True, append_images=[second], duration=[70, 2000])
    assert [frame.time for frame in decoded(convert(gif, "out.mp4"))] == pytest.approx([0, 0.07])
    with pyav().open("out.mp4") as clip:
        assert clip.duration == 2_070_000


def test_a_still_format_gets_the_first_frame_and_a_note(convert, caplog):
    assert Image.open(convert(make_clip("in.mp4"), "out.jpg")).size == (64, 32)
    assert "its first frame is used" in caplog.text


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in KINDS),
        ("mp4", {"movflags": "faststart"}),
        ("mp4", {"movflags": "frag_every_frame+empty_moov"}),
        ("mkv", {"live": "1"}),
    ],
)
def test_a_cut_off_clip_is_an_error_and_leaves_no_file(convert, tmp_path, kind, options):
    clip = make_clip(tmp_path / f"in.{kind}", [noise(32, 32, seed=n) for n in range(8)], **options)
    assert len(decoded(convert(clip, "whole.mp4"))) == 8
    os.truncate(clip, clip.stat().st_size * 2 // 3)
    with pytest.raises(ortc.InvalidArgument, match="cut-off"):
        convert(clip, "out.mp4")
    assert sorted(os.listdir()) == [clip.name, "whole.mp4"]


def test_sound_alone_is_no_video(convert):
    with pyav().open("song.mp4", "w") as song:
        song.mux(tone(song, "aac", 0.1))
    with pytest.raises(ortc.InvalidArgument, match="song.mp4 has no video track"):
        convert("song.mp4", "out.mp4")


@pytest.mark.posix
@pytest.mark.parametrize("kind", ["mp4", "webm"])
def test_a_clip_goes_from_a_pipe_to_a_pipe(convert, tmp_path, kind):
    source, target = tmp_path / "source", tmp_path / f"target.{kind}"
    os.mkfifo(source)
    os.mkfifo(target)
    data = make_clip(tmp_path / "in.mp4", sound="aac").read_bytes()

    def feed_and_drain():
        source.write_bytes(data)
        (tmp_path / "result").write_bytes(target.read_bytes())

    (other_end := threading.Thread(target=feed_and_drain, daemon=True)).start()
    convert(source, target.name)
    other_end.join()
    assert len(decoded("result")) == 5


def test_what_ortc_wrote_is_replaced_without_a_backup(convert, tmp_path):
    for extension in (extension for extension, form in FORMATS.items() if form.is_video):
        clip = make_clip(tmp_path / "in.mp4").rename(f"in{extension}")
        for _ in range(2):
            convert(clip, f"out{extension}")
    assert not list(tmp_path.glob("*backup*"))


def test_without_the_extra_a_clip_names_it_or_is_passed_over():
    os.mkdir("mixed")
    make_clip("mixed/a.mp4")
    Image.fromarray(QUARTERS).save("mixed/b.png")
    code = """
        import sys
        sys.modules["av"] = None
        from ortc.cli.style import main
        for words in "mixed/a.mp4 out.gif", "mixed/b.png out.mp4", "mixed styled":
            print(main(["demo", *words.split()]))
    """
    done = python(code)
    reading, writing, summary = done.stderr.splitlines()
    assert done.stdout.split() == ["1", "1", "0"]
    assert "`video` extra" in reading
    assert "`video` extra" in writing
    assert summary.startswith("1 styled, 1 passed over")
