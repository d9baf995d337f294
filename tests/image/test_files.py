"""Pictures come out as a viewer shows them. A model that returns its input makes that exact."""

import io

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, ImageSequence

import ortc
from ortc.image import tags

from support import data, each_file, package, python
from support.files import encoded, styler
from support.networks import INVERT, noise, pixels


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
@pytest.mark.parametrize("extension", ["gif", "png", "webp", "avif"])
def test_an_animation_keeps_its_frames_and_timing(tmp_path, source_kind, extension):
    first, *rest = (Image.new("RGB", (8, 8), (level,) * 3) for level in (0, 100, 200))
    options = {"append_images": rest, "duration": [50, 120, 300], "loop": 0, "lossless": True}
    first.save(tmp_path / "in", source_kind, save_all=True, **options)
    styler(INVERT).style_file(tmp_path / "in", tmp_path / f"out.{extension}", quality=100)
    result = Image.open(tmp_path / f"out.{extension}")
    assert result.info.get("loop") == (None if extension == "avif" else 0)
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


@pytest.mark.parametrize("shape", [(1, 1, 3), (700, 300, 3), (300, 500, 4), (3, 90_000, 3)])
@pytest.mark.parametrize("extension", ["png", "tif"])
def test_a_picture_written_in_stripes_is_exact(convert, shape, extension):
    picture = noise(*shape) | 1
    result = convert(encoded(picture, "TIFF"), f"out.{extension}")
    np.testing.assert_array_equal(Image.open(result), picture)


@pytest.mark.parametrize(
    ("name", "extra_tags"),
    [
        ("a.dng", {50706: 1}),
        ("dng.tif", {50706: 1}),
        ("a.NEF", {}),
        ("thumbnail.tif", {254: 1, 330: 8}),
    ],
)
def test_a_cameras_raw_file_is_refused(convert, tmp_path, name, extra_tags):
    found, order = tags.read_tags(io.BytesIO(thumbnail := encoded(noise(8, 8), "TIFF")))
    found |= {tag: tags.numbers(tags.LONG, order, value) for tag, value in extra_tags.items()}
    body = thumbnail[8:] + tags.pack_tags(found, order, len(thumbnail))
    (tmp_path / name).write_bytes(tags.header(order, len(thumbnail)) + body)
    with pytest.raises(ortc.InvalidArgument, match=f"{name}: it is a camera's RAW file"):
        convert(tmp_path / name)


@pytest.mark.parametrize("extension", ["png", "jpg", "webp", "avif", "tif", "bmp", "gif"])
def test_only_a_strangers_file_beside_the_input_gets_a_backup(convert, tmp_path, extension):
    source, target = (tmp_path / f"{stem}.{extension}" for stem in "ab")
    for photo in range(2):
        for path in source, target:
            Image.fromarray(noise(8, 8, seed=photo)).save(path)
        precious = target.read_bytes()
        for _ in range(2):
            convert(source, target.name, model=INVERT)
        assert target.with_stem(["b.backup", "b.backup2"][photo]).read_bytes() == precious
    assert len(list(tmp_path.iterdir())) == 4
