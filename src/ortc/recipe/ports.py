"""Which inputs and outputs of a model can be pictures, by their types and shapes."""

from collections.abc import Iterable, Sequence

from ..types import ElementType, Shape, TensorType, ValueInfo

LEVELS = ElementType.FLOAT32, ElementType.FLOAT16, ElementType.FLOAT64, ElementType.UINT8
LABELS = ElementType.BOOL, ElementType.INT32, ElementType.INT64  # a mask may come as classes


def has_elements(value: ValueInfo, elements: Sequence[ElementType]) -> bool:
    return isinstance(value.type, TensorType) and value.type.element in elements


def takes_picture(value: ValueInfo) -> bool:
    return has_elements(value, LEVELS) and _could_hold_picture(value.shape, (1, 3, 4))


def takes_picture_or_mask(value: ValueInfo) -> bool:
    is_mask = has_elements(value, [ElementType.BOOL]) and _could_hold_picture(value.shape, [1])
    return takes_picture(value) or (is_mask and value.shape is not None)


def photo_input(inputs: Iterable[ValueInfo]) -> ValueInfo | None:
    """The first that can take a picture. One in colour comes before what may be its mask."""
    pictures = filter(takes_picture, inputs)
    return min(pictures, key=lambda value: not channel_axis(value.shape, (3, 4)), default=None)


def gives_planes(value: ValueInfo, most: int = 4096) -> bool:
    """Whether an output could be up to `most` planes that lie over the picture."""
    shape = value.shape
    if not has_elements(value, LEVELS + LABELS):
        return False
    if shape and len(shape) == 2:
        return _are_sides(*shape, least=5)
    has_batch = shape is not None and len(shape) == 4  # or [1, N, classes] would pass
    return _could_hold_picture(shape, range(1, 1 + (most if has_batch else 4)))


def picture_outputs(outputs: Sequence[ValueInfo]) -> list[ValueInfo]:
    """Those with few channels, or else those with many, which may be the scores of classes."""
    few = [value for value in outputs if gives_planes(value, 4)]
    return few or list(filter(gives_planes, outputs))


def _could_hold_picture(shape: Shape, channel_counts: Sequence[int]) -> bool:
    if shape is None:
        return True
    if len(shape) not in (3, 4) or 0 in shape:
        return False
    for channels, *sides in shape[-3:], (shape[-1], *shape[-3:-1]):
        is_fixed = isinstance(channels, int)
        # Class scores can be [1, N, 1, 1], boxes [1, N, 4], and features [1, N, 7, 7].
        least = 16 if isinstance(channels, int) and channels > 4 else 2 if len(shape) == 4 else 5
        fit = all(not isinstance(side, int) or side >= least for side in sides)
        if (channels in channel_counts and fit) if is_fixed else _are_sides(*sides, least=least):
            return True
    return False


def _are_sides(*sides: int | str | None, least: int) -> bool:
    """Both free or both fixed, unlike the axes of [N, classes]."""
    fixed = [side for side in sides if isinstance(side, int)]
    return not fixed or (len(fixed) == 2 and min(fixed) >= least)


def channel_axis(
    shape: Shape, counts: tuple[int, ...] = (1, 3, 4), prefer_last: bool = False
) -> int | None:
    """-3 for [N,] C, H, W and -1 for [N,] H, W, C. None if neither holds one of the `counts`."""
    if shape is None or len(shape) not in (3, 4):
        return None
    axes = (-1, -3) if prefer_last else (-3, -1)
    return next((axis for axis in axes if shape[axis] in counts), None)


def listed(values: Iterable[ValueInfo]) -> str:
    return ", ".join(map(str, values)) or "none"
