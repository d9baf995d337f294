"""A dry run: the shape of every tensor in a graph, worked out without the runtime.

It takes the same few milliseconds at any size of picture, so ortc can ask what a network would do
at a size without loading it or running it.
"""
