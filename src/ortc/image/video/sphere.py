"""Saying of a result that it is a 360° or a 3D video.

PyAV cannot set this on a stream, but copies it from another. So it is written as the header of a
Matroska file without frames, whose stream then serves as the template.
"""

import io
import logging
import struct

import av
from av.container import OutputContainer

from .. import formats
from ..formats import Format
from .matroska import HEADER, NUMBER, SEGMENT, TRACK, TRACKS, VIDEO
from .source import VideoSource

log = logging.getLogger("ortc.image")

# A template gives its codec's usual encoder.
_CODECS = {"libx264": b"V_MPEG4/ISO/AVC", "libx265": b"V_MPEGH/ISO/HEVC", "libvpx-vp9": b"V_VP9"}
# From FFmpeg's numbers to Matroska's.
_EQUIRECTANGULAR, _CUBEMAP = 1, 2
_PROJECTIONS = {0: _EQUIRECTANGULAR, 1: _CUBEMAP, 2: _EQUIRECTANGULAR}
_STEREO_MODES = {(1, 0): 1, (1, 1): 11, (2, 0): 3, (2, 1): 2}  # by layout, and swapped eyes


def add_spherical_stream(
    output: OutputContainer, form: Format, codec: av.Codec, source: VideoSource
) -> av.VideoStream | None:
    """A stream with the source's tags. None if it has none, or if they cannot go along."""
    sphere, stereo = (source.side_data.get(kind, b"") for kind in ("SPHERICAL", "STEREO3D"))
    if not (sphere or stereo[:4].strip(b"\0")):
        return None
    tags = _projection(sphere) + _stereo_mode(stereo)
    if not source.wanted.metadata:
        reason = "keep it with `keep_metadata`"
    elif not tags or form is formats.MOV or codec.name not in _CODECS:
        reason = "PyAV writes only the usual kinds, for H.264, HEVC or VP9 in MP4, MKV or WebM"
    else:
        size = _element(0xB0, b"\x10") + _element(0xBA, b"\x10")
        track = (
            _element(NUMBER, b"\1") + _element(0x83, b"\1") + _element(0x86, _CODECS[codec.name])
        )
        tracks = _element(TRACKS, _element(TRACK, track + _element(VIDEO, size + tags)))
        cluster = _element(0x1F43B675, _element(0xE7, b"\0"))
        header = _element(HEADER, _element(0x4282, b"matroska")) + _element(
            SEGMENT, tracks + cluster
        )
        output.container_options["strict"] = "unofficial"  # as the boxes are in MP4
        with av.open(io.BytesIO(header), "r", "matroska") as template:
            return output.add_stream_from_template(template.streams.video[0], opaque=False)
    log.warning("the 360° or 3D tag of %s is left out: %s", source.name, reason)
    return None


def _element(kind: int, content: bytes) -> bytes:
    return kind.to_bytes(4).lstrip(b"\0") + (1 << 14 | len(content)).to_bytes(2) + content


def _projection(mapping: bytes) -> bytes:
    """From FFmpeg's AVSphericalMapping."""
    if not mapping:
        return b""
    kind, *pose, left, top, right, bottom, padding = struct.unpack_from("4i5I", mapping)
    if kind not in _PROJECTIONS:
        return b""
    is_cube = _PROJECTIONS[kind] == _CUBEMAP
    private = (0, 0, padding) if is_cube else (0, top, bottom, left, right)
    content = _element(0x7671, bytes([_PROJECTIONS[kind]]))
    content += _element(0x7672, b"".join(number.to_bytes(4) for number in private))
    for name, angle in enumerate(pose, 0x7673):
        content += _element(name, struct.pack(">f", angle / 2**16))
    return _element(0x7670, content)


def _stereo_mode(stereo: bytes) -> bytes:
    """From FFmpeg's AVStereo3D."""
    mode = stereo and _STEREO_MODES.get(struct.unpack_from("2i", stereo))
    return _element(0x53B8, bytes([mode])) if mode else b""
