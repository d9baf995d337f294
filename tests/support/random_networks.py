"""Seeded random graphs of the operators that fastconv takes."""

import random

import numpy as np

from .convnets import Builder

CHANNELS = [1, 2, 3, 4, 5, 8, 12, 16, 16, 17, 24, 32, 36, 70]
SIDES = [1, 2, 3, 5, 8, 13, 21, 30, 47]


class RandomNetwork(Builder):
    """Each `add_` method appends one kind of operator, or returns None if `x` doesn't suit it."""

    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        size, self.is_fixed = (dice.choice(SIDES), dice.choice(SIDES)), dice.random() < 0.5
        opset = dice.choice([7, 9, 10, 11, 13, 17, 19])
        super().__init__(size if self.is_fixed else "hw", dice.choice(CHANNELS), seed, opset)
        self.feed = self.weights(dice.choice([1, 1, 2, 3]), self.channels["x"], *size)
        self.sizes, self.kernels = {"x": size}, {}
        moves = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        moves += [self.add_conv] * 4
        tensors = ["x", self.add_conv("x")]
        for _ in range(dice.randrange(16)):
            x = tensors[-1] if dice.random() < 0.75 else dice.choice(tensors[1:])
            if y := dice.choice(moves)(x):
                tensors.append(y)
        self.outputs = dict.fromkeys([tensors[1], tensors[-1]][dice.random() < 0.8 :])
        self.outputs |= dict.fromkeys(y for y in tensors[1:] if dice.random() < 0.15)

    def sized(self, y, size):
        self.sizes[y] = tuple(map(int, size))
        return y

    def like(self, x, y):
        return self.sized(y, self.sizes[x])

    def kernel_for(self, *shape):
        """Layers of one shape share their weights."""
        if shape not in self.kernels:
            weights = self.weights(*shape, spread=np.prod(shape[1:]) ** -0.5)
            self.kernels[shape] = self.graph.add_constant(weights)
        return self.kernels[shape]

    def bias(self, channels):
        return [self.weights(channels)] if self.dice.random() < 0.7 else []

    def window(self, sides):
        side = self.dice.choice(sides)
        return np.array([side, side if self.dice.random() < 0.8 else self.dice.choice(sides)])

    def add_conv(self, x):
        dice, size = self.dice, np.array(self.sizes[x])
        kernel, stride = self.window([1, 2, 3, 3, 3, 4, 5, 6, 7, 9]), dice.choice([1, 1, 1, 2, 3])
        if dice.random() < 0.2 and kernel.min() >= stride and (self.is_fixed or stride == 1):
            padding, size = (
                {"auto_pad": dice.choice(["SAME_UPPER", "SAME_LOWER"])},
                -(-size // stride),
            )
        else:
            before = np.array([dice.randrange(side) for side in kernel])
            after = np.maximum([dice.randrange(side) for side in kernel], kernel - size - before)
            padding = {"pads": [*before, *after]}
            size = (size + before + after - kernel) // stride + 1
        channels = dice.choice(CHANNELS)
        parameters = self.kernel_for(channels, self.channels[x], *kernel), *self.bias(channels)
        y = self.op("Conv", x, *parameters, channels=channels, strides=[stride] * 2, **padding)
        return self.sized(y, size)

    def add_transposed(self, x):
        dice, channels = self.dice, self.dice.choice(CHANNELS)
        kernel, stride = self.window([1, 2, 3, 4, 5]), dice.choice([1, 2, 2, 3])
        extra = np.array([dice.randrange(stride) for _ in range(2)])
        pads = np.array([dice.randrange(side) for side in [*kernel, *kernel]])
        size = (np.array(self.sizes[x]) - 1) * stride + kernel + extra - pads[:2] - pads[2:]
        settings = {"pads": list(pads), "output_padding": list(extra)}
        mode = dice.choice(["NOTSET", "SAME_UPPER", "SAME_LOWER"])
        # The runtime infers too few axes from an `output_shape` that is smaller than the input.
        if (chance := dice.random()) < 0.3 and (size >= self.sizes[x]).all():
            settings = {"output_shape": list(size), "auto_pad": mode}
        elif chance < 0.5 and mode != "NOTSET" and kernel.min() >= stride:
            settings, size = {"auto_pad": mode}, np.array(self.sizes[x]) * stride
        if not 0 < size.min() <= size.max() < 100:
            return None
        parameters = self.kernel_for(self.channels[x], channels, *kernel), *self.bias(channels)
        settings["strides"] = [stride] * 2
        return self.sized(
            self.op("ConvTranspose", x, *parameters, channels=channels, **settings), size
        )

    def add_pool(self, x):
        dice, operator = self.dice, self.dice.choice(["MaxPool", "AveragePool"])
        kernel, stride = self.window([2, 3]), dice.choice([1, 2])
        pads = np.array([dice.randrange(2) for _ in range(4)]) * dice.randrange(2)
        room = self.sizes[x] + pads[:2] + pads[2:] - kernel
        settings = {"kernel_shape": list(kernel), "strides": [stride] * 2, "pads": list(pads)}
        if room.min() < 0:
            return None
        if operator == "AveragePool":
            settings["count_include_pad"] = dice.randrange(2)
        elif self.graph.opset >= 10 and not pads.any() and dice.random() < 0.5:
            settings["ceil_mode"], room = 1, room + stride - 1
        return self.sized(self.op(operator, x, **settings), room // stride + 1)

    def add_pad(self, x):
        mode, size = self.dice.choice(["constant", "reflect", "edge"]), self.sizes[x]
        top, left, bottom, right = (self.dice.randrange(min(side, 5)) for side in size * 2)
        pads = [0, 0, top, left, 0, 0, bottom, right]
        if self.graph.opset < 11:
            y = self.op("Pad", x, pads=pads, mode=mode)
        else:
            y = self.op("Pad", x, pads, mode=mode)
        return self.sized(y, (size[0] + top + bottom, size[1] + left + right))

    def cropped(self, x, size):
        spare = np.subtract(self.sizes[x], size)
        starts = [self.dice.randint(0, side) for side in spare]
        ends = [start - side or 2**62 for start, side in zip(starts, spare, strict=True)]
        if self.is_fixed and self.dice.random() < 0.5:
            ends = list(np.add(starts, size))
        if self.graph.opset < 10 and self.dice.random() < 0.5:
            y = self.op("Crop", x, border=[*starts[::-1], *(spare - starts)[::-1]])
        elif self.graph.opset < 10:
            y = self.op("Slice", x, starts=starts, ends=ends, axes=[2, 3])
        else:
            y = self.op("Slice", x, starts, ends, [2, 3])
        return self.sized(y, size)

    def add_crop(self, x):
        return self.cropped(x, [max(side - self.dice.randrange(5), 1) for side in self.sizes[x]])

    def add_upsampling(self, x):
        factors = self.window([1, 2, 2, 3])
        size, scales = self.sizes[x] * factors, [1.0, 1.0, *map(float, factors)]
        if size.max() > 100:
            return None
        if self.graph.opset < 9:
            return self.sized(self.op("Upsample", x, scales=scales), size)
        if self.graph.opset < 11:
            return self.sized(
                self.op("Resize" if self.graph.opset == 10 else "Upsample", x, scales), size
            )
        rounding = self.dice.choice(["floor", "round_prefer_floor", "round_prefer_ceil"])
        way = self.dice.choice(["asymmetric", "half_pixel", "pytorch_half_pixel"])
        settings = {"coordinate_transformation_mode": way, "nearest_mode": rounding}
        return self.sized(self.op("Resize", x, [], scales, **settings), size)

    def add_depth_to_space(self, x):
        factor = self.dice.choice([2, 2, 3])
        if self.channels[x] % factor**2 or max(self.sizes[x]) > 50:
            return None
        mode = {"mode": self.dice.choice(["DCR", "CRD"])} if self.graph.opset >= 11 else {}
        y = self.op(
            "DepthToSpace", x, channels=self.channels[x] // factor**2, blocksize=factor, **mode
        )
        return self.sized(y, np.multiply(self.sizes[x], factor))

    def add_activation(self, x):
        operator = self.dice.choice(["Relu", "LeakyRelu", "PRelu", "Clip", "Tanh", "Identity"])
        if operator == "PRelu":
            return self.like(x, self.op("PRelu", x, self.weights(self.channels[x], 1, 1)))
        if operator == "Clip" and self.graph.opset < 11:
            return self.like(x, self.op("Clip", x, min=-0.5, max=1.0))
        if operator == "Clip":
            return self.like(x, self.op("Clip", x, self.dice.choice(["", -0.5, 0.25]), 1.0))
        return self.like(x, self.op(operator, x))

    def add_batch_norm(self, x):
        return self.like(x, self.batch_norm(x))

    def add_instance_norm(self, x):
        # A channel of a few pixels may be almost flat, and a small epsilon would magnify rounding.
        scale, shift = self.weights(2, self.channels[x])
        epsilon = self.dice.choice([0.01, 0.1])
        return self.like(x, self.op("InstanceNormalization", x, scale, shift, epsilon=epsilon))

    def add_arithmetic(self, x):
        operator = self.dice.choice(["Add", "Sub", "Mul", "Div"])
        shape = self.dice.choice([(), (self.channels[x], 1, 1), (1, self.channels[x], 1, 1), (1,)])
        constant = 2 + self.weights(*shape, spread=0.3)
        if operator != "Div" and self.dice.random() < 0.3:
            y = self.graph.op(operator, constant, x)
            self.channels[y] = self.channels[x]
            return self.like(x, y)
        return self.like(x, self.op(operator, x, constant))

    def partner(self, x, others):
        """`x` and another tensor, cropped to one size."""
        pair = x, self.dice.choice(others)
        size = tuple(np.minimum(*map(self.sizes.get, pair)))
        return [y if self.sizes[y] == size else self.cropped(y, size) for y in pair]

    def add_join(self, x):
        a, b = self.partner(x, [y for y in self.sizes if self.channels[y] == self.channels[x]])
        if self.dice.random() < 0.2:  # it broadcasts
            b = self.cropped(b, self.dice.choice([(1, 1), (1, self.sizes[b][1])]))
        operator = self.dice.choice(["Add", "Sum" if self.graph.opset > 7 else "Add", "Sub", "Mul"])
        return self.like(a, self.op(operator, *self.dice.sample([a, b], 2)))

    def add_concatenation(self, x):
        parts = self.partner(x, list(self.sizes))
        return self.like(parts[0], self.concat(*parts))
