"""Pictures as a model's recipe has them. Its modules are imported late, as most runs need none."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from ..errors import InvalidArgument, OrtError
from ..model.dimensions import USUAL_SIDES
from ..recipe.declared import input_scale, with_metadata
from ..recipe.overrides import Overrides
from ..recipe.ports import LEVELS, channel_axis, has_elements
from ..recipe.scales import Normalization, Range, Scale
from ..types import ValueInfo
from .subject import Subject

if TYPE_CHECKING:
    from ..recipe.feeds import Feeding

ToTensor = Callable[[bytes, ValueInfo], np.ndarray]


@dataclass
class Recipes:
    """One for each input that gets a picture, with what the user says of it."""

    subject: Subject
    channels: str | None
    normalize: Normalization | None
    ranges: Mapping[str, Range]
    _feedings: dict[str, "Feeding"] = field(default_factory=dict)

    def _overrides(self, name: str) -> Overrides:
        span = self.ranges.get(name)
        return Overrides(channels=self.channels, normalize=self.normalize, value_range=span)

    def noise_range(self, value: ValueInfo) -> Range | None:
        """That of an input which looks like a picture, if it is stated or the graph shows it."""
        if len(value.shape or ()) != 4 or not channel_axis(value.shape):
            return None
        from ..recipe.clues import scale_of_input

        with suppress(OrtError):  # an unknown name of a range, or a constant that is not read
            said = with_metadata(self._overrides(value.name), self.subject.info)
            if scale := input_scale(said, value) or scale_of_input(self.subject.graph, value.name):
                low, high, mean, std = scale
                return (low - max(mean)) / max(std), (high - min(mean)) / max(std)
        return None

    def input_tensor(self, data: bytes, value: ValueInfo) -> np.ndarray:
        """From a picture's file."""
        pixels = _decoded(data, value)
        feeding = self._feedings.get(value.name) or self._describe(value)
        sizes = _sizes(pixels, value, feeding)
        fits = (s for s in sizes if self.subject.may_run({value.name: feeding.format.shape(*s)}))
        if (size := next(fits, sizes[0])) != sizes[0]:
            self.subject.note(
                f"pictures are resized for {value.name!r}, which takes only some sizes"
            )
        return feeding.tensors(feeding.stacked(pixels, size))[value.name]

    def _describe(self, value: ValueInfo) -> "Feeding":
        from ..recipe.describe import PictureModel, describe_input

        model = PictureModel.read(self.subject.source)
        feeding, is_sure = describe_input(model, value, self._overrides(value.name))
        if not is_sure:
            self.subject.note(
                f"the picture for {value.name!r} is scaled to {feeding.scale}, which is a guess; "
                "`ranges` and `normalize` set that"
            )
        return self._feedings.setdefault(value.name, feeding)

    def output_tensor(self, data: bytes, value: ValueInfo) -> np.ndarray:
        """From the file of an expected picture. Without a recipe, its values are up to 255."""
        from ..recipe.describe import PictureModel, describe
        from ..recipe.feeds import photo_feeding

        pixels, model = _decoded(data, value), PictureModel.read(self.subject.source)
        feeding = photo_feeding(value, self.channels)
        with suppress(OrtError):
            said = self._overrides(next(iter(self._feedings), ""))
            recipe = describe(model, replace(said, take=value.name))
            feeding = feeding._replace(
                format=feeding.format._replace(bgr=recipe.feeding.format.bgr)
            )
            if isinstance(recipe.result.values, Scale):
                feeding = feeding._replace(scale=recipe.result.values)
        size = _sizes(pixels, value, feeding)[0]
        return feeding.tensors(feeding.stacked(pixels, size))[value.name]


def _decoded(data: bytes, value: ValueInfo) -> np.ndarray:
    from ..image.read import read_picture

    picture = read_picture(data, "it")
    if not (has_elements(value, LEVELS) and (value.shape is None or len(value.shape) in (3, 4))):
        raise InvalidArgument(f"it is a picture, which does not fit {value}")
    return np.asarray(picture)


def _sizes(pixels: np.ndarray, value: ValueInfo, feeding: "Feeding") -> list[tuple[int, int]]:
    """The picture's own size, and then others that models need, as far as `value` allows."""
    height, width = pixels.shape[:2]
    rounded = [(height + -height % step, width + -width % step) for step in (1, 8, 32, 64)]
    rows, columns = (
        value.shape[axis] if value.shape else None for axis in feeding.format.size_axes
    )
    return [
        (rows if isinstance(rows, int) else height, columns if isinstance(columns, int) else width)
        for height, width in [*rounded, *((side, side) for side in USUAL_SIDES)]
    ]
