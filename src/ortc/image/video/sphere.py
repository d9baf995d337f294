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
from .matroska import CLUSTER, HEADER, NUMBER, SEGMENT, TIME, TRACK, TRACKS, VIDEO
from .source import VideoSource

log = logging.getLogger("ortc.image")

# A template gives its codec's usual encoder.
_CODECS = {"libx264": b"V_MPEG4/ISO/AVC", "libx265": b"V_MPEGH/ISO/HEVC", "libvpx-vp9": b"V_VP9"}
_DOC_TYPE, _TRACK_TYPE, _CODEC, _WIDTH, _HEIGHT, _STEREO = 0x4282, 0x83, 0x86, 0xB0, 0xBA, 0x53B8
_PROJECTION, _KIND, _BOUNDS, _YAW = range(0x7670, 0x7674)  # pitch and roll follow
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
        header = _empty_file(_CODECS[codec.name], tags)
        output.container_options["strict"] = "unofficial"  # as the boxes are in MP4
        with av.open(io.BytesIO(header), "r", "matroska") as template:
            return output.add_stream_from_template(template.streams.video[0], opaque=False)
    log.warning("the 360° or 3D tag of %s is left out: %s", source.name, reason)
    return None


def _empty_file(codec: bytes, tags: bytes) -> bytes:
    video = _element(VIDEO, _element(_WIDTH, b"\x10") + _element(_HEIGHT, b"\x10") + tags)
    track = _element(NUMBER, b"\1") + _element(_TRACK_TYPE, b"\1") + _element(_CODEC, codec) + video
    segment = _element(TRACKS, _element(TRACK, track)) + _element(CLUSTER, _element(TIME, b"\0"))
    return _element(HEADER, _element(_DOC_TYPE, b"matroska")) + _element(SEGMENT, segment)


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
    content = _element(_KIND, bytes([_PROJECTIONS[kind]]))
    content += _element(_BOUNDS, b"".join(number.to_bytes(4) for number in private))
    for name, angle in enumerate(pose, _YAW):
        content += _element(name, struct.pack(">f", angle / 2**16))
    return _element(_PROJECTION, content)


def _stereo_mode(stereo: bytes) -> bytes:
    """From FFmpeg's AVStereo3D."""
    mode = stereo and _STEREO_MODES.get(struct.unpack_from("2i", stereo))
    return _element(_STEREO, bytes([mode])) if mode else b""
