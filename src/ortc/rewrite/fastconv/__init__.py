"""The rule that hands operators to ortc's convolution kernels. docs/fastconv.md describes it.

`windows`, `moves`, `pointwise` and `statistics` read nodes as `pictures`. `lowering` turns those
into `layers`, with the methods that `costs` chooses, and `rule` puts them in the graph.
"""

from .layers import DOMAIN, OPERATORS
from .rule import rewrite

__all__ = ["DOMAIN", "OPERATORS", "rewrite"]
