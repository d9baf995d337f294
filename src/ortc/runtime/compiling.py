"""compile_model: do a provider's slow preparation once, ahead of time."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import InvalidArgument, OrtError, plain_message
from ..model.source import Model, Source, as_source, is_ort_format
from ..raw import OrtModelCompilationOptions, api, native_path, out, own
from . import loading, saving
from .core import Core
from .options import Options
from .probe import resolve
from .process.environment import environment
from .process.turns import turn
from .providers.choose import Choice, Chosen

_SMALLEST_EXTERNAL_WEIGHT = 1024  # bytes

log = logging.getLogger("ortc.providers")


def compile_model(
    model: Model,
    target: str | os.PathLike[str],
    providers: str | Sequence[Choice] = ("cpu",),
    *,
    config: Mapping[str, object] | None = None,
) -> None:
    """Write `model` to `target` with its nodes compiled for `providers`, so that it loads faster.

    Providers such as OpenVINO, QNN and TensorRT compile nodes; others leave them as they are.
    Load the result with the same providers. `config` holds the runtime's session entries.
    A result that does not load on this machine gets a warning from the logger `ortc.providers`.
    Raises EPFail if a provider cannot load, and leaves `target` as it was on any error.
    """
    source, target, chosen = as_source(model), Path(target), resolve(providers)
    if is_ort_format(source):
        raise InvalidArgument("only an .onnx model can be compiled, not an .ort one")
    compiler, options = api.GetCompileApi(), Options(config=config or {})
    with saving.staged(source, target) as path, compiling(source, chosen, options) as job:
        compiler.ModelCompilationOptions_SetOutputModelPath(job, native_path(path))
        compiler.ModelCompilationOptions_SetEpContextEmbedMode(job, True)
        if weights := saving.weights_file(source, target):
            compiler.ModelCompilationOptions_SetOutputModelExternalInitializersFile(
                job, native_path(weights), _SMALLEST_EXTERNAL_WEIGHT
            )
    _warn_unless_it_loads(target, chosen)


@contextmanager
def compiling(
    source: Source, chosen: Sequence[Chosen], options: Options
) -> Iterator[OrtModelCompilationOptions]:
    """Gives the compiler's options, in which the block names a target, and compiles at its end."""
    compiler = api.GetCompileApi()
    with (
        turn(any(choice.provider.serial for choice in chosen)),
        loading.preparing(source, chosen, options) as prepared,
    ):
        create = compiler.CreateModelCompilationOptionsFromSessionOptions
        job = own(out(create, environment(), prepared.options))
        if isinstance(data := prepared.edited.source, Path):
            compiler.ModelCompilationOptions_SetInputModelPath(job, native_path(data))
        else:
            compiler.ModelCompilationOptions_SetInputModelFromBuffer(job, data, len(data))
        yield job
        compiler.CompileModel(environment(), job)


def _warn_unless_it_loads(target: Path, chosen: Sequence[Chosen]) -> None:
    """OpenVINO's CPU device cannot read what it writes. No error: it may be for another machine."""
    if not all(choice.provider.on_cpu for choice in chosen):
        try:
            Core(target, chosen, Options(log_level=logging.CRITICAL)).close()
        except OrtError as error:
            log.warning("%s is written, but does not load here: %s", target, plain_message(error))
