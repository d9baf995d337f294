"""Feeds that the official package takes without harm, and `ortc.Session` does not."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..runtime.signature import Signature
from ..types import ElementType, TensorType
from .value import OrtValue


def loosened(feeds: Mapping[str, Any], signature: Signature) -> dict[str, Any]:
    """The same feeds, as ortc takes them. An OrtValue stays unless an array can stand for it."""
    given = {name: value for name, value in feeds.items() if value is not None}
    for name, value in given.items():
        if isinstance(value, OrtValue):
            if value.device_name() == "cpu" and value.is_tensor():
                given[name] = value.numpy()
        elif isinstance(value, np.ndarray) and value.dtype == object and _is_text(name, signature):
            # Any object among strings stands for its `str`, as pandas' NaN does.
            texts = [item if isinstance(item, str | bytes) else str(item) for item in value.flat]
            given[name] = np.array(texts, object).reshape(value.shape)
    return given


def _is_text(name: str, signature: Signature) -> bool:
    kind = signature.feedable[name].type if name in signature.feedable else None
    return isinstance(kind, TensorType) and kind.element is ElementType.STRING
