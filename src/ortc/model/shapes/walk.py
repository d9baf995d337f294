"""Old names, which go once nothing imports them."""

from .free import is_fixed
from .inference import _LEFT_OUT, _take
from .known import NO_ANSWER as NO_ANSWER
from .known import Known
from .step import Step

LEFT_OUT = _LEFT_OUT


def take(step: Step) -> list[Known]:
    outputs = _take(step)
    if not all(is_fixed(*known.shape) for known in outputs):
        raise ValueError("unknown")
    return outputs
