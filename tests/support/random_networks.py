"""Seeded random graphs of what fastconv takes, with nodes between them that it leaves."""

import math
import random

import numpy as np

from ortc.model.graph import Graph
from ortc.model.nodes import make_node
from ortc.model.shapes import infer
from ortc.types import ElementType

CHANNELS = [1, 2, 3, 4, 5, 8, 12, 16, 16, 17, 24, 32, 36, 70, 200]
SIDES = [1, 2, 3, 5, 8, 13, 21, 30, 47]
MOST_VALUES = 300_000
TO_NHWC, TO_NCHW = [0, 2, 3, 1], [0, 3, 1, 2]
FIRST_OPSETS = {"Erf": 9, "HardSwish": 14, "Mish": 18, "Gelu": 20}


class RandomNetwork:
    """Each `add_` method appends a pattern to an NCHW tensor, or returns None if it doesn't suit.

    A pattern that would fail or give an empty tensor at the size of `feed` is dropped.
    """

    def __init__(self, seed):
        self.dice, self.random = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.dice.choice([7, 9, 10, 11, 13, 17, 17, 19, 21])
        self.graph, self.kernels, self.shapes = Graph.new("network", self.opset), {}, {}
        x = self.input()
        while not self.fits(first := self.add_conv(x)):
            pass
        moves = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        moves += [self.add_conv] * 5 + [self.add_join] * 2 + [self.add_activation] * 2
        tensors = [first]
        for _ in range(self.dice.randrange(16)):
            x = tensors[-1] if self.chance(0.75) else self.dice.choice([*self.shapes])
            if self.fits(y := self.dice.choice(moves)(x)):
                tensors.append(y)
        outputs = [tensors[-1], *(y for y in tensors if self.chance(0.15))]
        outputs += [first] * self.chance(0.2) + [self.head(tensors[-1])] * self.chance(0.3)
        for name in dict.fromkeys(outputs):
            self.graph.add_output(name, ElementType.FLOAT32)
        for node in self.graph.nodes():
            node.name = f"makes {node.output[0]}"
        self.model = self.graph.serialize()

    def input(self):
        """Any of its axes may be free, and it need not be NCHW."""
        dice, kind = self.dice, self.dice.choice(["nchw"] * 4 + ["nhwc", "nhw", "hw"])
        sides = {"n": [1, 1, 2, 3], "c": CHANNELS[:-1], "h": SIDES, "w": SIDES}
        self.feed = self.weights(*(dice.choice(sides[axis]) for axis in kind))
        share = dice.choice([0, 0.5, 0.5, 1])
        self.free = [
            i for i, axis in enumerate(kind) if self.chance(share / (1 + 4 * (axis == "c")))
        ]
        shape = [kind[i] if i in self.free else side for i, side in enumerate(self.feed.shape)]
        x = self.graph.add_input("x", ElementType.FLOAT32, tuple(shape))
        if kind == "nhwc":
            x = self.op("Transpose", x, perm=TO_NCHW)
        elif kind != "nchw":
            x = self.listed("Unsqueeze", 13, x, axes=[1] if kind == "nhw" else [0, 1])
        self.shapes[x] = infer(self.graph, {"x": self.feed.shape}).shapes[x]
        return x

    def feeds(self):
        """The first, and those of a few other sizes that the graph runs at."""
        yield {"x": self.feed}
        for sides in ([1], [1, 1, 2, 3], SIDES) if self.free else ():
            shape = [
                self.dice.choice(sides) if axis in self.free else side
                for axis, side in enumerate(self.feed.shape)
            ]
            found = infer(Graph.load(self.model), {"x": shape})
            if found.runs and not found.empty and found.peak_elements() < 10 * MOST_VALUES:
                yield {"x": self.weights(*shape)}

    def fits(self, y):
        if y is None:
            return False
        self.graph.keep_outputs([*self.shapes, y])
        found = infer(self.graph, {"x": self.feed.shape})
        if fits := found.runs and not found.empty and math.prod(found.shapes[y]) <= MOST_VALUES:
            self.shapes[y] = found.shapes[y]
        self.graph.keep_outputs([*self.shapes])
        del self.graph.proto.output[:]
        return fits

    # Parts

    def chance(self, share):
        return self.dice.random() < share

    def op(self, *words, **attributes):
        return self.graph.op(*words, **attributes)

    def listed(self, operator, opset, x, settings=None, **lists):
        """With lists that are inputs from this opset on, and attributes before."""
        if self.opset < opset:
            return self.op(operator, x, **lists, **settings or {})
        return self.op(operator, x, *lists.values(), **settings or {})

    def weights(self, *shape, spread=1.0):
        return (self.random.random(shape, np.float32) - 0.5) * np.float32(spread * 12**0.5)

    def kernel_for(self, *shape):
        """Layers of one shape share their weights."""
        if shape not in self.kernels:
            weights = self.weights(*shape, spread=math.prod(shape[1:]) ** -0.5)
            self.kernels[shape] = self.graph.add_constant(weights)
        return self.kernels[shape]

    def bias(self, channels):
        return [self.weights(channels)] * self.chance(0.7)

    def pair(self, values):
        value = self.dice.choice(values)
        return [value, value if self.chance(0.8) else self.dice.choice(values)]

    def channels(self, x):
        return self.shapes[x][1]

    def conv(self, x, inputs, outputs, kernel=1, group=1, **settings):
        weights = self.kernel_for(outputs, inputs // group, kernel, kernel)
        pads = [kernel // 2] * 4
        return self.op("Conv", x, weights, *self.bias(outputs), pads=pads, group=group, **settings)

    def mean(self, x, axes, keepdims=1):
        return self.listed("ReduceMean", 18, x, {"keepdims": keepdims}, axes=axes)

    def sliced(self, x, starts, ends, axes):
        return self.listed("Slice", 10, x, starts=starts, ends=ends, axes=axes)

    def head(self, x):
        """An output with other axes."""
        channels, kind = self.channels(x), self.dice.randrange(4)
        if kind == 0:
            return self.op("Transpose", x, perm=self.dice.sample(range(4), 4))
        if kind == 1:
            return self.op("Reshape", x, self.dice.choice([[0, 0, -1], [0, -1], [-1], [0, -1, 1]]))
        pooled = self.op("Flatten", self.op("GlobalAveragePool", x))
        if kind == 2:
            return self.op("MatMul", pooled, self.weights(channels, 10))
        return self.op("Gemm", pooled, self.weights(10, channels), self.weights(10), transB=1)

    # Windows

    def add_conv(self, x):
        dice, inputs, outputs, group = self.dice, self.channels(x), self.dice.choice(CHANNELS), 1
        if self.chance(0.3):
            group = dice.choice([inputs, *(n for n in range(1, inputs + 1) if inputs % n == 0)])
            outputs = dice.choice([inputs, inputs, group * dice.choice([1, 2, 8])])
        kernel = self.pair([1, 1, 2, 3, 3, 3, 4, 5, 6, 7, 9] if inputs < 100 else [1, 3])
        settings = {"strides": self.pair([1, 1, 1, 1, 2, 2, 3]), "group": group}
        if self.chance(0.2):
            settings["auto_pad"] = dice.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
        else:
            gaps = settings["dilations"] = self.pair([1, 1, 1, 1, 1, 1, 2, 2, 3, 5])
            settings["pads"] = [
                dice.randint(0, side * gap) for side, gap in [*zip(kernel, gaps, strict=True)] * 2
            ]
        weights = self.kernel_for(outputs, inputs // group, *kernel)
        return self.op("Conv", x, weights, *self.bias(outputs), **settings)

    def add_inverted_residual(self, x):
        inputs, wide = self.channels(x), self.dice.choice([8, 20, 48, 96, 200])
        y = self.add_activation(self.conv(x, inputs, wide), wide)
        strides = self.pair([1, 1, 2])
        y = self.conv(y, wide, wide, self.dice.choice([3, 5, 7]), wide, strides=strides)
        y = self.conv(self.add_activation(y, wide), wide, inputs)
        return self.op("Add", x, y) if strides == [1, 1] else y

    def add_transposed(self, x):
        dice, outputs = self.dice, self.dice.choice(CHANNELS[:-1])
        kernel, stride = self.pair([1, 2, 3, 4, 5]), dice.choice([1, 2, 2, 3])
        extra = [dice.randrange(stride) for _ in range(2)]
        settings = {"pads": [dice.randrange(side) for side in kernel * 2], "output_padding": extra}
        mode = dice.choice(["NOTSET", "SAME_UPPER", "SAME_LOWER"])
        # The runtime infers too few axes from an `output_shape` that is smaller than the input.
        if self.chance(0.3) and not self.free and min(kernel) > 1:
            size = (np.array(self.shapes[x][2:]) - 1) * stride + kernel - dice.randrange(2)
            settings = {"output_shape": size.tolist(), "auto_pad": mode}
        elif self.chance(0.3) and mode != "NOTSET" and min(kernel) >= stride:
            settings = {"auto_pad": mode}
        inputs = self.channels(x)
        if group := inputs * self.chance(0.2):
            settings["group"], outputs = group, group
        weights = self.kernel_for(inputs, outputs // (group or 1), *kernel)
        bias = self.bias(outputs)
        return self.op("ConvTranspose", x, weights, *bias, strides=[stride] * 2, **settings)

    def add_pool(self, x):
        operator, kernel = self.dice.choice(["MaxPool", "AveragePool"]), self.pair([1, 2, 2, 3, 5])
        settings = {"kernel_shape": kernel, "strides": self.pair([1, 2, 2, 3])}
        if self.chance(0.2) and min(kernel) >= max(settings["strides"]):
            settings["auto_pad"] = self.dice.choice(["SAME_UPPER", "SAME_LOWER"])
        elif self.chance(0.5):
            settings["pads"] = [self.dice.randrange(side) for side in kernel * 2]
        if operator == "AveragePool":
            settings["count_include_pad"] = self.dice.randrange(2)
        if self.opset >= 10 and "auto_pad" not in settings and self.chance(0.3):
            settings["ceil_mode"] = 1
            if self.opset < 22 and any(
                np.add(settings.get("pads", [0] * 4)[2:], settings["strides"]) > kernel
            ):
                return None  # ONNX's inference then counts a window that the runtime leaves out
        return self.op(operator, x, **settings)

    # Moves

    def add_pad(self, x):
        mode, size = self.dice.choice(["constant", "reflect", "edge"]), self.shapes[x][2:]
        top, left, bottom, right = (self.dice.randrange(min(side, 5)) for side in size * 2)
        return self.listed(
            "Pad", 11, x, {"mode": mode}, pads=[0, 0, top, left, 0, 0, bottom, right]
        )

    def cropped(self, x, size):
        spare = np.subtract(self.shapes[x][2:], size).tolist()
        starts = [self.dice.randint(0, side) for side in spare]
        ends = [start - side or 2**62 for start, side in zip(starts, spare, strict=True)]
        if self.chance(0.4):
            ends = np.add(starts, size).tolist()
        if self.opset < 10 and not self.free and self.chance(0.5):
            return self.op("Crop", x, border=[*starts[::-1], *np.subtract(spare, starts)[::-1]])
        return self.sliced(x, starts, ends, [2, 3])

    def add_crop(self, x):
        return self.cropped(
            x, [max(side - self.dice.randrange(5), 1) for side in self.shapes[x][2:]]
        )

    def add_resize(self, x):
        dice, mode = self.dice, self.dice.choice(["nearest", "linear"])
        scales = [1.0, 1.0, *self.pair([1.0, 2.0, 2.0, 3.0, 1.5, 0.5 if self.opset >= 10 else 2.0])]
        if self.opset < 11:
            operator = "Resize" if self.opset == 10 else "Upsample"
            return self.listed(operator, 9, x, {"mode": mode}, scales=scales)
        ways = ["asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"]
        rounding = dice.choice(["floor", "floor", "round_prefer_floor", "round_prefer_ceil"])
        settings = {"coordinate_transformation_mode": dice.choice(ways), "nearest_mode": rounding}
        if self.chance(0.5):
            return self.op("Resize", x, [], scales, mode=mode, **settings)
        size = self.pair(SIDES)
        if self.chance(0.5):
            size = self.sliced(self.op("Shape", dice.choice([*self.shapes])), [2], [4], [0])
        sizes = self.op("Concat", self.sliced(self.op("Shape", x), [0], [2], [0]), size, axis=0)
        return self.op("Resize", x, [], [] if self.opset < 13 else "", sizes, mode=mode, **settings)

    def add_depth_to_space(self, x):
        factor, (_, channels, height, width) = self.dice.choice([2, 2, 3]), self.shapes[x]
        if channels % factor**2:
            return None
        if self.free or self.chance(0.5):
            mode = {"mode": self.dice.choice(["DCR", "CRD"])} if self.opset >= 11 else {}
            return self.op("DepthToSpace", x, blocksize=factor, **mode)
        y = self.op("Reshape", x, [0, -1, factor, factor, height, width])
        y = self.op("Transpose", y, perm=[0, 1, 4, 2, 5, 3])
        return self.op("Reshape", y, [0, -1, height * factor, width * factor])

    def add_channel_shuffle(self, x):
        _, channels, height, width = self.shapes[x]
        if channels % 2:
            return None
        y = self.op("Reshape", x, [-1, 2, channels // 2, height, width])
        y = self.op("Transpose", y, perm=[0, 2, 1, 3, 4])
        return self.op("Reshape", y, [-1, channels, height, width])

    def add_channel_cut(self, x):
        channels, kind = self.channels(x), self.dice.randrange(3)
        cut = self.dice.randrange(channels)
        if kind == 0:
            return self.op("Gather", x, self.dice.choices(range(channels), k=cut + 1), axis=1)
        if kind == 1 or not cut or self.opset < 13:
            return self.sliced(x, [cut], [self.dice.randint(cut + 1, channels)], [1])
        parts = [self.graph.fresh_name() for _ in range(2)]
        lengths = self.graph.add_constant(np.array([cut, channels - cut]))
        self.graph.add_node(make_node("Split", [x, lengths], parts, axis=1))
        return self.op("Concat", self.op("Relu", parts[1]), parts[0], axis=1)

    def partner(self, x, others):
        """`x` and another tensor, cropped to one size."""
        pair = x, self.dice.choice([y for y in others if self.shapes[y][0] == self.shapes[x][0]])
        size = tuple(map(min, *(self.shapes[y][2:] for y in pair)))
        return [y if self.shapes[y][2:] == size else self.cropped(y, size) for y in pair]

    def add_concatenation(self, x):
        return self.op("Concat", *self.partner(x, self.shapes), axis=1)

    # Arithmetic

    def add_activation(self, x, channels=None):
        names = "Relu Relu LeakyRelu PRelu Clip Tanh Sigmoid HardSigmoid HardSwish Gelu Erf Abs Neg"
        operator = self.dice.choice(f"{names} Identity Dropout Elu Softplus Mish SiLU Root".split())
        if operator == "PRelu":
            return self.op("PRelu", x, self.weights(channels or self.channels(x), 1, 1))
        if operator == "Clip":
            return self.listed("Clip", 11, x, min=self.dice.choice([-0.5, 0.25]), max=1.0)
        if operator == "Root":
            return self.op("Sqrt", self.op("Add", self.op("Mul", x, x), 1.0))
        if operator == "SiLU" or self.opset < FIRST_OPSETS.get(operator, 0):
            return self.op("Mul", x, self.op("Sigmoid", x))
        if operator == "Gelu":
            return self.op("Gelu", x, approximate=self.dice.choice(["none", "tanh"]))
        return self.op(operator, x)

    def add_constant(self, x):
        operator = self.dice.choice(
            ["Add", "Sub", "Mul", "Div", "Max", "Min"][: 4 + 2 * (self.opset > 7)]
        )
        channels, width = self.shapes[x][1::2]
        shapes = [(), (1,), (channels, 1, 1), (1, channels, 1, 1), (width,)]
        constant = 1 + self.weights(*self.dice.choice(shapes), spread=0.2)
        if self.chance(0.3):
            return self.op(operator, constant, self.away_from_zero(x) if operator == "Div" else x)
        return self.op(operator, x, constant)

    def away_from_zero(self, x):
        return self.op("Add", self.op("Abs", x), 1.0)

    def add_join(self, x):
        fitting = (self.channels(x), 1) if self.opset > 7 else (self.channels(x),)
        a, b = self.partner(x, [y for y in self.shapes if self.channels(y) in fitting])
        if self.opset > 7 and self.chance(0.25):  # it broadcasts
            axes = self.dice.choice([[0], [1], [2], [3], [2, 3]])
            b = self.sliced(b, [0] * len(axes), [1] * len(axes), axes)
        operator = self.dice.choice(["Add", "Add", "Sum", "Sub", "Mul", "Div", "Max", "Min"])
        a, b = self.dice.sample([a, b], 2)
        return self.op(operator, a, self.away_from_zero(b) if operator == "Div" else b)

    # Statistics. A channel of a few pixels may be almost flat, so epsilon is large.

    def add_batch_norm(self, x):
        scale, shift, mean, variance = self.weights(4, self.channels(x), spread=0.2)
        return self.op("BatchNormalization", x, 1 + scale, shift, mean, 1 + variance)

    def add_instance_norm(self, x):
        channels = self.channels(x)
        groups = self.dice.choice([n for n in (1, 2, 4, channels, channels) if channels % n == 0])
        if self.opset >= 21 and self.chance(0.5):
            parameters = self.weights(2, channels)
            return self.op("GroupNormalization", x, *parameters, num_groups=groups, epsilon=0.1)
        y = x if groups == channels else self.op("Reshape", x, [0, groups, -1])
        y = self.op("InstanceNormalization", y, *self.weights(2, groups), epsilon=0.1)
        return y if groups == channels else self.op("Reshape", y, self.op("Shape", x))

    def add_spelt_out_norm(self, x):
        axes = self.dice.choice([[2, 3], [2, 3], [1], [1, 2, 3], [3], [0, 2, 3]])
        distance = self.op("Sub", x, self.mean(x, axes))
        square = self.op(*self.dice.choice([("Pow", distance, 2.0), ("Mul", distance, distance)]))
        spread = self.op("Sqrt", self.op("Add", self.mean(square, axes), 0.1))
        return self.op("Div", distance, spread)

    def add_excitation(self, x):
        channels, pooled = self.channels(x), self.op("GlobalAveragePool", x)
        y = self.conv(self.op("Relu", self.conv(pooled, channels, 4)), 4, channels)
        y = self.op(self.dice.choice(["Sigmoid", "HardSigmoid"]), y)
        return self.op(self.dice.choice(["Mul", "Mul", "Add"]), x, y)

    def add_global_context(self, x):
        """As in DeepLab."""
        if self.opset < 13:
            return None
        channels, pooled = self.channels(x), self.op("GlobalAveragePool", x)
        y = self.op("Resize", pooled, "", "", self.op("Shape", x), mode="linear")
        return self.conv(self.op("Concat", *self.dice.sample([x, y], 2), axis=1), 2 * channels, 8)

    def add_channels_last(self, x):
        channels, y = self.channels(x), self.op("Transpose", x, perm=TO_NHWC)
        for kind in self.dice.sample(range(8), 2):
            if kind == 0:
                y = self.op("Mul", y, self.weights(channels))
            elif kind == 1:
                y = self.op("MatMul", y, self.weights(channels, channels, spread=channels**-0.5))
            elif kind == 2 and self.opset >= 17:
                y = self.op("LayerNormalization", y, *self.weights(2, channels), epsilon=0.1)
            elif kind == 3:
                y = self.op("Softmax", y, axis=self.dice.choice([1, 3, 3]))
            elif kind == 4:
                y = self.listed("Pad", 11, y, pads=[0, 1, 0, 0, 0, 2, 1, 0])
            elif kind == 5:
                y = self.op("Add", y, self.mean(y, [1, 2]))
            elif kind == 6:
                y = self.sliced(self.op("Concat", y, y, axis=3), [1], [channels + 1], [3])
        return self.op("Transpose", y, perm=TO_NCHW)

    def add_what_stays_on_the_cpu(self, x):
        channels, kind = self.channels(x), self.dice.randrange(5)
        if kind == 0:
            return self.op("Transpose", x, perm=self.dice.sample(range(4), 4))
        if kind == 1:
            return self.op("Concat", x, x, axis=self.dice.choice([0, 2, 3]))
        if kind == 2:
            return self.op("GlobalMaxPool", x)
        if kind == 3:
            return self.op("Conv", x, self.kernel_for(4, channels, 2, 2), strides=[9, 1])
        return self.listed("ReduceMax", 18, x, axes=[self.dice.randrange(4)])
