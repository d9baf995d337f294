"""Each graph rule, against the untouched graph."""

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import ortc
from ortc.style.free import free_size, infer_shapes
from ortc.style.graph import Graph
from ortc.style.speed import speed_up

from support import data
from support.models import model
from support.networks import weights


def pairs(low, high):
    return st.lists(st.integers(low, high), min_size=2, max_size=2)


def run(source, shape):
    x = np.random.default_rng(1).normal(size=shape).astype(np.float32)
    with ortc.Session(source, threads=1, log_level=50) as session:
        (y,) = session.run({session.inputs[0].name: x}).values()
    return y


def adapted(source, shape, rewrite):
    graph = Graph(source)
    shapes = infer_shapes(graph, shape, {})
    free_size(graph, (2, 3), shapes)
    applied = speed_up(graph, shapes) if rewrite else []
    return graph.serialize(), applied


@given(
    pairs(3, 8), pairs(1, 5), pairs(2, 3), pairs(-3, 1), st.sampled_from(["NOTSET", "SAME_UPPER"])
)
def test_output_shape_becomes_padding(size, kernel, strides, change, auto_pad):
    wanted = ((np.array(size) - 1) * strides + kernel + change).tolist()
    assume(all(np.greater_equal(wanted, size)))
    source = model(
        f"""(float[1, 2, {size[0]}, {size[1]}] x) => (float[] y) {{
            y = ConvTranspose<strides = {strides}, output_shape = {wanted},
                              auto_pad = "{auto_pad}">(x, w)
        }}""",
        **weights(w=(2, 3, *kernel)),
    )
    freed, _ = adapted(source, (1, 2, *size), rewrite=False)
    np.testing.assert_array_equal(run(freed, (1, 2, *size)), run(source, (1, 2, *size)))
    assert run(freed, (1, 2, size[0] + 1, size[1])).shape[2:] == (wanted[0] + strides[0], wanted[1])


@settings(max_examples=150)
@given(
    up_kernel=pairs(2, 5),
    crop=pairs(0, 2),
    between=st.lists(
        st.sampled_from(["Relu(@)", "Tanh(@)", "InstanceNormalization(@, s, t)", "Softmax(@)"]),
        max_size=2,
    ),
    kernel=st.lists(st.sampled_from([3, 5, 6, 7, 9]), min_size=2, max_size=2),
    pads=st.sampled_from([[0, 0, 0, 0], [2, 4, 2, 4], [4, 4, 4, 4], [1, 3, 3, 1], [2, 2, 3, 3]]),
    outputs=st.sampled_from([1, 3, 4, 5]),
    bias=st.sampled_from(["", ", b"]),
    sizes=st.lists(pairs(6, 11), min_size=2, max_size=2),
)
def test_speed_rewrites_change_only_rounding(
    up_kernel, crop, between, kernel, pads, outputs, bias, sizes
):
    tail = np.maximum(0, np.array(up_kernel) - 2 - crop).tolist()
    steps = [f"ConvTranspose<strides = [2, 2], pads = {crop + tail}>(@, u, t)", *between]
    steps.append(f"Conv<pads = {pads}>(@, w{bias})")
    body = " ".join(f"v{i + 1} = {step.replace('@', f'v{i}')}" for i, step in enumerate(steps))
    source = model(
        f"(float[2, 2, H, W] v0) => (float[] v{len(steps)}) {{ {body} }}",
        **weights(u=(2, 5, *up_kernel), s=5, t=5, w=(outputs, 5, *kernel), b=outputs),
    )
    rewritten, _ = adapted(source, (2, 2, *sizes[0]), rewrite=True)
    for size in sizes:
        shape = 2, 2, *size
        np.testing.assert_allclose(
            run(rewritten, shape), run(source, shape), atol=1e-4, strict=True
        )


@given(
    pairs(2, 5),
    pairs(0, 1),
    st.sampled_from([5, 9]),
    st.sampled_from(["", "n = Relu(u)"]),
    pairs(4, 9),
)
def test_both_speed_rewrites_apply_to_a_style_networks_end(up_kernel, crop, kernel, between, size):
    excess = np.array(up_kernel) - 2 - crop
    tail, extra = np.maximum(0, excess).tolist(), np.maximum(0, -excess).tolist()
    source = model(
        f"""(float[1, 2, H, W] x) => (float[] y) {{
            u = ConvTranspose<strides = [2, 2], pads = {crop + tail},
                              output_padding = {extra}>(x, v)
            {between}
            y = Conv<pads = {[kernel // 2] * 4}>({"n" if between else "u"}, w)
        }}""",
        **weights(v=(2, 5, *up_kernel), w=(3, 5, kernel, kernel)),
    )
    rewritten, applied = adapted(source, (1, 2, 8, 8), rewrite=True)
    assert len(applied) == 2
    shape = 1, 2, *size
    np.testing.assert_allclose(run(rewritten, shape), run(source, shape), atol=1e-4, strict=True)


def test_freed_candy_is_bit_identical_at_720_and_takes_multiples_of_4():
    source, shape = data("style/candy.onnx").read_bytes(), (1, 3, 720, 720)
    freed, _ = adapted(source, shape, rewrite=False)
    np.testing.assert_array_equal(run(freed, shape), run(source, shape))
    assert run(freed, (1, 3, 44, 300)).shape == (1, 3, 44, 300)
    assert len(adapted(source, shape, rewrite=True)[1]) == 2
