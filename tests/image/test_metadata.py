import base64
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps, PngImagePlugin
from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Tag

from ortc.image import tags

from support import data, each_file
from support.files import encoded
from support.networks import noise, pixels

KINDS = {"jpg": "JPEG", "png": "PNG", "webp": "WEBP", "avif": "AVIF", "tif": "TIFF"}
XMP = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF><rdf:Description xmp:Rating="4"
 tiff:Orientation="6"><exif:PixelXDimension>10</exif:PixelXDimension><dc:title>Lake</dc:title>
 <xmp:Thumbnails><rdf:Alt>AAAA</rdf:Alt></xmp:Thumbnails></rdf:Description></rdf:RDF></x:xmpmeta>"""


def camera_exif():
    exif = Image.Exif()
    exif.update({Tag.Copyright: "© Example".encode(), Tag.Orientation: 6, Tag.Model: "Box"})
    exif[IFD.Exif] = {Tag.DateTimeOriginal: "2001:02:03 04:05:06", Tag.ExifImageWidth: 10}
    exif[IFD.GPSInfo] = {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (1.0, 2.0, 3.0)}
    return exif


def photo(kind="JPEG"):
    exif, text = camera_exif(), PngImagePlugin.PngInfo()
    exif.update({Tag.XResolution: 300, Tag.YResolution: 150, Tag.ResolutionUnit: 2})
    text.add_itxt("XML:com.adobe.xmp", XMP.decode())
    if kind == "TIFF":
        exif[Tag.XMLPacket] = XMP
    return encoded(noise(6, 10), kind, exif=exif.tobytes(), xmp=XMP, pnginfo=text, dpi=(300, 150))


@pytest.mark.parametrize(
    ("source", "target"), [*(("jpg", kind) for kind in KINDS), *((kind, "jpg") for kind in KINDS)]
)
def test_metadata_is_kept_without_what_is_stale(convert, source, target):
    result = Image.open(convert(photo(KINDS[source]), f"out.{target}", keep_metadata=True))
    exif = result.getexif()
    assert result.size == (6, 10)
    assert exif[Tag.Copyright].endswith(" Example")
    assert exif.get_ifd(IFD.Exif) == {Tag.DateTimeOriginal: "2001:02:03 04:05:06"}
    assert exif.get_ifd(IFD.GPSInfo)[GPS.GPSLatitude] == (1, 2, 3)
    assert Tag.Orientation not in exif
    dpi = result.info.get("dpi") or (exif[Tag.XResolution], exif[Tag.YResolution])
    assert tuple(map(float, dpi)) == pytest.approx((150, 300), abs=0.1)
    xmp = result.info["xmp"]
    assert b'xmp:Rating="4"' in xmp
    assert b"<dc:title>Lake</dc:title>" in xmp
    assert not any(word in xmp for word in (b"Orientation", b"Dimension", b"AAAA"))


@pytest.mark.parametrize("target", ["jpg", "png", "webp", "tif"])
def test_text_keeps_its_bytes(convert, target):
    assert (
        "© Example".encode() in convert(photo(), f"out.{target}", keep_metadata=True).read_bytes()
    )


@pytest.mark.parametrize("target", KINDS)
def test_by_default_nothing_private_is_passed_on(convert, target):
    result = convert(photo(), f"out.{target}").read_bytes()
    assert not any(word in result for word in (b"Example", b"2001:", b"Lake"))


@pytest.mark.parametrize("path", each_file("images/formats/flower*"))
@pytest.mark.parametrize("target", ["jpg", "tif"])
def test_a_real_cameras_exif(convert, path, target):
    old, new = Image.open(path), Image.open(convert(path, f"out.{target}", keep_metadata=True))
    stale = Tag.ExifImageWidth, Tag.ExifImageHeight, IFD.Interop
    before, after = (
        {tag: value for tag, value in image.getexif().get_ifd(IFD.Exif).items() if tag not in stale}
        for image in (old, new)
    )
    assert before == after
    assert new.getexif().get(Tag.Make) == old.getexif().get(Tag.Make)
    assert b"\xff\xd8\xff" not in new.info.get("exif", b"")  # a thumbnail


@pytest.mark.parametrize("target", KINDS)
def test_a_wide_gamut_profile_is_kept_with_its_colours(convert, target):
    profile = Image.open(data("images/icc/rgb-to-gbr-test.jpg")).info["icc_profile"]
    source = encoded(np.full((16, 16, 3), (250, 120, 5), np.uint8), icc_profile=profile)
    result = convert(source, f"out.{target}", keep_metadata=True)
    assert Image.open(result).info["icc_profile"] == profile
    assert abs(pixels(result) - (250, 120, 5)).max() <= 3


def test_a_format_without_metadata_gets_srgb_and_a_note(convert, caplog):
    profile = Image.open(data("images/icc/rgb-to-gbr-test.jpg")).info["icc_profile"]
    source = encoded(noise(8, 8), icc_profile=profile, exif=camera_exif())
    kept, plain = convert(source, "kept.bmp", keep_metadata=True), convert(source)
    np.testing.assert_array_equal(pixels(kept), pixels(plain))
    assert "BMP holds no EXIF" in caplog.text


def test_exif_that_imagemagick_stored_as_text(convert):
    block, text = camera_exif().tobytes(), PngImagePlugin.PngInfo()
    text.add_text("Raw profile type exif", f"\nexif\n{len(block)}\n{block.hex()}\n")
    source = encoded(noise(6, 10), pnginfo=text)
    result = Image.open(convert(source, keep_metadata=True))
    assert result.getexif()[Tag.Model] == "Box"
    np.testing.assert_array_equal(result, ImageOps.exif_transpose(Image.open(io.BytesIO(source))))


@pytest.mark.parametrize("tag", [Tag.MakerNote, Tag.UserComment])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("spelling", [bytes, base64.b64encode, base64.b16encode])
def test_no_preview_goes_along_in_exif(convert, caplog, tag, kind, spelling):
    exif, preview = camera_exif(), encoded(noise(8, 8), kind)
    hidden = spelling(preview if spelling is not base64.b16encode else encoded(noise(8, 8), "JPEG"))
    exif[IFD.Exif] = {tag: b"Maker\0" + hidden, Tag.DateTimeOriginal: "2001"}
    result = convert(encoded(noise(8, 8), exif=exif), "out.jpg", keep_metadata=True)
    assert Image.open(result).getexif().get_ifd(IFD.Exif) == {Tag.DateTimeOriginal: "2001"}
    assert "may hold a preview" in caplog.text


@pytest.mark.parametrize(
    ("note", "is_kept"), [(b"lens", True), (noise(60, 80).tobytes(), False)], ids=["short", "long"]
)
def test_a_maker_note_with_room_for_raw_pixels_is_left_out(convert, note, is_kept):
    exif = camera_exif()
    exif[IFD.Exif] = {Tag.MakerNote: note}
    result = convert(encoded(noise(8, 8), exif=exif), keep_metadata=True)
    assert (note in result.read_bytes()) == is_kept


def test_xmp_is_matched_by_namespace_and_holds_no_preview(convert):
    preview = base64.b64encode(encoded(noise(8, 8), "JPEG")).decode()
    xmp = f"""<x:xmpmeta xmlns:x="adobe:ns:meta/" xmlns:t="http://ns.adobe.com/tiff/1.0/">
      <rdf:Description t:Orientation="stale" t:Make="kept 1" own:Small="{preview}">
        <Directory xmlns="http://ns.google.com/photos/1.0/container/">stale</Directory>
        <tiff:Orientation xmlns:tiff="urn:another">kept 2</tiff:Orientation>
        <own:Large><![CDATA[{preview}]]></own:Large>
      </rdf:Description></x:xmpmeta>\0"""
    source = encoded(noise(8, 8), "JPEG", xmp=xmp.encode())
    kept = Image.open(convert(source, keep_metadata=True)).info["xmp"].decode()
    assert [word in kept for word in ("kept 1", "kept 2", "stale", "/9j/")] == [1, 1, 0, 0]


def test_extended_xmp_is_named(convert, caplog):
    source = encoded(noise(8, 8), "JPEG", xmp=b'<rdf:Description xmpNote:HasExtendedXMP="1"/>')
    assert b"Extended" not in convert(source, keep_metadata=True).read_bytes()
    assert "extended XMP is left out" in caplog.text


@settings(max_examples=60)
@given(st.dictionaries(st.integers(8, 150), st.integers(0, 255), max_size=6), st.booleans())
def test_whatever_is_read_of_damaged_tags_can_be_written_and_read_again(damage, big):
    block = bytearray(camera_exif().tobytes()[6:])
    for position, byte in damage.items():
        block[position] = byte
    found, order = tags.read_tags(io.BytesIO(block))
    again = tags.header(order, 16, big).ljust(16, b"\0") + tags.pack_tags(found, order, 16, big)
    assert tags.read_tags(io.BytesIO(again)) == (found, order)
