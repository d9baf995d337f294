"""The exception tree: OrtError, and a subclass for each of the runtime's error codes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Self


class ErrorCode(IntEnum):
    """OrtErrorCode. A code from a newer runtime becomes a member named after its number."""

    OK = 0
    FAIL = 1
    INVALID_ARGUMENT = 2
    NO_SUCHFILE = 3
    NO_MODEL = 4
    ENGINE_ERROR = 5
    RUNTIME_EXCEPTION = 6
    INVALID_PROTOBUF = 7
    MODEL_LOADED = 8
    NOT_IMPLEMENTED = 9
    INVALID_GRAPH = 10
    EP_FAIL = 11
    MODEL_LOAD_CANCELED = 12
    MODEL_REQUIRES_COMPILATION = 13
    NOT_FOUND = 14

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, int):
            return None
        member = int.__new__(cls, value)
        member._name_, member._value_ = f"CODE_{value}", value
        return member


class OrtError(Exception):
    """The root of ortc's own error classes. `code` is the runtime's ErrorCode."""

    code = ErrorCode.FAIL


class Fail(OrtError):
    """A failure with no more specific code."""


class InvalidArgument(OrtError, ValueError):
    """A feed, option or other argument does not fit."""

    code = ErrorCode.INVALID_ARGUMENT


class NoSuchFile(OrtError, FileNotFoundError):
    """A model, its external data or another file is missing."""

    code = ErrorCode.NO_SUCHFILE


class NoModel(OrtError):
    """The runtime was asked to use a model before one was loaded."""

    code = ErrorCode.NO_MODEL


class EngineError(OrtError):
    """A provider's own engine failed."""

    code = ErrorCode.ENGINE_ERROR


class RuntimeException(OrtError):
    """Something failed unexpectedly while the runtime worked."""

    code = ErrorCode.RUNTIME_EXCEPTION


class InvalidProtobuf(OrtError):
    """A file is no model or tensor, or it is damaged or cut off."""

    code = ErrorCode.INVALID_PROTOBUF


class ModelLoaded(OrtError):
    """A second model was loaded into one session."""

    code = ErrorCode.MODEL_LOADED


class Unimplemented(OrtError, NotImplementedError):
    """The runtime or ortc lacks an operator, a type or a function that is needed."""

    code = ErrorCode.NOT_IMPLEMENTED


class InvalidGraph(OrtError):
    """The model can be read, but its graph breaks a rule."""

    code = ErrorCode.INVALID_GRAPH


class EPFail(OrtError):
    """An execution provider could not load, or failed."""

    code = ErrorCode.EP_FAIL


class ModelLoadCanceled(OrtError):
    """Loading was stopped on request."""

    code = ErrorCode.MODEL_LOAD_CANCELED


class ModelRequiresCompilation(OrtError):
    """The model must be compiled for its provider, and the options forbid that."""

    code = ErrorCode.MODEL_REQUIRES_COMPILATION


class NotFound(OrtError):
    """Something that was asked for by name does not exist."""

    code = ErrorCode.NOT_FOUND


_BY_CODE = {subclass.code: subclass for subclass in OrtError.__subclasses__()}


@contextmanager
def blaming(culprit: object) -> Iterator[None]:
    """Put the culprit in front of an error about it."""
    try:
        yield
    except OrtError as error:
        error.args = (f"{culprit}: {error}",)
        raise


def plain_message(error: BaseException) -> str:
    """One line, without the C++ source locations that the runtime puts into its messages."""
    start, line = r"(?<![^\s:])([A-Z]:)?", r"\.(cc|h):\d+ "
    signature = r"[\w:<>,*&{}~ ]*?[\w>]\(.*?\)>? (const )?(\[with .*?\] )?"
    name = r"([^\s<]|<.*?>(?=::))++((?<=operator) \S+)? "
    noise = [
        rf"{start}[^\s:\\]*/[^\s:\\/]+{line}{signature}",  # GCC and Clang, after a whole path
        rf"{start}[^\s:]+{line}{name}",  # MSVC always, and the others after a bare file name
        rf"{start}[^\s:]+\.(cpp|h)\(\d+\)\S+ \(caller: \w+\) \w+\(\d+\) tid\(\w+\) ",  # DirectML
        r"; file=\S+ ; line=\d+ ",  # CUDA
        r"\[ONNXRuntimeError\] : \d+ : \w+ : ",
        r"status\.IsOK\(\) was false\. ",
    ]
    message = re.sub("|".join(noise), "", str(error)).strip()
    return re.sub(r" *\r?\n *|(?<=failed:)(?=\S)", " ", message)


def error_for(code: int, message: str) -> OrtError:
    error = _BY_CODE.get(ErrorCode(code), OrtError)(message)
    error.code = ErrorCode(code)
    return error
