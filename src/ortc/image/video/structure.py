"""What is read from a video's container without FFmpeg.

FFmpeg takes an early end for the end and skips what it cannot parse, so it would give a shorter
clip without a word. And PyAV 18 doesn't pass on a container's crop.
"""

import io
from typing import IO

from .. import boxes, formats
from ..boxes import Crop
from ..formats import Format
from . import matroska

_BOXES_WITH_MEDIA = b"mdat", b"moov", b"moof"
_SAMPLE_ENTRY_BYTES = 78  # of a video's description, before its boxes


def is_whole(file: IO[bytes], form: Format, start: float, end: float) -> bool:
    """Whether its parts fit together. Those outside `start` to `end` seconds may go unchecked."""
    if form.demuxer == "matroska":
        return matroska.is_whole(file, start, end)
    if form.demuxer == "mov":
        return _are_boxes_whole(boxes.whole(file))
    return form is not formats.AVI or _are_chunks_whole(file)


def crop(file: IO[bytes], form: Format, video_number: int, size: tuple[int, int]) -> Crop | None:
    """The part that is shown of the file's nth video track, whose frames have this size."""
    if form.demuxer == "matroska":
        return matroska.crop(file, video_number, size)
    if form.demuxer != "mov":
        return None
    videos = [
        media
        for media in boxes.whole(file).find(b"moov/trak/mdia")
        if any(handler.read()[8:12] == b"vide" for handler in media.find(b"hdlr"))
    ]
    apertures = (
        box
        for media in videos[video_number:][:1]
        for descriptions in media.find(b"minf/stbl/stsd")
        for description in descriptions.children(8)
        for box in description.children(_SAMPLE_ENTRY_BYTES)
        if box.kind == b"clap"
    )
    return next((boxes.clean_aperture(box, size) for box in apertures), None)


def _are_boxes_whole(whole: boxes.Box) -> bool:
    """Phones append data of their own, which is no box."""
    found = list(whole.children())
    if any(box.end > whole.end and box.kind in _BOXES_WITH_MEDIA for box in found):
        return False
    kinds = [box.kind for box in found]
    # Each fragment's index is followed by its frames, and nothing else tells that one is missing.
    return b"moof" not in kinds or (kinds[-1] != b"moof" and found[-1].end == whole.end)


def _are_chunks_whole(file: IO[bytes]) -> bool:
    """An AVI's frames have no times, so after a lost one all the rest would come early."""
    at, end, length = 0, 0, file.seek(0, io.SEEK_END)
    while at + 8 <= length:
        file.seek(at)
        head = file.read(12)
        kind, size = head[:4], int.from_bytes(head[4:8], "little")
        if kind == b"RIFF":
            end = length if size == 2**32 - 1 else at + 8 + size  # open, if it came from a pipe
        elif at >= end:
            break
        elif not kind.replace(b" ", b"").isalnum():
            return False
        has_frames = kind == b"RIFF" or (kind == b"LIST" and head[8:] in (b"movi", b"rec "))
        at += 12 if has_frames else 8 + size + size % 2
    return max(end, at - 1) <= length
