"""What a clip holds besides its frames is carried, converted or named."""

import io
import re
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from support.clips import (
    MILLISECOND,
    QUARTERS,
    add_box,
    corners,
    decoded,
    heard,
    make_clip,
    numbered,
    pyav,
    remuxed,
    shown,
    sound_packets,
    sound_track,
    tone,
)
from support.files import encoded

pytestmark = pytest.mark.usefixtures("video_here")
SUBTITLES = b"1\n00:00:00,200 --> 00:00:00,600\nOne\n\n2\n00:00:00,800 --> 00:00:01,000\nTwo\n"
NTSC = Fraction(30000, 1001)
FONT = bytes(range(256))
HALF_CLEAR = np.dstack([QUARTERS, np.uint8([[0], [255]]).repeat(16, 0).repeat(64, 1)])


def film():
    def extras(output):
        packets = tone(output, "aac", 1) + tone(output, "ac3", 1)
        output.streams.audio[1].metadata.update(language="ita", comment="private")
        with pyav().open(io.BytesIO(SUBTITLES), "r", "srt") as text:
            track = output.add_stream_from_template(text.streams[0])
            for packet in filter(bytes, text.demux()):
                packet.stream = track
                packets.append(packet)
        output.add_attachment("signs.ttf", "font/ttf", FONT)
        output.add_attachment("cover.png", "image/png", encoded(QUARTERS))
        chapter = {"id": 1, "start": 500, "end": 1000, "time_base": MILLISECOND}
        output.set_chapters([{**chapter, "metadata": {"title": "Late"}}])
        return packets

    return make_clip("in.mkv", numbered(25), extras=extras)


def subtitles(path):
    """The text of each, with its start and end after the first frame."""
    zero = decoded(path)[0].time
    with pyav().open(str(path)) as clip:
        return {
            word[0].decode(): [float(t * p.time_base) - zero for t in (p.pts, p.pts + p.duration)]
            for p in clip.demux(subtitles=0)
            if (word := re.search(b"One|Two", bytes(p)))
        }


def about(**spans):
    return {text: pytest.approx(span, abs=0.025) for text, span in spans.items()}


@pytest.mark.parametrize("target", ["mkv", "mp4", "mov", "webm"])
def test_a_film_keeps_its_tracks_and_chapters(convert, caplog, target):
    result = convert(film(), f"out.{target}")
    assert subtitles(result) == about(One=[0.2, 0.6], Two=[0.8, 1])
    with pyav().open(str(result)) as clip:
        assert [track.language == "ita" for track in clip.streams.audio] == [False, True]
        assert clip.chapters()[-1]["metadata"] == {"title": "Late"}
    assert (FONT in result.read_bytes()) == (target == "mkv")
    assert ("an attachment" in caplog.text) == (target != "mkv")
    assert b"PNG" not in result.read_bytes()
    assert "a cover picture" in caplog.text


@pytest.mark.parametrize("target", ["mkv", "mp4"])
def test_subtitles_and_chapters_are_cut_to_a_part(convert, target):
    result = convert(film(), f"out.{target}", start=0.4, end=0.9)
    assert subtitles(result) == about(One=[0, 0.2], Two=[0.4, 0.5])
    with pyav().open(str(result)) as clip:
        chapter = clip.chapters()[-1]
        assert float(chapter["end"] * chapter["time_base"]) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("keep", [False, True])
def test_a_tracks_labels_are_kept_on_request(convert, keep):
    assert (b"private" in convert(film(), "out.mkv", keep_metadata=keep).read_bytes()) == keep


def test_what_an_animation_cannot_hold_is_named(convert, caplog):
    convert(film(), "out.gif")
    assert "this is left out: sound, subtitles, chapters" in caplog.text


