"""Writing a video, with all that its source holds besides the frames."""

from __future__ import annotations

import itertools
import logging
import os
import re
import statistics
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from typing import IO

import av
from av.container import OutputContainer

from ...errors import InvalidArgument
from ..formats import MKV, MOV, MP4, WEBM, Encoding, Format
from ..frames import Clip, Frame
from .encoder import VideoTrack, find_encoder
from .packets import fraction
from .source import ANY_LABELS, VideoSource
from .tracks import add_tracks, takes

log = logging.getLogger("ortc.image")

_MUXERS = {MP4: "mp4", MOV: "mov", WEBM: "webm", MKV: "matroska"}
_FRAMES_FOR_A_RATE = 5
_SHORTEST_CHAPTER = 0.05  # seconds


def check_codec(name: str, form: Format) -> None:
    """Raise InvalidArgument unless this is an encoder whose video the format can hold."""
    codec = find_encoder(name)

    def add(trial: OutputContainer) -> None:
        trial.add_mux_stream(codec.canonical_name, width=64, height=64)

    # Matroska's header needs what only a running encoder gives.
    if not takes(_MUXERS[form], add, with_header=form.demuxer == "mov"):
        others = " or ".join(f".{each.name.lower()}" for each in (MKV, MOV) if each is not form)
        raise InvalidArgument(f"{form.name} cannot hold {name} video: try {others}")


def write_video(file: IO[bytes], clip: Clip, encoding: Encoding) -> None:
    """Encode the clip's frames, which have one shape."""
    source = clip.video if isinstance(clip.video, VideoSource) else None
    start = list(itertools.islice(clip.frames, 1 if source else _FRAMES_FOR_A_RATE))
    first, rate = start[0], source.rate if source else _usual_rate(start)
    with _container(file, encoding.form, encoding.is_stream) as output:
        video = VideoTrack(output, first, rate, encoding, source)
        tracks = add_tracks(output, source) if source else {}
        if source:
            _copy_chapters(source, output)
            _copy_labels(source, output)
            video.stream.metadata.update(source.labels(source.stream) | _timecode(source, first))
        elif first.metadata.says_something:
            log.warning("a video holds no EXIF, XMP or text of a picture, so they are left out")
        output.start_encoding()
        for frame in itertools.chain(start, clip.frames, [None]):
            while source and source.other_packets:
                packet = source.other_packets.popleft()
                if track := tracks.get(packet.stream_index):
                    output.mux(track.packets(packet))
            output.mux(video.encode(frame))
        for track in tracks.values():
            output.mux(track.packets(None))


def _usual_rate(frames: list[Frame]) -> Fraction:
    """An animation states none, and may hold some frames for long."""
    return Fraction(1 / statistics.median_low(f.duration for f in frames)).limit_denominator(1001)


@contextmanager
def _container(file: IO[bytes], form: Format, is_stream: bool) -> Iterator[OutputContainer]:
    options = {}
    if form.demuxer == "mov":
        # Players can start before they have it all. For that FFmpeg opens the file again, by name.
        options["movflags"] = "frag_keyframe+empty_moov+delay_moov" if is_stream else "faststart"
    sink = _Sink(file)
    place = sink if is_stream else f"file:{os.fspath(file.name)}"
    output = av.open(place, "w", _MUXERS[form], container_options=options, **ANY_LABELS)
    try:
        yield output
        output.close()
    except BaseException:
        sink.is_open = False  # an ending would make the part look whole
        with suppress(av.FFmpegError):
            output.close()
        raise


class _Sink:
    """A stream that cannot seek, and that takes no more after a failure."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.is_open = stream, True

    def write(self, data: bytes) -> int:
        if self.is_open:
            self.is_open = False  # PyAV would print the errors after the first
            self._stream.write(data)
            self.is_open = True
        return len(data)


def _copy_chapters(source: VideoSource, output: OutputContainer) -> None:
    chapters = []
    for chapter in source.container.chapters():
        tick = float(fraction(chapter["time_base"]))
        start = max(chapter["start"] * tick, source.start) - source.start
        end = min(chapter["end"] * tick, source.end) - source.start
        if 0 <= start < end:
            chapter["start"], chapter["end"] = round(start / tick), round(end / tick)
            chapters.append(chapter)
    # MP4 stores only the chapters' lengths, so a late first one would move them all.
    if chapters and output.format.name in ("mp4", "mov"):
        before = chapters[0].copy()
        before.update({"id": -1, "start": 0, "end": before["start"], "metadata": {"title": " "}})
        if before["end"] * fraction(before["time_base"]) >= _SHORTEST_CHAPTER:
            chapters.insert(0, before)
    output.set_chapters(chapters)


def _copy_labels(source: VideoSource, output: OutputContainer) -> None:
    output.metadata.update(source.labels())
    if any("." in key for key in output.metadata) and "movflags" in output.container_options:
        output.container_options["movflags"] += "+use_metadata_tags"  # such as an iPhone's


def _timecode(source: VideoSource, first: Frame) -> dict[str, str]:
    """The label with the timecode of the result's first frame, if the source has one."""
    labels = [*(stream.metadata for stream in source.container.streams), source.container.metadata]
    stated = (text for each in labels for key, text in each.items() if key.lower() == "timecode")
    if not (match := re.fullmatch(r"(\d\d):(\d\d):(\d\d)([:;.])(\d+)", next(stated, ""))):
        return {}
    hours, minutes, seconds, frames = map(int, match.group(1, 2, 3, 5))
    rate, minutes = max(1, round(source.rate)), 60 * hours + minutes
    # NTSC's skips some numbers at each minute but every tenth.
    skipped = 0 if match[4] == ":" else rate // 15
    count = (60 * minutes + seconds) * rate + frames - skipped * (minutes - minutes // 10)
    if source.wanted.start:
        count += round((source.wanted.start + first.time) * source.rate)
    ten_minutes, rest = divmod(count, 600 * rate - 9 * skipped)
    count += skipped * (9 * ten_minutes + max(rest - skipped, 0) // (60 * rate - skipped))
    seconds, frames = divmod(count, rate)
    clock = f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return {"timecode": f"{clock}{match[4]}{frames:02}"}
