"""ModelInfo: what a model file says about itself."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeVar

from .._old_pickles import model_info_fields
from ..errors import InvalidGraph
from ..types import ElementType, ValueInfo
from . import contents
from .external import is_external, location
from .nodes import operator_of
from .proto import pb, text
from .skeleton import read_skeleton
from .source import Model, as_source

T = TypeVar("T")
_MAPS = "metadata", "opsets", "operators"


class FrozenMap(Mapping[str, T]):
    """Unlike MappingProxyType, this one has a hash."""

    def __init__(self, items: Iterable[tuple[str, T]] = ()) -> None:
        self._items = dict(items)

    def __getitem__(self, key: str) -> T:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)


@dataclass(frozen=True)
class ImageFormat:
    """The `Image.*` metadata, in ONNX's spelling where the value is known. None if absent."""

    pixel_format: str | None
    gamma: str | None
    pixel_range: str | None


IMAGE_METADATA = {
    "Image.BitmapPixelFormat": ["Gray8", "Rgb8", "Bgr8", "Rgba8", "Bgra8"],
    "Image.ColorSpaceGamma": ["Linear", "SRGB"],
    "Image.NominalPixelRange": [
        "NominalRange_0_255",
        "Normalized_0_1",
        "Normalized_1_1",
        "NominalRange_16_235",
    ],
}


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """A model's description. It needs no runtime, and the weights are never read."""

    author: str
    name: str
    domain: str
    description: str
    version: int
    metadata: Mapping[str, str]
    inputs: tuple[ValueInfo, ...]
    outputs: tuple[ValueInfo, ...]
    producer_version: str = ""
    ir_version: int = 0
    opsets: Mapping[str, int] = field(default_factory=dict)
    operators: Mapping[str, int] = field(default_factory=dict)
    parameter_count: int = 0
    weight_bytes: int = 0
    external_data: tuple[str, ...] = ()
    first_float16: str | None = field(default=None, repr=False)  # the first use of that type

    __module__ = "ortc"  # for pickles

    def __post_init__(self) -> None:
        for name in _MAPS:
            object.__setattr__(self, name, FrozenMap(getattr(self, name).items()))

    def __reduce__(self) -> tuple[Callable[[], Self], tuple[()]]:
        return partial(type(self), **self.as_dict()), ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only the pickles of formats 1 and 2 come here."""
        vars(self).update(model_info_fields(state))

    def as_dict(self) -> dict[str, Any]:
        """The constructor's arguments, with plain dicts."""
        return {name: dict(value) if name in _MAPS else value for name, value in vars(self).items()}

    @classmethod
    def load(cls, model: Model) -> Self:
        """Read an .onnx model from a path or bytes. Raises InvalidProtobuf for a damaged file."""
        return cls(**vars(info_of(read_skeleton(as_source(model)))))

    @property
    def image_format(self) -> ImageFormat:
        """How the model wants a picture, as far as its metadata says."""
        declared = {key.lower(): value for key, value in self.metadata.items()}

        def spelled(key: str) -> str | None:
            known = {value.lower(): value for value in IMAGE_METADATA[key]}
            value = declared.get(key.lower())
            return value and known.get(value.lower(), value)

        return ImageFormat(*map(spelled, IMAGE_METADATA))

    def clone(self) -> Self:
        """An equal ModelInfo, for programs that come from Windows ML's `CloneModel`."""
        return replace(self)

    def ensure_no_float16(self) -> None:
        """Raise InvalidGraph for the first float16 input, output, initializer, constant or cast."""
        if self.first_float16:
            raise InvalidGraph(f"the model uses float16, in the {self.first_float16}")


def info_of(proto: pb.ModelProto) -> ModelInfo:
    """The ModelInfo of a model that has been read already."""
    graph, bodies = proto.graph, list(contents.bodies(proto))
    tensors = [tensor for body in bodies for tensor in contents.tensors(body)]
    bits = [contents.element_count(t) * ElementType(t.data_type).bits for t in tensors]
    files = (location(tensor) for tensor in tensors if is_external(tensor))
    operators = Counter(operator_of(node) for body in bodies for node in body.node)
    return ModelInfo(
        author=text(proto.producer_name),
        name=text(graph.name),
        domain=text(proto.domain),
        description=text(proto.doc_string),
        version=proto.model_version,
        metadata={text(pair.key): text(pair.value) for pair in proto.metadata_props},
        inputs=contents.inputs(graph),
        outputs=tuple(map(contents.value_info, graph.output)),
        producer_version=text(proto.producer_version),
        ir_version=proto.ir_version,
        opsets={text(o.domain) or "ai.onnx": o.version for o in proto.opset_import},
        operators=dict(operators.most_common()),
        parameter_count=sum(map(contents.parameter_counter(proto), tensors)),
        weight_bytes=sum((count + 7) // 8 for count in bits),
        external_data=tuple(dict.fromkeys(filter(None, files))),
        first_float16=next(contents.float16_uses(proto), None),
    )
