"""Engine: from the pixels of a picture of any size, through a network, to pixels like them."""

import logging
import math
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageChops

from ..errors import InvalidArgument
from .checks import likelier_range
from .network import Network, NetworkSpec, whole_factor
from .options import StyleOptions

log = logging.getLogger("ortc.style")

MAX_RESULT_PIXELS = 1000 * 10**6


class Engine:
    """A loaded model with its options. Threads may share one."""

    def __init__(self, options: StyleOptions) -> None:
        self._options = o = options
        self._size = 2048 if isinstance(o.size, str) else o.size
        self._said: set[str] = set()
        self._network = Network(
            NetworkSpec(o.source, o.providers, o.channels, o.value_range, o.rewrite)
        )

    def result_size(self, width: int, height: int) -> tuple[int, int]:
        """The width and height that `restyle` gives. Raises InvalidArgument if that is too much."""
        network = self._network
        sizes = None if (height, width) == network.export_size else network.sizes
        factor = sizes.factor if sizes else 1
        if width * height * factor**2 > MAX_RESULT_PIXELS:
            raise InvalidArgument(
                f"the result would be over {MAX_RESULT_PIXELS // 10**6} megapixels"
            )
        return width * factor, height * factor

    def restyle(
        self, pixels: np.ndarray, progress: Callable[[int, int], None] | None = None
    ) -> np.ndarray:
        """H x W x 3 or 4, in uint8 or uint16, to the same. `progress` gets (done, total)."""
        if pixels.dtype == np.uint16:
            return self.restyle((pixels >> 8).astype(np.uint8)).astype(np.uint16) * 257
        original = Image.fromarray(pixels)
        styled, factor = self._through_network(original)
        size = original.width * factor, original.height * factor
        styled = _resized(styled, size)
        alpha_from = styled if styled.mode == "RGBA" else original
        if self._options.keep_colors or self._options.strength < 1:
            colors, styled = _resized(original.convert("RGB"), size), styled.convert("RGB")
            if self._options.keep_colors:
                styled = _with_brightness_of(colors, styled)
            styled = Image.blend(colors, styled, self._options.strength)
        if alpha_from.mode == "RGBA":
            styled.putalpha(_resized(alpha_from.getchannel("A"), size))
        return np.array(styled).reshape(size[1], size[0], -1)

    def close(self) -> None:
        """Free the model's memory."""
        self._network.session.close()

    def _say_once(self, note: str) -> None:
        if note not in self._said:
            self._said.add(note)
            log.warning("%s", note)

    def _through_network(self, original: Image.Image) -> tuple[Image.Image, int]:
        """The network's result at whatever size it worked, and the network's factor."""
        network = self._network
        size = self._working_size(original.size)
        sizes = None if size[::-1] == network.export_size else network.sizes
        if not sizes and network.export_size:
            size = network.export_size[::-1]
        if size != original.size and not sizes and network.export_size:
            self._say_once(f"this model is fixed at {size[0]}x{size[1]}: resizing in and back out")
        elif size != original.size:
            self._say_once(
                f"working at {self._size} px on the long side and scaling back; "
                "--size N or --size full changes that"
            )

        width, height = size
        mode = network.format.mode
        picture = _resized(original if original.mode == mode else original.convert(mode), size)
        pixels = np.asarray(picture).reshape(height, width, -1)
        if sizes:
            padding = (0, sizes.fit(height) - height), (0, sizes.fit(width) - width), (0, 0)
            pixels = np.pad(pixels, padding, "symmetric")
        result = network.run(pixels)
        factor = whole_factor(pixels.shape[:2], result)
        if factor:
            result = result[: height * factor, : width * factor]
        else:
            self._say_once("the model changes the picture's size: resizing its result back")
        if advice := likelier_range(pixels, result, network.format.range):
            self._say_once(f"the result is nearly all black or saturated: try {advice}")
        return _to_image(result), factor or 1

    def _working_size(self, size: tuple[int, int]) -> tuple[int, int]:
        scale = min(1, (self._size or math.inf) / max(size))
        return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _to_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[:, :, 0] if pixels.shape[2:] == (1,) else pixels)


def _resized(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    return image if image.size == size else image.resize(size, Image.Resampling.LANCZOS)


def _with_brightness_of(colors: Image.Image, source: Image.Image) -> Image.Image:
    old, new = colors.convert("L"), source.convert("L")
    lighter, darker = ImageChops.subtract(new, old), ImageChops.subtract(old, new)
    return ImageChops.subtract(
        ImageChops.add(colors, lighter.convert("RGB")), darker.convert("RGB")
    )
