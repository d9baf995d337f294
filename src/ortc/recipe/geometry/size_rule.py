"""The sizes that a network takes, and the sizes of its results."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from ...image.planes import HeightWidth

# From the size of a picture to that of the result, or to None if the network does not take it.
Measure: TypeAlias = Callable[[HeightWidth], HeightWidth | None]

STEPS = 1, 2, 3, 4, 6, 8, 12, 14, 16, 32, 64, 128, 256


class SizeRule(NamedTuple):
    """A network takes `smallest` and any multiple of `step` more. A step of 0 binds it to one size.

    Its result is `factor` times as large, less `trim`. The factor is None if there is no such rule.
    """

    smallest: HeightWidth
    step: int
    factor: Fraction | None
    trim: HeightWidth = (0, 0)

    @property
    def whole_factor(self) -> int | None:
        return int(self.factor) if self.factor and self.factor.denominator == 1 else None

    @property
    def upscales(self) -> bool:
        return bool(self.factor and self.factor > 1)

    @property
    def covered(self) -> HeightWidth:
        """The largest picture for which a run at the smallest size has room, with its trim."""
        factor = self.whole_factor
        if not factor:
            return self.smallest
        # A trim that is no whole number of pixels at each end is rounded up at both.
        lost = [max(0, trim // factor + 2 * bool(trim % (2 * factor))) for trim in self.trim]
        return self.smallest[0] - lost[0], self.smallest[1] - lost[1]

    def fit(self, side: int, axis: int) -> int:
        """The first length from `side` up that the network takes. Axis 0 is the height."""
        smallest = self.smallest[axis]
        return max(smallest, side + (smallest - side) % self.step) if self.step else smallest


def one_size(size: HeightWidth, result: HeightWidth, factor: Fraction | None) -> SizeRule:
    """`factor` is that of the graph, if known. Only then can a trimmed border be told from it."""
    if factor is None:
        factor = Fraction(result[0], size[0])
        return SizeRule(size, 0, factor if size[1] * factor == result[1] else None)
    return SizeRule(size, 0, factor, _trim(size, result, factor))


def _trim(size: HeightWidth, result: HeightWidth, factor: Fraction) -> HeightWidth:
    return int(size[0] * factor) - result[0], int(size[1] * factor) - result[1]


def find_rule(
    measure: Measure, starts: Iterable[HeightWidth], leap: int, grid: int = 1
) -> SizeRule | None:
    """Search from each start. A network that takes a side must take it with `leap` added.

    `grid` is the network's deepest stride, which is the likeliest step.
    """
    found = []
    for start in starts:
        if rule := _rule_from(start, measure, leap, grid):
            found.append(rule)
            if rule.trim == (0, 0):  # else it may only be rounding, at a start that suits it ill
                break
    return min(found, key=lambda rule: (sum(map(abs, rule.trim)), rule.step), default=None)


def lowered(rule: SizeRule, measure: Measure, floors: Iterable[int]) -> SizeRule:
    """The same rule, from the first of `floors` at which it still holds."""
    for floor in floors:
        height, width = (min(side, floor + (side - floor) % rule.step) for side in rule.smallest)
        if (height, width) == rule.smallest:
            break
        result = measure((height, width))
        if result and rule.factor and _trim((height, width), result, rule.factor) == rule.trim:
            return rule._replace(smallest=(height, width))
    return rule


def _rule_from(start: HeightWidth, measure: Measure, leap: int, grid: int) -> SizeRule | None:
    height, width = start
    first = measure(start)
    far = first and measure((height + leap, width + 2 * leap))
    if not (first and far and far[0] > first[0]):
        return None
    factor = Fraction(far[0] - first[0], leap)

    def holds(step: int) -> bool:
        near = measure((height + step, width + 3 * step)) or first
        return 3 * (near[0] - first[0]) == near[1] - first[1] == 3 * step * factor

    steps = [step for step in STEPS if grid % step == 0 or step % grid == 0]
    if grid % 4 == 0 and not holds(grid // 2):  # then none of its divisors does
        steps = [step for step in steps if grid // 2 % step]
    step = next(filter(holds, steps), None)
    return SizeRule(start, step, factor, _trim(start, first, factor)) if step else None
