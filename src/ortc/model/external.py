"""Weights that lie in files beside a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..errors import InvalidArgument, InvalidProtobuf, NoSuchFile
from .proto import pb, text
from .source import Source


def is_external(tensor: pb.TensorProto) -> bool:
    return tensor.data_location == pb.TensorProto.EXTERNAL


def _entries(tensor: pb.TensorProto) -> dict[str, str]:
    return {entry.key: text(entry.value) for entry in tensor.external_data}


def location(tensor: pb.TensorProto) -> str:
    return _entries(tensor).get("location", "")


@dataclass(frozen=True)
class ExternalData:
    """`real_folder` is where the model's own link leads, as in the Hugging Face cache."""

    folder: Path
    real_folder: Path

    @classmethod
    def of(cls, source: Source, folder: Path | None = None) -> Self | None:
        """Beside the model's file, unless `folder` is given."""
        if folder:
            return cls(folder, folder.resolve())
        return cls(source.parent, source.resolve().parent) if isinstance(source, Path) else None

    def path(self, tensor: pb.TensorProto) -> Path:
        return self.folder / location(tensor)

    def inlined(self, tensor: pb.TensorProto) -> pb.TensorProto:
        """The same tensor, holding its values itself."""
        path, entries = self.path(tensor), _entries(tensor)
        if not path.is_file():
            raise NoSuchFile(f"the model needs the file {path.name!r} in {path.parent}")
        # The runtime's own rule: a model may not read just any file of its user's.
        if not {self.folder.resolve(), self.real_folder} & set(path.resolve().parents):
            raise InvalidArgument(f"the model's external data {path} lies outside its folder")
        offset, length = entries.get("offset", "0"), entries.get("length", "0")
        if not (offset.isdecimal() and length.isdecimal()):
            raise InvalidProtobuf(f"its place in {path.name} is damaged")
        if int(offset) + int(length) > path.stat().st_size:
            raise InvalidProtobuf(f"{path} is cut off: download it again")
        with path.open("rb") as file:
            file.seek(int(offset))
            data = file.read(int(length) or None)
        return pb.TensorProto(
            name=tensor.name, data_type=tensor.data_type, dims=tensor.dims, raw_data=data
        )
