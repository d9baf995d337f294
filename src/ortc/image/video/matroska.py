"""What PyAV doesn't tell of an MKV or WebM file: whether it is whole, and how it is cropped."""

import io
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from ..boxes import Crop, within

HEADER, SEGMENT, TRACKS, TRACK, NUMBER, VIDEO = 0x1A45DFA3, 0x18538067, 0x1654AE6B, 0xAE, 0xD7, 0xE0
CLUSTER, TIME, _BLOCK_GROUP, _BLOCKS, _CHECKSUM = 0x1F43B675, 0xE7, 0xA0, (0xA1, 0xA3), 0xBF
_CROPS = 0x54CC, 0x54BB, 0x54DD, 0x54AA  # left, top, right, bottom
_INFO, _NANOSECONDS_A_TICK = 0x1549A966, 0x2AD7B1
# Besides blocks: those named above, the seek head, cues, chapters, tags, attachments and padding.
_OTHERS = {HEADER, SEGMENT, _INFO, TRACKS, CLUSTER, TIME, _BLOCK_GROUP, _CHECKSUM, 0xA7, 0xAB}
_OTHERS |= {0x114D9B74, 0x1C53BB6B, 0x1043A770, 0x1254C367, 0x1941A469, 0xEC, 0x5854}


class _Element(NamedTuple):
    file: IO[bytes]
    kind: int  # 0 if there is no element at this place
    start: int
    end: int

    def read(self, most: int = 8) -> bytes:
        self.file.seek(self.start)
        return self.file.read(min(most, self.end - self.start))

    def children(self) -> Iterator["_Element"]:
        """A live recording leaves lengths open. What is in such an element comes after it here."""
        at = self.start
        while at < self.end:
            self.file.seek(at)
            head = self.file.read(12).ljust(12, b"\0")
            name = head[: 9 - head[0].bit_length()]  # leading zero bits tell each field's length
            size = head[len(name) :][: 9 - head[len(name)].bit_length()]
            if len(name) > 4 or len(size) > 8:
                yield _Element(self.file, 0, at, at)
                return
            all_ones, start = (1 << 7 * len(size)) - 1, at + len(name) + len(size)
            length, kind = int.from_bytes(size) & all_ones, int.from_bytes(name)
            if length == all_ones and kind in (SEGMENT, CLUSTER):
                length = self.end - start if kind == SEGMENT else 0
            at = start + length
            yield _Element(self.file, kind, start, at)

    def find(self, *kinds: int) -> Iterator["_Element"]:
        for child in self.children():
            if child.kind == kinds[0]:
                yield from child.find(*kinds[1:]) if kinds[1:] else [child]
                if child.kind in (SEGMENT, TRACKS, _INFO):  # there is one of each
                    return

    def number(self, *kinds: int) -> int:
        return next((int.from_bytes(found.read()) for found in self.find(*kinds)), 0)


def _whole(file: IO[bytes]) -> _Element:
    return _Element(file, 0, 0, file.seek(0, io.SEEK_END))


def crop(file: IO[bytes], video_number: int, size: tuple[int, int]) -> Crop | None:
    """The part that is shown of the file's nth video track."""
    for video in list(_whole(file).find(SEGMENT, TRACKS, TRACK, VIDEO))[video_number:][:1]:
        left, top, right, bottom = map(video.number, _CROPS)
        return within((left, top, size[0] - left - right, size[1] - top - bottom), size)
    return None


def is_whole(file: IO[bytes], start: float, end: float) -> bool:
    """Whether its elements fit together, and match their checksums, from `start` to `end` s."""
    whole = _whole(file)
    segment = next(whole.find(SEGMENT), None)
    if not segment:
        return False
    tracks = {track.number(NUMBER) for track in segment.find(TRACKS, TRACK)}
    tick = (segment.number(_INFO, _NANOSECONDS_A_TICK) or 10**6) / 1e9

    def is_intact(element: _Element, parent: _Element) -> bool:
        if element.end > min(parent.end, whole.end):
            return False
        if element.kind in _BLOCKS:  # its first byte is 128 plus the number of its track
            first = element.read(1)
            return int.from_bytes(first) - 128 in tracks or max(tracks, default=0) > 126
        if parent.kind == _BLOCK_GROUP:
            return element.kind != 0
        if element.kind == _CHECKSUM and parent.kind == CLUSTER:
            rest = _Element(file, 0, element.end, parent.end).read(parent.end)
            return zlib.crc32(rest).to_bytes(4, "little") == element.read()
        if element.kind in (CLUSTER, _BLOCK_GROUP):
            return all(is_intact(child, element) for child in element.children())
        return element.kind in _OTHERS

    is_reached = start <= 0
    for element in segment.children():
        if element.kind in (CLUSTER, TIME):
            is_time = element.kind == TIME  # of a cluster whose length is open
            ticks = int.from_bytes(element.read()) if is_time else element.number(TIME)
            if ticks * tick > end:
                return True
            is_reached |= ticks * tick >= start
        if is_reached and not is_intact(element, segment):
            return False
    return True
