"""A look at a model's bytes, which spares a model without convolutions the cost of being read."""

import io
import re
from collections.abc import Iterator
from typing import IO

from ..model import wire
from ..model.source import Source, open_source

_GRAPH = 7  # the number of that field
_NODE, _INITIALIZER = 0x0A, 0x2A  # the tags of these
_HEAD = 2048  # bytes. A node's operator and a tensor's shape come ahead of anything long.
_CONV, _TRANSPOSED, _CONSTANT = b"\x22\x04Conv", b"\x22\x0dConvTranspose", b"\x22\x08Constant"
_NUMBER = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
_TAG_AND_LENGTH = re.compile(rb"%s(%s)" % (_NUMBER, _NUMBER))
# A tensor's four dimensions, one by one or packed, and then its type: float32 or float16.
_FILTERS = re.compile(rb"(?s)(?:(?:\x08%s){4}|\x0a.(?:%s){4})\x10[\x01\x0a]" % (_NUMBER, _NUMBER))


def may_convolve(source: Source) -> bool:
    """Whether the main graph has a convolution, and floats that may be its weights."""
    has_operator = has_weights = False
    with open_source(source) as file:
        try:
            for tag, head in _heads(file):
                if tag == _INITIALIZER:
                    has_weights |= bool(_FILTERS.match(head))
                elif tag == _NODE and _CONSTANT in head:
                    has_weights |= bool(_FILTERS.search(head))
                elif tag == _NODE:
                    has_operator |= _CONV in head or _TRANSPOSED in head
                if has_operator and has_weights:
                    return True
        except wire.Damaged:
            return True  # reading it will name the fault
    return False


def _heads(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """The tag and the first bytes of each of the graph's fields, faster than by `wire.fields`."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    for outer in wire.fields(file, size, outermost=True):
        start = outer.stop - outer.size
        while outer.number == _GRAPH and start < outer.stop:
            file.seek(start)
            if not (found := _TAG_AND_LENGTH.match(head := file.read(_HEAD))):
                raise wire.Damaged
            length, skipped = 0, found.end()
            for byte in found[1][::-1]:
                length = length << 7 | byte & 0x7F
            yield head[0], head[skipped : skipped + length]
            start += skipped + length
