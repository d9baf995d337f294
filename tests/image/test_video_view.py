"""The network sees a clip as a player shows it: its shape, its colours and its time."""

import os
import re
import struct
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

import ortc

from support.clips import (
    CORNERS,
    QUARTERS,
    add_box,
    corners,
    decoded,
    heard,
    make_clip,
    numbered,
    pyav,
    remuxed,
    rgb,
    shown,
    sound_packets,
)
from support.files import encoded
from support.networks import noise, pixels

pytestmark = pytest.mark.usefixtures("video_here")
DESCRIPTION = b"moov/trak/mdia/minf/stbl/stsd/avc1"
FRAMED = np.pad(QUARTERS, [(4, 12), (24, 8), (0, 0)], constant_values=255)


def first_frame(path):
    is_video = path.suffix in (".mp4", ".mkv", ".webm")
    return rgb(decoded(path)[0]) if is_video else pixels(path)


def joined(target, *clips):
    Path(target).write_bytes(b"".join(Path(clip).read_bytes() for clip in clips))
    return target


@pytest.mark.parametrize("target", ["mp4", "webm", "gif", "png"])
@pytest.mark.parametrize(("aspect", "shape"), [("3/2", (32, 96)), ("1/2", (64, 64))])
def test_pixels_become_square(convert, target, aspect, shape):
    picture = first_frame(convert(make_clip("in.mp4", encoder={"sar": aspect}), f"out.{target}"))
    assert picture.shape[:2] == shape
    assert abs(corners(picture) - CORNERS).max() <= 6


