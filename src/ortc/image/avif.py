"""What Pillow neither reads nor writes of an AVIF: its colours, its shape and its plays."""

import struct
from collections.abc import Iterator
from typing import IO

from PIL import Image

from .boxes import Box, clean_aperture, whole
from .cicp import ColorSpace

_REPEATS = 1  # a flag of the edit list
# Where the duration is in the header of a movie and of a track, in their versions 0 and 1.
_DURATION_AT = {b"mvhd": (slice(16, 20), slice(24, 32)), b"tkhd": (slice(20, 24), slice(28, 36))}


def note_properties(image: Image.Image, file: IO[bytes]) -> None:
    """Add "color_space", "crop" and "aspect" to the info of an AVIF or a HEIC."""
    for box in _properties(whole(file)):
        if box.kind == b"colr" and (data := box.read()).startswith(b"nclx"):
            if not image.info.get("icc_profile"):
                codes = int.from_bytes(data[4:6]), int.from_bytes(data[6:8])
                image.info["color_space"] = ColorSpace(*codes)
        elif box.kind == b"clap" and image.format == "AVIF":  # HEIC's decoder crops by itself
            image.info["crop"] = clean_aperture(box, image.size)
        elif box.kind == b"pasp":
            pixel_width, pixel_height = struct.unpack(">2L", box.read())
            image.info["aspect"] = pixel_height, pixel_width


def _properties(file: Box) -> Iterator[Box]:
    """Those of the main picture. A gain map or a thumbnail has its own."""
    main = next((int.from_bytes(box.read()[4:]) for box in file.find(b"meta/pitm")), None)
    properties = [box for each in file.find(b"meta/iprp/ipco") for box in each.children()]
    for table in file.find(b"meta/iprp/ipma"):
        data, at = table.read(), 8
        item_bytes, index_bytes = 4 if data[0] else 2, 2 if data[3] & 1 else 1
        while at + item_bytes < len(data):
            item, start = int.from_bytes(data[at : at + item_bytes]), at + item_bytes + 1
            at = start + data[start - 1] * index_bytes
            for place in range(start, at, index_bytes) if item == main else ():
                number = int.from_bytes(data[place : place + index_bytes])
                number &= (1 << 8 * index_bytes - 1) - 1  # the top bit says that it is essential
                yield from properties[number - 1 : number]


def read_plays(file: IO[bytes]) -> int:
    """0 is for ever. The edit list holds one play, and the track lasts for all."""
    for track in whole(file).find(b"moov/trak"):
        for edits, header in zip(track.find(b"edts/elst"), track.find(b"tkhd"), strict=False):
            if not edits.read()[3] & _REPEATS:
                return 1
            data = header.read()
            total, once = data[_DURATION_AT[b"tkhd"][data[0]]], _one_play(edits)
            return -(-int.from_bytes(total) // once) if once and total.strip(b"\xff") else 0
    return 0


def set_plays(file: IO[bytes], plays: int) -> None:
    """Limit the plays of an animation that Pillow has written to play for ever."""
    lists = list(whole(file).find(b"moov/trak/edts/elst"))
    if not (plays and lists):
        return
    for edits in lists:
        file.seek(edits.start + 3)
        file.write(bytes([_REPEATS if plays > 1 else 0]))
    total = _one_play(lists[0]) * plays
    for header in [*whole(file).find(b"moov/mvhd"), *whole(file).find(b"moov/trak/tkhd")]:
        place = _DURATION_AT[header.kind][header.read()[0]]
        file.seek(header.start + place.start)
        file.write(total.to_bytes(place.stop - place.start))


def _one_play(edits: Box) -> int:
    data = edits.read()
    return int.from_bytes(data[8 : 16 if data[0] else 12])
