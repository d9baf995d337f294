"""RunOptions: all that can be asked of one run."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InvalidArgument, InvalidProtobuf, NoSuchFile, OrtError
from ..raw import OrtLoraAdapter, OrtRunOptions, api, ffi, out, own
from .process.environment import environment
from .signature import Keep


class Adapter:
    """A LoRA adapter: weights that one run uses in place of the model's defaults.

    `source` is an .onnx_adapter file or its bytes. Pass it as `session.run(feeds, adapters=[...])`;
    sessions and threads may share it. Raises InvalidProtobuf if it is no adapter.
    """

    __module__ = "ortc"  # for pickles

    def __init__(self, source: str | os.PathLike[str] | bytes) -> None:
        from .adapter_file import parse  # with flatbuffers, which a plain session does without

        if isinstance(source, bytes):
            name, data = "these bytes", source
        elif not Path(source).is_file():
            raise NoSuchFile(f"there is no adapter file {source}")
        else:  # not mapped, as the runtime would: rewriting the file would then crash a run
            name, data = str(source), Path(source).read_bytes()
        environment()
        try:
            parse(data)
            self._handle = own(out(api.CreateLoraAdapterFromArray, data, len(data), ffi.NULL))
        except OrtError as error:
            raise InvalidProtobuf(f"{name}: no adapter, or a damaged or cut-off one") from error
        self._source = source if isinstance(source, bytes) else str(Path(source).absolute())

    @property
    def handle(self) -> OrtLoraAdapter:
        """The `OrtLoraAdapter*`, for `ortc.raw`. Do not release it."""
        return self._handle

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._source,)


class Stop:
    """A flag that any thread can set, to stop the runs that use it until it is cleared.

    Each run has an OrtRunOptions of its own, so Ctrl-C, a timeout or a profile leave no trace here.
    """

    def __init__(self) -> None:
        self._is_set = False
        self._runs: list[OrtRunOptions] = []

    def is_set(self) -> bool:
        return self._is_set

    def set(self) -> None:
        self._is_set = True
        for run in self._runs.copy():
            api.RunOptionsSetTerminate(run)

    def clear(self) -> None:
        self._is_set = False

    @contextmanager
    def watching(self, run: OrtRunOptions) -> Iterator[None]:
        self._runs.append(run)
        try:
            if self._is_set:
                api.RunOptionsSetTerminate(run)
            yield
        finally:
            self._runs.remove(run)


class RunOptions(NamedTuple):
    deadline: float = math.inf  # by time.monotonic
    keep: Keep = False
    adapters: Sequence[Adapter] = ()
    stop: Stop | None = None
    configure: Callable[[OrtRunOptions], object] | None = None

    @property
    def needs_handle(self) -> bool:
        return bool(self.adapters or self.stop or self.configure)

    def build(self) -> OrtRunOptions:
        if not isinstance(self.adapters, Sequence) or not all(
            isinstance(adapter, Adapter) for adapter in self.adapters
        ):
            raise TypeError(f"adapters is a list of ortc.Adapter, not {self.adapters!r}")
        adapters = [adapter.handle for adapter in self.adapters]
        handle = own(out(api.CreateRunOptions), adapters)
        for adapter in adapters:
            api.RunOptionsAddActiveLoraAdapter(handle, adapter)
        if self.configure:
            self.configure(handle)
        return handle


def deadline_in(timeout: float | None) -> float:
    if timeout is None:
        return math.inf
    if not timeout >= 0:
        raise InvalidArgument(f"timeout must be a number of seconds, not {timeout!r}")
    return time.monotonic() + timeout
