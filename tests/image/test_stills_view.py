"""What Pillow alone would show wrongly, or lose: colours, shapes, pages, blending and plays."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import GifImagePlugin, Image, ImageSequence, PngImagePlugin
from PIL.ExifTags import Base as Tag

import ortc

from support import package
from support.files import encoded
from support.networks import INVERT, noise, pixels

BT709, P3, BT2020, SRGB, LINEAR, PQ = 1, 12, 9, 13, 8, 16


def flat(color, size=(16, 16)):
    return Image.new("RGBA"[: len(color)], size, color)


def with_codes(kind, color, primaries, transfer):
    if kind == "AVIF":
        file = encoded(flat(color), kind, quality=100, subsampling="4:4:4")
        at = file.index(b"nclx") + 4
        return file[:at] + struct.pack(">2H", primaries, transfer) + file[at + 4 :]
    file, chunk = encoded(flat(color)), b"cICP" + bytes([primaries, transfer, 0, 1])
    return file[:33] + (4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) + file[33:]


def tiff(*pages):
    """Each page is its samples and its options."""
    package("tifffile")
    import tifffile

    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for samples, options in pages:
            writer.write(samples, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["PNG", "AVIF"])
@pytest.mark.parametrize(
    ("primaries", "transfer", "stored", "seen"),
    [
        (BT709, SRGB, (200, 100, 50), (200, 100, 50)),
        (P3, SRGB, (234, 51, 35), (255, 0, 0)),
        (BT709, LINEAR, (55, 55, 55), (128, 128, 128)),
        (BT2020, PQ, (97, 97, 97), (108, 108, 108)),  # the grey card of ITU-R BT.2408
    ],
)
def test_colours_named_by_code_points(convert, caplog, kind, primaries, transfer, stored, seen):
    assert abs(pixels(convert(with_codes(kind, stored, primaries, transfer))) - seen).max() <= 3
    assert ("is HDR" in caplog.text) == (transfer == PQ)


def test_a_curve_that_cannot_be_converted_is_named(convert):
    with pytest.raises(ortc.InvalidArgument, match=r"colour transfer curve \(number 9\)"):
        convert(with_codes("PNG", (1, 2, 3), BT709, 9))


@pytest.mark.parametrize("depth", [8, 16])
@pytest.mark.parametrize(
    "samples",
    [
        np.array([[False, True]]),
        np.uint8([[0, 255]]),
        np.uint16([[0, 65535]]),
        np.array([[0, 65535]], ">u2"),
        np.float32([[0, 1]]),
    ],
    ids=lambda samples: samples.dtype.str,
)
def test_white_is_zero(convert, samples, depth):
    result = convert(tiff((samples, {"photometric": "miniswhite"})), depth=depth)
    assert pixels(convert(result, "8.png"), "L").tolist() == [[255, 0]]


@pytest.mark.parametrize("target", ["png", "jpg", "tif", "bmp", "webp", "gif", "avif"])
def test_oblong_pixels_stay_so_or_become_square(convert, target):
    result = Image.open(convert(encoded(noise(10, 20), "TIFF", dpi=(200, 100)), f"out.{target}"))
    x, y = result.info.get("dpi", (1, 1))
    assert result.width / x == pytest.approx(result.height / y, rel=0.01)
    assert result.height == (20 if target in ("webp", "gif", "avif") else 10)


def test_a_gifs_oblong_pixels(convert):
    file = bytearray(encoded(noise(10, 20), "GIF"))
    file[12] = 2 * 64 - 15
    assert Image.open(convert(bytes(file), "out.gif")).size == (40, 10)


@pytest.mark.parametrize("disposal", [1, 2])
def test_a_gif_that_turns_transparent_after_its_first_frame(convert, disposal):
    """The second frame is a dot, and the third another. Disposal 2 clears the place of a frame."""
    frames = [Image.new("P", (8, 8), index) for index in (0, 2, 2)]
    for place, frame in enumerate(frames):
        frame.putpalette([200, 0, 0, 0, 200, 0, 0, 0, 0])
        frame.putpixel((place, place), 1)
    file = b"".join(GifImagePlugin.getheader(frames[0])[0] + GifImagePlugin.getdata(frames[0]))
    for frame in frames[1:]:
        file += b"".join(GifImagePlugin.getdata(frame, transparency=2, disposal=disposal))
    result = Image.open(convert(file + b";", "out.png"))
    assert result.mode == ("RGBA" if disposal == 2 else "RGB")
    seen = [np.asarray(frame.convert("RGBA")) for frame in ImageSequence.Iterator(result)]
    assert [np.count_nonzero(frame[:, :, 3]) for frame in seen] == [64, 64, [64, 1][disposal - 1]]
    assert seen[1][0, 1].tolist() == [200, 0, 0, 255]
    assert seen[2][2, 2].tolist() == [0, 200, 0, 255]


def test_every_page_of_a_tiff_is_styled_and_has_a_resolution(convert):
    pages = [noise(8, 8), noise(4, 6, seed=1), noise(8, 8, seed=2)]
    thumbnail = noise(2, 2), {"subfiletype": 1}
    source = tiff((pages[0], {}), thumbnail, (pages[1], {}), (pages[2], {"resolution": (300, 300)}))
    result = Image.open(convert(source, "out.tif", model=INVERT, keep_metadata=True))
    for page, old, dpi in zip(ImageSequence.Iterator(result), pages, (72, 72, 300), strict=True):
        np.testing.assert_array_equal(page, ~old)
        assert page.tag_v2[Tag.XResolution] == page.tag_v2[Tag.YResolution] == dpi
        assert page.tag_v2[Tag.ResolutionUnit] == 2


@pytest.mark.parametrize(("target", "count", "note"), [("png", 1, "first"), ("tif", 2, "page 2")])
def test_an_odd_page_spoils_no_other(convert, caplog, target, count, note):
    odd = np.zeros((8, 8, 3), np.float32), {"photometric": "rgb"}
    result = convert(tiff((noise(8, 8), {}), odd, (noise(8, 8), {})), f"out.{target}")
    np.testing.assert_array_equal(pixels(result), noise(8, 8))
    assert Image.open(result).n_frames == count
    assert note in caplog.text


@pytest.mark.parametrize("below", [(255, 0, 0, 255), (255, 0, 0, 100), (0, 0, 0, 0)])
def test_an_apngs_frame_is_blended_over_the_last(convert, below):
    first, veil = flat(below), flat((0, 0, 255, 128))
    source = encoded(first, save_all=True, append_images=[veil], blend=[0, 1])
    result = Image.open(convert(source))
    result.seek(1)
    assert result.getpixel((5, 5)) == Image.alpha_composite(first, veil).getpixel((5, 5))


@pytest.mark.parametrize("through", ["avif", "webp", "gif"])
@pytest.mark.parametrize("plays", [0, 1, 3])
def test_the_number_of_plays_is_kept(convert, through, plays):
    options = {"append_images": [flat((9, 99, 9))], "duration": 100, "loop": plays}
    between = convert(encoded(flat((0, 0, 0)), save_all=True, **options), f"between.{through}")
    assert Image.open(convert(between)).info["loop"] == plays
    if through == "avif":
        file = between.read_bytes()
        assert file[file.index(b"elst") + 7] == (plays != 1)  # the flag that it repeats


@pytest.mark.parametrize("target", ["png", "jpg", "webp", "tif"])
@pytest.mark.parametrize("keep", [False, True])
def test_a_pngs_text_is_kept_on_request(convert, target, keep):
    text = PngImagePlugin.PngInfo()
    text.add_text("parameters", "a lake", zip=True)
    text.add_itxt("Title", "湖")
    result = convert(encoded(noise(8, 8), pnginfo=text), f"out.{target}", keep_metadata=keep)
    assert [word.encode() in result.read_bytes() for word in ("a lake", "湖")] == [keep] * 2
    if keep and target == "png":
        assert Image.open(result).text == {"parameters": "a lake", "Title": "湖"}
