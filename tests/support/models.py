"""Tiny models, in ONNX's text syntax."""

import numpy as np
import onnx
from onnx import numpy_helper


def proto(text, opset=21, metadata=None, **weights):
    ir_version = 10 if opset <= 22 else 13
    imports = f'"": {opset}' + (', "ai.onnx.ml": 3' if "ai.onnx.ml" in text else "")
    imports += ', "local": 1' if "local." in text else ""
    built = onnx.parser.parse_model(
        f"<ir_version: {ir_version}, opset_import: [{imports}]> g {text}"
    )
    built.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(w), n) for n, w in weights.items()
    )
    onnx.helper.set_model_props(built, metadata or {})
    return built


def model(*args, **options):
    return proto(*args, **options).SerializeToString()


def identity(kind, **options):
    return model(f"({kind} x) => ({kind} y) {{ y = Identity(x) }}", **options)


def save(path, data):
    path.write_bytes(data if isinstance(data, bytes) else data.SerializeToString())
    return path


RELU = model("(float[N] x) => (float[N] y) { y = Relu(x) }")
SUM_AND_DIFFERENCE = model(
    "(float[N] a, float[N] b) => (float[N] sum, float[N] difference)"
    "{ sum = Add(a, b) difference = Sub(a, b) }"
)
# Adds 1, `steps` times.
COUNTER = model("""(int64 steps) => (float y) {
    zero = Constant<value = float {0}>()
    y = Loop(steps, "", zero) <body = body (int64 i, bool go, float x) => (bool again, float next) {
        again = Identity(go)
        one = Constant<value = float {1}>()
        next = Add(x, one)
    }>
}""")
FOR_EVER = {"steps": 2**62}


def with_external_data(folder):
    """y = x + [0, 1, ..., 1023], with the weights in weights.bin."""
    built = proto(
        "(float[1024] x) => (float[1024] y) { y = Add(x, w) }", w=np.arange(1024, dtype="f")
    )
    onnx.save(built, folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    return folder / "model.onnx"


def to_ort_format(source, target):
    import ortc
    from ortc.raw import api, native_path

    def configure(options):
        api.SetOptimizedModelFilePath(options, native_path(target))

    ortc.Session(source, optimization="basic", configure=configure).close()
    return target