@pytest.mark.parametrize("degrees", [0, 90])
def test_a_clean_aperture_is_cut_out_before_the_stretch_and_the_turn(convert, degrees):
    clip = make_clip("in.mov", [FRAMED] * 2, encoder={"sar": "2"}, rotation=(degrees, False))
    add_box(clip, DESCRIPTION, b"clap", struct.pack(">8l", 64, 1, 32, 1, 8, 1, -4, 1))
    expected = np.rot90(QUARTERS.repeat(2, axis=1), degrees // 90)
    picture = first_frame(convert(clip))
    assert picture.shape == expected.shape
    assert abs(picture - expected).mean() < 5


def test_an_mkvs_crop(convert):
    data = Path(
        make_clip("in.mkv", [FRAMED] * 2, colors=(6, 1, 6, 6), write_crc32="0")
    ).read_bytes()
    at = data.index(b"\x55\xb0")  # the crop takes the place of the colours
    length = 3 + (data[at + 2] & 127)
    crops = b"\x54\xcc\x81\x18\x54\xbb\x81\x04\x54\xdd\x81\x08\x54\xaa"
    crops += bytes([128 + length - 15]) + (12).to_bytes(length - 15)
    picture = first_frame(convert(data[:at] + crops + data[at + length :]))
    assert picture.shape == QUARTERS.shape
    assert abs(picture - QUARTERS).mean() < 5


@pytest.mark.parametrize("order", ["tff", "bff"])
def test_a_camcorders_clip_is_deinterlaced_and_then_stretched(convert, order):
    pictures = np.zeros((6, 64, 192, 3), np.uint8)
    for field in range(12):
        pictures[field // 2, (field + (order == "bff")) % 2 :: 2, 12 * field :][:, :24] = 230
    options = {"x264-params": f"{order}=1", "sar": "4/3"}
    clip = make_clip("in.mts", list(pictures), encoder=options)
    assert abs(np.diff(rgb(decoded(clip)[2]), axis=0)).mean() > 20
    frames = [rgb(frame) for frame in decoded(convert(clip, "out.mp4"))]
    assert (len(frames), frames[2].shape) == (6, (64, 256, 3))
    assert abs(np.diff(frames[2], axis=0)).mean() < 3


def test_fields_that_only_the_container_states(convert):
    picture = np.zeros((64, 64, 3), np.uint8)
    picture[::2, :32] = 230
    options = {"codec": "mjpeg", "layout": "yuvj420p", "encoder": {"field_order": "tt"}}
    clip = make_clip("in.mkv", [picture, picture[:, ::-1].copy()] * 2, **options)
    assert abs(np.diff(rgb(decoded(convert(clip, "out.mp4"))[1]), axis=0)).mean() < 5


def test_a_size_that_changes_is_fitted_into_the_first(convert):
    upright = np.full((64, 32, 3), 200, np.uint8)
    clip = joined("in.ts", make_clip("a.ts"), make_clip("b.ts", [upright] * 5))
    frames = decoded(convert(clip, "out.mp4"))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(10) / 25, abs=1e-3)
    is_bright = rgb(frames[-1])[16, :, 0] > 100
    assert np.flatnonzero(is_bright).tolist() == list(range(24, 40))


@pytest.mark.parametrize(("size", "matrix"), [((16, 1280), 1), ((1280, 16), 1), ((640, 360), 6)])
def test_a_clip_that_states_no_matrix_has_that_of_its_size(convert, size, matrix):
    picture = np.full((*size, 3), CORNERS[0, 1])
    stated = {"colorspace": "unknown"}  # for the file, once the pixels have been converted
    clip = make_clip("in.mp4", [picture], colors=(matrix, 1, 2, 2), encoder=stated)
    assert decoded(clip)[0].colorspace == 2
    assert abs(pixels(convert(clip)) - CORNERS[0, 1]).max() <= 3


def test_chroma_stays_in_place(convert):
    def centre(path):
        blue = decoded(path)[0].reformat(format="yuv444p").to_ndarray()[1, 8] - 128.0
        return blue @ np.arange(64) / blue.sum()

    picture = np.full((16, 64, 3), 100, np.uint8)
    picture[:, :, 2] += np.uint8(120 * np.exp(-(((np.arange(64) - 32) / 6) ** 2)))
    clip = make_clip("in.mp4", [picture])
    assert centre(convert(clip, "out.mp4", quality=100)) == pytest.approx(centre(clip), abs=0.15)


def test_a_matrix_that_cannot_be_converted_is_named(convert):
    clip = make_clip("in.mp4", encoder={"x264-params": "colormatrix=YCgCo"})
    with pytest.raises(ortc.InvalidArgument, match="cannot convert its colour matrix, YCgCo"):
        convert(clip, "out.mp4")


@pytest.mark.parametrize("target", ["mp4", "mkv", "webm"])
@pytest.mark.parametrize("flags", ["0", "frag_keyframe+delay_moov"])
def test_what_an_edit_list_cuts_stays_cut(convert, target, flags):
    def earlier(packet):
        shift = int(Fraction(3, 5) / packet.time_base)
        packet.pts, packet.dts = packet.pts - shift, packet.dts - shift

    clip = remuxed(
        make_clip("whole.mp4", numbered(26), sound="aac"), "in.mp4", earlier, movflags=flags
    )
    result = convert(clip, f"out.{target}")
    assert shown(result) == list(range(15, 26))
    assert decoded(result)[0].time < 0.03
    assert decoded(result, "audio")[0].time < 0.03
    assert heard(result).shape[1] / 48000 == pytest.approx(0.4, abs=0.05)


def test_an_edit_list_of_two_pieces(convert):
    options = {"sound": "aac", "encoder": {"bf": "0"}, "movie_timescale": "1000"}
    data = Path(make_clip("in.mp4", numbered(50), **options)).read_bytes()
    for number, ticks in enumerate([12800, 48000]):  # a second of each track
        at = [found.start() for found in re.finditer(b"edts", data)][number] - 4
        pieces = [struct.pack(">3L", 400, int(start * ticks), 2**16) for start in (0.2, 1.2)]
        edits = struct.pack(">L4sL4s2L", 48, b"edts", 40, b"elst", 0, 2) + b"".join(pieces)
        data = bytearray(data[:at] + edits + data[at + 36 :])
        for parent in (data.rindex(kind, 0, at) - 4 for kind in (b"moov", b"trak")):
            data[parent : parent + 4] = (int.from_bytes(data[parent : parent + 4]) + 12).to_bytes(4)
    result = convert(bytes(data), "out.mp4")
    assert shown(result) == [*range(5, 15), *range(30, 40)]
    assert heard(result).shape[1] / 48000 == pytest.approx(0.8, abs=0.04)


def test_a_broadcasts_clock_can_wrap_around(convert):
    start = str(2**33 / 90_000 - 0.5)
    clip = make_clip("in.ts", numbered(25), sound="ac3", output_ts_offset=start)
    result = convert(clip, "out.mp4")
    assert decoded(result)[-1].time == pytest.approx(0.96, abs=0.01)
    assert sound_packets(result) == sound_packets(clip)


def test_frames_that_a_broadcast_has_lost_after_a_keyframe_are_damage(convert):
    clip = make_clip("in.ts", numbered(50), encoder={"g": "5", "bf": "0", "sc_threshold": "0"})
    with pyav().open(clip) as opened:
        places = [packet.pos for packet in opened.demux()]
    data = Path(clip).read_bytes()
    data = data[: places[6]] + data[places[10] :]
    with pytest.raises(ortc.InvalidArgument, match="damaged or cut off at 0.2 s"):
        convert(data, "out.mp4")
    assert shown(convert(data, "out.mp4", start=1.8)) == list(range(45, 50))


def test_a_clip_from_an_animation_states_its_rate(convert):
    first, *rest = map(Image.fromarray, numbered(6))
    gif = encoded(first, "GIF", save_all=True, append_images=rest, duration=[900] + [20] * 5)
    with pyav().open(str(convert(gif, "out.mkv"))) as clip:
        assert float(clip.streams.video[0].average_rate) == 50


@pytest.mark.parametrize("target", ["gif", "png", "webp"])
@pytest.mark.parametrize("rate", [60, 120])
def test_an_animation_lasts_as_long_as_its_clip_in_a_browser(convert, target, rate):
    result = convert(make_clip("in.mp4", numbered(rate // 2), rate=rate), f"out.{target}")
    frames = ImageSequence.Iterator(Image.open(result))
    delays = [frame.convert("L").info["duration"] for frame in frames]
    assert min(delays) > 10
    assert sum(delays) == pytest.approx(500, abs=10)


def test_an_uneven_clip_gets_a_true_rate_and_level(convert):
    times = np.cumsum([0, *np.random.default_rng(0).integers(20, 47, 40)]).tolist()
    result = convert(make_clip("in.mkv", numbered(41), times, rate=1000), "out.mkv")
    with pyav().open(str(result)) as clip:
        video = clip.streams.video[0]
        assert float(video.average_rate) == pytest.approx(40_000 / times[-1], rel=0.01)
        assert video.codec_context.extradata[3] <= 11  # H.264's level


# Raw video decodes without an error, to noise.
@pytest.mark.parametrize(("codec", "layout"), [("libx264", "yuv420p"), ("rawvideo", "rgb24")])
def test_an_encrypted_clip_is_named_so(convert, codec, layout):
    secrets = {"encryption_key": "1" * 32, "encryption_kid": "2" * 32}
    options = {"codec": codec, "layout": layout, "encryption_scheme": "cenc-aes-ctr", **secrets}
    clip = make_clip("in.mov", [noise(32, 32)], **options)
    with pytest.raises(ortc.InvalidArgument, match="its video is encrypted"):
        convert(clip, "out.mp4")
    assert not Path("out.mp4").exists()


def webm_with_encrypted(kind):
    """FFmpeg cannot encrypt WebM, so the element that says so takes the place of a track's name."""
    encodings = bytes.fromhex("6d80 91 6240 8e 5033 81 01 5035 87 47e2 84") + b"key1"
    name = "n" * (len(encodings) - 3)

    def named(output):
        getattr(output.streams, kind)[0].metadata["title"] = name
        return []

    clip = Path(make_clip("in.webm", sound="libopus", extras=named))
    clip.write_bytes(clip.read_bytes().replace(b"\x53\x6e\x91" + name.encode(), encodings))
    return clip


@pytest.mark.parametrize("kind", ["video", "audio"])
def test_an_encrypted_track_of_a_webm_is_named_so(convert, kind):
    with pytest.raises(ortc.InvalidArgument, match=f"its {kind} is encrypted"):
        convert(webm_with_encrypted(kind), "out.webm")


def test_encrypted_sound_does_not_matter_to_a_picture(convert):
    result = convert(webm_with_encrypted("audio"), "out.png")
    assert np.abs(corners(pixels(result)) - CORNERS).max() <= 4


OLDER = {
    "avi": ("mpeg4", "mp3", {"bf": "2"}),
    "mts": ("libx264", "ac3", {}),
    "mpg": ("mpeg1video", "mp2", {"bf": "2"}),
    "vob": ("mpeg2video", "ac3", {"bf": "2"}),
    "3gp": ("mpeg4", "aac", {}),
    "flv": ("libx264", "aac", {}),
}


@pytest.mark.parametrize("kind", OLDER)
def test_older_containers_are_read(convert, kind):
    codec, sound, options = OLDER[kind]
    clip = make_clip(f"in.{kind}", numbered(13), codec=codec, sound=sound, encoder=options)
    result = convert(clip, "out.mp4")
    assert shown(result) == list(range(13))
    assert np.diff([frame.time for frame in decoded(result)]) == pytest.approx(0.04, abs=1e-3)
    assert abs(np.fft.rfft(heard(result)[0], 48000)).argmax() == pytest.approx(440, abs=1)


def test_older_containers_in_a_folder_become_mp4():
    os.mkdir("tapes")
    for kind, (codec, _, _) in OLDER.items():
        make_clip(f"tapes/a.{kind}", codec=codec)
    Path("tapes/code.ts").write_text("let a = 1")
    targets = {target.name for _, target in ortc.style.plan_folder("tapes", "out")}
    assert targets == {f"a.{kind}.mp4" for kind in OLDER}


@pytest.mark.parametrize("kind", ["mp4", "mkv", "webm", "avi", "mts", "vob"])
def test_a_lost_sector_is_an_error_and_never_costs_frames(convert, kind):
    pictures = [noise(6, 8, seed=n).repeat(8, 0).repeat(8, 1) for n in range(30)]
    codec = OLDER[kind][0] if kind in OLDER else None
    data = Path(make_clip(f"in.{kind}", pictures, codec=codec, encoder={"g": "5"})).read_bytes()
    outcomes = set()
    for at in range(len(data) // 4, len(data) * 3 // 4, len(data) // 12):
        try:
            outcomes.add(
                len(decoded(convert(data[:at] + bytes(2048) + data[at + 2048 :], "o.mp4")))
            )
        except ortc.InvalidArgument as error:
            outcomes.add("damaged" in str(error))
    assert outcomes - {30} == {True}
