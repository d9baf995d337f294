"""The names of the kernels' nodes, and a quick look at whether a model could get any."""

DOMAIN = "ortc.fastconv"
OPERATORS = frozenset({"FastConv", "FastMaxPool", "FastAveragePool", "FastPointwise"})
