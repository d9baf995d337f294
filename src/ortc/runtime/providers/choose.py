"""From what a user writes to the providers that it means."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

from ...errors import InvalidArgument
from . import nvidia, plugins
from .table import BUILT_IN, Provider, short_name

Choice: TypeAlias = str | tuple[str, Mapping[str, object]]
Settings: TypeAlias = dict[str, object]


class Chosen(NamedTuple):
    """A provider with the user's options for it."""

    provider: Provider
    settings: Settings
    optional: bool = False  # it is left out if it takes no node

    def replays(self, config_entry: Callable[[str], str | None]) -> bool:
        """Whether later runs replay the first, and so ignore what they are fed."""
        option, entry = self.provider.replay_option, self.provider.replay_entry
        values = option and self.settings.get(option), entry and config_entry(entry)
        return any(str(value).lower() in ("1", "true") for value in values)


def names() -> list[str]:
    """In the order in which "auto" tries them."""
    return [*(name for name in plugins.installed() if name not in BUILT_IN), *BUILT_IN]


def find(name: str) -> Provider:
    """By short name, by the runtime's name, or by the path of a plugin library."""
    if name.endswith((".so", ".dll", ".dylib")):
        path = Path(name).absolute()  # the runtime takes no other
        key = re.sub("^(lib)?(onnxruntime_providers_)?", "", path.stem)
    else:
        key = short_name(name)
        # Looking for plugins takes a scan of the installed packages.
        if key not in ("cpu", "fastconv") and key in plugins.installed():
            path = plugins.package_library(key)
        elif key in BUILT_IN:
            return BUILT_IN[key]
        else:
            known = ", ".join([*names(), "auto"])
            raise InvalidArgument(f"unknown provider {name!r}; the known ones are {known}")
    return replace(BUILT_IN.get(key, Provider(key, key, booleans=None)), plugin=path, remedy="")


def parse(choices: str | Sequence[Choice]) -> list[tuple[str, Settings]]:
    if not isinstance(choices, Iterable):
        raise TypeError(f'providers is a list, such as ["cpu"], not {choices!r}')
    parsed: list[tuple[str, Settings]] = []
    for choice in [choices] if isinstance(choices, str) else choices:
        match choice:
            case str(name):
                parsed.append((name, {}))
            case [str(name), Mapping() as options]:
                parsed.append((name, dict(options)))
            case _:
                raise TypeError(f"a provider is a name or (name, options), not {choice!r}")
    return parsed


def _share_stream(on_cuda: Sequence[Settings]) -> None:
    """A session has one stream for a card: that of whichever of TensorRT and CUDA comes first."""
    streams = set(filter(None, map(nvidia.user_stream, on_cuda)))
    if len(streams) > 1:
        raise InvalidArgument("tensorrt and cuda share one user_compute_stream, but are given two")
    for stream in streams:
        for settings in on_cuda:
            if not nvidia.user_stream(settings):
                settings["user_compute_stream"] = stream


def choose(choices: str | Sequence[Choice]) -> list[Chosen]:
    """Named providers, and then the CPU. `probe.resolve` also takes "auto"."""
    chosen: dict[str, Chosen] = {}
    for name, settings in parse(choices):
        if name.lower() == "auto":
            raise InvalidArgument('"auto" stands alone, and takes no options')
        provider = find(name)
        if provider.name in chosen or "cpu" in chosen:
            raise InvalidArgument(
                f"{provider.name} would get no node: list each once, and cpu last"
            )
        if provider.name == "fastconv" and chosen:
            raise InvalidArgument(
                "fastconv takes its nodes before any other provider: list it first"
            )
        chosen[provider.name] = Chosen(provider, settings)
    if not chosen:
        raise InvalidArgument('providers is empty; the default is ["cpu"]')
    _share_stream([choice.settings for choice in chosen.values() if choice.provider.on_cuda])
    chosen.setdefault("cpu", Chosen(find("cpu"), {}))
    return list(chosen.values())
