"""`start`, `end`, `codec`, and numbered stills."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

import ortc

from support.clips import (
    CORNERS,
    corners,
    decoded,
    heard,
    make_clip,
    number,
    numbered,
    pyav,
    rgb,
    shown,
    sound_packets,
    sound_track,
)
from support.files import encoded
from support.networks import pixels

pytestmark = pytest.mark.usefixtures("video_here")
RUMBLE = np.convolve(np.random.default_rng(0).normal(0, 0.02, 96000), np.hanning(32), "same")


def film(kind, sound="aac"):
    """Two seconds, in which no stretch of sound is like another."""

    def extras(output):
        return sound_track(output, sound, RUMBLE[None])

    return make_clip(f"in.{kind}", numbered(50), encoder={"g": "12"}, extras=extras)


def animation(durations):
    first, *rest = map(Image.fromarray, numbered(len(durations)))
    return encoded(first, "GIF", save_all=True, append_images=rest, duration=durations)


@pytest.mark.parametrize(
    ("source", "sound", "target"),
    [
        ("mp4", "aac", "mp4"),
        ("mp4", "aac", "mkv"),
        ("mp4", "aac", "webm"),
        ("mov", "pcm_s16le", "mov"),
        ("mkv", "flac", "mp4"),
    ],
)
def test_the_parts_of_a_film_have_each_frame_once_and_its_sound(convert, source, sound, target):
    clip, numbers = film(source, sound), []
    for start, end in (None, 0.52), (0.52, "0:01.3"), ("1.3", None):
        part = convert(clip, f"out.{target}", start=start, end=end)
        numbers += (own := shown(part))
        wave = heard(part)[0]
        match = np.fft.irfft(np.fft.rfft(RUMBLE, 2**18) * np.fft.rfft(wave, 2**18).conj()).argmax()
        delay = (match + 2**17) % 2**18 - 2**17
        assert delay / 48000 + decoded(part)[0].time == pytest.approx(own[0] / 25, abs=0.002)
        assert len(wave) / 48000 == pytest.approx(len(own) / 25, abs=0.1)
    assert numbers == list(range(50))


def test_parts_without_an_edit_list_have_each_packet_of_sound_once(convert):
    clip, spans = film("mts", "ac3"), [(0, 0.5), (0.5, 1.28), (1.28, None)]
    parts = [convert(clip, f"{start}.mkv", start=start, end=end) for start, end in spans]
    assert [packet for part in parts for packet in sound_packets(part)] == sound_packets(clip)
    assert [each for part in parts for each in shown(part)] == list(range(50))


def test_a_part_lasts_from_its_start_to_its_end(convert):
    with pyav().open(str(convert(film("mp4", "ac3"), "out.mp4", start=0.4, end=1))) as part:
        assert part.duration == pytest.approx(600_000, abs=1000)


@pytest.mark.parametrize("kind", ["mp4", "mkv", "mts"])
def test_a_late_start_in_a_long_clip(convert, kind):
    clip = make_clip(f"in.{kind}", numbered(100), rate=1, encoder={"g": "7"})
    assert shown(convert(clip, "out.mp4", start="1:20", end="0:01:23")) == [80, 81, 82]


def test_a_still_is_the_frame_at_the_start(convert):
    assert number(pixels(convert(film("mp4"), "out.bmp", start=1))) == 25


def test_a_frame_that_lingers_is_in_both_parts(convert):
    result = Image.open(convert(animation([100, 2000, 100, 100]), "out.gif", start=1, end=2.15))
    frames = [
        (number(f.convert("RGB")), f.info["duration"]) for f in ImageSequence.Iterator(result)
    ]
    assert frames == [(1, 1100), (2, 50)]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"start": 9}, "no frame from `start` to `end`: it is 0.20 s long"),
        ({"start": 2, "end": 1}, "`end` must come after `start`"),
        ({"start": "1:99"}, "a time is seconds or H:MM:SS"),
        ({"end": -1}, "a time is seconds or H:MM:SS"),
        ({"codec": "aac"}, "PyAV has no video encoder 'aac'"),
        ({"codec": "libx264", "name": "out.webm"}, "WebM cannot hold libx264"),
        ({"codec": "libvpx-vp9", "name": "out.mov"}, "MOV cannot hold libvpx-vp9 video: try .mkv$"),
        ({"codec": "libx264", "name": "out.gif"}, "`codec` is for video"),
        ({"name": "%d.mp4"}, "only stills can be numbered"),
    ],
)
def test_what_cannot_be_done_is_refused(convert, options, error):
    with pytest.raises(ortc.InvalidArgument, match=error):
        convert(make_clip("in.mp4"), **{"name": "out.mp4", **options})
    assert os.listdir() == ["in.mp4"]


@pytest.mark.parametrize(
    ("codec", "target", "name"),
    [
        ("libx265", "mp4", "hevc"),
        ("libvpx", "webm", "vp8"),
        ("prores_ks", "mov", "prores"),
        ("mjpeg", "mov", "mjpeg"),
        ("png", "mov", "png"),
        ("ffv1", "mkv", "ffv1"),
        ("mpeg4", "mp4", "mpeg4"),
        ("mpeg2video", "mkv", "mpeg2video"),
        ("rawvideo", "mov", "rawvideo"),
    ],
)
def test_another_codec_keeps_the_colours_and_times(convert, codec, target, name):
    result = convert(make_clip("in.mts"), f"out.{target}", codec=codec)
    with pyav().open(str(result)) as clip:
        assert clip.streams.video[0].codec_context.codec.canonical_name == name
    frames = decoded(result)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(5) / 25)
    assert abs(corners(rgb(frames[-1])) - CORNERS).max() <= 6


@pytest.mark.parametrize("kind", ["video", "animation"])
def test_numbered_stills(convert, caplog, kind):
    source = film("mp4") if kind == "video" else animation([40] * 9)
    convert(source, "frames/%04d.png", start=0.12, end=0.28)
    numbers = {path.name: number(pixels(path)) for path in Path("frames").iterdir()}
    assert numbers == {"0001.png": 3, "0002.png": 4, "0003.png": 5, "0004.png": 6}
    convert(source, "frames/%04d.png", end=0.08)
    assert "0003.png was there before, and is not part of this result" in caplog.text


def test_a_numbered_still_never_replaces_the_input(convert):
    Path("2.gif").write_bytes(source := animation([40] * 3))
    with pytest.raises(ortc.InvalidArgument, match="2.gif is the input"):
        convert("2.gif", "%d.gif")
    assert Path("2.gif").read_bytes() == source


@pytest.mark.parametrize("name", ["50%dark.png", "a%20dog.png", "100%.png"])
def test_a_percent_sign_can_be_part_of_a_plain_name(convert, name):
    assert convert(animation([40] * 2), name).is_file()
