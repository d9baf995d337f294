"""Feeds that the official package takes without harm, and `ortc.Session` does not."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..runtime.signature import Signature
from ..types import ElementType, TensorType


def text_inputs(signature: Signature) -> set[str]:
    """The names of the inputs that take strings."""
    kinds = {name: value.type for name, value in signature.feedable.items()}
    return {
        name
        for name, kind in kinds.items()
        if isinstance(kind, TensorType) and kind.element is ElementType.STRING
    }


def loosened(feeds: Mapping[str, Any], texts: set[str]) -> dict[str, Any]:
    """None is no feed, and any object among strings stands for its `str`, as pandas' NaN does."""
    given = {name: value for name, value in feeds.items() if value is not None}
    for name in texts & given.keys():
        if isinstance(array := given[name], np.ndarray) and array.dtype == object:
            items = [item if isinstance(item, str | bytes) else str(item) for item in array.flat]
            given[name] = np.array(items, object).reshape(array.shape)
    return given
