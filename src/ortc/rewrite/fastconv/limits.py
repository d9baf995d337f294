"""What the kernels can run, as in csrc/kernels/layer.h. The runtime keeps whatever goes beyond."""

MAX_CHANNELS, MAX_KERNEL, MAX_STRIDE, MAX_DILATION = 2**16, 32, 8, 16
MAX_VIEWS, MAX_MOVES, MAX_STATISTICS, MAX_DEPTH = 32, 8, 4, 3
MAX_BORDER = 2**12  # less than there, since crops add up


class Unsupported(ValueError):
    """The kernels don't run this node."""


def require(condition: object) -> None:
    if not condition:
        raise Unsupported
