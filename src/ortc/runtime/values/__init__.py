"""Tensors and other values, between Python, the runtime and its devices."""
