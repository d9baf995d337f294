"""A TIFF's pages, each as a file that Pillow reads rightly."""

import io
from typing import IO, Any

from PIL import Image
from PIL.ExifTags import Base as Tag

from ..errors import InvalidArgument
from . import tags
from .formats import RAW_REFUSAL
from .tags import Directory

_SENSOR_DATA, _WHITE_IS_ZERO, _BLACK_IS_ZERO = (32803, 34892), 0, 1  # photometric interpretations
_THUMBNAIL, _MASK = 1, 4  # flags of a page's type


class Pages:
    """All but thumbnails and masks. Raises InvalidArgument for a camera's RAW file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._reader = file, tags.DirectoryReader(tags.reading(file))
        self._length = file.seek(0, io.SEEK_END)
        self._copy: io.BytesIO | None = None
        self._starts = list(self._reader.starts())
        if not self._starts:
            raise ValueError("it has no page")
        self._first = self._starts[0]
        if self._is_raw(self._reader.directory(self._first)):
            raise InvalidArgument(RAW_REFUSAL)
        self._starts = list(filter(self._is_page, self._starts)) or [self._first]

    def __len__(self) -> int:
        return len(self._starts)

    def open(self, index: int) -> tuple[Image.Image, IO[bytes]]:
        """A page, not yet loaded, and a file that begins with it until the next is opened."""
        file, page = self._file, self._reader.directory(self._starts[index])
        # Pillow turns these over only if they have at most 8 bits a pixel.
        is_negative = self._numbers(page, Tag.PhotometricInterpretation) == [_WHITE_IS_ZERO]
        is_negative &= sum(self._numbers(page, Tag.BitsPerSample)) > 8
        if is_negative:
            positive = tags.numbers(tags.SHORT, self._reader.order, _BLACK_IS_ZERO)
            page[Tag.PhotometricInterpretation] = positive
        if is_negative or self._starts[index] != self._first:
            file = self._beginning_with(page)
        image = Image.open(file, formats=["TIFF"])
        image.info["is_negative"] = is_negative
        _mend_16_bit_planes(image)
        return image, file

    def _beginning_with(self, page: Directory) -> IO[bytes]:
        if not self._copy:
            self._file.seek(0)
            self._copy = io.BytesIO(self._file.read())
        order, big, start = self._reader.order, self._reader.big, self._length + self._length % 2
        self._copy.seek(start)
        self._copy.write(tags.pack_tags(page, order, start, big))
        self._copy.seek(0)
        self._copy.write(tags.header(order, start, big))
        return self._copy

    def _numbers(self, page: Directory, tag: int) -> list[int]:
        return self._reader.numbers(page.get(tag))

    def _is_page(self, start: int) -> bool:
        kind = self._numbers(self._reader.directory(start), Tag.NewSubfileType)
        return not sum(kind) & (_THUMBNAIL | _MASK)

    def _is_raw(self, page: Directory) -> bool:
        """A DNG, a sensor's values, or a thumbnail with the real picture in a directory below."""
        return (
            Tag.DNGVersion in page
            or sum(self._numbers(page, Tag.PhotometricInterpretation)) in _SENSOR_DATA
            or (Tag.SubIFDs in page and self._numbers(page, Tag.NewSubfileType) == [_THUMBNAIL])
        )


def _mend_16_bit_planes(tiff: Any) -> None:
    """Pillow would read an uncompressed TIFF's 16-bit colour planes as 8-bit ones."""
    if 16 in tiff.tag_v2.get(Tag.BitsPerSample, ()) and tiff.mode in ("RGB", "RGBA"):
        order = "L" if tiff.tag_v2.prefix == b"II" else "B"
        for index, tile in enumerate(tiff.tile):
            if len(band := tile.args[0]) == 1:
                tiff.tile[index] = tile._replace(args=(f"{band};16{order}", *tile.args[1:]))
