"""The nested boxes that MP4, MOV, AVIF and HEIC files are made of."""

import io
import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

Crop = tuple[int, int, int, int]  # left, top, width, height


class Box(NamedTuple):
    """A box of a file, with the place of its content."""

    file: IO[bytes]
    kind: bytes
    start: int
    end: int

    def read(self) -> bytes:
        """Its content."""
        self.file.seek(self.start)
        return self.file.read(self.end - self.start)

    def children(self, skip: int = 0) -> Iterator["Box"]:
        """The boxes after its first `skip` bytes. The last may claim more room than there is."""
        at = self.start + skip
        while at + 8 <= self.end:
            self.file.seek(at)
            head = self.file.read(16)
            size, start = int.from_bytes(head[:4]), at + 8
            if size == 1:
                size, start = int.from_bytes(head[8:]), at + 16
            if at + size < start:
                return
            at += size
            yield Box(self.file, head[4:8], start, at)

    def find(self, path: bytes) -> Iterator["Box"]:
        """The boxes below it on a path such as b"moov/trak"."""
        kind, _, rest = path.partition(b"/")
        for box in self.children(_FIELD_BYTES.get(self.kind, 0)):
            if box.kind == kind:
                yield from box.find(rest) if rest else [box]


_FIELD_BYTES = {b"meta": 4}  # between a box's header and its children


def whole(file: IO[bytes]) -> Box:
    """The file, as the box around all others."""
    return Box(file, b"", 0, file.seek(0, io.SEEK_END))


def clean_aperture(box: Box, size: tuple[int, int]) -> Crop | None:
    """The part of a picture that a `clap` box shows. None if that is no part of it."""
    numbers = struct.unpack(">8l", box.read()[:32].ljust(32, b"\0"))
    if not all(numbers[1::2]):
        return None
    width, height, right, down = (numbers[n] / numbers[n + 1] for n in (0, 2, 4, 6))
    left, top = (size[0] - width) / 2 + right, (size[1] - height) / 2 + down
    return within((int(left), int(top), round(width), round(height)), size)


def within(crop: Crop, size: tuple[int, int]) -> Crop | None:
    """The crop, if it lies in a picture of this size. Viewers ignore one that does not."""
    left, top, width, height = crop
    fits = 0 <= left < left + width <= size[0] and 0 <= top < top + height <= size[1]
    return crop if fits else None
