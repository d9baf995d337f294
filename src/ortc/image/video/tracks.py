"""A video's sound and subtitles on their way into the result."""

from __future__ import annotations

import io
import logging
from collections.abc import Callable
from typing import Any, TypeAlias

import av
from av.container import OutputContainer
from av.stream import Stream

from ...errors import InvalidArgument

log = logging.getLogger("ortc.image")

Track: TypeAlias = "Callable[[av.Packet[Any] | None], list[av.Packet[Any]]]"  # None is the end

# FFmpeg puts more than these into MP4, such as PCM and Vorbis, but players don't take it.
_MP4_SOUND = {"aac", "mp3", "mp2", "ac3", "eac3", "alac", "opus", "flac", "dts"}
_BITS_PER_CHANNEL = 96_000
_RATE = 48_000
_USUAL_LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}


def add_track(output: OutputContainer, stream: Stream, name: str) -> Track | None:
    """Copy a track if the container takes it. Else sound is converted, and subtitles left out."""
    muxer = output.format.name
    if _can_copy(stream, muxer):
        copy = _labelled(output.add_stream_from_template(stream, opaque=True), stream)
        return lambda packet: [_moved(packet, copy)] if packet else []
    if isinstance(stream, av.AudioStream) and stream.codec_context:
        return _converted(output, stream, name)
    kind = "sound" if stream.type == "audio" else "subtitle"
    log.warning("a %s track of %s cannot go into this format, and is left out", kind, name)
    return None


def _can_copy(stream: Stream, muxer: str) -> bool:
    """Only writing a header tells for sure."""
    if not stream.codec_context:
        return False
    codec = stream.codec_context.codec.canonical_name
    if muxer == "mp4" and stream.type == "audio" and codec not in _MP4_SOUND:
        return False
    try:
        with av.open(io.BytesIO(), "w", muxer) as trial:
            trial.add_stream_from_template(stream, opaque=True)
            trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True


def _labelled(new: Stream, old: Stream) -> Stream:
    new.metadata.update({k: v for k, v in old.metadata.items() if k in ("language", "title")})
    new.disposition = old.disposition
    return new


def _moved(packet: av.Packet[Any], stream: Stream) -> av.Packet[Any]:
    packet.stream = stream
    return packet


def _converted(output: OutputContainer, stream: av.AudioStream, name: str) -> Track:
    codec = "libopus" if output.format.name == "webm" else "aac"
    layout = _USUAL_LAYOUTS.get(stream.codec_context.channels, "stereo")
    rate = (
        stream.codec_context.rate
        if stream.codec_context.rate in (av.Codec(codec, "w").audio_rates or ())
        else _RATE
    )
    encoder = output.add_stream(codec, rate, layout=layout)
    assert isinstance(encoder, av.AudioStream)
    encoder.codec_context.bit_rate = (
        min(_BITS_PER_CHANNEL, 4 * rate) * encoder.codec_context.channels
    )
    _labelled(encoder, stream)
    old, new = stream.codec_context.codec.canonical_name, codec.removeprefix("lib")
    log.warning("this format cannot hold the %s sound of %s: it becomes %s", old, name, new)

    def convert(packet: av.Packet[Any] | None) -> list[av.Packet[Any]]:
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError as error:
            raise InvalidArgument(f"the sound of {name} is damaged") from error
        ending = [] if packet else [None]
        return [done for frame in [*frames, *ending] for done in encoder.encode(frame)]

    return convert
