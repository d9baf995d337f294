"""A video's packets: those of the wanted part, on one timeline."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, TypeAlias

import av
from av.container import InputContainer
from av.stream import Stream

from ...errors import InvalidArgument

Packet: TypeAlias = "av.Packet[Any]"

_TRIAL_FRAMES, MOST_REORDERED = 136, 16
_LONGEST_PAUSE, _LARGEST_STEP_BACK = 10, 0.1  # seconds, within one recording
_NEARBY = 1  # second


class Damage(InvalidArgument):
    """Something is missing from a clip, or cannot be decoded."""

    def __init__(self, time: float) -> None:
        super().__init__(f"it is damaged or cut off at {max(time, 0):.1f} s")


def fraction(ratio: Any) -> Fraction:
    """One of PyAV's ratios, whose type differs between its versions. One that is unset gives 0."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def time_of(packet: Packet) -> float | None:
    """When it is shown or heard, in seconds."""
    ticks = packet.dts if packet.pts is None else packet.pts
    return None if ticks is None else ticks * float(packet.time_base)


def length_of(packet: Packet) -> float:
    """In seconds; 0 if it is unknown."""
    return (packet.duration or 0) * float(packet.time_base)


def check_unencrypted(packet: Packet) -> None:
    """Only the container tells for sure: a decoder may turn it into noise without an error."""
    if packet.has_sidedata("encryption_info") or "enc_key_id" in packet.stream.metadata:
        raise InvalidArgument(f"its {packet.stream.type} is encrypted (DRM), and cannot be decoded")


def demuxed(container: InputContainer, streams: list[Stream]) -> Iterator[Packet]:
    """Those with content. PyAV ends with empty ones, and fails there if a track appeared late."""
    for packet in container.demux(streams):
        if packet.size:
            yield packet
        elif packet.pos is None and packet.dts is None:
            return


def true_rate(packets: Iterable[Packet], stated: Fraction) -> Fraction:
    """Frames a second: the stated rate if the first packets bear it out, and else the mean."""

    def mean(times: list[float]) -> float:
        span = times[-1] - times[0] if times else 0
        return (len(times) - 1) / span if span else float(stated)

    shown = (time_of(packet) for packet in packets if not packet.is_discard)
    times = (time for time in shown if time is not None)
    first = sorted(itertools.islice(times, _TRIAL_FRAMES))
    if math.isclose(mean(first[: _TRIAL_FRAMES - MOST_REORDERED]), stated, rel_tol=0.02):
        return stated
    return Fraction(mean(sorted([*first, *times]))).limit_denominator(1001) or stated


def joined(
    packets: Iterable[Packet], video: av.VideoStream, origin: float, start: float
) -> Iterator[Packet]:
    """The packets of an MPEG stream, whose clock starts anew where recordings were joined.

    It has no index, so only a gap in the times tells that frames were lost. A transport stream's
    rate can be uneven, so there a gap counts only soon after a packet that is flagged as corrupt.
    One that ends before `start` does no harm.
    """
    shifts: dict[int, float] = {}  # what is added to each track's times
    expected: dict[int, float] = {}  # the shifted time of its next packet
    newest_shift = 0.0
    suspect_until = -math.inf if video.container.format.name == "mpegts" else math.inf
    for packet in packets:
        index, tick = packet.stream_index, float(packet.time_base)
        shift = shifts.get(index, newest_shift)
        if packet.dts is not None and packet.stream.type in ("video", "audio"):
            time, length = packet.dts * tick, length_of(packet)
            due = expected.get(index, time + shift)
            gap = time + shift - due
            if not -_LARGEST_STEP_BACK < gap < _LONGEST_PAUSE:
                # The first track to reach a joint sets the shift for all, to keep them in step.
                if shift == newest_shift or abs(time + newest_shift - due) > _NEARBY:
                    newest_shift = due - time
                shift = newest_shift
            elif packet.stream is video:
                if packet.is_corrupt:
                    suspect_until = max(suspect_until, due + _NEARBY)
                if due < suspect_until and 0 < 0.9 * length < gap and time + shift > start:
                    raise Damage(due - origin)
            shifts[index], expected[index] = shift, time + shift + length
        if packet.pts is not None:
            packet.pts += round(shift / tick)
        if packet.dts is not None:
            packet.dts += round(shift / tick)
        packet.is_corrupt = False  # every joint is flagged so; the decoder will tell
        yield packet


def from_keyframe(packets: Iterator[Packet], start: float) -> Iterator[Packet]:
    """A video track's packets, from the last keyframe before `start` if there is one."""
    kept: deque[Packet] = deque()
    for packet in packets:
        time = time_of(packet)
        is_late = time is not None and time >= start
        if packet.is_keyframe and not is_late:
            kept.clear()
        kept.append(packet)
        if is_late:
            break
    while kept:
        yield kept.popleft()
    yield from packets
