"""16-bit files, checked against OpenCV's and tifffile's decoders."""

import io

import numpy as np
import pytest
from PIL import Image

import ortc

from support import data, each_file, package, python
from support.files import encoded, styler
from support.networks import INVERT, noise, pixels

DEEP = np.random.default_rng(0).integers(0, 65536, (6, 10, 4), np.uint16)


@pytest.fixture
def tifffile():
    package("imagecodecs")
    package("tifffile")
    import tifffile

    return tifffile


def tiff(tifffile, samples, **options):
    file = io.BytesIO()
    planes = np.moveaxis(samples, 2, 0) if "planarconfig" in options else samples
    tifffile.imwrite(file, planes, **{"photometric": "rgb", **options})
    return file.getvalue()


@pytest.mark.parametrize("path", each_file("images/pngsuite/[bt]*16.png"))
def test_every_kind_of_png_keeps_its_16_bits(convert, path):
    package("cv2")
    package("imagecodecs")
    import cv2

    old, new = (
        np.atleast_3d(cv2.imread(str(file), cv2.IMREAD_UNCHANGED))
        for file in (path, convert(path, depth=16))
    )
    np.testing.assert_array_equal(new[:, :, : old.shape[2]], old)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">"},
        {"compression": "lzw", "predictor": True},
        {"tile": (16, 16)},
        {"bigtiff": True},
        {"planarconfig": "separate"},
        {"planarconfig": "separate", "compression": "zlib"},
        {"extrasamples": ["unassalpha"]},
    ],
    ids=str,
)
def test_every_kind_of_tiff_keeps_its_16_bits(convert, tifffile, options):
    samples = DEEP[:, :, : 3 + ("extrasamples" in options)]
    source = tiff(tifffile, samples, **options)
    result = tifffile.imread(convert(source, "out.tif", model=INVERT, depth=16))
    np.testing.assert_array_equal(result, np.dstack([~samples[:, :, :3], samples[:, :, 3:]]))
    assert abs(pixels(convert(source)) - samples[:, :, :3] / 257).max() <= 1


@pytest.mark.parametrize("grey", [False, True])
def test_a_tiff_is_turned_upright_once(convert, tifffile, grey):
    samples = DEEP[:, :, 0] if grey else DEEP[:, :, :3]
    options = {"photometric": "minisblack" if grey else "rgb", "extratags": [(274, "H", 1, 6)]}
    result = convert(tiff(tifffile, samples, **options), "out.tif", depth=16, keep_metadata=True)
    np.testing.assert_array_equal(tifffile.imread(result), np.rot90(samples, -1))


def test_16_bits_stay_in_their_own_colour_space(convert, tifffile):
    profile = Image.open(data("images/icc/rgb-to-gbr-test.jpg")).info["icc_profile"]
    result = convert(tiff(tifffile, DEEP[:, :, :3], iccprofile=profile), "out.tif", depth=16)
    assert Image.open(result).info["icc_profile"] == profile
    np.testing.assert_array_equal(tifffile.imread(result), DEEP[:, :, :3])


def test_8_bits_are_widened(convert, tifffile):
    result = tifffile.imread(convert(encoded(noise(6, 10)), "out.tif", depth=16))
    np.testing.assert_array_equal(result, noise(6, 10) * np.uint16(257))


def test_a_tiff_past_4_gigabytes_is_a_bigtiff(convert, tifffile, monkeypatch):
    monkeypatch.setattr("ortc.image.tiff._BIG_FROM_BYTES", 0)
    with tifffile.TiffFile(convert(encoded(noise(300, 400)), "out.tif")) as result:
        assert result.is_bigtiff
        np.testing.assert_array_equal(result.asarray(), noise(300, 400))


def test_an_array_keeps_its_type():
    np.testing.assert_array_equal(styler(INVERT)(DEEP[:, :, :3]), ~DEEP[:, :, :3])


def test_a_format_of_8_bits_is_refused(convert):
    with pytest.raises(ortc.InvalidArgument, match="JPEG cannot hold `depth=16`"):
        convert(encoded(noise(6, 10)), "out.jpg", depth=16)


def test_only_reading_colour_needs_the_extra(tmp_path):
    Image.fromarray(DEEP[:, :, 0]).save(tmp_path / "grey.png")
    Image.fromarray(noise(6, 10)).save(tmp_path / "colour.png")
    code = """
        import sys
        sys.modules["imagecodecs"] = None
        from ortc.cli.style import main
        for words in "grey.png a.png", "colour.png b.png", "b.png c.png":
            print(main(["demo", *words.split(), "--depth", "16"]))
    """
    done = python(code, cwd=tmp_path)
    assert done.stdout.split() == ["0", "0", "1"]
    assert "b.png: 16-bit colour needs ortc's `depth16` extra" in done.stderr
