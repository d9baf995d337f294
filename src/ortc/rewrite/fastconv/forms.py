"""How a tensor's axes hold a picture, so that transposes and reshapes need move no value.

Each axis is a row of digits, as in a number. A digit is the batch, the height, the width, or a
factor of the channels. What has the length 1 has no digit.

Take a pixel shuffle of 12 channels. NCHW is [N, C12, H, W], and a Reshape makes it
[N, C3, C2, C2, H, W]. A Transpose orders those as [N, C3, H, C2, W, C2], and the last Reshape gives
[N, C3, H C2, W C2]. Axes of "HC" and "WC" are then a depth-to-space.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ...model.shapes import Dims
from ...model.shapes.free import is_fixed
from .limits import MAX_STRIDE, Unsupported, require
from .pictures import Picture, Upscaled, selected

# For each axis: "N", "C", "H" or "W", or "" for an axis of length 1 that is none of them.
Roles: TypeAlias = tuple[str, ...]
NCHW, NHWC = tuple("NCHW"), tuple("NHWC")


class Digit(NamedTuple):
    """`step` is how many channels it counts at a time."""

    role: str
    length: int
    step: int = 1


Form: TypeAlias = tuple[tuple[Digit, ...], ...]


class Held(NamedTuple):
    """A tensor of the graph, as the picture that it holds."""

    picture: Picture
    form: Form

    @classmethod
    def of(cls, picture: Picture, roles: Roles) -> "Held":
        lengths = lengths_of(picture)
        require(all(role in roles or length == 1 for role, length in lengths.items()))
        digits = (Digit(role, lengths.get(role, 1)) for role in roles)
        return cls(picture, tuple(() if digit.length == 1 else (digit,) for digit in digits))

    @property
    def roles(self) -> Roles | None:
        """None if an axis holds a part of the channels, or more than one thing."""
        roles = tuple(axis[0].role if axis else "" for axis in self.form)
        return None if max(map(len, self.form), default=0) > 1 or roles.count("C") > 1 else roles

    def fits(self, roles: Roles) -> bool:
        return (own := self.roles) is not None and agree(own, roles)

    def channel_grid(self) -> np.ndarray:
        """The channel at each place. Axes that hold anything else have the length 1."""
        grid = np.zeros((), int)
        for axis in self.form:
            digits = [digit for digit in axis if digit.role == "C"]
            require(len(digits) in (0, len(axis)))
            grid = np.add.outer(grid, _channels(digits))
        return grid

    def with_channels(self, grid: np.ndarray) -> "Held":
        """With another `channel_grid`."""
        form: list[tuple[Digit, ...]] = []
        for index, (axis, length) in enumerate(zip(self.form, grid.shape, strict=True)):
            if length > 1:
                form.append((Digit("C", length, math.prod(grid.shape[index + 1 :])),))
            else:
                form.append(tuple(digit for digit in axis if digit.role != "C"))
        return Held(selected(self.picture, grid.ravel().tolist()), tuple(form))

    def reshaped(self, shape: Dims) -> "Held":
        """Digits are dealt out from both ends. One free axis may take whatever is left."""
        digits = [digit for axis in self.form for digit in axis]
        front, digits = _deal(digits, shape, from_front=True)
        back, digits = _deal(digits[::-1], shape[len(front) :][::-1], from_front=False)
        rest = shape[len(front) : len(shape) - len(back)]
        require(not (rest or digits) or (len(rest) == 1 and not is_fixed(*rest)))
        form = (*front, *[tuple(digits[::-1])] * len(rest), *(axis[::-1] for axis in back[::-1]))
        return Held(self.picture, form)._simplified()  # noqa: SLF001 (the class's own method)

    def _simplified(self) -> "Held":
        """Channels that come together in a new order are a shuffle, or a depth-to-space."""
        roles = ["".join(digit.role for digit in axis) for axis in self.form]
        if "HC" in roles and "WC" in roles:
            rows, columns = (self.form[roles.index(role)][1] for role in ("HC", "WC"))
            others = [axis for axis, role in zip(self.form, roles, strict=True) if role[:1] == "C"]
            require(rows.length == columns.length <= MAX_STRIDE and len(others) <= 1)
            require(all(len(set(role)) <= 1 or role in ("HC", "WC") for role in roles))
            order = _channels([rows, columns, *(others[0] if others else ())])
            picture = Upscaled(selected(self.picture, order.tolist()), rows.length)
            return Held.of(picture, tuple(role[:1] for role in roles))
        if any("CC" in role for role in roles) and all(len(set(role)) <= 1 for role in roles):
            return self.with_channels(self.channel_grid())
        return self


def lengths_of(picture: Picture) -> dict[str, int]:
    batch, height, width = picture.extent
    return {"N": batch, "C": picture.channels, "H": height, "W": width}


def agree(some: Roles, others: Roles) -> bool:
    """Whether `others` has each role that `some` has, at the same axis."""
    pairs = zip(some, others, strict=False)
    return len(some) == len(others) and all(own in ("", other) for own, other in pairs)


def completed(roles: Roles) -> Roles:
    """NCHW or NHWC, if the roles may be those."""
    return next((layout for layout in (NCHW, NHWC) if agree(roles, layout)), roles)


def layout_of(roles: Roles, shape: Dims) -> Roles:
    """NHWC or NCHW: one that has the values in the order of this tensor."""
    order = [role for role, length in zip(roles, shape, strict=True) if length != 1]
    for layout in (roles,) if roles in (NCHW, NHWC) else (NHWC, NCHW):
        if order == [role for role in layout if role in order]:
            return layout
    raise Unsupported


def reshape_target(shape: Sequence[int]) -> list[int]:
    """What tells a Reshape this shape."""
    target = [length if is_fixed(length) else -1 for length in shape]
    require(target.count(-1) <= 1 and 0 not in target)
    return target


def _channels(digits: Sequence[Digit]) -> np.ndarray:
    channels = np.zeros(1, int)
    for digit in digits:
        channels = np.add.outer(channels, np.arange(digit.length) * digit.step).ravel()
    return channels


def _deal(
    digits: list[Digit], shape: Dims, from_front: bool
) -> tuple[list[tuple[Digit, ...]], list[Digit]]:
    """Gives each axis the next digits, for as long as they are proved to make its length."""
    axes = []
    for wanted in shape:
        rest, taken, length = list(digits), [], 1
        while rest and length != wanted:
            digit = rest.pop(0)
            if digit.role == "C" and is_fixed(wanted, length) and wanted % length == 0:
                part = wanted // length
                if 1 < part < digit.length and digit.length % part == 0:
                    left = digit.length // part
                    steps = (left, 1) if from_front else (1, part)
                    rest.insert(0, Digit("C", left, digit.step * steps[1]))
                    digit = Digit("C", part, digit.step * steps[0])
            taken.append(digit)
            length *= digit.length
        if length != wanted:
            break
        axes.append(tuple(taken))
        digits = rest
    return axes, digits
