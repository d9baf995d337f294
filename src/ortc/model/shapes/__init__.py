"""The shape of each tensor in a run, worked out from the inputs' shapes without running it.

ONNX's own inference takes too long to load for `ortc info`, and stops at the runtime's operators
and at shapes that a model computes. These rules use neither NumPy nor the runtime.

`dry_run` answers for a whole graph or not at all. `walk.infer` finds as much as it can.
"""
