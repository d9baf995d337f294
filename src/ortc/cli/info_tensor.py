"""What `ortc info` says about a .pb tensor."""

from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from ..errors import InvalidProtobuf, blaming
from ..model.proto import pb, text
from ..model.tensors import from_proto
from ..types import ElementType


def tensor_document(path: Path) -> dict[str, Any]:
    """The tensor's name, type and shape, and a summary of its values."""
    with blaming(path):
        try:
            tensor = pb.TensorProto.FromString(path.read_bytes())
        except DecodeError:
            raise InvalidProtobuf("it is cut off, or neither a tensor nor a model") from None
        array = from_proto(tensor)
    summary: dict[str, Any] = {
        "name": text(tensor.name),
        "type": str(ElementType(tensor.data_type)),
        "shape": list(array.shape),
    }
    if array.dtype.kind not in "Oc":
        values = array if array.dtype.kind in "iuf" else array.astype(np.float32)
        finite = values[np.isfinite(values)]
        if finite.size:
            summary |= {"min": finite.min().item(), "max": finite.max().item()}
            summary |= {
                "mean": finite.mean(dtype=float).item(),
                "std": finite.std(dtype=float).item(),
            }
        summary["not_finite"] = values.size - finite.size
    return {**summary, "first": array.ravel()[:8].tolist()}


def tensor_rows(document: dict[str, Any]) -> list[tuple[str, str]]:
    """The same, for a table."""
    return [(key.replace("_", " "), _cell(value)) for key, value in document.items()]


def _cell(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_cell, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