@pytest.mark.parametrize("target", ["mov", "mkv", "webm"])
def test_transparency_is_kept(convert, target):
    result = convert(
        make_clip("in.mov", [HALF_CLEAR] * 2, codec="qtrle", layout="argb"), f"o.{target}"
    )
    if target == "mov":
        with pyav().open(str(result)) as clip:
            assert clip.streams.video[0].codec_context.codec_tag == "ap4h"  # ProRes 4444
    alpha = corners(np.asarray(Image.open(convert(result))))[:, :, 3]
    assert abs(alpha - [[0], [255]]).max() <= 2


def test_transparency_that_comes_late_is_named_where_it_is_lost(convert, caplog):
    pictures = [HALF_CLEAR | np.uint8([0, 0, 0, 255]), HALF_CLEAR, HALF_CLEAR]
    convert(make_clip("in.mov", pictures, codec="qtrle", layout="argb"), "out.mp4")
    assert caplog.text.count("laid on white") == 1


@pytest.mark.parametrize("target", ["mp4", "webm"])
@pytest.mark.parametrize(("layout", "count"), [("5.1(side)", 6), ("7.1", 8), ("10 channels", 10)])
def test_converted_sound_keeps_every_channel(convert, target, layout, count):
    pitches = [500, 600, 700, 60, *range(800, 1400, 100)][:count]  # the fourth is for the bass
    waves = np.sin(np.outer(pitches, np.arange(12000)) * (2 * np.pi / 48000)) / 4
    clip = make_clip("in.mkv", extras=lambda out: sound_track(out, "pcm_s16le", waves, layout))
    spectra = abs(np.fft.rfft(heard(convert(clip, f"out.{target}")), 48000))
    assert spectra.argmax(1) == pytest.approx(pitches, abs=2)


@pytest.mark.parametrize("target", ["mp4", "mkv"])
def test_sound_whose_times_repeat(convert, target):
    def stuck(packet):
        if packet.stream.type == "audio" and 100 < packet.pts < 150:
            packet.pts = packet.dts = 100

    clip = remuxed(make_clip("a.mkv", numbered(10), sound="aac"), "in.mkv", stuck)
    result = convert(clip, f"out.{target}")
    assert shown(result) == list(range(10))
    assert sound_packets(result) == sound_packets(clip)


@pytest.mark.parametrize("target", ["mov", "mp4", "mkv"])
@pytest.mark.parametrize(
    ("rate", "first", "start", "expected"),
    [
        (25, "01:02:03:04", None, "01:02:03:04"),
        (25, "01:02:59:24", 0.08, "01:03:00:01"),
        (NTSC, "00:00:59;29", 0.02, "00:01:00;02"),
        (NTSC, "00:09:59;29", 0.02, "00:10:00;00"),
    ],
)
def test_the_timecode_is_that_of_the_first_frame(convert, target, rate, first, start, expected):
    clip = make_clip("in.mov", rate=rate, labels={"timecode": first})
    with pyav().open(str(convert(clip, f"out.{target}", start=start))) as result:
        labels = {key.lower(): text for key, text in result.streams.video[0].metadata.items()}
    assert labels["timecode"] == expected


@pytest.mark.parametrize(
    ("target", "keep", "is_kept"),
    [("mp4", True, True), ("webm", True, True), ("mov", True, False), ("mp4", False, False)],
)
def test_a_360_degree_tag_is_kept_on_request_or_named(convert, caplog, target, keep, is_kept):
    facts = {"Spherical": "true", "Stitched": "true", "StitchingSoftware": "none"}
    facts["ProjectionType"] = "equirectangular"
    text = "".join(f"<GSpherical:{key}>{value}</GSpherical:{key}>" for key, value in facts.items())
    content = bytes.fromhex("ffcc8263f8554a938814587a02521fdd") + text.encode()
    clip = add_box(make_clip("in.mp4"), b"moov/trak", b"uuid", content)
    frame = decoded(convert(clip, f"out.{target}", keep_metadata=keep))[0]
    assert (frame.side_data.get("SPHERICAL") is not None) == is_kept
    assert ("360°" in caplog.text) != is_kept
