"""The descriptions of a model's inputs and outputs, which the runtime drops.

Each session reads them as it loads, so this walks the file by itself, without protobuf.
"""

from os import SEEK_END
from typing import IO

from .source import Source, is_ort_format, open_source
from .wire import DELIMITED, Damaged, Field, fields

# The numbers of fields: in a model, in its graph, and in an input or output.
_GRAPH = 7
_INPUT, _OUTPUT = 11, 12
_NAME, _DESCRIPTION = 1, 3


def _parts(file: IO[bytes], message: Field, *numbers: int) -> list[Field]:
    file.seek(message.stop - message.size)
    found = fields(file, message.stop, outermost=False)
    return [field for field in found if field.number in numbers and field.wire_type == DELIMITED]


def read_descriptions(source: Source) -> dict[str, str]:
    """By name. A file that is damaged has none, and the runtime says what is wrong with it."""
    descriptions: dict[str, str] = {}
    if is_ort_format(source):
        return descriptions
    with open_source(source) as file:
        size = file.seek(0, SEEK_END)
        try:
            for graph in _parts(file, Field(0, DELIMITED, 0, stop=size, size=size), _GRAPH):
                for value in _parts(file, graph, _INPUT, _OUTPUT):
                    texts = {}
                    for field in _parts(file, value, _NAME, _DESCRIPTION):
                        file.seek(field.stop - field.size)
                        texts[field.number] = file.read(field.size).decode(errors="replace")
                    descriptions.setdefault(texts.get(_NAME, ""), texts.get(_DESCRIPTION, ""))
        except Damaged:
            return {}
    return descriptions
