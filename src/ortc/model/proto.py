"""ONNX's protobuf classes, without the second that `import onnx` takes."""

from importlib.util import module_from_spec, spec_from_file_location
from typing import TYPE_CHECKING

from .._library import package_files

__all__ = ["pb", "text"]

if TYPE_CHECKING:
    from onnx import onnx_ml_pb2 as pb
else:
    _spec = spec_from_file_location("onnx.onnx_ml_pb2", *package_files("onnx", "onnx_ml_pb2.py"))
    pb = module_from_spec(_spec)
    _spec.loader.exec_module(pb)


def text(field: str | bytes) -> str:
    """Protobuf gives bytes for a string field that is not UTF-8."""
    return field.decode(errors="replace") if isinstance(field, bytes) else field
