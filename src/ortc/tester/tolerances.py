"""Where a tolerance comes from: the caller, a case's own files, or the provider's default."""

import json
import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..errors import InvalidArgument, blaming
from ..runtime.providers.table import Provider

GPU_RTOL = 1.7e-2
FASTCONV_SHARE = 3e-4  # its rounding errors follow an output's largest value, not each value
MOST_SHARE = 1e-2  # of the largest expected value, which a default atol never exceeds
FILES = "config.txt", "data.json"  # onnx_test_runner's and ONNX's; the later one wins

_CONFIG_KEYS = {"per_sample_tolerance": "atol", "relative_per_sample_tolerance": "rtol"}


@dataclass(frozen=True)
class Tolerance:
    """A float passes within `atol + rtol * abs(expected)`."""

    atol: float = 1e-3
    rtol: float = 1e-3
    share_of_largest: float = 0  # atol is at least this share of the largest expected value
    shrinks: bool = False  # for small values, to MOST_SHARE of the largest
    clamps_pixels: bool = False  # actual values are first clamped to 0-255


def given_tolerances(atol: float | None, rtol: float | None) -> dict[str, float]:
    """Those that are not None. Raises InvalidArgument for one that is no tolerance."""
    given = {"atol": atol, "rtol": rtol}
    return {key: _checked(key, value) for key, value in given.items() if value is not None}


def choose_tolerance(providers: Iterable[Provider], settings: Mapping[str, Any]) -> Tolerance:
    """The default that suits these providers, as far as `settings` leaves it open."""
    tolerance = Tolerance(shrinks="atol" not in settings)
    for provider in providers:
        if provider.gpu:
            tolerance = replace(tolerance, rtol=GPU_RTOL)
        if provider.name == "fastconv" and "atol" not in settings:
            tolerance = replace(tolerance, share_of_largest=FASTCONV_SHARE)
    return replace(tolerance, **settings)


def stored_tolerances(case: Path) -> dict[str, Any]:
    """The fields of a Tolerance that the case's files set."""
    settings: dict[str, Any] = {}
    for name, read in zip(FILES, [_read_config, _read_json], strict=True):
        if os.path.lexists(path := case / name):
            data = path.read_bytes()
            with blaming(path):
                settings |= read(data.decode(json.detect_encoding(data), "replace"))
    return settings


def _checked(key: str, value: Any) -> float:
    """`true` would count as 1, and infinity would pass everything."""
    try:
        if not isinstance(value, bool) and 0 <= float(value) < math.inf:
            return float(value)
    except (ValueError, TypeError, OverflowError):
        pass
    raise InvalidArgument(f"{key} must be a finite number, 0 or more, not {value!r:.40}")


def _read_json(text: str) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"it is not JSON: {error}") from error
    if not isinstance(document, dict):
        raise InvalidArgument('it must hold one object, such as {"atol": 1e-5, "rtol": 1e-3}')
    keys = {key.lower(): key for key in document}
    return {key: _checked(key, document[keys[key]]) for key in ("atol", "rtol") if key in keys}


def _read_config(text: str) -> dict[str, Any]:
    """Lines of KEY:VALUE. One that only looks like a tolerance is an error, not a default."""
    settings: dict[str, Any] = {}
    for number, line in enumerate(text.splitlines(), 1):
        setting = line.partition("#")[0].lower()
        key, _, value = map(str.strip, setting.partition(":"))
        with blaming(f"line {number}"):
            if key in _CONFIG_KEYS:
                tolerance = _checked(key, value)
                if settings.setdefault(_CONFIG_KEYS[key], tolerance) != tolerance:
                    raise InvalidArgument(f"{key} has another value on an earlier line")
            elif re.search(r"toleran|per.?sample|\b[ar]tol\b", setting):
                forms = " or ".join(f"{known}:NUMBER" for known in _CONFIG_KEYS)
                raise InvalidArgument(f"expected {forms}, got {line.strip()!r:.80}")
            elif key == "post_processing":
                settings["clamps_pixels"] = value == "true"
    return settings
