"""Networks of the shapes that users run, with seeded weights. The benchmarks time them too."""

import numpy as np

from ortc.model.graph import Graph
from ortc.types import ElementType


class Builder:
    """Layers by their usual names. It keeps count of each tensor's channels."""

    def __init__(self, size=("height", "width"), channels=3, seed=0, opset=17):
        self.graph, self.random = Graph.new("network", opset), np.random.default_rng(seed)
        self.input = self.graph.add_input("x", ElementType.FLOAT32, ("batch", channels, *size))
        self.channels = {self.input: channels}

    def op(self, operator, x, *others, channels=None, **attributes):
        y = self.graph.op(operator, x, *others, **attributes)
        self.channels[y] = channels or self.channels[x]
        return y

    def weights(self, *shape, spread=1.0):
        return (self.random.random(shape, np.float32) - 0.5) * np.float32(spread * 12**0.5)

    def conv(self, x, channels, kernel=3, stride=1, pad=None, group=1):
        inputs = self.channels[x] // group
        weights = self.weights(
            channels, inputs, kernel, kernel, spread=(inputs * kernel**2) ** -0.5
        )
        pads = [kernel // 2 if pad is None else pad] * 4
        bias, strides = self.weights(channels, spread=0.1), [stride] * 2
        return self.op(
            "Conv", x, weights, bias, channels=channels, pads=pads, strides=strides, group=group
        )

    def transposed(self, x, channels, kernel=2, stride=2, **attributes):
        inputs = self.channels[x]
        weights = self.weights(inputs, channels, kernel, kernel, spread=inputs**-0.5)
        bias, strides = self.weights(channels, spread=0.1), [stride] * 2
        return self.op(
            "ConvTranspose", x, weights, bias, channels=channels, strides=strides, **attributes
        )

    def instance_norm(self, x):
        scale, shift = self.weights(2, self.channels[x], spread=0.2)
        return self.op("InstanceNormalization", x, 1 + scale, shift)

    def relu(self, x):
        return self.op("Relu", x)

    def prelu(self, x):
        return self.op("PRelu", x, 0.2 + self.weights(self.channels[x], 1, 1, spread=0.2))

    def reflect(self, x, pad):
        return self.op("Pad", x, [0, 0, pad, pad] * 2, mode="reflect")

    def upsample(self, x, factor=2):
        nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.op("Resize", x, "", [1.0, 1.0, factor, factor], **nearest)

    def shuffle(self, x, factor, mode="CRD"):
        channels = self.channels[x] // factor**2
        return self.op("DepthToSpace", x, channels=channels, blocksize=factor, mode=mode)

    def concat(self, *parts):
        return self.op("Concat", *parts, channels=sum(map(self.channels.get, parts)), axis=1)

    def classes(self, x):
        pooled = self.op("Flatten", self.op("GlobalAveragePool", x))
        return self.op("MatMul", pooled, self.weights(self.channels[x], 1000, spread=0.03))

    def model(self, *outputs):
        for name in outputs:
            self.graph.add_output(name, ElementType.FLOAT32)
        return self.graph.serialize()


def fast_neural_style(width=32, blocks=5):
    """As in PyTorch's example."""
    net = Builder()

    def layer(x, channels, kernel=3, stride=1):
        padded = net.reflect(x, kernel // 2)
        return net.instance_norm(net.conv(padded, channels, kernel, stride, pad=0))

    x = net.relu(layer(net.input, width, 9))
    for channels in 2 * width, 4 * width:
        x = net.relu(layer(x, channels, stride=2))
    for _ in range(blocks):
        x = net.op("Add", layer(net.relu(layer(x, 4 * width)), 4 * width), x)
    for channels in 2 * width, width:
        x = net.relu(layer(net.upsample(x), channels))
    return net.model(net.conv(net.reflect(x, 4), 3, 9, pad=0))


def compact_upscaler(width=64, layers=16):
    """Real-ESRGAN's SRVGGNetCompact, for four times the size."""
    net = Builder()
    x = net.input
    for _ in range(layers + 1):
        x = net.prelu(net.conv(x, width))
    return net.model(net.op("Add", net.shuffle(net.conv(x, 48), 4), net.upsample(net.input, 4)))


def dense_blocks(width=64, groups=2):
    """ESRGAN's trunk, with fewer than its 23 groups of three blocks."""
    net = Builder()

    def block(x):
        seen = [x]
        for _ in range(4):
            joined = net.concat(*seen) if seen[1:] else x
            seen.append(net.op("LeakyRelu", net.conv(joined, width // 2), alpha=0.2))
        return net.op("Add", net.op("Mul", net.conv(net.concat(*seen), width), 0.2), x)

    x = first = net.conv(net.input, width)
    for _ in range(groups):
        x = net.op("Add", net.op("Mul", block(block(block(x))), 0.2), x)
    return net.model(net.conv(net.op("Add", net.conv(x, width), first), 3))


def u_net(width=64, levels=4):
    net = Builder()

    def twice(x, channels):
        for _ in range(2):
            x = net.relu(net.conv(x, channels))
        return x

    x, skipped = net.input, []
    for level in range(levels):
        skipped.append(twice(x, width << level))
        x = net.op("MaxPool", skipped[-1], kernel_shape=[2, 2], strides=[2, 2])
    x = twice(x, width << levels)
    for level in reversed(range(levels)):
        x = twice(net.concat(skipped[level], net.transposed(x, width << level)), width << level)
    return net.model(net.conv(x, 3, 1))


def resnet(depth=50, size=(224, 224)):
    """Of 18 or 50 layers, with batch normalisation folded in, as exporters do."""
    net = Builder(size)
    x = net.relu(net.conv(net.input, 64, 7, 2))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate([3, 4, 6, 3] if depth == 50 else [2] * 4):
        for block in range(blocks):
            width, stride = 64 << stage, 2 if stage and not block else 1
            y = net.relu(net.conv(x, width, 1)) if depth == 50 else x
            y = net.relu(net.conv(y, width, 3, stride))
            y = net.conv(y, 4 * width, 1) if depth == 50 else net.conv(y, width)
            if net.channels[x] != net.channels[y]:
                x = net.conv(x, net.channels[y], 1, stride)
            x = net.relu(net.op("Add", y, x))
    return net.model(net.classes(x))


def mobilenet(size=(224, 224)):
    """The second version."""
    net = Builder(size)

    def clipped(x):
        return net.op("Clip", x, 0.0, 6.0)

    x = clipped(net.conv(net.input, 32, 3, 2))
    stages = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for channels, blocks, stride in stages:
        for block in range(blocks):
            y = clipped(net.conv(x, 6 * net.channels[x], 1)) if channels > 16 else x
            y = net.conv(y, net.channels[y], 3, 1 if block else stride, group=net.channels[y])
            y = net.conv(clipped(y), channels, 1)
            x = net.op("Add", y, x) if block else y
    return net.model(net.classes(clipped(net.conv(x, 1280, 1))))
