"""Pictures come out as a viewer shows them. A model that returns its input makes that exact."""

import io

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, ImageSequence

import ortc
from ortc.style import Styler

from support import data, each_file, package, python
from support.networks import INVERT, SAME, noise, pixels


@pytest.fixture
def convert(tmp_path):
    styler = Styler(SAME, size=None)

    def convert(source, name="out.png", **options):
        if isinstance(source, bytes):
            (tmp_path / "in").write_bytes(source)
            source = tmp_path / "in"
        styler.style_file(source, tmp_path / name, **options)
        return tmp_path / name

    return convert


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("path", each_file("images/pngsuite/[!x]*.png"))
def test_pngsuite_agrees_with_another_decoder(convert, path):
    package("cv2")
    import cv2

    theirs = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    theirs = np.atleast_3d(theirs / (257 if theirs.dtype == np.uint16 else 1))
    ours = pixels(convert(path), "RGBA")
    assert abs(ours[..., :3] - theirs[..., 2::-1]).max() <= 1
    if theirs.shape[2] == 4:
        assert abs(ours[..., 3] - theirs[..., 3]).max() <= 1


@pytest.mark.parametrize("name", ["tbbn0g04", "tbwn0g16", "tbbn2c16", "tbrn2c08"])
def test_a_transparent_key_at_any_depth(convert, name):
    alpha, palette_twin = (
        pixels(convert(data(f"images/pngsuite/{n}.png")), "RGBA")[..., 3]
        for n in (name, "tbbn3p08")
    )
    assert (alpha != palette_twin).mean() < 0.02


@pytest.mark.parametrize("path", [*each_file("images/[efi]*/*"), *each_file("images/photos/*")])
def test_every_real_picture_is_read(convert, path):
    with Image.open(path) as image:
        assert Image.open(convert(path, "out.bmp")).size == ImageOps.exif_transpose(image).size


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(convert, kind, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    source = encoded(noise(6, 10), kind, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(source)))
    assert upright.size == ((6, 10) if orientation > 4 else (10, 6))
    result = Image.open(convert(source))
    np.testing.assert_array_equal(result, upright)
    assert 274 not in result.getexif()


@pytest.mark.parametrize("name", ["icc/rgb-to-gbr-test.jpg", "formats/flower2.jpg"])
def test_a_profile_is_converted_to_srgb(convert, name):
    image = Image.open(data(f"images/{name}"))
    profile = io.BytesIO(image.info["icc_profile"])
    expected = ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"))
    result = convert(data(f"images/{name}"))
    assert abs(pixels(result) - expected).max() <= 1
    assert "icc_profile" not in Image.open(result).info


def test_cmyk_looks_like_its_rgb_twin(convert):
    cmyk, rgb = (
        pixels(convert(data(f"images/formats/pil_sample_{n}.jpg"))) for n in ("cmyk", "rgb")
    )
    assert abs(cmyk - rgb).mean() < 12


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_16_bits_are_scaled(convert, kind):
    source = encoded(np.uint16([[0, 257, 32896, 65535]]), kind)
    assert pixels(convert(source), "L").tolist() == [[0, 1, 128, 255]]


@pytest.mark.parametrize("extension", ["png", "WEBP", "Tif", "avif", "gif", "jpg", "bmp"])
def test_transparency_is_kept_or_laid_on_white(convert, extension):
    picture = np.full((32, 32, 4), (200, 0, 0, 255), np.uint8)
    picture[:16, :, 3] = 0
    result = pixels(convert(encoded(picture), f"out.{extension}"), "RGBA")
    assert abs(result[-1, 0] - (200, 0, 0, 255)).max() <= 3
    if extension in ("jpg", "bmp"):
        assert result[0, 0].min() >= 253
    else:
        assert result[0, 0, 3] == 0


@pytest.mark.parametrize("source_kind", ["GIF", "PNG", "WEBP"])
@pytest.mark.parametrize("extension", ["gif", "png", "webp"])
def test_an_animation_keeps_its_frames_and_timing(tmp_path, source_kind, extension):
    first, *rest = (Image.new("RGB", (8, 8), (level,) * 3) for level in (0, 100, 200))
    options = {"append_images": rest, "duration": [50, 120, 300], "loop": 0, "lossless": True}
    first.save(tmp_path / "in", source_kind, save_all=True, **options)
    Styler(INVERT).style_file(tmp_path / "in", tmp_path / f"out.{extension}", quality=100)
    result = Image.open(tmp_path / f"out.{extension}")
    assert result.info["loop"] == 0
    frames = [
        (f.convert("L").getpixel((0, 0)), f.info["duration"])
        for f in ImageSequence.Iterator(result)
    ]
    assert frames == [(255, 50), (155, 120), (55, 300)]


@pytest.mark.parametrize("name", ["iss634.apng", "iss634.gif"])
def test_a_real_animation(convert, name):
    source, result = (
        Image.open(data(f"images/formats/{name}")),
        Image.open(convert(data(f"images/formats/{name}"))),
    )
    assert result.n_frames == source.n_frames > 30
    for image in source, result:
        image.seek(20)
    np.testing.assert_array_equal(result.convert("RGBA"), source.convert("RGBA"))


def test_a_still_format_gets_the_first_frame_and_a_note(convert, caplog):
    convert(data("images/formats/iss634.gif"), "out.jpg")
    assert "the first is used" in caplog.text


def test_a_phones_mpo_is_one_picture(convert, caplog):
    assert not Image.open(convert(data("images/icc/frame_size.mpo"))).is_animated
    assert not caplog.messages


def test_quality(convert):
    source = encoded(noise(64, 64))
    low, high = (convert(source, f"{q}.jpg", quality=q).stat().st_size for q in (20, 95))
    assert low < high / 3


def test_heic_through_the_extra(convert):
    package("pillow_heif")
    heic = convert(encoded(np.full((64, 64, 3), 99, np.uint8)), "out.heic")
    assert abs(pixels(convert(heic)) - 99).max() <= 2


def test_heic_without_the_extra_names_it():
    code = """
        import sys
        sys.modules["pillow_heif"] = None
        from ortc.image.read import read_picture
        read_picture(b"\\0\\0\\0\\x18ftypheic\\0\\0\\0\\0mif1heic", "photo")
    """
    assert "`heic` extra" in python(code, status=1).stderr


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF"])
def test_a_cut_off_picture_is_an_error(convert, kind):
    whole = encoded(noise(64, 64), kind)
    with pytest.raises(ortc.InvalidArgument, match=f"damaged or cut-off {kind}"):
        convert(whole[: len(whole) // 2])
